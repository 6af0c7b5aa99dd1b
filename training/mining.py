"""Hard examples for the detector. Random views are nearly all easy, so its rare mistakes need seeking out."""

from __future__ import annotations

import numpy as np
from tqdm import tqdm

from sdk import Recognizer, cells
from sdk.errors import ArgumentError
from sdk.parallel import Workers
from training.labels import SURE, Labels
from training.turns import yaw_of

_SAME_FACE = 0.3  # Intersection over union.
_EASY = 0.9
_PROFILE = 48  # Degrees.


def find_mistakes(labels: Labels, recognizer: Recognizer) -> Labels:
    """The images in which the detector sees a false face, or misses or doubts a true one, with those in focus."""

    def mistakes(k: int) -> list[list[float]]:
        found, truth = recognizer.detect(labels.paths[k]), labels.faces[k]
        easy = np.array([face.box for face in found if face.confidence >= _EASY]).reshape(-1, 4)
        false = [list(face.box) for face in found if not _among(np.array(face.box), truth[:, 1:5])]
        return false + [box.tolist() for box in truth[truth[:, 0] >= SURE, 1:5] if not _among(box, easy)]

    results = tqdm(Workers().stream(mistakes, range(len(labels.paths))), "mining", len(labels.paths), unit="image")
    focus = {k: boxes for k, boxes in enumerate(results) if boxes}
    if not focus:
        raise ArgumentError("The detector makes no mistakes on these images. Mine a larger folder.")
    return Labels([labels.paths[k] for k in focus], [labels.faces[k] for k in focus], list(focus.values()))


def find_profiles(labels: Labels) -> Labels:
    """The images with a profile, with those in focus. The teacher scores profiles low, so theirs are raised."""
    paths, faces, focus = [], [], []
    for path, rows in zip(labels.paths, labels.faces, strict=True):
        turned = np.array([row[0] >= SURE and abs(yaw_of(row[5:].reshape(5, 2))) > _PROFILE for row in rows], bool)
        if turned.any():
            paths.append(path)
            scores = np.where(turned, _EASY, rows[:, 0])
            faces.append(np.c_[scores, rows[:, 1:]].astype(np.float32))
            focus.append(rows[turned, 1:5].tolist())
    if not paths:
        raise ArgumentError("These images hold no profiles. Mine a larger folder.")
    return Labels(paths, faces, focus)


def _among(box: np.ndarray, boxes: np.ndarray) -> bool:
    return bool((cells.overlaps(box, boxes) >= _SAME_FACE).any())
