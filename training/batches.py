"""Chance and resampling for whole batches of pictures (N, C, H, W). Nothing here waits for a GPU's results."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


class Dice:
    def __init__(self, device: torch.device, *seeds: int) -> None:
        self.device = device
        self._generator = torch.Generator(device).manual_seed(int(np.random.default_rng(seeds).integers(2**62)))

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=self._generator, device=self.device)

    def normal(self, deviation: float, *shape: int) -> Tensor:
        return deviation * torch.randn(shape, generator=self._generator, device=self.device)

    def below(self, limit: int, count: int) -> Tensor:
        return torch.randint(limit, (count,), generator=self._generator, device=self.device)

    def happens(self, chance: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < chance

    def some(self, count: int, share: float) -> Tensor:
        """That share of the numbers below `count`, and at least one."""
        return self.uniform(0, 1, count).argsort()[: max(round(count * share), 1)]


@cache
def places(width: int, height: int, device: torch.device) -> Tensor:
    """Each pixel's x and y, as (2, H, W)."""
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy")).float().to(device)


def remap(pictures: Tensor, sources: Tensor) -> Tensor:
    """The pictures at `sources` (N, 2, H, W). Cubic, since they have been interpolated once already."""
    height, width = pictures.shape[2:]
    grid = torch.stack([sources[:, 0] * (2 / (width - 1)) - 1, sources[:, 1] * (2 / (height - 1)) - 1], dim=3)
    return functional.grid_sample(pictures, grid, "bicubic", "border", align_corners=True)


def transform(matrices: Tensor, points: Tensor) -> Tensor:
    """Affine maps (N, 2, 3) of points (2, H, W) or (N, 2, H, W)."""
    across, down, origin = matrices[..., None, None].unbind(2)
    return across * points[..., :1, :, :] + down * points[..., 1:, :, :] + origin


def enlarge(fields: Tensor, side: int) -> Tensor:
    """Smoothly, to a square. `interpolate` is slow on a GPU for many small pictures."""
    rows, columns = (_stretch(length, side, fields.device) for length in fields.shape[2:])
    return rows @ fields @ columns.T


def resizing(length: int, new_length: int, interpolation: int) -> np.ndarray:
    """The matrix that resizes a column as OpenCV does."""
    return cv2.resize(np.eye(length, dtype=np.float32), (length, new_length), interpolation=interpolation)


@cache
def _stretch(length: int, side: int, device: torch.device) -> Tensor:
    return torch.from_numpy(resizing(length, side, cv2.INTER_CUBIC)).to(device)


def to_grey(pictures: Tensor) -> Tensor:
    blue, green, red = pictures.split(1, dim=1)
    return 0.114 * blue + 0.587 * green + 0.299 * red
