# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The arithmetic on a detector's few rows, which `sdk.cells` describes.

In NumPy it is fifty tiny calls for each view, all under the GIL, so two pictures would take turns at it.
"""

import numpy as np

from libc.math cimport expf, hypot

cdef enum:
    ROW = 15

cdef float SAME_FACE_OVERLAP = 0.5  # Share of the smaller box.
cdef float AGREEING_IOU = 0.6


cdef _check(const float[:, :] rows):
    if rows.shape[1] != ROW:
        raise ValueError(f"a row has {rows.shape[1]} numbers, not {ROW}")


def to_faces(const float[:, :] rows, const float[:, ::1] cells, float min_score):
    """The rows that reach `min_score`, in pixels. `cells` has each row's x, y and stride."""
    _check(rows)
    if cells.shape[0] != rows.shape[0] or cells.shape[1] != 3:
        raise ValueError(f"there are {rows.shape[0]} rows for {cells.shape[0]} cells")
    cdef Py_ssize_t i, c, count = 0
    for i in range(rows.shape[0]):
        count += rows[i, 0] >= min_score
    result = np.empty((count, ROW), np.float32)
    cdef float[:, ::1] faces = result
    cdef float half
    count = 0
    for i in range(rows.shape[0]):
        if rows[i, 0] >= min_score:
            faces[count, 0] = rows[i, 0]
            for c in range(1, ROW):
                faces[count, c] = rows[i, c] * cells[i, 2] + cells[i, (c + 1) % 2]
            for c in range(1, 3):
                half = expf(rows[i, c + 2]) * cells[i, 2] / 2
                faces[count, c], faces[count, c + 2] = faces[count, c] - half, faces[count, c] + half
            count += 1
    return result


cdef inline float _area(const float* face) noexcept nogil:
    return (face[3] - face[1]) * (face[4] - face[2])


def merge(const float[:, :] rows):
    """Each best row in turn absorbs those that agree with it, and drops those that merely overlap it."""
    _check(rows)
    cdef Py_ssize_t done = 0, end = rows.shape[0], kept, i, c
    result = np.empty((end, ROW), np.float32)
    cdef float[:, ::1] faces = result
    for kept, (_, i) in enumerate(sorted([(-rows[i, 0], i) for i in range(end)])):
        for c in range(ROW):
            faces[kept, c] = rows[i, c]
    cdef double total[ROW]
    cdef float shared, weight
    cdef float* best
    cdef float* face
    while done < end:
        best, kept = &faces[done, 0], done + 1
        total[0] = weight = best[0] * best[0] + 1e-12
        for c in range(1, ROW):
            total[c] = <double>weight * best[c]
        for i in range(done + 1, end):
            face = &faces[i, 0]
            shared = max(min(best[3], face[3]) - max(best[1], face[1]), 0)
            shared *= max(min(best[4], face[4]) - max(best[2], face[2]), 0)
            if shared >= AGREEING_IOU * (_area(face) + _area(best) - shared):
                weight = face[0] * face[0]
                total[0] += weight
                for c in range(1, ROW):
                    total[c] += <double>weight * face[c]
            elif shared < SAME_FACE_OVERLAP * min(_area(face), _area(best)):
                for c in range(ROW):
                    faces[kept, c] = face[c]
                kept += 1
        for c in range(1, ROW):
            best[c] = total[c] / total[0]
        done, end = done + 1, kept
    return result[:done]


def transform(const float[:, :] faces, double complex a, double complex b):
    """The faces under z → a·z + b. A turned box keeps its centre and its sides."""
    _check(faces)
    result = np.empty((faces.shape[0], ROW), np.float32)
    cdef float[:, ::1] moved = result
    cdef Py_ssize_t i, c
    cdef double centre, half
    for i in range(faces.shape[0]):
        moved[i, 0] = faces[i, 0]
        for c in range(1, ROW, 2):
            moved[i, c] = a.real * faces[i, c] - a.imag * faces[i, c + 1] + b.real
            moved[i, c + 1] = a.imag * faces[i, c] + a.real * faces[i, c + 1] + b.imag
        for c in range(1, 3):
            centre = (moved[i, c] + moved[i, c + 2]) / 2
            half = (faces[i, c + 2] - faces[i, c]) * hypot(a.real, a.imag) / 2
            moved[i, c], moved[i, c + 2] = centre - half, centre + half
    return result
