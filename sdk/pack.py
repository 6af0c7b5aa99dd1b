"""A model pack: a folder with a JSON manifest and the graphs it names. docs/packs.md describes the format."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from sdk.backends import mtcnn
from sdk.backends.base import Backend
from sdk.backends.onnx_runtime import OnnxRuntime
from sdk.classic.projection import Projection
from sdk.errors import ArgumentError, ModelError
from sdk.foreign import hub
from sdk.images import Channels
from sdk.quality import QualityLimits
from sdk.spectrum import SMALLEST_CROP
from sdk.thresholds import Thresholds

FORMAT = 1
MANIFEST = "manifest.json"
DEFAULT_MODEL = "deepvisage-edge"
BUNDLED = Path(__file__).resolve().parent / "packs"
PARTS = ("detector", "embedder")
# Best first. "integer" has nodes that only a CPU runs, and comes with the float graph that says what it means.
_CPU_PRECISIONS = ("integer", "int8", "fp32")

Mirror: TypeAlias = Literal["sum", "max"] | None
Files = dict[str, dict[str, str]]  # For each precision or stage, a "path" and its "sha256".


@dataclass(frozen=True)
class DetectorSpec:
    files: Files
    smallest_face: float  # The range that one pass finds, in the graph's own pixels.
    largest_face: float
    min_score: float  # To be listed.
    subject_score: float  # To be embedded. Higher, because things that only resemble faces match one another.
    trusted_score: float = 0.95  # To need no second look.

    def __post_init__(self) -> None:
        sizes = 4 <= self.smallest_face <= 64 and 6 * self.smallest_face <= self.largest_face
        if not (sizes and 0 < self.min_score <= self.subject_score < 1):
            raise ValueError("the detector's face sizes or scores are out of range")


@dataclass(frozen=True)
class EmbedderSpec:
    files: Files
    width: int
    height: int
    template: list[list[float]]  # Where the five landmarks belong in the crop.
    dimensions: int
    mirror: Mirror  # Also embed the mirror image, and take the sum of the two, or their maximum as the paper does.

    def __post_init__(self) -> None:
        sizes = all(type(size) is int and 0 < size <= 4096 for size in (self.width, self.height, self.dimensions))
        if not sizes or self.mirror not in (None, "sum", "max") or np.array(self.template, float).shape != (5, 2):
            raise ValueError("the embedder needs whole-number sizes, five template points, and a known mirror")
        if self.width < SMALLEST_CROP[0] or self.height < SMALLEST_CROP[1]:
            raise ValueError("the embedder's crop must be at least {} wide and {} high".format(*SMALLEST_CROP))


@dataclass(frozen=True)
class Manifest:
    name: str
    licence: str
    space: str  # Embeddings are comparable only between packs with the same id here.
    channels: Channels
    detector: DetectorSpec
    embedder: EmbedderSpec
    quality: QualityLimits
    thresholds: Thresholds | None

    def __post_init__(self) -> None:
        if self.channels not in get_args(Channels):
            raise ValueError(f"channels must be one of {get_args(Channels)}")

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n", "utf-8")

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Manifest:
        if (version := fields.pop("format")) != FORMAT:
            raise ValueError(f"it has format {version!r} and this release reads {FORMAT}; upgrade deepvisage")
        parts = {"detector": DetectorSpec, "embedder": EmbedderSpec, "quality": QualityLimits}
        thresholds = fields.pop("thresholds", None)
        fields |= {name: part(**fields[name]) for name, part in parts.items()}
        return cls(**fields, thresholds=None if thresholds is None else Thresholds(**thresholds))


class Pack:
    def __init__(self, model: str | os.PathLike[str]) -> None:
        """`model` is the name of a bundled pack, "sface", or a pack's folder."""
        if not isinstance(model, (str, os.PathLike)):
            raise ModelError(f"model has type {type(model).__name__}. Pass a pack's name or folder.")
        if model == "sface" and not Path(model, MANIFEST).exists():
            model = hub.sface_pack()
        bundled = {folder.name: folder for folder in BUNDLED.glob("*")}
        self.folder = (bundled[model] if isinstance(model, str) and model in bundled else Path(model)).resolve()
        path = self.folder / MANIFEST
        try:
            self.manifest = Manifest.parse(json.loads(path.read_bytes()))
        except OSError as error:
            raise ModelError(
                f"Cannot read '{path}' ({error.strerror}). Pass a pack's folder, {', '.join(bundled)} or sface."
            ) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ModelError(f"'{path}' is not a valid manifest: {cause}.") from None

    def load(self, files: Files, literal: bool = False) -> Backend:
        """The graph in its best precision, or the cascade or classic model that stands in a graph's place."""
        if "dct" in files:
            path, data = self.read(files, "dct")
            return Projection.from_bytes(data, f"'{path}'")
        if mtcnn.STAGES[0] in files:
            return mtcnn.Mtcnn(*(self._graph(files, stage, literal) for stage in mtcnn.STAGES))
        usable = _CPU_PRECISIONS[1:] if literal else _CPU_PRECISIONS
        return self._graph(files, next((key for key in usable if key in files), "int8"), literal)

    def _graph(self, files: Files, key: str, literal: bool) -> Backend:
        path, graph = self.read(files, key)
        return OnnxRuntime(graph, f"'{path}'", literal)

    def read(self, files: Files, precision: str) -> tuple[Path, bytes]:
        """One of the pack's files, once its place and its hash are checked."""
        try:
            path, expected = (self.folder / files[precision]["path"]).resolve(), files[precision]["sha256"].lower()
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ModelError(f"'{self.folder}' needs a path and a sha256 for its {precision} graph.") from None
        if not path.is_relative_to(self.folder):
            raise ModelError(f"The manifest in '{self.folder}' names '{path}', outside its folder. Move the file in.")
        try:
            data = path.read_bytes()
        except OSError as error:
            raise ModelError(f"Cannot read '{path}' ({error.strerror}). Install or export the pack again.") from None
        if hashlib.sha256(data).hexdigest() != expected:
            raise ModelError(f"'{path}' does not match the SHA-256 in its manifest. Install or export the pack again.")
        return path, data

    def copy(self, folder: Path, **changes: Any) -> None:
        """Write the pack to `folder`, with these fields of its manifest changed."""
        replace(self.manifest, **{part: self.copy_part(part, folder) for part in PARTS}, **changes).write(folder)

    def copy_part(self, part: str, folder: Path) -> Any:
        """Write the detector's or the embedder's files to `folder`, and return its spec there."""
        spec = getattr(self.manifest, part)
        return replace(
            spec, files={key: write_graph(folder, part, key, self.read(spec.files, key)[1]) for key in spec.files}
        )


def write_graph(folder: Path, part: str, precision: str, data: bytes) -> dict[str, str]:
    """Store a graph in a pack's folder, and return its entry for the manifest."""
    if not precision.isalnum():
        raise ModelError(f"{precision!r} is not the name of a precision. Correct the manifest.")
    name = f"{part}.{precision}.{'npz' if precision == 'dct' else 'onnx'}"
    (folder / name).write_bytes(data)
    return {"path": name, "sha256": hashlib.sha256(data).hexdigest()}


@contextmanager
def staged_folder(out: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `out` only if all goes well."""
    if out.exists() and any(out.iterdir()):
        raise ArgumentError(f"'{out}' is not empty. Remove it or choose another folder.")
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.absolute().parent) as scratch:
        (folder := Path(scratch, "pack")).mkdir()
        yield folder
        if out.exists():
            out.rmdir()
        folder.rename(out)
