"""Finds faces in a small view of the picture, then looks again at those that were tiny, tilted or doubtful in it."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from itertools import product
from numbers import Real

import numpy as np

from sdk import cells
from sdk.alignment import Similarity, warp
from sdk.backends.base import Backend
from sdk.errors import ArgumentError
from sdk.faces import Face, is_bystander
from sdk.images import Picture
from sdk.pack import DetectorSpec

SMALLEST_MIN_FACE = 8
# By default, this many of the smallest faces fit across the shorter side. A small picture's tenth is too tiny to judge.
_FACES_ACROSS, _FACES_ACROSS_SMALL, _SMALL_PICTURE = 10, 8, 256
_SIZE_OF_HEIGHT = 0.85  # Callers measure a face by its height; the network by the mean of its sides.
_CLOSER, _FARTHER = 4, 0.5
_PYRAMID_STEP = 6
LARGEST_VIEW, _TILE_OVERLAP = 1024, 128  # Larger views are cut up, which bounds memory.

# The second look shows the network one face, upright, at the size where its landmarks are best.
_WINDOW, _WINDOW_FACE = 96, 62
_TRUSTED_FACE, _TRUSTED_TILT = 44, math.radians(15)
_SAME_PLACE = 0.5  # The overlap of two boxes.
_CANDIDATE_SCORE = 0.15  # Enough to earn a second look.


class Detector:
    def __init__(self, spec: DetectorSpec, backend: Backend) -> None:
        self._spec, self._backend = spec, backend

    def detect(
        self,
        picture: Picture,
        min_face: float | None = None,
        persist: bool = True,
        known: Sequence[Face] = (),
        rule: str | None = None,
    ) -> list[Face]:
        """The picture's faces, largest first, but for any that are where a `known` one is.

        `persist` looks farther and closer if there is no clear face. With the `rule` that will choose a subject,
        faces that cannot sway the choice may be left out.
        """
        shorter = min(picture.width, picture.height)
        if min_face is None:
            across = _FACES_ACROSS if shorter > _SMALL_PICTURE else _FACES_ACROSS_SMALL
            scale = min(self._spec.smallest_face * across / shorter, 1)
            rows = self._find(picture, scale, known, rule)
            sure = self._spec.subject_score
            for retry in (scale * _FARTHER, min(scale * _CLOSER, 1)):
                if persist and retry != scale and not (len(rows) and rows[0, 0] >= sure):
                    more = self._find(picture, retry, known)  # Look long enough and anything resembles a face.
                    convincing: np.ndarray = more[:, 0] >= sure
                    rows = cells.merge(np.concatenate([rows, more[convincing]]))
        else:
            scales = [self._spec.smallest_face / (_SIZE_OF_HEIGHT * min_face)]
            while scales[-1] * shorter > self._spec.largest_face:
                scales.append(max(scales[-1] / _PYRAMID_STEP, 0.75 * self._spec.largest_face / shorter))
            rows = cells.merge(np.concatenate([self._find(picture, scale, known) for scale in scales]))
            rows = rows[(rows[:, 3:5] - rows[:, 1:3]).max(axis=1) >= 0.8 * min_face]
        faces = [_face(row, picture) for row in rows]
        return sorted((face for face in faces if face.area > 0), key=lambda face: -face.area)

    def confirm(self, picture: Picture, landmarks: np.ndarray) -> Face | None:
        """The face that the caller says has these landmarks, if the network sees one there."""
        centre = landmarks.mean(axis=0)
        half = 2.1 * np.sqrt(((landmarks - centre) ** 2).sum(axis=1).mean())  # A typical box for their spread.
        claimed = np.array([0, *(centre - half), *(centre + half), *landmarks.ravel()], np.float32)
        row = self._look_again(picture, claimed)
        if row is None or row[0] < self._spec.subject_score:
            return None
        return _face(np.concatenate([row[:5], claimed[5:]]), picture)

    def follow(self, picture: Picture, face: Face) -> Face | None:
        """The face that is now where `face` was in an earlier frame."""
        row = self._look_again(picture, np.array([0, *face.box, *face.landmarks.ravel()], np.float32))
        found = None if row is None or row[0] < self._spec.min_score else _face(row, picture)
        return found if found and found.area > 0 else None

    def _find(self, picture: Picture, scale: float, known: Sequence[Face], rule: str | None = None) -> np.ndarray:
        rows: list[np.ndarray] = []
        for row in self._scan(picture, scale):
            if known and max(map(_face(row, picture).overlap, known)) >= _SAME_PLACE:
                continue
            settled = bool(rows) and rows[0][0] >= self._spec.subject_score
            if rule and settled and is_bystander(_face(row, picture), _face(rows[0], picture), rule, picture):
                continue
            plain = _size(row) * scale >= _TRUSTED_FACE and abs(_tilt(row)) <= _TRUSTED_TILT
            if plain and row[0] >= self._spec.trusted_score:
                rows.append(row)
            elif (better := self._look_again(picture, row)) is not None:
                better[0] = (row[0] * better[0] ** 2) ** (1 / 3)  # Both looks count, the sharper one twice.
                if better[0] >= self._spec.min_score:
                    rows.append(better)
        found = np.array(rows, np.float32).reshape(-1, cells.ROW)
        return cells.merge(found) if len(rows) > 1 else found

    def _scan(self, picture: Picture, scale: float) -> np.ndarray:
        (width, xs), (height, ys) = _tiles(picture.width, scale), _tiles(picture.height, scale)
        views = [Similarity.about(complex(x, y), scale, (width, height)) for x, y in product(xs, ys)]
        found = [self._run(picture, view, (width, height)) for view in views]
        return found[0] if len(found) == 1 else cells.merge(np.concatenate(found))

    def _look_again(self, picture: Picture, row: np.ndarray) -> np.ndarray | None:
        _, x1, y1, x2, y2 = row[:5].tolist()
        centre, size = complex(x1 + x2, y1 + y2) / 2, _size(row)
        view = Similarity.about(centre, cmath.rect(_WINDOW_FACE / size, -_tilt(row)), (_WINDOW, _WINDOW))
        for found in self._run(picture, view, (_WINDOW, _WINDOW)):
            if abs(complex(*(found[1:3] + found[3:5])) / 2 - centre) < 0.4 * size and _size(found) > 0.5 * size:
                return found
        return None

    def _run(self, picture: Picture, view: Similarity, size: tuple[int, int]) -> np.ndarray:
        """Faces in one view, in the picture's coordinates."""
        rows = cells.decode(self._backend(warp(picture, view, size)[None])[0], *size, _CANDIDATE_SCORE)
        return cells.transform(rows, view.inverse())


def check_min_face(min_face: object) -> None:
    if min_face is not None and not (isinstance(min_face, Real) and SMALLEST_MIN_FACE <= float(min_face) < 1e6):
        raise ArgumentError(f"min_face={min_face!r} is out of range. Pass {SMALLEST_MIN_FACE} or more pixels.")


def _tiles(length: int, scale: float) -> tuple[int, list[float]]:
    """Along one axis: the side of each view, and their centres in the picture."""
    scaled = length * scale
    count = max(math.ceil((scaled - _TILE_OVERLAP) / (LARGEST_VIEW - _TILE_OVERLAP)), 1)
    step = (scaled - _TILE_OVERLAP) / count
    centres = [(length - 1) / 2 + (k - (count - 1) / 2) * step / scale for k in range(count)]
    return cells.padded(step + _TILE_OVERLAP), centres


def _size(row: np.ndarray) -> float:
    _, x1, y1, x2, y2 = row[:5].tolist()
    return math.sqrt((x2 - x1) * (y2 - y1))


def _tilt(row: np.ndarray) -> float:
    """From the eyes-to-mouth line, which unlike the line between the eyes survives a profile."""
    x = row[5:].tolist()
    return math.atan2(x[0] + x[2] - x[6] - x[8], x[7] + x[9] - x[1] - x[3])


def _face(row: np.ndarray, picture: Picture) -> Face:
    width, height = picture.width, picture.height
    limits = zip(row[1:5].tolist(), (width, height) * 2, strict=True)
    x1, y1, x2, y2 = (min(max(value, 0.0), float(limit)) for value, limit in limits)
    return Face((x1, y1, x2, y2), row[5:].reshape(5, 2).copy(), float(row[0]), (width, height))
