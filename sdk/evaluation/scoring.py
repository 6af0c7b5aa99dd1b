"""Error rates from embeddings. An image that failed is a row of NaN, and every pair with it is rejected."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sdk.errors import Error

_BINS_PER_UNIT = 10_000
_EDGES = np.arange(-_BINS_PER_UNIT, _BINS_PER_UNIT + 2) / _BINS_PER_UNIT  # The last is above every cosine.
_BINS = len(_EDGES) + 1  # The first is for failures.
_ROWS_AT_ONCE = 256


def stack(results: Iterable[np.ndarray | Error], dimensions: int) -> np.ndarray:
    """What `embed_many` yields, as a matrix."""
    failed = np.full(dimensions, np.nan, np.float32)
    return np.array([failed if isinstance(result, Error) else result for result in results])


def accepted(embeddings: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the failures, for rates among the faces that do get a score."""
    kept = ~np.isnan(embeddings[:, 0])
    return embeddings[kept], people[kept]


@dataclass(frozen=True)
class Roc:
    """At each threshold, the shares of true pairs (TAR) and of strangers' pairs (FMR) that are accepted."""

    tar: np.ndarray
    fmr: np.ndarray
    true_pairs: int
    stranger_pairs: int

    @classmethod
    def within(cls, embeddings: np.ndarray, people: np.ndarray) -> Roc:
        """Over all pairs of different images."""
        return cls._count(embeddings, people, embeddings, people, upper_triangle=True)

    @classmethod
    def between(cls, a: np.ndarray, people_a: np.ndarray, b: np.ndarray, people_b: np.ndarray) -> Roc:
        return cls._count(a, people_a, b, people_b, upper_triangle=False)

    @classmethod
    def of_scores(cls, scores: np.ndarray, same: np.ndarray) -> Roc:
        return cls._of_counts(np.bincount(_places(scores) + _BINS * same, minlength=2 * _BINS))

    @classmethod
    def _count(
        cls, a: np.ndarray, people_a: np.ndarray, b: np.ndarray, people_b: np.ndarray, upper_triangle: bool
    ) -> Roc:
        # Histograms of a few rows at a time, so that memory does not grow with the number of pairs.
        counts = np.zeros(3 * _BINS, np.int64)  # Strangers, true pairs, and pairs to leave out.
        for start in range(0, len(a), _ROWS_AT_ONCE):
            rows, columns = slice(start, start + _ROWS_AT_ONCE), slice(start if upper_triangle else 0, None)
            places = _places(a[rows] @ b[columns].T)
            one_person: np.ndarray = people_a[rows, None] == people_b[columns]
            places[one_person] += _BINS
            if upper_triangle:
                places[np.tril_indices(len(places))] = 2 * _BINS
            counts += np.bincount(places.ravel(), minlength=3 * _BINS)
        return cls._of_counts(counts)

    @classmethod
    def _of_counts(cls, counts: np.ndarray) -> Roc:
        strangers, true = counts.reshape(-1, _BINS)[:2, ::-1].cumsum(axis=1)[:, ::-1]
        return cls(true[1:] / max(true[0], 1), strangers[1:] / max(strangers[0], 1), int(true[0]), int(strangers[0]))

    def threshold(self, fmr: float) -> float:
        """The least threshold whose false-match rate is at most `fmr`."""
        return float(_EDGES[np.argmax(self.fmr <= fmr)])

    def rates(self, threshold: float) -> tuple[float, float]:
        """TAR and FMR at `threshold`."""
        place = np.searchsorted(_EDGES, threshold, side="right") - 1
        return float(self.tar[place]), float(self.fmr[place])

    def tar_at(self, fmr: float) -> float:
        return self.rates(self.threshold(fmr))[0]


def _places(scores: np.ndarray) -> np.ndarray:
    places: np.ndarray = np.fmax((scores.clip(-1, 1) + 1) * _BINS_PER_UNIT + 1, 0).astype(np.int32)
    return places


def cross_validated_accuracy(scores: np.ndarray, same: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each fold's accuracy, at the threshold that is best on the other folds."""
    scores = np.nan_to_num(scores, nan=-np.inf)
    accuracies = []
    for fold in np.unique(folds):
        held = folds == fold
        true, strangers = np.sort(scores[~held & same]), np.sort(scores[~held & ~same])
        errors = np.searchsorted(true, _EDGES) - np.searchsorted(strangers, _EDGES)
        best = np.flatnonzero(errors == errors.min())
        accuracies.append(((scores[held] >= _EDGES[best[len(best) // 2]]) == same[held]).mean())
    return np.array(accuracies)
