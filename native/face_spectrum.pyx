# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The steps before and after the Fourier transform in `sdk.spectrum`.

In NumPy each would let go of the GIL for a few microseconds, and then wait far longer to get it back.
"""

import numpy as np

cimport cython


def taper(const unsigned char[:, :] patch, const float[:, ::1] window):
    """The patch less its mean, times the window."""
    cdef Py_ssize_t height = window.shape[0], width = window.shape[1], y, x, total = 0
    if patch.shape[0] != height or patch.shape[1] != width:
        raise ValueError("the patch and the window differ in shape")
    for y in range(height):
        for x in range(width):
            total += patch[y, x]
    result = np.empty((height, width), np.float32)
    cdef float[:, ::1] tapered = result
    cdef float mean = <double>total / (height * width)
    for y in range(height):
        for x in range(width):
            tapered[y, x] = (patch[y, x] - mean) * window[y, x]
    return result


def sum_powers(const float[:, ::1] spectrum, const unsigned short[::1] members, const unsigned short[::1] sizes):
    """The power in each group of rows (real, imaginary). `members` lists the groups' rows, one group after another."""
    result = np.empty(sizes.shape[0], np.float32)
    cdef float[::1] sums = result
    cdef Py_ssize_t group, k, row, start = 0
    cdef float total
    for group in range(sizes.shape[0]):
        total = 0
        for k in range(start, start + sizes[group]):
            with cython.boundscheck(True):
                row = members[k]
                total += spectrum[row, 0] * spectrum[row, 0] + spectrum[row, 1] * spectrum[row, 1]
        sums[group], start = total, start + sizes[group]
    return result
