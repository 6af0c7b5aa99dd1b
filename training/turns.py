"""Profiles, made by laying a face on an average head and turning it. Each keeps the embedding of its original.

The photo sets hold few real profiles. The head is a relief, so a turn only moves pixels along their rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from sdk.alignment import Similarity, affine, warp
from sdk.images import Picture, open_picture
from sdk.parallel import Workers, batched
from training import crops
from training.teachers import TEACHER_SIZE, TEACHER_TEMPLATE

# The head is measured in the crop's pixels: x from the midline, y as in the crop, z forwards from the eyes.
_MARGIN, _SIDE = 40, 192  # A canvas with room for the hair and ears.
_MIDLINE = (_SIDE - 1) / 2
_ROWS = np.arange(_SIDE, dtype=np.float32) - _MARGIN
_HALF_WIDTH = np.interp(_ROWS, [-12, 0, 25, 65, 90, 105, 116, 122], [20, 33, 40, 41, 36, 28, 22, 26])
_FRONT = np.interp(_ROWS, [-12, 5, 25, 42, 52, 75, 90, 101, 110, 115, 121], [-25, -6, 3, 6, 3, 4, 8, 4, 5, 0, -22])
_NOSE = np.interp(_ROWS, [46, 52, 71, 75, 80], [0, 2, 13, 12, 0])
_EARS = -45
_LANDMARK_DEPTHS = np.array([0, 0, 17, 2, 2])
_GIVEN_YAWS, _MADE_YAWS = range(0, 41, 4), range(48, 85, 4)
_ZOOMS = (1, 1.07, 1.14)  # Detectors huddle a profile's landmarks, so its crop is closer.
_MOST_ADDED = 60  # Degrees. More would smear the near cheek.
PROFILE = _GIVEN_YAWS[-1]  # A face that is turned further is left as it is.
KINDS = [
    (given, made, zoom)
    for given in _GIVEN_YAWS
    for made in _MADE_YAWS
    for zoom in _ZOOMS
    if made <= given + _MOST_ADDED
]


def write_turns(folders: Sequence[Path], out: Path, count: int, seed: int = 0) -> None:
    """Write `count` profiles of the faces in prepared `folders`."""
    crops.check_vacant(out)
    faces = [item for folder in folders for item in crops.sure_faces(folder)]
    embeddings = np.concatenate([arrays["embeddings"] for arrays in crops.read_crops(folders)])
    odds = odds_of(np.array([yaw_of(rows[0, 5:].reshape(5, 2)) for _, rows in faces]))
    chosen = np.random.default_rng(seed).choice(len(faces), count, p=odds / odds.sum())

    def make(number: int) -> np.ndarray:
        path, rows = faces[chosen[number]]
        picture = open_picture(path)
        return turn(picture, crops.central(picture, rows), np.random.default_rng([seed, number]))

    def batch(numbers: list[int]) -> list[np.ndarray]:
        return [np.stack([make(number) for number in numbers]), embeddings[chosen[numbers]]]

    crops.store(out, Workers().stream(batch, batched(range(count), 16)), count)


def turn(picture: Picture, landmarks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The teacher's crop of this face, turned further the way it looks, and mirrored if that is to the left."""
    yaw = yaw_of(landmarks)
    if abs(yaw) > PROFILE:
        return warp(picture, Similarity.fit(landmarks, TEACHER_TEMPLATE), TEACHER_SIZE)
    to_canvas, kind = plan(landmarks, yaw, rng)
    canvas = warp(picture, to_canvas, (_SIDE, _SIDE))
    canvas = canvas if yaw >= 0 else cv2.flip(canvas, 1)
    return cv2.remap(canvas, sources(kind), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def plan(landmarks: np.ndarray, yaw: float, rng: np.random.Generator) -> tuple[Similarity, int]:
    """How to lay a face on the canvas, and the number of one of the `KINDS` of turn that suit it."""
    given = min(_GIVEN_YAWS, key=lambda known: abs(known - abs(yaw)))
    suitable = [number for number, kind in enumerate(KINDS) if kind[0] == given]
    return Similarity.fit(landmarks, _project(given if yaw >= 0 else -given)), suitable[rng.integers(len(suitable))]


def odds_of(yaws: np.ndarray) -> np.ndarray:
    """The most turned faces are drawn most often, as they need the least invention."""
    odds: np.ndarray = 4 + np.abs(yaws)
    return odds


def facing_right(face: crops.Aligned) -> crops.Aligned:
    """Doubles the faces with a near pose. Training mirrors at random anyway."""
    if yaw_of(face.landmarks) >= 0:
        return face
    landmarks = face.landmarks[[1, 0, 2, 4, 3]] * (-1, 1) + (TEACHER_SIZE[0] - 1, 0)
    return crops.Aligned(cv2.flip(face.pixels, 1), landmarks.astype(np.float32))


def yaw_of(landmarks: np.ndarray) -> float:
    """In degrees, positive towards the picture's right."""
    points = Similarity.fit(landmarks, TEACHER_TEMPLATE).apply(landmarks)
    eyes, mouth = points[:2].mean(axis=0), points[3:].mean(axis=0)
    lean = (points[2, 0] - (eyes[0] + mouth[0]) / 2) / max(points[1, 0] - points[0, 0], 1)
    return float(np.degrees(np.arctan(2.2 * lean)))


def _across(x: np.ndarray, z: np.ndarray, yaw: int) -> np.ndarray:
    turned: np.ndarray = x * np.cos(np.radians(yaw)) + z * np.sin(np.radians(yaw))
    return turned


@cache
def _project(yaw: int) -> np.ndarray:
    """The landmarks on the canvas."""
    x, y = TEACHER_TEMPLATE.T
    return np.c_[_across(x - TEACHER_SIZE[0] / 2, _LANDMARK_DEPTHS, yaw) + _MIDLINE, y + _MARGIN].astype(np.float32)


@cache
def sources(kind: int) -> np.ndarray:
    """For each pixel of the turned crop, its place on the canvas."""
    given, made, zoom = KINDS[kind]
    columns = np.arange(_SIDE) - _MIDLINE
    share = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 400))
    rows = []
    for y, half_width, front, nose in zip(_ROWS, _HALF_WIDTH, _FRONT, _NOSE, strict=True):
        x = share * half_width
        z = _EARS + (front - _EARS) * (1 - np.abs(share) ** 2.3) ** (1 / 2.3) + nose * np.exp(-((x / 6.5) ** 2))
        z -= 3 * np.exp(-(((np.abs(x) - 16) / 10) ** 2) - ((y - 52) / 7) ** 2)  # The eyes' sockets.
        before, after = _across(x, z, given), _across(x, z, made)
        visible = after >= np.maximum.accumulate(after)
        # Past the outline, whatever lay beside the head slides along with it.
        before, after = (
            np.r_[side[0] - _SIDE, side[visible], side.max() + 1, side.max() + _SIDE] for side in (before, after)
        )
        rows.append(np.interp(columns, after, before) + _MIDLINE)
    grid = np.dstack([rows, np.broadcast_to(_ROWS[:, None] + _MARGIN, (_SIDE, _SIDE))]).astype(np.float32)
    template = TEACHER_TEMPLATE + (zoom - 1) * (TEACHER_TEMPLATE - TEACHER_TEMPLATE.mean(axis=0))
    a, b = Similarity.fit(_project(made), template)
    matrix = affine(a, 1j * a, b)
    return cv2.warpAffine(grid, matrix, TEACHER_SIZE, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
