"""The detector graph's output, which follows YuNet's: one row for each cell of three grids.

A row is (score, centre x, centre y, log width, log height, five landmarks as x, y), in units of the grid's stride
and measured from the cell's corner. A decoded face is (score, x1, y1, x2, y2, five landmarks), in pixels.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from sdk._native import face_rows
from sdk.alignment import Similarity

STRIDES = (8, 16, 32)
ROW = 15


def padded(side: float) -> int:
    """The next input side that the grids divide."""
    return max(-(-round(side) // STRIDES[-1]), 1) * STRIDES[-1]


@lru_cache(maxsize=8)
def grid(width: int, height: int) -> np.ndarray:
    """(x, y, stride) of every cell's corner, in the order of the output's rows."""
    levels = []
    for stride in STRIDES:
        y, x = np.mgrid[0:height:stride, 0:width:stride]
        levels.append(np.stack([x.ravel(), y.ravel(), np.full(x.size, stride)], axis=1))
    return np.concatenate(levels).astype(np.float32)


def decode(rows: np.ndarray, width: int, height: int, min_score: float) -> np.ndarray:
    """The distinct faces among one image's rows, best first."""
    return merge(face_rows.to_faces(rows, grid(width, height), min_score))


def encode(faces: np.ndarray, width: int, height: int) -> np.ndarray:
    """Rows that `decode` turns back into `faces`, for a detector that has no grid. Any cell can hold any face."""
    cells = grid(width, height)
    rows, faces = np.zeros((len(cells), ROW), np.float32), faces[: len(cells)]
    corners, strides = cells[: len(faces), :2], cells[: len(faces), 2:]
    centres, sides = (faces[:, 1:3] + faces[:, 3:5]) / 2, faces[:, 3:5] - faces[:, 1:3]
    landmarks = (faces[:, 5:] - np.tile(corners, 5)) / strides
    rows[: len(faces)] = np.hstack([faces[:, :1], (centres - corners) / strides, np.log(sides / strides), landmarks])
    return rows


def merge(faces: np.ndarray) -> np.ndarray:
    """One row for each face, best first. Rows that agree with the best are averaged, which steadies landmarks."""
    return face_rows.merge(faces.astype(np.float32, copy=False))


def transform(faces: np.ndarray, similarity: Similarity) -> np.ndarray:
    """The faces in other coordinates. A turned box keeps its centre and its sides."""
    return face_rows.transform(faces, *similarity)


def overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each of `boxes`' intersection with `box`, over their union."""
    starts, ends = np.maximum(boxes[:, :2], box[:2]), np.minimum(boxes[:, 2:], box[2:])
    shared = np.maximum(ends - starts, 0).prod(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod()
    result: np.ndarray = shared / (areas - shared)
    return result
