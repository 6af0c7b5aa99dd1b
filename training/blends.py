"""New identities, each put together from two real faces and then shown to the teacher.

The student soon learns the few real people by heart. Blends show it how the teacher behaves between them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from sdk.parallel import Workers, batched
from training import crops
from training.crops import Aligned
from training.teachers import TEACHER_SIZE, EdgeFace

_POOL = 2000  # Faces held at once. Partners come from within a pool.
_PARTNERS = 12  # A partner is one of this many faces with the nearest pose.
_GRID = np.mgrid[: TEACHER_SIZE[1], : TEACHER_SIZE[0]][::-1].transpose(1, 2, 0).astype(np.float32)
_SKIN = np.s_[44:100, 32:80]


def write_blends(folders: Sequence[Path], out: Path, teacher: EdgeFace, count: int, seed: int = 0) -> None:
    """Write `count` blends of the faces in labelled `folders`. A folder that is named twice is drawn twice as often."""
    crops.check_vacant(out)
    faces = [item for folder in folders for item in crops.sure_faces(folder)]
    rng, workers = np.random.default_rng(seed), Workers()

    def pairs() -> Iterator[tuple[Aligned, Aligned, np.random.Generator]]:
        pools = np.array_split(rng.permutation(len(faces)), -(-len(faces) // _POOL))
        for members, numbers in zip(pools, np.array_split(np.arange(count), len(pools)), strict=True):
            pool = workers.map(lambda k: _facing_left(crops.align(*faces[k])), members[: 2 * len(numbers)].tolist())
            poses = np.array([face.landmarks.ravel() for face in pool])
            for k, number in enumerate(numbers):
                nearest = np.argsort(((poses - poses[k % len(pool)]) ** 2).sum(axis=1))[1 : _PARTNERS + 1]
                partner = pool[rng.choice(nearest) if len(nearest) else 0]
                yield pool[k % len(pool)], partner, np.random.default_rng([seed, number])

    def teach(batch: list[tuple[Aligned, Aligned, np.random.Generator]]) -> list[np.ndarray]:
        colour = np.stack([blend(*pair) for pair in batch])
        return [crops.to_grey(colour), teacher(colour)[0].astype(np.float16)]

    crops.store(out, workers.stream(teach, batched(pairs(), 4)), count)


def blend(first: Aligned, second: Aligned, rng: np.random.Generator) -> np.ndarray:
    """Parts of `second`, moved onto `first`'s landmarks and given its skin tone. The whole is reshaped a little."""
    coarse = cv2.resize(_GRID, (14, 14), interpolation=cv2.INTER_AREA)
    pull = 1 / (((coarse[:, :, None] - first.landmarks) ** 2).sum(axis=3) + 60) ** 2
    shift = (pull / pull.sum(axis=2, keepdims=True)) @ (second.landmarks - first.landmarks)
    reshaped = _GRID + rng.uniform(0.3, 1.3) * np.dstack([_field(rng, mirror_sign=-1), _field(rng, mirror_sign=1)])
    a, b = (
        cv2.remap(face.pixels, grid, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
        for face, grid in ((first, reshaped), (second, reshaped + cv2.resize(shift, TEACHER_SIZE)))
    )
    (mean_a, spread_a), (mean_b, spread_b) = (cv2.meanStdDev(image[_SKIN]) for image in (a, b))
    gain = np.sqrt((spread_a + 2) / (spread_b + 2))
    b = np.asarray(cv2.transform(b, np.hstack([np.diagflat(gain), mean_a - gain * mean_b])), np.float32)
    # From an even dissolve to whole features swapped, but always about half of each face.
    field = _field(rng, mirror_sign=1)
    share = 0.5 + 0.5 * np.tanh(rng.uniform(0.3, 3) * (field - np.median(field[_SKIN])))
    result: np.ndarray = cv2.blendLinear(a, b, 1 - share, share).clip(0, 255).round().astype(np.uint8)
    return result


def _field(rng: np.random.Generator, mirror_sign: int) -> np.ndarray:
    """Smooth noise that, like a face, is the same on the left as on the right."""
    knots = rng.standard_normal((6, 5), np.float32)
    return cv2.resize((knots + mirror_sign * knots[:, ::-1]) * 0.7, TEACHER_SIZE, interpolation=cv2.INTER_CUBIC)


def _facing_left(face: Aligned) -> Aligned:
    """Doubles the partners with a near pose. Training mirrors at random anyway."""
    if face.landmarks[2, 0] <= face.landmarks[:, 0].mean():
        return face
    mirrored = face.landmarks[[1, 0, 2, 4, 3]] * (-1, 1) + (TEACHER_SIZE[0] - 1, 0)
    return Aligned(cv2.flip(face.pixels, 1), mirrored.astype(np.float32))
