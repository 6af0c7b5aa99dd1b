"""Aligned colour faces, compressed into a few files that are quick to send to a machine with a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from sdk.errors import ArgumentError
from sdk.parallel import Workers, batched
from training import crops
from training.teachers import TEACHER_SIZE
from training.turns import facing_right, yaw_of

_FACES_PER_FILE = 2000
_QUALITY = 90  # Of WebP: about 3 kB a face, and the teacher's embedding stays within a cosine of 0.99.


class Faces(NamedTuple):
    """Crops as the teacher reads them, all looking towards the picture's right."""

    pixels: np.ndarray
    landmarks: np.ndarray
    yaws: np.ndarray


def write_bundle(folder: Path, out: Path) -> int:
    """Bundle the central face of each image in a labelled folder. Returns the number of faces."""

    def compress(item: tuple[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        face = facing_right(crops.align(*item))
        return cv2.imencode(".webp", face.pixels, [cv2.IMWRITE_WEBP_QUALITY, _QUALITY])[1], face.landmarks

    crops.check_vacant(out)
    faces = crops.sure_faces(folder)
    out.mkdir(parents=True, exist_ok=True)
    compressed = tqdm(Workers().stream(compress, faces), "bundling", len(faces), unit="face")
    for number, part in enumerate(batched(compressed, _FACES_PER_FILE)):
        files, landmarks = zip(*part, strict=True)
        np.savez(
            out / f"faces-{number:04}.npz",
            webp=np.concatenate(files),
            ends=np.cumsum([len(file) for file in files]),
            landmarks=landmarks,
            yaws=[yaw_of(points) for points in landmarks],
        )
    return len(faces)


def read_bundles(folders: Sequence[Path]) -> tuple[Faces, list[int]]:
    """All their faces, one folder after another, and how many each folder has."""
    files: list[np.ndarray] = []
    counts: list[int] = []
    landmarks, yaws = [], []
    for folder in folders:
        if not (paths := sorted(folder.glob("faces-*.npz"))):
            raise ArgumentError(f"'{folder}' holds no bundle. Make it with `deepvisage-train bundle`.")
        for path in paths:
            with np.load(path) as part:
                files += np.split(part["webp"], part["ends"][:-1])
                landmarks.append(part["landmarks"])
                yaws.append(part["yaws"])
        counts.append(len(files) - sum(counts))
    pixels = np.empty((len(files), *TEACHER_SIZE, 3), np.uint8)

    def decode(numbers: list[int]) -> None:
        for number in numbers:
            pixels[number] = np.asarray(cv2.imdecode(files[number], cv2.IMREAD_COLOR))

    Workers().map(decode, list(batched(range(len(files)), 256)))
    return Faces(pixels, np.concatenate(landmarks), np.concatenate(yaws)), counts
