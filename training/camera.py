"""`augment`'s effects on a whole batch at once, for a GPU. Most are drawn ahead of time, by `augment` itself."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from training import augment
from training.batches import Dice, places, remap, resizing, transform
from training.embedder_task import CHANCES, LARGEST_PATCH, RELIGHTING, WORST_LOSS, jitter_matrix
from training.teachers import CROP_SIZE, TEACHER_SIZE, TEACHER_TEMPLATE

Effect = Callable[[np.ndarray, np.random.Generator], np.ndarray]
_DRAWS = 1024  # Of each effect.
_KERNEL_SIDE = 15
_GRAIN = 0.3  # The share of crops that get back some of the noise that compression took from them.


class Camera:
    def __init__(self, device: torch.device, seed: int) -> None:
        rng = np.random.default_rng(seed)

        def drawn(draw: Callable[[], np.ndarray], count: int = _DRAWS) -> Tensor:
            return torch.from_numpy(np.stack([draw() for _ in range(count)]).astype(np.float32)).to(device)

        def overlays(effect: Effect, size: tuple[int, int]) -> Tensor:
            return drawn(lambda: _as_overlay(effect, size, rng))

        def worn(item: str) -> Tensor:
            return overlays(lambda image, rng: augment.wear(image, TEACHER_TEMPLATE, item, rng), TEACHER_SIZE)

        impulse = np.pad(np.ones((1, 1), np.float32), _KERNEL_SIDE)
        middle = np.s_[_KERNEL_SIDE - _KERNEL_SIDE // 2 : _KERNEL_SIDE + _KERNEL_SIDE // 2 + 1]
        self._items = {item: worn(item) for item in ("mask", "sunglasses")}
        self._jitters = drawn(lambda: jitter_matrix(int(rng.integers(2)), rng), 16 * _DRAWS)
        self._shades = overlays(augment.shade, CROP_SIZE)
        self._blurs = drawn(lambda: augment.blur(impulse, rng, rng.uniform(1, WORST_LOSS))[middle, middle])
        self._curves = drawn(lambda: augment.relight(np.arange(256, dtype=np.uint8), rng, RELIGHTING).ravel())
        self._patches = overlays(lambda image, rng: augment.occlude(image, rng, LARGEST_PATCH), CROP_SIZE)
        self._steps = drawn(lambda: _jpeg_steps(int(rng.integers(*augment.QUALITIES))), 64)
        factors = rng.uniform(1, WORST_LOSS, _DRAWS // 4)
        enlargers = [augment.enlarger(rng) for _ in factors]
        self._rows, self._columns = (
            torch.from_numpy(np.stack([_shrinking(side, *pair) for pair in zip(factors, enlargers, strict=True)])).to(
                device
            )
            for side in CROP_SIZE[::-1]
        )
        self._dct = torch.from_numpy(cv2.dct(np.eye(8, dtype=np.float32), flags=cv2.DCT_ROWS).T.copy()).to(device)

    def __call__(self, faces: Tensor, item: str | None, dice: Dice) -> tuple[Tensor, Tensor]:
        """Our uint8 crops (N, H, W, 1) of the teacher's grey ones, which are spoiled, and which of them wear `item`."""
        count = len(faces)

        def affect(images: Tensor, chance: float, effect: Callable[[Tensor], Tensor]) -> Tensor:
            chosen = dice.some(len(images), chance)
            images[chosen] = effect(images[chosen]).clamp_(0, 255)
            return chosen

        def pick(bank: Tensor, images: Tensor) -> Tensor:
            return bank[dice.below(len(bank), len(images))]

        def overlay(bank: Tensor, images: Tensor) -> Tensor:
            offsets, gains = pick(bank, images).split(1, dim=1)
            return offsets.addcmul(gains, images)

        worn = torch.zeros(count, dtype=torch.bool, device=faces.device)
        if item:
            worn.index_fill_(0, affect(faces, CHANCES.worn, partial(overlay, self._items[item])), True)
        crops = remap(faces, transform(pick(self._jitters, faces), places(*CROP_SIZE, faces.device)))
        affect(
            crops, _GRAIN, lambda images: images + dice.normal(1, *images.shape) * dice.uniform(0, 3, *_each(images))
        )
        affect(crops, CHANCES.shaded, partial(overlay, self._shades))
        degraded = dice.some(count, CHANCES.degraded)
        blurred, recorded = degraded.tensor_split([round(len(degraded) * augment.BLURRED)])
        if len(blurred):
            crops[blurred] = _convolve(crops[blurred], pick(self._blurs, blurred))
        crops[recorded] = self._record(crops[recorded], dice)
        crops = pick(self._curves, crops).gather(1, crops.clamp_(0, 255).round_().long().flatten(1)).view_as(crops)
        affect(crops, CHANCES.patched, partial(overlay, self._patches))
        return crops.round_().byte().permute(0, 2, 3, 1), worn

    def _record(self, images: Tensor, dice: Dice) -> Tensor:
        """As `augment.record`. Each small picture lies in the corner of a full-sized one."""
        each, chosen = _each(images), dice.below(len(self._rows), len(images))
        (shrink_rows, enlarge_rows), (shrink_columns, enlarge_columns) = (
            bank[chosen].split(1, dim=1) for bank in (self._rows, self._columns)
        )
        small = shrink_rows @ images @ shrink_columns.mT
        noise = dice.happens(augment.NOISY, *each) * dice.uniform(0, augment.MOST_NOISE, *each)
        small = (small + dice.normal(1, *small.shape) * noise * images.std((2, 3), keepdim=True)).clamp_(0, 255)
        steps = self._steps[dice.below(len(self._steps), len(images)), None, None, None]
        blocks = (small - 128).unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
        blocks = self._dct.T @ ((self._dct @ blocks @ self._dct.T / steps).round_() * steps) @ self._dct
        compressed = blocks.transpose(3, 4).reshape(small.shape) + 128
        return enlarge_rows @ compressed.where(dice.happens(augment.COMPRESSED, *each), small) @ enlarge_columns.mT


def _each(images: Tensor) -> tuple[int, ...]:
    """The shape of one number for each image."""
    return len(images), 1, 1, 1


def _as_overlay(effect: Effect, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """One draw of an effect, as what it adds to each pixel and what it multiplies it by."""
    seed, grey = rng.integers(2**62), 160

    def shown(level: int) -> np.ndarray:
        image = np.full(size[::-1], level, np.uint8)
        image[0, 0] = 255  # Patches are no brighter than the picture.
        result = effect(image, np.random.default_rng(seed)).astype(np.float32)
        result[0, 0] = result[0, 1]
        return result

    black = shown(0)
    return np.stack([black, (shown(grey) - black) / grey])


def _convolve(images: Tensor, kernels: Tensor) -> Tensor:
    padded = functional.pad(images, [_KERNEL_SIDE // 2] * 4, "reflect").transpose(0, 1).contiguous()
    return functional.conv2d(padded, kernels[:, None], groups=len(kernels)).transpose(0, 1)


def _shrinking(side: int, factor: float, enlarger: int) -> np.ndarray:
    """Square matrices that shrink a column by `factor`, and that enlarge it again."""
    small = round(side / factor)
    spare = (0, side - small)
    down, up = resizing(side, small, cv2.INTER_AREA), resizing(small, side, enlarger)
    return np.stack([np.pad(down, (spare, (0, 0)), "edge"), np.pad(up, ((0, 0), spare))])


def _jpeg_steps(quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file).quantization[0]).reshape(8, 8)  # type: ignore[attr-defined]
