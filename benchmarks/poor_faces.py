"""False matches at the default threshold when both faces are degraded, with and without the quality limits."""

from __future__ import annotations

import argparse
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

import sdk
from sdk.calibration import list_people
from sdk.evaluation import protocols, scoring
from sdk.images import open_picture
from sdk.pack import DEFAULT_MODEL, Pack
from sdk.parallel import Workers
from sdk.quality import QualityLimits
from training import augment


def shrink(image: np.ndarray, factor: float) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def enlarge(image: np.ndarray, factor: float, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    return cv2.resize(shrink(image, factor), image.shape[::-1], interpolation=interpolation)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def shake(image: np.ndarray, length: float) -> np.ndarray:
    return augment.shake(image, _random(image), length)


def shade(image: np.ndarray, _: float) -> np.ndarray:
    return augment.shade(image, _random(image))


def wear(image: np.ndarray, _: float, item: str) -> np.ndarray:
    faces = sdk.detect(image)
    middle = np.array(image.shape[::-1]) / 2
    face = min(faces, key=lambda face: np.abs(face.centre - middle).sum(), default=None)
    return augment.wear(image, face.landmarks, item, _random(image)) if face else image


def _random(image: np.ndarray) -> np.random.Generator:
    return np.random.default_rng(int(image.sum()))


def grain(image: np.ndarray, sigma: float) -> np.ndarray:
    noise = _random(image).standard_normal(image.shape, np.float32)
    return (blur(image, sigma) + 5 * noise).clip(0, 255).astype(np.uint8)


DEGRADATIONS: dict[str, tuple[Callable[[np.ndarray, float], np.ndarray], tuple[float, ...]]] = {
    "shrunk": (shrink, (1, 2, 3, 4, 5, 6)),
    "blurred": (blur, (1.5, 2, 2.5, 3, 4, 6)),
    "enlarged": (enlarge, (4, 6, 8)),
    "pixelated": (functools.partial(enlarge, interpolation=cv2.INTER_NEAREST), (4, 6, 8)),
    "shaken": (shake, (5, 7, 9, 15, 21)),
    "blurred-grainy": (grain, (3, 5)),
    "shaded": (shade, (1,)),
    **{item: (functools.partial(wear, item=item), (1,)) for item in ("mask", "sunglasses")},
}


def without_limits(model: str, folder: Path) -> sdk.Recognizer:
    Pack(model).copy(folder, quality=QualityLimits(0, 0))
    return sdk.Recognizer(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of person folders")
    parser.add_argument("--pairs", type=Path, help="LFW's pairs.txt: use only its images")
    parser.add_argument("--kinds", nargs="+", choices=DEGRADATIONS, default=list(DEGRADATIONS))
    parser.add_argument("--no-limits", action="store_true", help="show what the limits prevent")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    if args.pairs:
        protocol = protocols.lfw(args.folder, args.pairs)
        paths, people = [template[0].path for template in protocol.templates], protocol.people
    else:
        paths, people = list_people(args.folder)
    with tempfile.TemporaryDirectory() as scratch:
        recognizer = without_limits(args.model, Path(scratch)) if args.no_limits else sdk.Recognizer(args.model)
    images = Workers().map(lambda path: open_picture(path).pixels(), paths)

    print("| Degradation | Faces accepted | FMR among them | TAR among them |\n|---|---|---|---|")
    for kind in args.kinds:
        degrade, amounts = DEGRADATIONS[kind]
        for amount in amounts:
            results = recognizer.embed_many((degrade(image, amount) for image in images), face="center")
            embeddings = scoring.stack(results, recognizer.manifest.embedder.dimensions)
            accepted = scoring.accepted(embeddings, people)
            roc = scoring.Roc.within(*accepted)
            tar, fmr = roc.rates(recognizer.threshold())
            false = f"{fmr:.1e} ({round(fmr * roc.stranger_pairs)} pairs)"
            print(f"| {kind} {amount:g} | {len(accepted[0]) / len(people):.1%} | {false} | {tar:.1%} |", flush=True)


if __name__ == "__main__":
    main()
