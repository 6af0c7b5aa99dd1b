"""Trains the small network that tells a shaken face from a steady one, by its spectrum."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from tqdm import trange

from sdk import spectrum
from training import augment, crops

_HARMLESS, _HARMFUL = (1, 4), (8, 26)  # A shake's length, in the crop's pixels.
_HIDDEN, _BATCH, _EPOCHS = 48, 256, 12
_STEADY_WEIGHT = 10  # Most faces are steady, and refusing one is the greater fault.
_DOUBTED, _MARGIN = 2e-4, 1.5  # The limit lies this far, in log odds, past that share of steady faces.


def write_shake_weights(folders: Sequence[Path], out: Path, count: int) -> float:
    """The first folder's faces, as they are, set the limit. Returns the share of shakes found."""
    sets = [arrays["crops"] for arrays in crops.read_crops(folders)]
    rng = np.random.default_rng(0)
    shaken = torch.arange(count) % 2.0
    levels = _levels([_example(sets[rng.integers(len(sets))], k % 2 == 1, rng) for k in trange(count, unit="face")])
    mean, deviation = levels.mean(0), levels.std(0)
    inputs = (levels - mean) / deviation

    torch.manual_seed(0)
    first, second = nn.Linear(len(mean), _HIDDEN), nn.Linear(_HIDDEN, 1)
    network = nn.Sequential(first, nn.ReLU(), second, nn.Flatten(0))
    batches = torch.cat([torch.randperm(count) for _ in range(_EPOCHS)]).split(_BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, len(batches))
    for rows in batches:
        weights = 1 + (_STEADY_WEIGHT - 1) * (1 - shaken[rows])
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(network(inputs[rows]), shaken[rows], weights).backward()
        optimiser.step()
        schedule.step()

    network.requires_grad_(False)
    steady = _levels([spectrum.polar(spectrum.power(crop)) for crop in sets[0]])
    limit = network((steady - mean) / deviation).quantile(1 - _DOUBTED) + _MARGIN
    matrix = first.weight / deviation
    with open(out, "wb") as file:
        np.savez(file, matrix, first.bias - matrix @ mean, second.weight[0], limit - second.bias[0])
    return float((network(inputs[1::2]) > limit).float().mean())


def _levels(rows: list[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.array(rows))


def _example(faces: np.ndarray, shaken: bool, rng: np.random.Generator) -> np.ndarray:
    crop = faces[rng.integers(len(faces))][:, :: rng.choice([1, -1])]
    if shaken or rng.random() < 0.2:
        crop = augment.shake(crop, rng, rng.uniform(*(_HARMFUL if shaken else _HARMLESS)))
    if rng.random() < 0.4:
        crop = augment.record(crop, rng, rng.uniform(1, 2.5))
    if rng.random() < 0.3:
        crop = augment.relight(crop, rng, strength=1)
    return spectrum.polar(spectrum.power(crop))
