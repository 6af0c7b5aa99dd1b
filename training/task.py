"""What the trainer needs to know of a network: its samples and its loss."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Source:
    """A prepared folder, and how many times each of its items is seen in one epoch."""

    folder: Path
    weight: float = 1.0


class Samples(ABC):
    """An endless stream, in which sample n depends only on n and the seed. That makes resuming exact."""

    def __init__(self, sources: Sequence[Source], counts: Sequence[int], seed: int) -> None:
        self.seed = seed
        self._shares = tuple((count, max(round(count * s.weight), 1)) for s, count in zip(sources, counts, strict=True))
        self.epoch_size = sum(share for _, share in self._shares)

    def item(self, position: int) -> tuple[int, int]:
        """The source, and the index within it, of the sample at `position`."""
        epoch, offset = divmod(position, self.epoch_size)
        source, index = _shuffled_epoch(self._shares, self.seed, epoch)[offset]
        return int(source), int(index)

    def batch(self, step: int, positions: range) -> list[np.ndarray]:
        samples = [self.sample(step, n, np.random.default_rng([self.seed, 0, n])) for n in positions]
        return [np.stack(column) for column in zip(*samples, strict=True)]

    @abstractmethod
    def sample(self, step: int, position: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The network's input, then its targets."""


class Task(nn.Module, ABC):
    """A network with whatever else its loss needs to learn or remember."""

    network: nn.Module

    @abstractmethod
    def losses(self, batch: Sequence[Tensor], progress: float) -> dict[str, Tensor]:
        """Named, weighted terms. `progress` runs from 0 to 1."""

    def adopt(self, tensors: dict[str, Tensor], samples: Samples) -> None:
        """Start from another run's weights."""
        self.load_state_dict(tensors)

    def check(self, samples: Samples) -> dict[str, float]:
        """Figures on held-out samples, if the task has any."""
        return {}

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.train()


def has_bf16(device: str) -> bool:
    return bool(torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported())


@lru_cache(maxsize=2)
def _shuffled_epoch(shares: tuple[tuple[int, int], ...], seed: int, epoch: int) -> np.ndarray:
    rng = np.random.default_rng([seed, 1, epoch])
    parts = [
        np.c_[np.full(share, k), np.resize(rng.permutation(count), share)] for k, (count, share) in enumerate(shares)
    ]
    return rng.permutation(np.concatenate(parts))
