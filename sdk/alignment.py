"""Similarity transforms, and resampling a picture through one without aliasing.

Points are (x, y), with pixel centres at whole numbers. A similarity is z → a·z + b on points as complex numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sdk.images import Picture

# The five-point template of ArcFace and most recognisers since, in its 112×112 crop.
STANDARD_TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]], np.float32
)
# A reduced JPEG may be enlarged by this much before it is decoded again; the embedder cannot tell.
_TOLERATED_ENLARGEMENT = 1.4
# From this ratio, shrinking starts by halving. What is enlarged back loses no more than it would at a ratio of 2.
_HALVED_RATIO = 1.8


class Similarity(NamedTuple):
    a: complex
    b: complex

    @classmethod
    def fit(cls, source: np.ndarray, target: np.ndarray) -> Similarity:
        """The least-squares similarity from `source` points to `target` points, in closed form."""
        z = [complex(*point) for point in source.tolist()]
        w = [complex(*point) for point in target.tolist()]
        z_mean, w_mean = sum(z) / len(z), sum(w) / len(w)
        spread = sum(abs(p - z_mean) ** 2 for p in z)
        a = sum((p - z_mean).conjugate() * q for p, q in zip(z, w, strict=True)) / spread if spread else 0j
        return cls(a, w_mean - a * z_mean)

    @classmethod
    def about(cls, centre: complex, a: complex, size: tuple[int, int]) -> Similarity:
        """Scales and turns by `a`, and puts `centre` in the middle of an image of `size` (width, height)."""
        return cls(a, complex(size[0] - 1, size[1] - 1) / 2 - a * centre)

    @property
    def scale(self) -> float:
        return abs(self.a)

    def inverse(self) -> Similarity:
        return Similarity(1 / self.a, -self.b / self.a)

    def apply(self, points: np.ndarray) -> np.ndarray:
        z = np.ascontiguousarray(points, np.float32).view(np.complex64)
        return (z * np.complex64(self.a) + np.complex64(self.b)).view(np.float32)


def warp(picture: Picture, transform: Similarity, size: tuple[int, int]) -> np.ndarray:
    """The image of `size` (width, height) that `transform` maps the picture onto; black where it has no pixels."""
    pixels = picture.pixels(transform.scale / _TOLERATED_ENLARGEMENT)
    right, down, origin = _axes(picture, pixels, transform)
    step = abs(right)  # Source pixels for each output pixel.

    corners = [origin + x * right + y * down for x in (0, size[0]) for y in (0, size[1])]
    xs, ys, margin = [c.real for c in corners], [c.imag for c in corners], 3 * step + 2
    left, top = max(int(min(xs) - margin), 0), max(int(min(ys) - margin), 0)
    region = pixels[top : max(int(max(ys) + margin), 0), left : max(int(max(xs) + margin), 0)]
    if region.size == 0:
        return np.zeros((size[1], size[0], *pixels.shape[2:]), np.uint8)
    origin -= complex(left, top)

    # Exact halving is OpenCV's fastest area filter. A small Gaussian covers the ratio that is left.
    while step >= _HALVED_RATIO and min(region.shape[:2]) >= 2:
        height, width = region.shape[0] // 2, region.shape[1] // 2
        region = cv2.resize(region[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        origin, right, down, step = (origin - (0.5 + 0.5j)) / 2, right / 2, down / 2, step / 2
    if step > 1.3:
        # GaussianBlur would wake OpenCV's threads, which then spin on the core that the other picture needs.
        kernel = cv2.getGaussianKernel(3, 0.4 * math.sqrt(step**2 - 1), cv2.CV_32F)
        region = cv2.sepFilter2D(region, -1, kernel, kernel)
    return cv2.warpAffine(region, affine(right, down, origin), size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def sampling(picture: Picture, transforms: Sequence[Similarity]) -> tuple[np.ndarray, np.ndarray]:
    """For a warp done elsewhere: enough pixels, and the matrix from each transform's output to them."""
    pixels = picture.pixels(max(transform.scale for transform in transforms) / _TOLERATED_ENLARGEMENT)
    return pixels, np.array([affine(*_axes(picture, pixels, transform)) for transform in transforms])


def affine(right: complex, down: complex, origin: complex) -> np.ndarray:
    """The matrix of (x, y) → origin + x·right + y·down."""
    return np.array([[right.real, down.real, origin.real], [right.imag, down.imag, origin.imag]])


def _axes(picture: Picture, pixels: np.ndarray, transform: Similarity) -> tuple[complex, complex, complex]:
    """The output's axes and origin within `pixels`, which may be the picture at a lower resolution."""
    zoom_x, zoom_y = pixels.shape[1] / picture.width, pixels.shape[0] / picture.height
    a, b = transform.inverse()
    origin = complex((b.real + 0.5) * zoom_x - 0.5, (b.imag + 0.5) * zoom_y - 0.5)
    return complex(a.real * zoom_x, a.imag * zoom_y), complex(-a.imag * zoom_x, a.real * zoom_y), origin
