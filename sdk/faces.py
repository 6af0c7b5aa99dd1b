"""A found face, and the choice of a picture's subject."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from sdk.errors import AmbiguousFaceError, ArgumentError, NoFaceError
from sdk.images import Picture

_DOMINANT_AREA_RATIO = 2.0
_RIVAL_CONFIDENCE = 0.65  # Folded hands can reach 0.5.


@dataclass(frozen=True, eq=False)
class Face:
    """Coordinates are in the upright picture's pixels."""

    box: tuple[float, float, float, float]  # x1, y1, x2, y2, within the picture.
    landmarks: np.ndarray  # (5, 2): the eyes, the nose and the mouth's corners, from the picture's left to right.
    confidence: float
    image_size: tuple[int, int] | None = None  # Width and height of the picture it was found in.

    @property
    def area(self) -> float:
        return (self.box[2] - self.box[0]) * (self.box[3] - self.box[1])

    @property
    def centre(self) -> tuple[float, float]:
        return (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2

    def overlap(self, other: Face) -> float:
        """The boxes' intersection over their union."""
        width, height = (min(self.box[k + 2], other.box[k + 2]) - max(self.box[k], other.box[k]) for k in (0, 1))
        shared = max(width, 0) * max(height, 0)
        return shared / (self.area + other.area - shared)

    def to_json(self) -> dict[str, object]:
        return {
            "box": [round(value, 1) for value in self.box],
            "landmarks": self.landmarks.astype(float).round(1).tolist(),
            "confidence": round(self.confidence, 3),
        }


FaceChoice: TypeAlias = Literal["dominant", "largest", "center", "aligned"] | Face
RULES = ("dominant", "largest", "center", "aligned")


def check_choice(choice: object) -> None:
    if isinstance(choice, Face):
        points = choice.landmarks
        if not (isinstance(points, np.ndarray) and points.shape == (5, 2) and 0 < np.ptp(points, axis=0).max() < 1e6):
            raise ArgumentError("face= needs five distinct landmarks in a (5, 2) array. Pass a Face from detect().")
    elif not isinstance(choice, str) or choice not in RULES:
        raise ArgumentError(f"face={choice!r} is not known. Pass a Face from detect(), or one of {', '.join(RULES)}.")


def choose(faces: list[Face], rule: str, picture: Picture, min_confidence: float = 0) -> Face:
    """The subject among `faces`, which come largest first. A doubtful face is no subject, but it can be a rival."""
    sure = [face for face in faces if face.confidence >= min_confidence]
    if not sure:
        raise NoFaceError(
            f"No clear face found in {picture.name}. Use an upright photo that shows the whole face; "
            "for a tiny one, set min_face=."
        )
    if rule == "center":
        return min(sure, key=lambda face: _off_centre(face, picture))
    rivals = (face for face in faces if face is not sure[0] and face.confidence >= _RIVAL_CONFIDENCE)
    if rule == "dominant" and any(sure[0].area < _DOMINANT_AREA_RATIO * rival.area for rival in rivals):
        raise AmbiguousFaceError(
            f"{picture.name} has {len(faces)} faces and no clear subject. "
            'Choose one with face="largest", face="center" or a Face from detect().'
        )
    return sure[0]


def is_bystander(rough: Face, clear: Face, rule: str, picture: Picture) -> bool:
    """Whether `rough` could be neither the subject nor a rival beside `clear`, even once its box is corrected."""
    if rough.overlap(clear) > 0.2:
        return False
    if rule == "center":
        return _off_centre(rough, picture) > _off_centre(clear, picture) + math.sqrt(rough.area) / 2
    return 2 * _DOMINANT_AREA_RATIO * rough.area < clear.area


def _off_centre(face: Face, picture: Picture) -> float:
    return math.dist(face.centre, (picture.width / 2, picture.height / 2))
