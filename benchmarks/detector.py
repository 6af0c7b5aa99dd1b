"""Our detector beside YuNet: recall on FDDB, false faces in scenery, and what its landmarks cost in TAR."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sdk
from sdk import cells
from sdk.calibration import list_people
from sdk.evaluation import scoring
from sdk.faces import choose
from sdk.images import open_picture
from sdk.pack import DEFAULT_MODEL
from sdk.parallel import Workers
from training.labels import Labels, find_faces
from training.teachers import yunet

MIN_SIZE = 40
MIN_IOU = 0.4  # FDDB's ellipses take in the whole head, and both detectors' boxes only the face.


def fddb_labels(folder: Path) -> Iterator[tuple[Path, np.ndarray]]:
    """Each labelled picture, and the boxes around its ellipses."""
    for fold in sorted(folder.glob("FDDB-folds/*-ellipseList.txt")):
        lines = iter(fold.read_text().splitlines())
        for name in lines:
            boxes = []
            for _ in range(int(next(lines))):
                major, minor, angle, x, y, _score = map(float, next(lines).split())
                cos, sin = math.cos(angle), math.sin(angle)
                dx, dy = math.hypot(major * cos, minor * sin), math.hypot(major * sin, minor * cos)
                boxes.append([x - dx, y - dy, x + dx, y + dy])
            yield folder / "originalPics" / f"{name}.jpg", np.array(boxes)


def outcomes(found: list[np.ndarray], truth: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The score of each labelled face of `MIN_SIZE` or more (0 if missed), and the false positives', best first."""
    hits, false = [], []
    for rows, boxes in zip(found, truth, strict=True):
        scores = np.zeros(len(boxes))
        for score, *box in sorted(rows[:, :5].tolist(), reverse=True):
            overlaps = cells.overlaps(np.array(box), boxes) * (scores == 0)
            if overlaps.max() >= MIN_IOU:
                scores[overlaps.argmax()] = score
            else:
                false.append(score)
        sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        hits.append(scores[sizes >= MIN_SIZE])
    return np.concatenate(hits), np.sort(false)[::-1]


def recall(hits: np.ndarray, false: np.ndarray, allowed: int) -> float:
    return float((hits > (false[allowed] if allowed < len(false) else 0)).mean())


def compare_recall(recognizer: sdk.Recognizer, teacher: Path, folder: Path) -> None:
    paths, truth = map(list, zip(*fddb_labels(folder), strict=True))
    network = yunet(teacher)
    theirs = outcomes(Workers().map(lambda path: find_faces(network, open_picture(path, "bgr"), None), paths), truth)
    for min_face in (None, MIN_SIZE, MIN_SIZE // 2):

        def detect(path: Path, min_face: int | None = min_face) -> np.ndarray:
            faces = recognizer.detect(path, min_face=min_face)
            return np.array([[face.confidence, *face.box] for face in faces]).reshape(-1, 5)

        ours = outcomes(Workers().map(detect, paths), truth)
        for allowed in sorted({min(50, len(ours[1])), min(100, len(ours[1])), len(ours[1])}):
            print(
                f"FDDB, {len(ours[0])} faces, min_face={min_face}, {allowed} false positives: "
                f"recall {recall(*ours, allowed):.1%}, YuNet {recall(*theirs, allowed):.1%}"
            )


def compare_landmarks(recognizer: sdk.Recognizer, teacher: Path, folder: Path) -> None:
    paths, people = list_people(folder)
    network = yunet(teacher)

    def with_yunet(path: Path) -> np.ndarray | sdk.Error:
        picture = open_picture(path, "bgr")
        faces = [sdk.Face(tuple(row[1:5]), row[5:].reshape(5, 2), row[0]) for row in find_faces(network, picture, None)]
        try:
            return recognizer.embed(path, face=choose(faces, "center", picture))
        except sdk.Error as error:
            return error

    both = {"our": recognizer.embed_many(paths, face="center"), "YuNet's": Workers().stream(with_yunet, paths)}
    for name, results in both.items():
        roc = scoring.Roc.within(scoring.stack(results, recognizer.manifest.embedder.dimensions), people)
        print(f"TAR at 1e-4 with {name} landmarks: {roc.tar_at(1e-4):.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yunet", type=Path, required=True, help="YuNet as ONNX, with free input sides")
    parser.add_argument("--fddb", type=Path, help="the folder with originalPics and FDDB-folds")
    parser.add_argument("--validation", type=Path, help="a folder of person folders")
    parser.add_argument("--scenery", type=Path, help="held-out pictures, after `deepvisage-train prepare --faceless`")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    recognizer = sdk.Recognizer(args.model)
    if args.fddb:
        compare_recall(recognizer, args.yunet, args.fddb)
    if args.validation:
        compare_landmarks(recognizer, args.yunet, args.validation)
    if args.scenery:
        paths = Labels.load(args.scenery).paths
        detected = [path for path, faces in zip(paths, Workers().map(recognizer.detect, paths), strict=True) if faces]
        embedded = sum(not isinstance(result, sdk.Error) for result in recognizer.embed_many(detected))
        print(f"Of {len(paths)} pictures without a clear face, {len(detected)} give a face and {embedded} a vector")


if __name__ == "__main__":
    main()
