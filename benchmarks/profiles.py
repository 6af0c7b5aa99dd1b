"""Frontal faces against profiles of the same and of other people. A face that we refuse counts as rejected."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

import sdk
from benchmarks.tables import print_header, print_row
from sdk.calibration import list_people
from sdk.evaluation import scoring
from sdk.images import open_picture
from sdk.pack import DEFAULT_MODEL
from sdk.parallel import Workers
from training import crops, labels, teachers, turns

# Yaw as `turns.yaw_of` reads it from YuNet's landmarks. It runs low: a full profile reads 55 to 70.
FRONTAL, BANDS = 15, {"Half turned": (36, 48), "Profile": (48, 90)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of person folders")
    parser.add_argument("--yunet", type=Path, required=True, help="with free input sides")
    parser.add_argument("--models", nargs="+", default=[DEFAULT_MODEL], help="packs' names or folders")
    args = parser.parse_args()
    (paths, people), yunet = list_people(args.folder), teachers.yunet(args.yunet)

    def yaw(path: Path) -> float:
        faces = labels.find_faces(yunet, picture := open_picture(path, "bgr"), 160)
        return abs(turns.yaw_of(crops.central(picture, faces))) if len(faces) else np.nan

    yaws = np.array(Workers().map(yaw, paths))
    print_header("Pack", "Against", "Faces", "Accepted", "Accuracy at the best threshold", "TAR at 1e-3")
    for model in args.models:
        recognizer = sdk.Recognizer(model)
        for name, (least, most) in BANDS.items():
            turned = (yaws > least) & (yaws <= most)
            frontal = (yaws < FRONTAL) & np.isin(people, people[turned])
            a, b = (embed(recognizer, np.array(paths)[chosen]) for chosen in (turned, frontal))
            roc = scoring.Roc.between(a, people[turned], b, people[frontal])
            rates = 1 - np.isnan(a[:, 0]).mean(), (roc.tar + 1 - roc.fmr).max() / 2, roc.tar_at(1e-3)
            print_row(recognizer.manifest.name, name, len(a), *(f"{rate:.1%}" for rate in rates))


def embed(recognizer: sdk.Recognizer, paths: np.ndarray) -> np.ndarray:
    return scoring.stack(recognizer.embed_many(list(paths), face="center"), recognizer.manifest.embedder.dimensions)


if __name__ == "__main__":
    main()
