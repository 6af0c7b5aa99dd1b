"""Open-set identification on LFW at the default rate: strangers wrongly named, and enrolled people named."""

from __future__ import annotations

import argparse
import math
from itertools import islice
from pathlib import Path

import numpy as np

import sdk
from benchmarks.tables import print_header, print_row
from sdk.folders import list_images, list_person_folders
from sdk.pack import DEFAULT_MODEL

# People, photos enrolled of each, and whether the distractors are added.
CASES = ((10, 1, False), (1000, 1, False), (1000, 1, True), (10, 3, False), (250, 3, False), (250, 3, True))


def central_name(hits: list[sdk.Hit] | sdk.Error) -> str | None:
    """LFW labels the face in the middle of each 250×250 photo."""
    if isinstance(hits, sdk.Error) or not hits:
        return None
    return min(hits, key=lambda hit: math.dist(hit.face.centre, (125, 125))).name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lfw", type=Path, help="its images")
    parser.add_argument("--distractors", type=Path, nargs="+", default=[], help="folders of other people's faces")
    parser.add_argument("--count", type=int, default=100_000, help="of distractors")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    recognizer, people = sdk.Recognizer(args.model), list_person_folders(args.lfw)
    results = recognizer.embed_many((p for folder in args.distractors for p in list_images(folder)), face="center")
    distractors = list(islice((vector for vector in results if not isinstance(vector, sdk.Error)), args.count))

    print_header("Enrolled", "Photos each", "Distractors", "Strangers named", "Named rightly", "Named wrongly")
    for size, photos, crowded in CASES:
        if crowded and not distractors:
            continue
        gallery, rng = sdk.Gallery(None, recognizer), np.random.default_rng(0)
        for name in rng.permutation([name for name, paths in people.items() if len(paths) > photos]).tolist():
            if len(gallery) < size:
                gallery.enroll_many({name: people[name][:photos]}, face="center")
        enrolled = set(gallery.names())
        if crowded:
            gallery.add_many((f"distractor {k}" for k in range(len(distractors))), distractors)
        probes = [(name, path) for name, paths in people.items() for path in paths[photos * (name in enrolled) :]]
        named = map(central_name, recognizer.identify_many((path for _, path in probes), gallery, k=1))
        outcomes = np.array([(who in enrolled, bool(n), n == who) for (who, _), n in zip(probes, named, strict=True)])
        known, given, right = outcomes.T
        print_row(
            len(enrolled),
            photos,
            len(distractors) * crowded,
            f"{given[~known].mean():.2%} of {(~known).sum()}",
            f"{right[known].mean():.1%} of {known.sum()}",
            (given & ~right)[known].sum(),
        )


if __name__ == "__main__":
    main()
