"""A recipe: the few numbers that define a training run, in a TOML file."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, fields
from pathlib import Path

from sdk.errors import ArgumentError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

BUNDLED = Path(__file__).parent / "recipes"
_CHOICES = {
    "network": ("edge", "paper", "detector"),
    "loss": ("distil", "live", "softmax", "margin"),
    "optimiser": ("muon", "sgd"),
}
_TYPES = {"str": (str,), "bool": (bool,), "int": (int,), "float": (int, float)}


@dataclass(frozen=True)
class Recipe:
    network: str
    steps: int = 0
    epochs: float = 0  # The run's length, if `steps` is 0.
    loss: str = "distil"  # From the teachers' stored outputs, or "live". The other two learn from labelled people.
    blend_share: float = 0.75  # Of a live batch.
    margin: float = 0.3
    feature_norm: bool = True
    optimiser: str = "muon"  # With AdamW for what it does not suit. "sgd" has the paper's settings and schedule.
    sgd_rate: float = 0.1
    batch: int = 128
    cpu_shards: int = 2  # On a CPU, the parts of a batch that run side by side.
    muon_rate: float = 0.02
    muon_decay: float = 0.05
    adam_rate: float = 3e-3
    warmup_steps: int = 50
    flat_share: float = 0.3  # Of the run. After it, the rates fall linearly to 0.
    hint_weight: float = 1.5  # Falls linearly to 0 over the run. Not for the detector.
    stranger_weight: float = 0  # How hard distillation pushes each face from its nearest strangers.
    frozen_stages: int = 0  # Of an embedder's four. They keep `--start`'s weights, and need no backward pass.
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(value) not in _TYPES[str(field.type)] or not (isinstance(value, str) or 0 <= value < math.inf):
                raise ArgumentError(f"{field.name} must be of type {field.type} and not negative, not {value!r}")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if self.network == "detector" and self.loss != "distil":
            raise ArgumentError('the detector\'s loss must be "distil"')
        if self.frozen_stages > (0 if self.network == "detector" else 4):
            raise ArgumentError("frozen_stages must be at most 4, and 0 for the detector")
        if not (self.steps or self.epochs):
            raise ArgumentError("steps or epochs must be above 0")
        if not self.cpu_shards or self.batch % self.cpu_shards or self.batch < 2 * self.cpu_shards:
            raise ArgumentError("batch must split into cpu_shards equal parts of 2 or more")
        if self.flat_share >= 1 or self.blend_share > 1:
            raise ArgumentError("flat_share must be below 1, and blend_share at most 1")
        if self.loss == "live" and self.hint_weight:
            raise ArgumentError('a "live" loss has no hints, so hint_weight must be 0')

    @classmethod
    def load(cls, name: str) -> Recipe:
        """A bundled recipe by name, or a TOML file."""
        bundled = {path.stem: path for path in BUNDLED.glob("*.toml")}
        try:
            return cls(**tomllib.loads(bundled.get(name, Path(name)).read_text("utf-8-sig")))
        except OSError as error:
            names = ", ".join(sorted(bundled))
            raise ArgumentError(f"Cannot read recipe '{name}' ({error.strerror}). Bundled recipes: {names}.") from None
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"Recipe '{name}' is not valid: {error}. See docs/training.md.") from None

    def rate_factor(self, step: int) -> float:
        warmup = min((step + 1) / (self.warmup_steps + 1), 1)
        if self.optimiser == "sgd":  # Of the paper's five epochs, each after the second has a tenth of the rate.
            return float(warmup * 0.1 ** max(5 * step // self.steps - 1, 0))
        return min(warmup, (1 - step / self.steps) / (1 - self.flat_share))
