"""Exhaustive cosine search over INT8 vectors, on SimSIMD's kernels for x86 and Arm."""

from __future__ import annotations

import numpy as np
import simsimd

from sdk.parallel import Workers

_BLOCK = 1 << 15  # Rows. Growing by blocks never copies, and a block's scores stay in cache.


def quantise(vectors: np.ndarray) -> np.ndarray:
    """Each row's direction, at the finest scale that fits. The length is not kept."""
    codes: np.ndarray = np.rint(vectors * (127 / np.abs(vectors).max(axis=-1, keepdims=True))).astype(np.int8)
    return codes


class Index:
    """Rows are numbered from 0 and never move. A row of zeros is a gap."""

    def __init__(self, dimensions: int) -> None:
        self.rows = self.live = 0
        self._dimensions = dimensions
        self._codes: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []  # 1 / length, and NaN for a gap, which then fails every comparison.

    def extend(self, codes: np.ndarray) -> None:
        while len(codes):
            if not (start := self.rows % _BLOCK):
                self._codes.append(np.empty((_BLOCK, self._dimensions), np.int8))
                self._weights.append(np.empty(_BLOCK, np.float32))
            part, codes = codes[: _BLOCK - start], codes[_BLOCK - start :]
            squares = np.asarray(simsimd.dot(part, part, out_dtype="float32")).ravel()
            self._codes[-1][start : start + len(part)] = part
            self._weights[-1][start : start + len(part)] = np.where(squares > 0, squares, np.nan) ** -0.5
            self.rows += len(part)
            self.live += int(np.count_nonzero(squares))

    def drop(self, row: int) -> bytes:
        """Make `row` a gap, and return what it held."""
        block, place = divmod(row, _BLOCK)
        old = self._codes[block][place].tobytes()
        self.live -= any(old)
        self._codes[block][place], self._weights[block][place] = 0, np.nan
        return old

    def search(self, vector: np.ndarray, k: int, workers: Workers) -> list[tuple[int, float]]:
        """The `k` nearest rows with their cosines, best first. Of equals, the earlier row wins."""
        query = quantise(vector)
        threads = min(workers.threads, len(self._codes))
        shares = [range(first, len(self._codes), threads) for first in range(threads)]
        found = workers.map(lambda blocks: self._scan(query, blocks, k), shares)
        length = float(np.linalg.norm(query))
        best = sorted((-score, row) for part in found for row, score in part)[:k]
        return [(row, max(min(-score / length, 1.0), -1.0)) for score, row in best]

    def _scan(self, query: np.ndarray, blocks: range, k: int) -> list[tuple[int, float]]:
        rows, best, floor = np.empty(0, np.intp), np.empty(0, np.float32), -np.inf
        for block in blocks:
            used = min(self.rows - block * _BLOCK, _BLOCK)
            scores = np.asarray(simsimd.dot(self._codes[block][:used], query, out_dtype="float32")).ravel()
            scores = scores * self._weights[block][:used]
            better = np.flatnonzero(scores > floor)
            if len(better) > k:
                better = better[scores[better] >= np.partition(scores[better], -k)[-k]]
            if len(better):
                rows, best = np.concatenate([rows, better + block * _BLOCK]), np.concatenate([best, scores[better]])
                order = np.argsort(-best, kind="stable")[:k]
                rows, best = rows[order], best[order]
                floor = float(best[-1]) if len(best) == k else floor
        return list(zip(rows.tolist(), best.tolist(), strict=True))
