"""Aligned grey crops with the teacher's outputs, computed once, ahead of training."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from sdk.alignment import Similarity, warp
from sdk.errors import ArgumentError
from sdk.images import Picture, open_picture
from sdk.parallel import Workers, batched
from sdk.templates import unit
from training.labels import SURE, Labels
from training.teachers import TEACHER_SIZE, TEACHER_TEMPLATE, EdgeFace

# The teacher's feature maps, with two rows a face: the crop's, and its mirror image's. Blends and turns have none.
HINTS = ("middle_hints", "late_hints")
ARRAYS = ("crops", "embeddings", *HINTS)
_AGREEMENT, _OTHERS_WEIGHT = 0.25, 0.5


class Aligned(NamedTuple):
    """A colour crop as the teacher reads it."""

    pixels: np.ndarray
    landmarks: np.ndarray


def write_crops(folder: Path, teacher: EdgeFace) -> int:
    """Add `ARRAYS` to a labelled folder, for the central face of each image. Returns the number of faces."""

    def teach(batch: list[tuple[str, np.ndarray]]) -> list[np.ndarray]:
        crops = np.stack([align(*item).pixels for item in batch])
        views = np.stack([crops, crops[:, :, ::-1]], axis=1).reshape(-1, *crops.shape[1:])
        embeddings, middle, late = (a.reshape(len(batch), 2, *a.shape[1:]).astype(np.float16) for a in teacher(views))
        return [to_grey(crops), embeddings.mean(axis=1), middle, late]

    faces = sure_faces(folder)
    store(folder, Workers().stream(teach, batched(faces, 4)), len(faces))
    return len(faces)


def pool_by_person(folder: Path) -> None:
    """Draw each target towards the other photos in its person's folder: they share who it is, and not the pose."""
    _, people = np.unique([str(Path(path).parent) for path, _ in sure_faces(folder)], return_inverse=True)
    own = unit(np.load(folder / "embeddings.npy").astype(np.float32))
    sums = np.zeros((people.max() + 1, own.shape[1]), np.float32)
    np.add.at(sums, people, own)
    others = sums[people] - own
    rightly_filed = (others * own).sum(axis=1) > _AGREEMENT * np.linalg.norm(others, axis=1)
    np.save(folder / "embeddings.npy", unit(own + _OTHERS_WEIGHT * others * rightly_filed[:, None]).astype(np.float16))


def read_crops(folders: Sequence[Path], hinted: bool = False) -> list[dict[str, np.ndarray]]:
    """Each folder's arrays. Unless `hinted`, the feature maps stay on disk.

    The rest are read at random, so they go into memory if they fill at most two thirds of it.
    """
    files = [{name: path for name in ARRAYS if (path := folder / f"{name}.npy").exists()} for folder in folders]
    for folder, paths in zip(folders, files, strict=True):
        if tuple(paths) not in (ARRAYS, ARRAYS[:2]):
            raise ArgumentError(f"'{folder}' holds no crops. Make it with `deepvisage-train prepare --edgeface`.")
    used = [path for paths in files for name, path in paths.items() if hinted or name not in HINTS]
    size = sum(path.stat().st_size for path in used)
    fits = os.name == "posix" and 1.5 * size <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return [
        {name: np.load(path, None if fits and path in used else "r") for name, path in paths.items()} for paths in files
    ]


def sure_faces(folder: Path) -> list[tuple[str, np.ndarray]]:
    """Each image of a labelled folder in which the teacher is sure of a face, with those faces."""
    labels = Labels.load(folder)
    found = [(path, faces[faces[:, 0] >= SURE]) for path, faces in zip(labels.paths, labels.faces, strict=True)]
    if not (found := [(path, faces) for path, faces in found if len(faces)]):
        raise ArgumentError(f"The teacher found no faces for '{folder}'. For tight crops, raise --margin.")
    return found


def central(picture: Picture, faces: np.ndarray) -> np.ndarray:
    """The landmarks of the most central of `faces`."""
    off_centre = np.abs(faces[:, 1:3] + faces[:, 3:5] - (picture.width, picture.height)).sum(axis=1)
    landmarks: np.ndarray = faces[off_centre.argmin(), 5:].reshape(5, 2)
    return landmarks


def align(path: str, faces: np.ndarray) -> Aligned:
    picture = open_picture(path, "bgr")
    landmarks = central(picture, faces)
    transform = Similarity.fit(landmarks, TEACHER_TEMPLATE)
    return Aligned(warp(picture, transform, TEACHER_SIZE), transform.apply(landmarks))


def to_grey(crops: np.ndarray) -> np.ndarray:
    return np.stack([cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY) for crop in crops])


def check_vacant(folder: Path) -> None:
    if any(folder.glob("*.np[yz]")):
        raise ArgumentError(f"'{folder}' holds crops already. Remove it or choose another folder.")


def store(folder: Path, batches: Iterable[list[np.ndarray]], count: int) -> None:
    """Write `count` rows of the first few `ARRAYS`. The files get their names only once they are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    stores: dict[str, np.memmap] = {}
    done = 0
    with tqdm(desc="teaching", total=count, unit="face") as progress:
        for arrays in batches:
            stores = stores or {
                name: np.lib.format.open_memmap(folder / f"{name}.partial", "w+", a.dtype, (count, *a.shape[1:]))
                for name, a in zip(ARRAYS, arrays, strict=False)
            }
            for rows, array in zip(stores.values(), arrays, strict=True):
                rows[done : done + len(array)] = array
            done += len(arrays[0])
            progress.update(len(arrays[0]))
    for name, rows in stores.items():
        rows.flush()
        os.replace(folder / f"{name}.partial", folder / f"{name}.npy")
