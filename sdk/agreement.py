"""Whether a back end computes what the pack's graphs mean, judged on views of the bundled portrait.

The reference runs each graph on the CPU as it is written, in float, with no fused or integer kernels.
"""

from __future__ import annotations

import cmath
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sdk.alignment import Similarity, warp
from sdk.backends.base import Backend
from sdk.faces import Face
from sdk.images import open_picture
from sdk.pack import Pack
from sdk.pipeline import Pipeline
from sdk.templates import unit

SAMPLE = Path(__file__).with_name("sample.jpg")  # Grace Hopper, by the US Navy; public domain.
SAMPLE_LANDMARKS = np.array([[98.1, 131.3], [154.1, 130.4], [126.3, 163.4], [103.1, 188.4], [151.1, 187.5]], np.float32)
# Scale, turn and gain of each view.
_VIEWS = [(1.0, 0.0, 1.0), (0.9, 0.1, 0.6), (1.1, -0.1, 1.0), (0.95, -0.05, 0.3), (1.05, 0.05, 0.8)]
_DETECTOR_VIEWS = [(0.5, (160, 160)), (0.4, (96, 96)), (0.25, (288, 160)), (1.0, (256, 320))]
_MOST_ERROR = {"detector": 0.12, "embedder": 0.015}


class Agreement(NamedTuple):
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # False for NaN.

    def __str__(self) -> str:
        return f"{'passed' if self.passed else 'FAILED'} (error {self.error:.4f}, limit {self.limit:g})"


class Check:
    """For the embedder the error is 1 − cosine. For the detector it is in scores, and in grid cells on faces."""

    def __init__(self, pack: Pack, part: str) -> None:
        self._part, manifest = part, pack.manifest
        picture = open_picture(SAMPLE, manifest.channels)
        if part == "detector":
            nose = complex(*SAMPLE_LANDMARKS[2])
            self.inputs = [warp(picture, Similarity.about(nose, a, size), size)[None] for a, size in _DETECTOR_VIEWS]
        else:
            spec, centre = manifest.embedder, SAMPLE_LANDMARKS.mean(axis=0)
            crops = []
            for scale, turn, gain in _VIEWS:
                landmarks = Similarity(cmath.rect(scale, turn), complex(*centre)).apply(SAMPLE_LANDMARKS - centre)
                crop = warp(picture, Similarity.fit(landmarks, np.array(spec.template)), (spec.width, spec.height))
                crops.append((gain * crop).astype(np.uint8))
            self.inputs = [np.array(crops[:1]), np.array(crops[1:])]
        reference = pack.load(getattr(manifest, part).files, literal=True)
        self.expected = [reference(batch) for batch in self.inputs]

    def __call__(self, backend: Backend) -> Agreement:
        errors = [
            self._error(backend(batch), expected) for batch, expected in zip(self.inputs, self.expected, strict=True)
        ]
        return Agreement(float(np.max(errors)), _MOST_ERROR[self._part])

    def _error(self, found: np.ndarray, expected: np.ndarray) -> float:
        if found.shape != expected.shape or not np.isfinite(found).all() or not found.any():
            return np.nan
        if self._part == "embedder":
            return float(1 - (unit(found) * unit(expected)).sum(axis=1).min())
        differences, faces = np.abs(found - expected), expected[..., 0] > 0.3
        return float(max(differences[..., 0].max() / 2, differences[faces].mean() if faces.any() else 0))


def check_alignment(pipeline: Pipeline) -> Agreement:
    """Faces as the device cuts them out of a frame, against the CPU's crops."""
    picture, embedder = open_picture(SAMPLE, pipeline.manifest.channels), pipeline.embedder
    faces = [Face((0, 0, 1, 1), SAMPLE_LANDMARKS + shift, 1) for shift in (0, 2.5)]
    expected = embedder.embed([embedder.crop(picture, face.landmarks) for face in faces])
    cosines = (embedder.embed(embedder.crops(picture, faces)) * expected).sum(axis=1)
    return Agreement(float(1 - cosines.min()), _MOST_ERROR["embedder"])
