"""Writes a pack around an imported embedder."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from pathlib import Path

import numpy as np

from sdk.agreement import Check
from sdk.alignment import STANDARD_TEMPLATE
from sdk.backends.onnx_runtime import OnnxRuntime
from sdk.errors import ModelError
from sdk.foreign import graphs
from sdk.foreign.hub import SFACE_FACTS
from sdk.pack import DEFAULT_MODEL, DetectorSpec, EmbedderSpec, Manifest, Pack, write_graph
from sdk.templates import unit
from sdk.thresholds import Thresholds

# YuNet's scores top out near 0.95, lower than our detector's.
_YUNET = DetectorSpec({}, smallest_face=16, largest_face=200, min_score=0.6, subject_score=0.8, trusted_score=0.9)
_SIDE = 112


def write_arcface(folder: Path, embedder: Path, detector: Path | None, name: str, licence: str) -> Manifest:
    """`detector` is YuNet's file, or None for ours. The pack has no thresholds."""
    bundled = Pack(DEFAULT_MODEL).manifest
    if detector:
        spec, precision, graph = _YUNET, "fp32", graphs.yunet(detector)
    else:
        spec, precision = bundled.detector, "int8"
        graph = graphs.reading_bgr(Pack(DEFAULT_MODEL).read(spec.files, precision)[1])
        licence += f"; the detector is {bundled.licence}"
    spec = dataclasses.replace(
        spec, files={precision: write_graph(folder, "detector", precision, graph.SerializeToString())}
    )

    data = graphs.arcface(embedder).SerializeToString()
    files = {"fp32": write_graph(folder, "embedder", "fp32", data)}
    template = STANDARD_TEMPLATE.astype(float).round(4).tolist()
    embedding = EmbedderSpec(files, _SIDE, _SIDE, template, _dimensions(data, embedder), mirror=None)
    space = hashlib.sha256(embedder.read_bytes()).hexdigest()[:16]
    manifest = Manifest(name, licence, space, "bgr", spec, embedding, bundled.quality, None)
    manifest.write(folder)
    return manifest


def write_sface(folder: Path, embedder: Path, detector: Path, name: str = "sface") -> None:
    """OpenCV's YuNet and SFace, with our thresholds for them."""
    manifest = write_arcface(folder, embedder, detector, name, "Apache-2.0; the detector is MIT")
    facts = json.loads(SFACE_FACTS.read_bytes())
    check = Check(Pack(folder), "embedder")
    found, expected = check.expected[0][0], np.array(facts["sample_embedding"])
    if found.shape != expected.shape or unit(found) @ unit(expected) < 0.9:
        raise ModelError(f"'{embedder}' is not SFace 2021dec, so its thresholds would be wrong. Use `import arcface`.")
    if graph := graphs.sface_in_integers(embedder):
        data = graph.SerializeToString()
        if check(OnnxRuntime(data)).passed:
            manifest.embedder.files["integer"] = write_graph(folder, "embedder", "integer", data)
    dataclasses.replace(manifest, thresholds=Thresholds(**facts["thresholds"])).write(folder)


def _dimensions(graph: bytes, path: Path) -> int:
    """The length of its embeddings, once it is seen to treat each image of a batch alone."""
    backend = OnnxRuntime(graph, f"'{path}'")
    crops = np.random.default_rng(0).integers(256, size=(3, _SIDE, _SIDE, 3), dtype=np.uint8)
    together, alone = backend(crops), backend(crops[-1:])
    if together.ndim != 2 or len(together) != 3 or not np.allclose(unit(together[-1:]), unit(alone), atol=0.02):
        raise ModelError(
            f"'{path}' does not give one vector for each image of a batch. Export it with a dynamic batch."
        )
    return int(together.shape[1])
