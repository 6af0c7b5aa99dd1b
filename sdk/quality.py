"""Refuses faces with too little detail to judge. Such faces drift towards one another, and so match strangers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sdk import spectrum
from sdk.errors import PoorFaceError
from sdk.images import Picture

_SIZE_OF_CROP = 0.8  # A face's size, the side of a square with its box's area, as a share of its crop's height.
_LANDMARK_OVERHANG = 0.1  # How far outside the picture a landmark may lie, as a share of the face's size.
# An enrolled photo is compared again and again, so it must clear the limits with room to spare, and face the camera.
_ENROLMENT_MARGIN, _ENROLMENT_TURN = 1.25, 0.3
_AMPLE_SIZE, _AMPLE_SHARPNESS = 80, 0.15  # Beyond these, more does not help the embedder.


class Quality(NamedTuple):
    size: float  # In the picture's pixels.
    sharpness: float
    shaken: bool
    turn: float  # The nose's distance from the face's midline, in eye-to-mouth lengths: 0.3 is about 40°.
    overhang: float  # Of the outermost landmark beyond the picture's edge, as a share of `size`.

    @classmethod
    def measure(cls, picture: Picture, landmarks: np.ndarray, crop: np.ndarray, scale: float) -> Quality:
        """`scale` is the enlargement from the picture to the aligned crop."""
        size = _SIZE_OF_CROP * len(crop) / scale
        points = [complex(*point) for point in landmarks.tolist()]
        eyes, mouth = (points[0] + points[1]) / 2, (points[3] + points[4]) / 2
        turn = abs(((points[2] - eyes) / (mouth - eyes or 1)).imag)
        outside = max(max(-p.real, -p.imag, p.real - picture.width, p.imag - picture.height) for p in points)
        powers = spectrum.power(crop)
        return cls(size, spectrum.sharpness(powers), spectrum.is_shaken(powers), turn, outside / size)

    @property
    def rank(self) -> float:
        """From 0 to 1, for choosing among the frames of one person."""
        detail = 0 if self.shaken else min(self.sharpness / _AMPLE_SHARPNESS, 1)
        return min(self.size / _AMPLE_SIZE, 1) * detail / (1 + 8 * self.turn**2)


@dataclass(frozen=True)
class QualityLimits:
    min_size: float
    min_sharpness: float

    def __post_init__(self) -> None:
        if not (self.min_size >= 0 and self.min_sharpness >= 0):
            raise ValueError("quality limits cannot be negative")

    def fault(self, quality: Quality, name: str, enrolling: bool = False) -> PoorFaceError | None:
        """Why the face in the picture called `name` will not do, if it will not."""
        margin, purpose = (_ENROLMENT_MARGIN, "enrol") if enrolling else (1, "judge")
        if quality.overhang > _LANDMARK_OVERHANG:
            reason = "cut off by the edge. Get the eyes and mouth in view."
        elif quality.size < (least := margin * self.min_size):
            reason = (
                f"too small to {purpose}: {int(quality.size)} pixels, where {least:g} are needed. "
                "Move closer or use a larger picture."
            )
        elif quality.sharpness < (least := margin * self.min_sharpness):
            reason = (
                f"too blurred to {purpose}: its sharpness is {quality.sharpness:.3f}, where {least:.3f} is needed. "
                "Use a picture that is in focus."
            )
        elif quality.shaken and self.min_sharpness:
            reason = f"too blurred by motion to {purpose}. Hold the camera and the face still."
        elif enrolling and quality.turn > _ENROLMENT_TURN:
            reason = "turned too far away to enrol. Use a picture that shows it from the front."
        else:
            return None
        return PoorFaceError(f"The face in {name} is {reason}")
