"""Quantises and calibrates a float pack on validation people. It needs no torch."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from export import quantise
from sdk import calibration, cells
from sdk.alignment import Similarity, warp
from sdk.errors import ImageError, ModelError
from sdk.evaluation import scoring
from sdk.faces import choose
from sdk.images import open_picture
from sdk.pack import PARTS, Pack, write_graph
from sdk.recognizer import Recognizer

_RANGE_SAMPLES = 300


@dataclass(frozen=True)
class Comparison:
    fmr: float
    float_tar: float
    int8_tar: float
    quantised: bool  # Whether the loss was small enough.

    def __str__(self) -> str:
        return f"TAR at FMR {self.fmr:.0e} is {self.int8_tar:.2%} in INT8 and {self.float_tar:.2%} in float"


def validate(
    folder: Path,
    validation: Path,
    parts: Sequence[str],
    max_loss: float,
    keep_float: bool = False,
    margin: float = calibration.MARGIN,
) -> Comparison:
    """Quantise `parts` of the pack in `folder`, unless that loses more than `max_loss` of TAR. Then add thresholds."""
    paths, people = calibration.list_people(validation)
    pack = Pack(folder)
    ready = pack.manifest.embedder.files.pop("integer", None)  # SFace comes quantised.
    pack.manifest.write(folder)
    reference = Recognizer(folder, "cpu")
    inputs = list(_network_inputs(reference, paths[:: max(len(paths) // _RANGE_SAMPLES, 1)]))
    if not inputs:
        raise ModelError(f"The detector finds no faces in '{validation}'. Check the photos, or train it further.")
    images = dict(zip(PARTS, zip(*inputs, strict=True), strict=True))
    specs = {}
    for part in parts:
        files = (spec := getattr(pack.manifest, part)).files
        if ready and part == "embedder":
            specs[part] = dataclasses.replace(spec, files={"integer": ready} | files)
            continue
        int8 = write_graph(folder, part, "int8", quantise.to_int8(pack.read(files, "fp32")[1], images[part]))
        specs[part] = dataclasses.replace(spec, files={"int8": int8} | (files if keep_float else {}))
    (candidate := dataclasses.replace(pack.manifest, **specs)).write(folder)

    in_float, in_int8 = _embed(reference, paths, "float"), _embed(Recognizer(folder, "cpu"), paths, "INT8")
    rocs = [scoring.Roc.within(embeddings, people) for embeddings in (in_float, in_int8)]
    fmr = max(1e-4, 100 / rocs[0].stranger_pairs)  # A rarer rate would be noise in a small set.
    float_tar, int8_tar = (roc.tar_at(fmr) for roc in rocs)
    quantised = float_tar - int8_tar <= max_loss
    manifest, embeddings = (candidate, in_int8) if quantised else (pack.manifest, in_float)
    dataclasses.replace(manifest, thresholds=calibration.calibrate(embeddings, people, margin)).write(folder)
    used = {entry["path"] for part in PARTS for entry in getattr(manifest, part).files.values()}
    for path in folder.glob("*.onnx"):
        if path.name not in used:
            path.unlink()
    return Comparison(fmr, float_tar, int8_tar, quantised)


def _network_inputs(recognizer: Recognizer, paths: list[Path]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each picture with a face: a view for the detector, at a range of sizes, and a crop for the embedder."""
    pipeline = recognizer.pipeline
    for k, path in enumerate(paths):
        try:
            picture = open_picture(path, recognizer.manifest.channels)
            faces = pipeline.detect(picture, None)
        except ImageError:
            continue
        if faces:
            scale = (48, 96, 160, 256)[k % 4] / max(picture.width, picture.height)
            size = cells.padded(picture.width * scale), cells.padded(picture.height * scale)
            view = Similarity.about(complex(picture.width, picture.height) / 2, scale, size)
            crop = pipeline.embedder.crop(picture, choose(faces, "center", picture).landmarks)
            yield warp(picture, view, size), crop.pixels


def _embed(recognizer: Recognizer, paths: list[Path], label: str) -> np.ndarray:
    results = tqdm(recognizer.embed_many(paths, face="center"), label, len(paths), unit="image")
    return scoring.stack(results, recognizer.manifest.embedder.dimensions)
