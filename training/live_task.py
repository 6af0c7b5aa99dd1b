"""Distilling beside a live teacher: each batch is blended, taught and spoiled on the GPU, so no face comes twice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sdk.alignment import affine
from sdk.parallel import Workers, batched
from training import turns
from training.batches import Dice, remap, to_grey, transform
from training.blends import blend, near_faces
from training.bundles import read_bundles
from training.camera import Camera
from training.crops import ARRAYS
from training.edgeface import TorchEdgeFace
from training.embedder_task import EmbedderTask, worn_item
from training.recipe import Recipe
from training.task import Samples, Source
from training.teachers import EdgeFace

_EXAMPLES = 2000  # From each source, for the embedding space and the strangers.
_TURNED = 0.12  # The share of a batch that is shown in profile. The faces that are nearest to it are preferred.
_PROFILE_REPEATS = 3  # Real profiles are rare.


class LiveSamples(Samples):
    """A sample is only the number of a face. The task does the rest."""

    def __init__(self, sources: Sequence[Source], seed: int, teacher: Path) -> None:
        self.faces, counts = read_bundles([source.folder for source in sources])
        self.teacher = teacher
        self._sets = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        repeats = np.where(self.faces.yaws > turns.PROFILE, _PROFILE_REPEATS, 1)
        self._drawn = [numbers.repeat(repeats[numbers]) for numbers in self._sets]
        super().__init__(sources, [len(numbers) for numbers in self._drawn], seed)

    def sample(self, step: int, position: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        source, index = self.item(position)
        return (self._drawn[source][index],)

    def batch(self, step: int, positions: range) -> list[np.ndarray]:
        """The faces; and which of them to turn, with each one's kind of turn and the map from its canvas."""
        rng = np.random.default_rng([self.seed, 0, positions.start])
        numbers = np.concatenate([self.sample(step, position, rng) for position in positions])
        yaws = self.faces.yaws[numbers]
        odds = np.where(yaws > turns.PROFILE, 0, turns.odds_of(yaws))
        count = min(max(round(_TURNED * len(numbers)), 1), np.count_nonzero(odds))
        turned = np.argsort(-odds / rng.exponential(size=len(odds)))[:count]
        kinds, matrices = np.empty(count, np.int64), np.empty((count, 2, 3), np.float32)
        for k, number in enumerate(numbers[turned]):
            to_canvas, kinds[k] = turns.plan(self.faces.landmarks[number], self.faces.yaws[number], rng)
            a, b = to_canvas.inverse()
            matrices[k] = affine(a, 1j * a, b)
        return [numbers, turned, kinds, matrices]

    def spread(self, name: str, most: int) -> Tensor:
        """The teacher's outputs for real faces, as `EmbedderSamples.spread` gives them."""
        rows = self._examples[name]
        return torch.from_numpy(rows[:: max(len(rows) // (most * len(self._sets)), 1)])

    @cached_property
    def _examples(self) -> dict[str, np.ndarray]:
        teacher = EdgeFace(self.teacher)
        numbers = np.concatenate([numbers[:: max(len(numbers) // _EXAMPLES, 1)] for numbers in self._sets])
        outputs = Workers().map(lambda some: teacher(self.faces.pixels[some]), list(batched(numbers, 16)))
        return dict(zip(ARRAYS[1:], map(np.concatenate, zip(*outputs, strict=True)), strict=True))


class LiveTask(EmbedderTask):
    def __init__(self, recipe: Recipe, samples: LiveSamples, device: torch.device, rank: int) -> None:
        super().__init__(recipe, samples)
        self._recipe, self._rank = recipe, rank
        self._pixels, self._landmarks = (torch.from_numpy(array).to(device) for array in samples.faces[:2])
        self._turns = torch.from_numpy(np.stack([turns.sources(kind) for kind in range(len(turns.KINDS))])).to(device)
        self._camera = Camera(device, recipe.seed)
        self._teacher: Callable[[Tensor], Tensor] = TorchEdgeFace(samples.teacher, device)
        if device.type == "cuda":  # Both networks are so slim that, unfused, they mostly wait for memory.
            self._teacher = torch.compile(self._teacher, dynamic=False)
            self.network.trace = torch.compile(self.network.trace, dynamic=False)  # type: ignore[method-assign]

    def losses(self, batch: Sequence[Tensor], progress: float) -> dict[str, Tensor]:
        with torch.no_grad():
            with torch.autocast(self._pixels.device.type, enabled=False):
                colour, crops, worn = self.pictures(batch, round(progress * self._recipe.steps))
            embeddings = self._teacher(colour)
        return super().losses((crops, embeddings, worn), progress)

    def pictures(self, batch: Sequence[Tensor], step: int) -> tuple[Tensor, Tensor, Tensor]:
        """What the teacher sees, what the student sees, and which faces wear something there."""
        numbers, turned, kinds, matrices = batch
        dice = Dice(numbers.device, self._recipe.seed, self._rank, step)
        colour, landmarks = self._pixels[numbers].permute(0, 3, 1, 2).contiguous().float(), self._landmarks[numbers]
        blended = dice.some(len(numbers), self._recipe.blend_share)
        colour[blended] = blend(colour, landmarks, blended, near_faces(colour, landmarks), dice)
        grey = to_grey(colour)
        grey[turned] = remap(grey[turned], transform(matrices, self._turns[kinds].permute(0, 3, 1, 2)))
        # Each is mirrored at random, so the student learns the mean of the teacher's two views.
        colour = colour.flip(3).where(dice.happens(0.5, len(colour), 1, 1, 1), colour)
        return colour, *self._camera(grey, worn_item(step), dice)
