"""Distilling EdgeFace into ResNet-27."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sdk.alignment import affine
from sdk.errors import ArgumentError
from training import augment
from training.crops import HINTS, read_crops
from training.recipe import Recipe
from training.resnet27 import ResNet27
from training.task import Samples, Source, Task
from training.teachers import CROP_SIZE, TEACHER_SIZE, TEACHER_TEMPLATE


class Chances(NamedTuple):
    worn: float
    shaded: float
    degraded: float
    patched: float


CHANCES = Chances(worn=0.09, shaded=0.06, degraded=0.17, patched=0.04)
WORST_LOSS, RELIGHTING, LARGEST_PATCH = 4.5, 0.5, 40
_STRANGERS = 2000  # From each source.
_SAME_PERSON, _SHARPNESS = 0.45, 32
_WORN = ("mask", None, "sunglasses", "mask", None)
# Two masks, or two infants, seldom meet in a batch, but at a clinic's door they always do. So such a pair outweighs a
# face's other strangers.
_ALIKE_PAIR_WEIGHT, _WORN_PUSH = 10_000, 2.0
# Small children look alike to the teacher too. A face is pushed in proportion to its share of such look-alikes.
_LOOK_ALIKE, _USUAL_SHARE, _MOST_PUSH = 0.25, 0.0025, 3.0


class EmbedderSamples(Samples):
    def __init__(self, sources: Sequence[Source], seed: int, hinted: bool) -> None:
        self.sets, self._hinted = read_crops([source.folder for source in sources], hinted), hinted
        self.real = [arrays for arrays in self.sets if HINTS[0] in arrays]
        if not self.real:
            raise ArgumentError("--data holds only blends or turns. Add a folder from `deepvisage-train prepare`.")
        self._no_hints = [np.zeros_like(self.real[0][name][0, 0]) for name in HINTS]
        super().__init__(sources, [len(arrays["crops"]) for arrays in self.sets], seed)

    def sample(self, step: int, position: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        source, index = self.item(position)
        arrays, mirrored = self.sets[source], int(rng.integers(2))
        crop = arrays["crops"][index]
        item = worn_item(step)
        if worn := item is not None and rng.random() < CHANCES.worn:
            crop = augment.wear(crop, TEACHER_TEMPLATE, item, rng)
        # The crop has been interpolated once, as it will be in use. A second linear pass would blur every sample.
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(crop, jitter_matrix(mirrored, rng), CROP_SIZE, None, flags, cv2.BORDER_REPLICATE)
        if rng.random() < CHANCES.shaded:
            crop = augment.shade(crop, rng)
        if rng.random() < CHANCES.degraded:
            crop = augment.degrade(crop, rng, WORST_LOSS)
        crop = augment.relight(crop, rng, RELIGHTING)
        if rng.random() < CHANCES.patched:
            augment.occlude(crop, rng, LARGEST_PATCH)
        sample = crop[..., None], arrays["embeddings"][index], np.array(worn)
        if not self._hinted:
            return sample
        has_hints = HINTS[0] in arrays
        hints = [arrays[name][index, mirrored] for name in HINTS] if has_hints else self._no_hints
        return *sample, np.array(has_hints), *hints

    def spread(self, name: str, most: int) -> Tensor:
        """About `most` rows of one array from each source of real faces, evenly spaced."""
        rows = [arrays[name][:: max(len(arrays[name]) // most, 1)] for arrays in self.real]
        return torch.from_numpy(np.concatenate(rows))


def worn_item(step: int) -> str | None:
    """One kind to a batch, so that faces which share it meet as strangers."""
    return _WORN[step % len(_WORN)]


def jitter_matrix(mirrored: int, rng: np.random.Generator) -> np.ndarray:
    """Where our crop lies in the teacher's, off by about as much as landmarks are."""
    right = cmath.rect(np.exp(rng.normal(0, 0.025)), rng.normal(0, 0.03))
    right, down = (-right if mirrored else right), 1j * right
    centre = complex(*((np.array(TEACHER_SIZE) - 1) / 2 + rng.normal(0, 1.0, 2)))
    origin = centre - right * (CROP_SIZE[0] - 1) / 2 - down * (CROP_SIZE[1] - 1) / 2
    return affine(right, down, origin)


class _Hint(nn.Module):
    """Regresses one of the teacher's feature maps, standardised by channel."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, examples: Tensor) -> None:
        super().__init__()
        self.linear = nn.Linear(width, examples.shape[-1])
        self.register_buffer("mean", examples.flatten(0, -2).mean(0))
        self.register_buffer("deviation", examples.flatten(0, -2).std(0) + 1e-6)

    def forward(self, ours: Tensor, theirs: Tensor) -> Tensor:
        """Each sample's mean squared error."""
        error = self.linear(ours.permute(0, 2, 3, 1)) - (theirs - self.mean) / self.deviation
        return error.square().mean((1, 2, 3))


class EmbedderTask(Task):
    """`centre` and `projection` define the embedding space. A run that starts from a checkpoint keeps its."""

    network: ResNet27
    centre: Tensor
    projection: Tensor
    strangers: Tensor

    def __init__(self, recipe: Recipe, spread: Callable[[str, int], Tensor]) -> None:
        """`spread` gives the teacher's outputs for real faces, as `EmbedderSamples.spread` does."""
        super().__init__()
        self.network = ResNet27(recipe.network, recipe.feature_norm)
        self.hint_weight, self.stranger_weight = recipe.hint_weight, recipe.stranger_weight
        preset = self.network.preset
        self.hints = nn.ModuleList(
            _Hint(preset.entries[stage][-1], spread(name, 200).float())
            for name, stage in zip(HINTS, preset.hinted, strict=True)
        )
        self.hints.requires_grad_(bool(self.hint_weight))
        embeddings = functional.normalize(spread("embeddings", 10_000).float())
        _, directions = torch.linalg.eigh(embeddings.T.cov())
        self.register_buffer("centre", embeddings.mean(0))
        # Turned at random, every feature has about the same spread, as feature normalisation and INT8 both want.
        turn, _ = torch.linalg.qr(torch.randn(preset.features, preset.features))
        self.register_buffer("projection", directions.flip(1)[:, : preset.features] @ turn)
        self.register_buffer("strangers", torch.empty(0), persistent=False)
        self._their_strangers = spread("embeddings", _STRANGERS)

    def _targets(self, embeddings: Tensor) -> Tensor:
        return functional.normalize((functional.normalize(embeddings.float()) - self.centre) @ self.projection)

    def losses(self, batch: Sequence[Tensor], progress: float) -> dict[str, Tensor]:
        pixels, embeddings, worn, *rest = batch
        features, maps = self.network.trace(pixels)
        features, targets = functional.normalize(features.float()), self._targets(embeddings)
        losses = {"cosine": 1 - (features * targets).sum(1).mean()}
        if self.hint_weight:
            hinted, *their_maps = rest
            triples = zip(self.hints, self.network.preset.hinted, their_maps, strict=True)
            errors = torch.stack([hint(maps[stage], theirs) for hint, stage, theirs in triples]).mean(0)
            losses["hints"] = self.hint_weight * (1 - progress) * (errors * hinted).sum() / hinted.sum().clamp(min=1)
        if self.stranger_weight:
            losses["strangers"] = self.stranger_weight * self.stranger_losses(features, targets, worn).mean()
        return losses

    def stranger_losses(self, features: Tensor, targets: Tensor, worn: Tensor) -> Tensor:
        """A soft maximum of each face's likeness to other people, which is where false matches come from.

        They are the teacher's faces and the rest of the batch, where two masks or two blurs can draw together.
        """
        if not len(self.strangers):  # Not before now, since a checkpoint may have replaced the space.
            self.strangers = self._targets(self._their_strangers.to(features.device))
        theirs = targets @ torch.cat([self.strangers, targets]).T
        same_person = theirs > _SAME_PERSON
        look_alikes = ((theirs > _LOOK_ALIKE) & ~same_person).float().mean(1)
        push = (look_alikes / _USUAL_SHARE).clamp(1, _MOST_PUSH)
        # From 0 to 1: how far both faces of a pair are of one hard kind.
        crowded = (push - 1) / (_MOST_PUSH - 1)
        alike = crowded[:, None].minimum(crowded).sqrt().maximum(worn[:, None] & worn)
        in_batch = (features @ features.T).float() + alike * (math.log(_ALIKE_PAIR_WEIGHT) / _SHARPNESS)
        scores = torch.cat([(features @ self.strangers.T).float(), in_batch], 1).masked_fill(same_person, -1)
        return push.maximum(worn * _WORN_PUSH) * (scores * _SHARPNESS).logsumexp(1) / _SHARPNESS
