"""DeepVisage's own training: telling the people of the training set apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sdk.errors import ArgumentError
from sdk.parallel import batched
from training.identities import CROPS, PEOPLE
from training.recipe import Recipe
from training.resnet27 import ResNet27
from training.task import Samples, Source, Task

_HELD_OUT = 0.05
_MOST_CHECKED = 4096  # Held-out faces at each check.
_MARGIN_SCALE = 30


class IdentitySamples(Samples):
    """95% of the faces, flipped at random. The rest are `held_out`. Folders are taken to share no people."""

    def __init__(self, sources: Sequence[Source], seed: int) -> None:
        self.people = 0
        self.faces: list[np.ndarray] = []
        self.labels: list[np.ndarray] = []
        self.rows: list[np.ndarray] = []
        self.held_out: list[tuple[int, int]] = []
        for k, source in enumerate(sources):
            if not (source.folder / PEOPLE).exists():
                raise ArgumentError(f"'{source.folder}' holds no people. Make it with `deepvisage-train identities`.")
            people = np.load(source.folder / PEOPLE)
            names = np.unique(people[people >= 0])
            rows = np.random.default_rng([seed, 2]).permutation(np.flatnonzero(people >= 0))
            held = max(round(_HELD_OUT * len(rows)), 1)
            self.faces.append(np.load(source.folder / CROPS, "r"))
            self.labels.append(np.searchsorted(names, people) + self.people)
            self.rows.append(rows[held:])
            self.held_out += [(k, row) for row in rows[:held].tolist()]
            self.people += len(names)
        super().__init__(sources, list(map(len, self.rows)), seed)

    def sample(self, step: int, position: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        source, index = self.item(position)
        crop, label = self.face(source, self.rows[source][index])
        return crop[:, :: rng.choice([1, -1])], label

    def face(self, source: int, row: int) -> tuple[np.ndarray, np.ndarray]:
        return self.faces[source][row][..., None], np.array(self.labels[source][row], np.int64)


class IdentityTask(Task):
    """Softmax on the normalised features, as in the paper, or with an additive cosine margin (Wang et al., CosFace)."""

    network: ResNet27

    def __init__(self, recipe: Recipe, samples: IdentitySamples) -> None:
        super().__init__()
        self.network = ResNet27(recipe.network, recipe.feature_norm)
        self.margin = recipe.margin if recipe.loss == "margin" else None
        self.heads = nn.Linear(self.network.preset.features, samples.people, bias=self.margin is None)

    def losses(self, batch: Sequence[Tensor], progress: float) -> dict[str, Tensor]:
        pixels, labels = batch
        logits = self._logits(pixels)
        if self.margin is not None:
            logits = logits - _MARGIN_SCALE * self.margin * functional.one_hot(labels, logits.shape[1])
        return {"softmax" if self.margin is None else "margin": functional.cross_entropy(logits, labels)}

    def adopt(self, tensors: dict[str, Tensor], samples: Samples) -> None:
        """Takes the network alone. Each person's weights start at their mean, so early steps do not undo it."""
        assert isinstance(samples, IdentitySamples)
        self.network.load_state_dict(
            {k.removeprefix("network."): v for k, v in tensors.items() if k.startswith("network.")}
        )
        faces = [(source, row) for source, rows in enumerate(samples.rows) for row in rows[: 8 * samples.people]]
        sums = torch.zeros_like(self.heads.weight)
        with self.evaluating():
            for pixels, labels in self._batches(samples, faces):
                sums.index_add_(0, labels, functional.normalize(self.network(pixels)))
            self.heads.weight.copy_(functional.normalize(sums + 1e-3 * self.heads.weight))

    def check(self, samples: Samples) -> dict[str, float]:
        assert isinstance(samples, IdentitySamples)
        with self.evaluating():
            results = [(self._logits(x), y) for x, y in self._batches(samples, samples.held_out[:_MOST_CHECKED])]
        logits, labels = map(torch.cat, zip(*results, strict=True))
        accuracy = (logits.argmax(1) == labels).float().mean()
        return {"held_out_loss": functional.cross_entropy(logits, labels).item(), "held_out_accuracy": accuracy.item()}

    def _logits(self, pixels: Tensor) -> Tensor:
        features = self.network(pixels).float()
        if self.margin is None:
            logits: Tensor = self.heads(features)
            return logits.float()
        return (
            _MARGIN_SCALE
            * functional.linear(functional.normalize(features), functional.normalize(self.heads.weight)).float()
        )

    def _batches(self, samples: IdentitySamples, faces: list[tuple[int, int]]) -> Iterator[list[Tensor]]:
        for part in batched(faces, 64):
            columns = zip(*(samples.face(*face) for face in part), strict=True)
            yield [torch.from_numpy(np.stack(column)).to(self.heads.weight.device) for column in columns]
