"""The training loop, for either network, on a CPU or CUDA, in one process or under `torchrun`."""

from __future__ import annotations

import copy
import dataclasses
import json
import math
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from sdk.errors import ArgumentError, DeviceError, ModelError
from sdk.parallel import Workers, usable_cores
from training.checkpoint import Checkpoint
from training.detector_task import DetectorSamples, DetectorTask
from training.embedder_task import EmbedderSamples, EmbedderTask
from training.identity_task import IdentitySamples, IdentityTask
from training.live_task import LiveSamples, LiveTask
from training.muon import Muon
from training.recipe import Recipe
from training.task import Samples, Source, Task, has_bf16
from training.team import Team

CHECKPOINT = "checkpoint.safetensors"
_SECONDS_BETWEEN_CHECKPOINTS = 60
_STEPS_BETWEEN_REPORTS = 20


class _Batches(Dataset[list[Tensor]]):
    """Item (step, shard) is that part of that step's batch."""

    def __init__(self, samples: Samples, size: int, shards: int) -> None:
        self.samples, self.size, self.shards = samples, size // shards, shards

    def __getitem__(self, index: tuple[int, int]) -> list[Tensor]:
        step, shard = index
        start = (step * self.shards + shard) * self.size
        return [torch.from_numpy(array) for array in self.samples.batch(step, range(start, start + self.size))]


class Trainer:
    """Resumes the run in `folder` if there is one. Otherwise starts from `start`'s weights, or from scratch."""

    def __init__(
        self,
        recipe: Recipe,
        sources: Sequence[Source],
        folder: Path,
        device: str = "auto",
        start: Path | None = None,
        teacher: Path | None = None,
    ) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError("PyTorch sees no CUDA device. Install a CUDA build of it, or use --device cpu.")
        self.device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        self.bf16 = has_bf16(self.device)
        self.team = Team(self.device)
        cores = max(usable_cores() // self.team.neighbours, 1)
        # Shards on their own threads beat splitting each small layer, most of all on a busy machine.
        shards = recipe.cpu_shards if self.device == "cpu" and self.team.size == 1 and recipe.loss != "live" else 1
        if recipe.batch % self.team.size or recipe.batch < 2 * self.team.size:
            raise ArgumentError(
                f"A batch of {recipe.batch} does not split among {self.team.size} processes. Change it."
            )
        self.workers = Workers(shards)

        torch.manual_seed(recipe.seed)
        self.samples = _samples(recipe, sources, teacher)
        steps = recipe.steps or math.ceil(recipe.epochs * self.samples.epoch_size / recipe.batch)
        self.recipe, self.folder, self.step = dataclasses.replace(recipe, steps=steps), folder, 0
        task = self._new_task()
        self.task = task.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if recipe.frozen_stages:
            if not start and not (folder / CHECKPOINT).exists():
                raise ArgumentError("frozen_stages needs trained weights to keep. Add --start with a checkpoint.")
            task.get_submodule("network.stages")[: recipe.frozen_stages].requires_grad_(False)  # type: ignore[index]
        self.weights = {name: weight for name, weight in self.task.named_parameters() if weight.requires_grad}
        self.optimisers = _optimisers(recipe, self.weights, self.workers)
        if (folder / CHECKPOINT).exists():
            self._restore(folder / CHECKPOINT, resume=True)
        elif start:
            self._restore(start, resume=False)
        if not self.team.agree(self.step):
            raise ArgumentError(f"The processes see different runs in '{folder}'. Put it on storage that they share.")

        # The replicas share weights; only the first one's batch-norm statistics are kept.
        shared = {id(weight): weight for weight in self.weights.values()}
        self.replicas: list[Task] = [self.task, *(copy.deepcopy(self.task, dict(shared)) for _ in range(shards - 1))]
        self.batches = _Batches(self.samples, recipe.batch, shards * self.team.size)
        self.loader_processes = cores if self.device == "cuda" else 0
        torch.set_num_threads(max(cores // shards, 1))
        torch.backends.cudnn.benchmark = True

    def run(self, until: int | None = None) -> None:
        """Train to the end of the recipe, or to step `until`."""
        steps = range(self.step, min(until or self.recipe.steps, self.recipe.steps))
        self.folder.mkdir(parents=True, exist_ok=True)
        saved, recent = time.monotonic(), []
        bar = tqdm(
            desc=self.recipe.network,
            total=self.recipe.steps,
            initial=self.step,
            smoothing=0.02,
            disable=not self.team.leads,
        )
        with bar as progress:
            for batch in self._prefetched(steps):
                recent.append(self._train_step(batch))
                progress.update()
                if self.step % _STEPS_BETWEEN_REPORTS and self.step < steps.stop:
                    continue
                if self.team.leads:
                    saving = time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS or self.step == steps.stop
                    progress.set_postfix(self._report(recent, checking=saving), refresh=False)
                    if saving:
                        self._save()
                        saved = time.monotonic()
                recent.clear()
        self.team.part()

    def _new_task(self) -> Task:
        if isinstance(self.samples, LiveSamples):
            return LiveTask(self.recipe, self.samples, torch.device(self.device), self.team)
        if isinstance(self.samples, EmbedderSamples):
            return EmbedderTask(self.recipe, self.samples.spread)
        return IdentityTask(self.recipe, self.samples) if isinstance(self.samples, IdentitySamples) else DetectorTask()

    def _prefetched(self, steps: range) -> Iterator[list[Tensor] | None]:
        """A GPU is fed by a process on each core. On a CPU, each shard's thread draws its own batch."""
        if not self.loader_processes:
            return (None for _ in steps)
        loader = DataLoader(
            self.batches,
            batch_size=None,
            sampler=[(step, self.team.rank) for step in steps],
            num_workers=self.loader_processes,
            pin_memory=self.device == "cuda",
            # Python's default would give each process its own copy of the gigabytes of crops.
            multiprocessing_context="fork" if sys.platform == "linux" else None,
        )
        return iter(loader)

    def _train_step(self, prefetched: list[Tensor] | None) -> dict[str, Tensor]:
        weights = list(self.weights.values())

        def differentiate(shard: int) -> tuple[dict[str, Tensor], Sequence[Tensor]]:
            batch = [
                part.to(self.device, non_blocking=True)
                for part in prefetched or self.batches[self.step, shard + self.team.rank]
            ]
            with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16):
                losses = self.replicas[shard].losses(batch, self.step / self.recipe.steps)
            return losses, torch.autograd.grad(torch.stack(list(losses.values())).sum() / len(self.replicas), weights)

        losses, gradients = zip(*self.workers.map(differentiate, range(len(self.replicas))), strict=True)
        sums = [sum(others, first) for first, *others in zip(*gradients, strict=True)]
        for weight, gradient in zip(weights, self.team.average(sums), strict=True):
            weight.grad = torch.empty_like(weight).copy_(gradient)  # In the weight's own memory layout.
        for optimiser, rate in self.optimisers.items():
            optimiser.param_groups[0]["lr"] = rate * self.recipe.rate_factor(self.step)
            optimiser.step()
        self.step += 1
        return {name: loss.detach() for name, loss in losses[0].items()}

    def _report(self, recent: list[dict[str, Tensor]], checking: bool) -> dict[str, float]:
        means = {name: torch.stack([losses[name] for losses in recent]).mean() for name in recent[0]}
        if not all(mean.isfinite() for mean in means.values()):
            raise ModelError(f"Training diverged by step {self.step}; the last checkpoint is intact. Lower the rates.")
        figures = {name: mean.item() for name, mean in means.items()} | (
            self.task.check(self.samples) if checking else {}
        )
        report = {name: round(value, 4) for name, value in figures.items()}
        with open(self.folder / "log.jsonl", "a") as log:
            print(json.dumps({"step": self.step, **report}), file=log)
        return report

    def _save(self) -> None:
        tensors = {f"task.{name}": tensor for name, tensor in self.task.state_dict().items()}
        if self.step < self.recipe.steps:
            states = {weight: state for optimiser in self.optimisers for weight, state in optimiser.state.items()}
            for name, weight in self.weights.items():
                tensors |= {f"optimiser.{name}.{key}": value for key, value in states[weight].items()}
        Checkpoint(self.recipe, self.step, tensors).save(self.folder / CHECKPOINT)

    def _restore(self, path: Path, resume: bool) -> None:
        checkpoint = Checkpoint.load(path)
        if checkpoint.recipe.network != self.recipe.network:
            raise ArgumentError(f"'{path}' holds the {checkpoint.recipe.network} network, not {self.recipe.network}.")
        try:
            if not resume:
                self.task.adopt(checkpoint.under("task."), self.samples)
                return
            self.task.load_state_dict(checkpoint.under("task."))
        except RuntimeError:
            raise ArgumentError(f"'{path}' is from a run with another loss, other people or other layers.") from None
        if checkpoint.step == checkpoint.recipe.steps < self.recipe.steps:
            raise ArgumentError(f"The run in '{self.folder}' is finished. Go on in a new folder, with --start {path}.")
        self.step = checkpoint.step
        names = {weight: name for name, weight in self.weights.items()}
        for optimiser in self.optimisers:
            for weight in optimiser.param_groups[0]["params"]:
                for key, value in checkpoint.under(f"optimiser.{names[weight]}.").items():
                    restored = torch.empty_like(weight).copy_(value) if value.ndim else value.to(self.device)
                    optimiser.state[weight][key] = restored


def _samples(recipe: Recipe, sources: Sequence[Source], teacher: Path | None) -> Samples:
    if (recipe.loss == "live") != bool(teacher):
        raise ArgumentError('A recipe whose loss is "live" needs --edgeface, and no other takes it.')
    if teacher:
        return LiveSamples(sources, recipe.seed, teacher)
    if recipe.network == "detector":
        return DetectorSamples(sources, recipe.seed)
    if recipe.loss != "distil":
        return IdentitySamples(sources, recipe.seed)
    return EmbedderSamples(sources, recipe.seed, hinted=bool(recipe.hint_weight))


def _optimisers(recipe: Recipe, weights: dict[str, Parameter], workers: Workers) -> dict[Optimizer, float]:
    """Each with its full rate."""
    if recipe.optimiser == "sgd":
        return {torch.optim.SGD(weights.values(), momentum=0.9, weight_decay=5e-4): recipe.sgd_rate}
    hidden = [weight for name, weight in weights.items() if _is_hidden_matrix(name, weight)]
    others = [weight for name, weight in weights.items() if not _is_hidden_matrix(name, weight)]
    adam = torch.optim.AdamW(others, weight_decay=0, fused=True)
    return {Muon(hidden, recipe.muon_decay, workers): recipe.muon_rate, adam: recipe.adam_rate}


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    """Muon suits these. The first convolution, the detector's 1×1 layers and all vectors go to Adam."""
    return name.startswith("network.") and weight.ndim > 1 and weight.shape[1] > 1 and weight.shape[2:] != (1, 1)
