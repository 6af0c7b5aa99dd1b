"""What the spectrum of the middle of a face says of its focus and of camera shake."""

from __future__ import annotations

import math
import operator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from sdk._native import face_spectrum

SHAKE_WEIGHTS = Path(__file__).with_name("shake.npz")  # From `deepvisage-train shake`.
_PATCH, _PATCH_CENTRE = 64, 0.6  # Brows to mouth: the side in pixels, and the centre as a share of the crop's height.
SMALLEST_CROP = 64, 78  # The least width and height that hold that patch.
_COARSE, _FINE, _GRAIN = (3.5, 6), (8, 13), (18, 26)  # In cycles across the patch.
_GRAIN_MARGIN = 3  # Alignment smooths the grain, and its estimate is noisy.
_RINGS, _SECTORS = (2, 4, 6, 8, 10, 12, 14, 17, 20, 24, 29), 16


def power(crop: np.ndarray) -> np.ndarray:
    """The power in each of the bands, and then in each of the cells."""
    top, left = _PATCH_CENTRE * len(crop) - _PATCH / 2, (crop.shape[1] - _PATCH) / 2
    patch = crop[int(top) :, int(left) :][:_PATCH, :_PATCH]
    if patch.ndim == 3:
        patch = cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY)
    spectrum = cv2.dft(face_spectrum.taper(patch, _WINDOW), flags=cv2.DFT_COMPLEX_OUTPUT)
    return face_spectrum.sum_powers(spectrum.reshape(-1, 2), _MEMBERS, _SIZES)


def sharpness(powers: np.ndarray) -> float:
    """Fine detail against coarse shading, along the direction where it is weakest.

    A ratio ignores exposure, and grain is measured and taken off.
    """
    grain, *bands = map(operator.truediv, powers[: len(_BAND_SIZES)].tolist(), _BAND_SIZES)
    fine, coarse = bands[::2], bands[1::2]
    typical = sum(coarse) / len(coarse)
    ratios = ((f - _GRAIN_MARGIN * grain) / (max(c, typical) + 1) for f, c in zip(fine, coarse, strict=True))
    return math.sqrt(max(min(ratios), 0))


def is_shaken(powers: np.ndarray) -> bool:
    """A shake wipes out one direction's shading along with its detail, so the ratio can miss it.

    So can a broad smile or a fringe, nearly. A small network tells them apart.
    """
    first, first_bias, second, limit = _shake_weights()
    return bool(np.maximum(first @ polar(powers) + first_bias, 0) @ second > limit)


def polar(powers: np.ndarray) -> np.ndarray:
    """The log power in each ring and sector, less that of the whole."""
    logs = np.log1p(powers[len(_BAND_SIZES) :])
    levels: np.ndarray = logs - logs.sum() / len(logs)
    return levels


@cache
def _shake_weights() -> list[np.ndarray]:
    with np.load(SHAKE_WEIGHTS) as file:
        return list(file.values())


def _bands() -> list[np.ndarray]:
    """Masks of the frequencies: the grain's band, then each direction's fine and coarse."""
    masks = [(_GRAIN[0] <= _CYCLES) & (_GRAIN[1] >= _CYCLES)]
    for direction in np.arange(4) * np.pi / 4:
        sector = np.cos(2 * (_ANGLES - direction)) > 0.5
        masks += [sector & (low <= _CYCLES) & (high >= _CYCLES) for low, high in (_FINE, _COARSE)]
    return masks


def _cells() -> list[np.ndarray]:
    """Masks of each ring's sectors, but for some of the innermost, which are empty."""
    rings, sectors = np.digitize(_CYCLES, _RINGS), np.rint(_ANGLES / np.pi * _SECTORS) % _SECTORS
    numbers = (rings * _SECTORS + sectors.astype(int)) * (rings % len(_RINGS) > 0)
    return [numbers == number for number in np.flatnonzero(np.bincount(numbers))[1:]]


# Half of the spectrum: the other half mirrors it.
_ACROSS, _DOWN = (axis.ravel() for axis in np.meshgrid(np.fft.fftfreq(_PATCH, 1 / _PATCH), np.arange(_PATCH // 2)))
# Some lie on a ring's edge. A square root gives those exactly, on every processor.
_CYCLES, _ANGLES = np.sqrt(_ACROSS**2 + _DOWN**2), np.arctan2(_DOWN, _ACROSS)
_BANDS = _bands()
_BAND_SIZES, _GROUPS = [int(band.sum()) for band in _BANDS], np.array(_BANDS + _cells())
_MEMBERS, _SIZES = _GROUPS.nonzero()[1].astype(np.uint16), _GROUPS.sum(axis=1, dtype=np.uint16)
_WINDOW = np.sqrt(np.outer(*[np.hanning(_PATCH + 2)[1:-1]] * 2)).astype(np.float32)
