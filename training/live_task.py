"""Distilling beside a live teacher: each batch is blended, taught and spoiled on the GPU, so no face comes twice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from sdk.alignment import affine
from training import turns
from training.batches import Dice, remap, to_grey, transform
from training.blends import Pool
from training.bundles import read_bundles
from training.camera import Camera
from training.crops import HINTS
from training.edgeface import TorchEdgeFace
from training.embedder_task import EmbedderTask, worn_item
from training.recipe import Recipe
from training.task import Samples, Source, has_bf16
from training.teachers import EdgeFace
from training.team import Team

T = TypeVar("T")
_STRANGERS, _CANDIDATES = 8192, 4096  # Real faces drawn for each batch: to push away from, and to blend with.
_TURNED = 0.12  # The share of a batch that is shown in profile. The faces that are nearest to it are preferred.
_PROFILE_REPEATS = 3  # Real profiles are rare.


class LiveSamples(Samples):
    """A sample is only the number of a face. The task does the rest."""

    def __init__(self, sources: Sequence[Source], seed: int, teacher: Path) -> None:
        self.faces, counts = read_bundles([source.folder for source in sources])
        self.teacher = teacher
        sets = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        repeats = np.where(self.faces.yaws > turns.PROFILE, _PROFILE_REPEATS, 1)
        self._drawn = [numbers.repeat(repeats[numbers]) for numbers in sets]
        super().__init__(sources, [len(numbers) for numbers in self._drawn], seed)

    def sample(self, step: int, position: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        source, index = self.item(position)
        return (self._drawn[source][index : index + 1],)

    def batch(self, step: int, positions: range) -> list[np.ndarray]:
        """The faces; and which of them to turn, with each one's kind of turn and the map from its canvas."""
        rng = np.random.default_rng([self.seed, 0, positions.start])
        numbers = np.concatenate([self.sample(step, position, rng)[0] for position in positions])
        yaws = self.faces.yaws[numbers]
        odds = np.where(yaws > turns.PROFILE, 0, turns.odds_of(yaws))
        count = min(max(round(_TURNED * len(numbers)), 1), int(np.count_nonzero(odds)))
        turned = np.argsort(-odds / rng.exponential(size=len(odds)))[:count]
        kinds, matrices = np.empty(count, np.int64), np.empty((count, 2, 3), np.float32)
        for k, number in enumerate(numbers[turned]):
            to_canvas, kinds[k] = turns.plan(self.faces.landmarks[number], self.faces.yaws[number], rng)
            a, b = to_canvas.inverse()
            matrices[k] = affine(a, 1j * a, b)
        return [numbers, turned, kinds, matrices]


class LiveTask(EmbedderTask):
    def __init__(self, recipe: Recipe, samples: LiveSamples, device: torch.device, team: Team) -> None:
        size = recipe.batch // team.size
        pool, count = Pool(samples.faces.pixels, samples.faces.landmarks, device), len(samples.faces.pixels)
        teacher = _fused(TorchEdgeFace(samples.teacher, device), device)
        # Whole batches only, as another size would be compiled again.
        numbers = torch.arange(count + -count % size, device=device) % count
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device.type)):
            embeddings = torch.cat([teacher(pool.colour(part)) for part in numbers.split(size)])[:count]
        # The hints are not trained. They are kept so that any embedder's checkpoint can start any recipe.
        hints = map(torch.from_numpy, EdgeFace(samples.teacher)(samples.faces.pixels[:32])[1:])
        examples = dict(zip(HINTS, hints, strict=True), embeddings=embeddings.cpu())
        super().__init__(recipe, lambda name, _: examples[name])
        self.network.trace = _fused(self.network.trace, device)  # type: ignore[method-assign, assignment]
        self._recipe, self._rank = recipe, team.rank
        self._pool, self._teacher, self._embeddings = pool, teacher, embeddings
        self._turns = torch.from_numpy(np.stack([turns.sources(kind) for kind in range(len(turns.KINDS))])).to(device)
        self._camera = Camera(device, recipe.seed)

    def losses(self, batch: Sequence[Tensor], progress: float) -> dict[str, Tensor]:
        step = round(progress * self._recipe.steps)
        dice = Dice(batch[0].device, self._recipe.seed, self._rank, step)
        with torch.no_grad():
            with torch.autocast(dice.device.type, enabled=False):
                colour, crops, worn = self.pictures(batch, worn_item(step), dice)
            embeddings = self._teacher(colour)
            # A long run would learn to avoid just those strangers, if they stayed the same.
            self.strangers = self._targets(self._embeddings[dice.below(len(self._embeddings), _STRANGERS)])
        return super().losses((crops, embeddings, worn), progress)

    def pictures(self, batch: Sequence[Tensor], item: str | None, dice: Dice) -> tuple[Tensor, Tensor, Tensor]:
        """What the teacher sees, what the student sees, and which faces wear `item` there."""
        numbers, turned, kinds, matrices = batch
        colour, blended = self._pool.colour(numbers), dice.some(len(numbers), self._recipe.blend_share)
        colour[blended] = self._pool.blend(numbers[blended], dice.below(len(self._embeddings), _CANDIDATES), dice)
        grey = to_grey(colour)
        grey[turned] = remap(grey[turned], transform(matrices, self._turns[kinds].permute(0, 3, 1, 2)))
        # Each is mirrored at random, so the student learns the mean of the teacher's two views.
        colour = colour.flip(3).where(dice.happens(0.5, len(colour), 1, 1, 1), colour)
        return colour, *self._camera(grey, item, dice)


def _fused(network: Callable[[Tensor], T], device: torch.device) -> Callable[[Tensor], T]:
    """Both networks are so slim that, layer by layer, a GPU mostly waits for its memory."""
    return torch.compile(network, dynamic=False) if device.type == "cuda" else network
