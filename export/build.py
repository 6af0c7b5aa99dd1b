"""Two checkpoints and a folder of validation people, to a model pack."""

from __future__ import annotations

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

from export import graphs
from export.validation import Comparison, validate
from sdk import calibration
from sdk.errors import ArgumentError, ModelError
from sdk.pack import PARTS, DetectorSpec, EmbedderSpec, Manifest, Mirror, staged_folder, write_graph
from sdk.quality import QualityLimits
from training.checkpoint import Checkpoint
from training.resnet27 import PRESETS
from training.teachers import CROP_SIZE, CROP_TEMPLATE

# Measured on the validation people by benchmarks/poor_faces.py.
_QUALITY = QualityLimits(min_size=24, min_sharpness=0.045)
# A network does best on people from the sets that it trained on, which is where validation people usually come from.
_MARGIN = 2 * calibration.MARGIN
_DETECTOR = DetectorSpec({}, smallest_face=16, largest_face=200, min_score=0.55, subject_score=0.8)


@dataclass(frozen=True)
class Settings:
    name: str
    licence: str
    mirror: Mirror = None
    keep_float: bool = False
    max_loss: float = 0.01  # Of TAR, from float to INT8.


def build_pack(detector: Path, embedder: Path, validation: Path, out: Path, settings: Settings) -> Comparison:
    """Write the pack to `out`, which appears only once every check has passed."""
    with staged_folder(out) as folder:
        calibration.list_people(validation)  # Fail before the work, not after it.
        write_float_pack(folder, detector, embedder, settings)
        comparison = validate(folder, validation, PARTS, settings.max_loss, settings.keep_float, _MARGIN)
        if not comparison.quantised:
            raise ModelError(f"INT8 has lost accuracy: {comparison}. No pack was written.")
    return comparison


def write_float_pack(folder: Path, detector: Path, embedder: Path, settings: Settings) -> None:
    checkpoints = {"detector": Checkpoint.load(detector), "embedder": Checkpoint.load(embedder)}
    network = checkpoints["embedder"].recipe.network
    if checkpoints["detector"].recipe.network != "detector" or network not in PRESETS:
        raise ArgumentError(f"'{detector}' must hold the detector, and '{embedder}' a ResNet-27.")
    files = {
        part: {"fp32": write_graph(folder, part, "fp32", graphs.to_float(checkpoint.network()))}
        for part, checkpoint in checkpoints.items()
    }
    template = CROP_TEMPLATE.astype(float).round(4).tolist()
    spec = EmbedderSpec(files["embedder"], *CROP_SIZE, template, PRESETS[network].features, settings.mirror)
    finder = dataclasses.replace(_DETECTOR, files=files["detector"])
    space = _space(checkpoints["embedder"], settings.mirror)
    Manifest(settings.name, settings.licence, space, "grey", finder, spec, _QUALITY, None).write(folder)


def _space(embedder: Checkpoint, mirror: Mirror) -> str:
    """Distilled weights share the space of their targets. Any others, and a mirrored maximum, have their own."""
    names = ["task.centre", "task.projection"] if embedder.recipe.loss == "distil" else sorted(embedder.tensors)
    digest = hashlib.sha256(b"".join(embedder.tensors[name].numpy().tobytes() for name in names))
    return digest.hexdigest()[:16] + "-max" * (mirror == "max")
