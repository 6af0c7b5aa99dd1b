"""What real cameras do to a grey picture."""

from __future__ import annotations

import cv2
import numpy as np

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
BLURRED = 0.42  # Of degraded pictures. The rest are recorded badly.
NOISY, MOST_NOISE, COMPRESSED, QUALITIES = 0.4, 0.15, 0.4, (30, 90)


def relight(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """A random tone curve. The networks remove plain gain themselves, so dimming teaches the coarse levels."""
    gain = rng.uniform(0.1, 0.5) if rng.random() < 0.1 * strength else rng.uniform(0.8, 1 + 0.3 * strength)
    curve = 255 * gain * _LEVELS ** float(np.exp(rng.normal(0, 0.3 * strength)))
    return cv2.LUT(image, np.clip(curve + 0.5, 0, 255).astype(np.uint8))


def degrade(image: np.ndarray, rng: np.random.Generator, worst: float) -> np.ndarray:
    """Lose detail by a factor of up to `worst`, through defocus, shake or a small, noisy, compressed original."""
    factor = rng.uniform(1, worst)
    return blur(image, rng, factor) if rng.random() < BLURRED else record(image, rng, factor)


def blur(image: np.ndarray, rng: np.random.Generator, factor: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 0.55 * factor) if rng.random() < 0.7 else shake(image, rng, 2 * factor + 1)


def shake(image: np.ndarray, rng: np.random.Generator, length: float) -> np.ndarray:
    """Smear along a path of `length` pixels, which is often level or upright, and may bend."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.6 else rng.integers(2) * np.pi / 2
    along = np.linspace(-0.5, 0.5, 64)
    path = (along + 1j * rng.choice([0, rng.normal(0, 0.4)]) * (along**2 - 1 / 12)) * length * np.exp(1j * angle)
    x, y = np.rint([path.real, path.imag]).astype(int)
    kernel = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), np.float32)
    np.add.at(kernel, (y - y.min(), x - x.min()), 1 / len(path))
    return cv2.filter2D(image, -1, kernel, anchor=(-x.min(), -y.min()))


def record(image: np.ndarray, rng: np.random.Generator, factor: float) -> np.ndarray:
    """As if it had been taken `factor` times smaller, perhaps with noise and compression, and then enlarged."""
    small = cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    if rng.random() < NOISY:
        noise = rng.standard_normal(small.shape, np.float32) * rng.uniform(0, MOST_NOISE) * small.std()
        small = np.clip(small + noise, 0, 255).astype(np.uint8)
    if rng.random() < COMPRESSED:
        _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*QUALITIES))])
        small = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return cv2.resize(small, image.shape[::-1], interpolation=enlarger(rng))


def enlarger(rng: np.random.Generator) -> int:
    return cv2.INTER_NEAREST_EXACT if rng.random() < 0.15 else cv2.INTER_LINEAR


def occlude(image: np.ndarray, rng: np.random.Generator, largest: int) -> np.ndarray:
    """Paint over one patch, in place."""
    height, width = rng.integers(largest // 4, largest, 2)
    top, left = rng.integers(image.shape[0] - height), rng.integers(image.shape[1] - width)
    image[top : top + height, left : left + width] = rng.integers(int(image.max()) + 1)
    return image


def shade(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Harsh light: a straight edge, soft or hard, with shadow on one side and glare on the other."""
    height, width = image.shape
    angle = rng.uniform(0, 2 * np.pi)
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in (height // 4, width // 4))
    across = float(np.cos(angle)) * x + float(np.sin(angle)) * y[:, None] - rng.uniform(-0.3, 0.3)
    dark, bright = rng.uniform(0.2, 0.7), rng.uniform(1, 1.5)
    gains = dark + (bright - dark) * (0.5 + 0.5 * np.tanh(rng.uniform(1.5, 10) * across))
    return cv2.multiply(image, cv2.resize(gains, (width, height)), dtype=cv2.CV_8U)


def wear(image: np.ndarray, landmarks: np.ndarray, item: str, rng: np.random.Generator) -> np.ndarray:
    """The face behind a drawn "mask" or "sunglasses"."""
    left, right, _, *corners = (complex(*point) for point in landmarks.tolist())
    eyes = (left + right) / 2
    down = sum(corners) / 2 - eyes
    across = (right - left) / 0.87
    if item == "mask":
        top, side, chin = rng.uniform(0.15, 0.45), rng.uniform(0.85, 1.05), rng.uniform(1.55, 1.75)
        half = np.array([0, 0.35, side, 0.9 * side, 0.45]) + 1j * np.array([top, top + 0.1, top + 0.2, 1.15, chin])
        shapes, tone = [np.r_[half, -half[:0:-1].conj()]], rng.uniform(15, 245)
    else:
        ring = np.exp(2j * np.pi * np.arange(16) / 16)
        lens = rng.uniform(0.34, 0.43) * ring.real + 1j * (rng.uniform(0.22, 0.33) * ring.imag + 0.05)
        shapes, tone = [lens - 0.46, lens + 0.46], rng.uniform(0, 45)
    cover = np.zeros_like(image)
    for shape in shapes:
        outline = eyes + shape.real * across + shape.imag * down
        cv2.fillPoly(cover, [np.c_[outline.real, outline.imag].round().astype(np.int32)], 255, cv2.LINE_AA)
    folds = cv2.resize(rng.normal(tone, 4 + tone / 12, (12, 4)), image.shape[::-1], interpolation=cv2.INTER_CUBIC)
    share = cover / np.float32(255)
    return cv2.blendLinear(folds.clip(0, 255).astype(np.uint8), image, share, 1 - share)
