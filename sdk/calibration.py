"""Threshold tables from the embeddings of validation people. docs/thresholds.md gives the method."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from sdk import templates
from sdk.errors import ArgumentError
from sdk.evaluation.scoring import Roc, accepted
from sdk.folders import list_person_folders
from sdk.thresholds import DEFAULT_FMR, Thresholds

RATES = [float(f"{mantissa}e-{exponent}") for exponent in range(1, 7) for mantissa in (3, 1)][1:]
RATES += [float(f"1e-{exponent}") for exponent in range(7, 14)]  # For large galleries.
# Other people and cameras give more false matches than the validation set, so aim this many times lower.
MARGIN = 5
# The rarest false matches are look-alikes, whose scores fall off more slowly than other strangers'. So each decade
# of rate below the default counts as this many.
_LOOK_ALIKES = 1.25
# A rate counts as measured if this many pairs of people exceed it. Pairs of photos are not independent.
_EVIDENCE = 25
# A small set is read further out on less evidence: the slope in the bulk of the scores says little of their tail.
_TAIL_START, _TAIL_END = 0.1, 3e-3
MIN_PEOPLE = 20


def list_people(folder: Path) -> tuple[list[Path], np.ndarray]:
    """The images in a folder of person folders, and a number for the person in each."""
    people = [paths for paths in list_person_folders(folder).values() if paths]
    if len(people) < MIN_PEOPLE or max(map(len, people)) < 2:
        raise ArgumentError(f"'{folder}' needs a folder of photos for each of {MIN_PEOPLE} or more people.")
    return [path for paths in people for path in paths], np.repeat(np.arange(len(people)), list(map(len, people)))


def calibrate(embeddings: np.ndarray, people: np.ndarray, margin: float = MARGIN) -> Thresholds:
    embeddings, people = accepted(embeddings, people)  # Counting failures as rejections would loosen the thresholds.
    names = np.unique(people)
    if len(names) < MIN_PEOPLE:
        raise ArgumentError(f"Only {len(names)} of the people have a usable face. Add people, to {MIN_PEOPLE} or more.")
    means = np.array([templates.pool(embeddings[people == name]) for name in names])
    rocs = Roc.within(embeddings, people), Roc.between(means, names, embeddings, people), Roc.within(means, names)
    pairs = rocs[2].stranger_pairs
    rarest = min(_EVIDENCE / pairs, max(_TAIL_END, 1 / pairs))
    aims = [min(rate, DEFAULT_FMR * (rate / DEFAULT_FMR) ** _LOOK_ALIKES) / margin for rate in RATES]
    scores = np.maximum.accumulate([[_threshold(roc, aim, rarest) for aim in aims] for roc in rocs])
    return Thresholds(RATES, scores.round(4).tolist())


def _threshold(roc: Roc, rate: float, rarest: float) -> float:
    if rate >= rarest:
        return min(roc.threshold(rate), 1.0)
    # Go on in a straight line, in atanh(score) against log(rate), at the slope of the last two measured decades.
    # That is an exponential tail, heavier than the Gaussian one that random directions would have.
    common = min(100 * rarest, _TAIL_START)
    start, end = np.arctanh(np.clip([roc.threshold(common), roc.threshold(rarest)], -0.9999, 0.9999))
    return float(np.tanh(end + (end - start) * np.log(rarest / rate) / np.log(common / rarest)))
