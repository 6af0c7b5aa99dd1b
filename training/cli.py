"""The `deepvisage-train` command. Heavy imports wait, so that `--help` works in the base install."""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

import cv2

from sdk.command import Command, Outcome, positive
from sdk.errors import ArgumentError
from sdk.folders import list_images
from sdk.pack import DEFAULT_MODEL


def prepare(args: argparse.Namespace) -> Outcome:
    """Label a folder of images with the teachers."""
    from training import crops, labels, teachers

    excluded = {line.strip() for line in args.exclude.read_text("utf-8-sig").splitlines()} if args.exclude else set()
    paths = [
        path
        for path in list_images(args.images)
        if excluded.isdisjoint(p.relative_to(args.images).as_posix() for p in (path, path.with_suffix("")))
    ]
    if args.people and not args.edgeface:
        raise ArgumentError("--people is for the embedder's crops. Add --edgeface.")
    embedder = teachers.EdgeFace(args.edgeface) if args.edgeface else None
    found = labels.label_images(paths, teachers.yunet(args.yunet), args.side, args.margin)
    if args.faceless:
        found = found.as_background()
    found.save(args.out)
    counts = {"images": len(found.paths), "crops": crops.write_crops(args.out, embedder) if embedder else 0}
    if args.people:
        crops.pool_by_person(args.out)
    return Outcome(f"{args.out}: {counts['images']} images, {counts['crops']} crops", counts)


def identities(args: argparse.Namespace) -> Outcome:
    """Align a folder of person folders, for the softmax and margin losses."""
    from sdk import Recognizer
    from training.identities import write_identities

    people, faces = write_identities(args.photos, args.out, Recognizer(args.model, "cpu"), args.min_images)
    return Outcome(f"{args.out}: {people} people, {faces} faces", {"people": people, "faces": faces})


def bundle(args: argparse.Namespace) -> Outcome:
    """Compress the faces of a prepared folder, for training beside a live teacher."""
    from training.bundles import write_bundle

    count = write_bundle(args.prepared, args.out)
    return Outcome(f"{args.out}: {count} faces", {"faces": count})


def blend(args: argparse.Namespace) -> Outcome:
    """Make new identities for the embedder, by blending the faces of prepared folders."""
    from training import blends, teachers

    blends.write_blends(args.prepared, args.out, teachers.EdgeFace(args.edgeface), args.count, args.seed)
    return Outcome(f"{args.out}: {args.count} crops", {"crops": args.count})


def turn(args: argparse.Namespace) -> Outcome:
    """Make profiles for the embedder, by turning the faces of prepared folders."""
    from training import turns

    turns.write_turns(args.prepared, args.out, args.count, args.seed)
    return Outcome(f"{args.out}: {args.count} crops", {"crops": args.count})


def shake(args: argparse.Namespace) -> Outcome:
    """Train the check for camera shake, on the crops of prepared folders."""
    from training.shake import write_shake_weights

    found = write_shake_weights(args.prepared, args.out, args.count)
    return Outcome(f"{args.out}: finds {found:.1%} of its shaken examples", {"found": found})


def mine(args: argparse.Namespace) -> Outcome:
    """Collect a detector's mistakes in a prepared folder, or its profiles, to train against them."""
    from sdk import Recognizer
    from training.labels import Labels
    from training.mining import find_mistakes, find_profiles

    labels = Labels.load(args.prepared)
    hard = find_profiles(labels) if args.profiles else find_mistakes(labels, Recognizer(args.model, "cpu"))
    hard.save(args.out)
    return Outcome(f"{args.out}: {len(hard.paths)} images", {"images": len(hard.paths)})


def train(args: argparse.Namespace) -> Outcome:
    """Train a network from a recipe. Run the same command again to resume."""
    from training.recipe import Recipe
    from training.task import Source
    from training.trainer import CHECKPOINT, Trainer

    recipe = Recipe.load(args.recipe)
    recipe = dataclasses.replace(recipe, steps=args.steps or recipe.steps)
    weights = args.weights or [1.0] * len(args.data)
    if len(weights) != len(args.data) or not all(0 < weight <= 100 for weight in weights):
        raise ArgumentError("--weights needs one number above 0, and at most 100, for each --data folder.")
    _keep_freed_memory()
    trainer = Trainer(recipe, list(map(Source, args.data, weights)), args.out, args.device, args.start, args.edgeface)
    trainer.run(args.until)
    path = args.out / CHECKPOINT
    return Outcome(
        f"{path}: step {trainer.step} of {trainer.recipe.steps}", {"checkpoint": str(path), "step": trainer.step}
    )


def _keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the system, and every step pays for fresh pages."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def main(argv: Sequence[str] | None = None) -> int:
    command = Command("deepvisage-train", "Train deepvisage's networks.")

    parser = command.add("prepare", prepare, extra="train")
    parser.add_argument("images", type=Path, help="a folder, searched at any depth")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--yunet", type=Path, required=True, help="YuNet as ONNX")
    parser.add_argument("--side", type=positive, default=320, help="longer side at which YuNet sees each picture")
    parser.add_argument("--margin", type=float, default=0, help="border to add around tight crops, such as 0.2")
    parser.add_argument("--exclude", type=Path, help="a list of files to leave out, relative to the folder")
    parser.add_argument("--people", action="store_true", help="each subfolder is one person: pool their targets")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--edgeface", type=Path, help="EdgeFace-XS as ONNX: also make crops for the embedder")
    kind.add_argument("--faceless", action="store_true", help="teach these as background; drops any with a clear face")

    parser = command.add("identities", identities, extra="train")
    parser.add_argument("photos", type=Path, help="a folder of person folders")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--min-images", type=positive, default=30, help="for a person to be kept (default: the paper's 30)"
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="the pack whose detector aligns them")

    parser = command.add("bundle", bundle, extra="train")
    parser.add_argument("prepared", type=Path)
    parser.add_argument("--out", type=Path, required=True)

    blending, turning = command.add("blend", blend, extra="train"), command.add("turn", turn, extra="train")
    blending.add_argument("--edgeface", type=Path, required=True, help="EdgeFace-XS as ONNX")
    for parser in (blending, turning):
        parser.add_argument("prepared", type=Path, nargs="+", help="name a folder twice to draw on it twice as often")
        parser.add_argument("--count", type=positive, required=True)
        parser.add_argument("--seed", type=positive, default=1)
        parser.add_argument("--out", type=Path, required=True)

    parser = command.add("shake", shake, extra="train")
    parser.add_argument("prepared", type=Path, nargs="+", help="the first should hold steady photos")
    parser.add_argument("--count", type=positive, default=200_000)
    parser.add_argument("--out", type=Path, required=True, help="the SDK reads sdk/shake.npz")

    parser = command.add("mine", mine, extra="train")
    parser.add_argument("prepared", type=Path)
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--model", help="the pack whose detector is examined")
    kind.add_argument("--profiles", action="store_true")
    parser.add_argument("--out", type=Path, required=True)

    parser = command.add("run", train, extra="train")
    parser.add_argument("recipe", help="a bundled one, such as edge, detector, deepvisage or fine-tune, or a TOML file")
    parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="prepared folders, or bundles for a live recipe"
    )
    parser.add_argument("--edgeface", type=Path, help="EdgeFace-XS as ONNX, for a live recipe")
    parser.add_argument("--weights", type=float, nargs="+", help="how often each folder is seen in an epoch")
    parser.add_argument("--out", type=Path, required=True, help="the run's folder")
    parser.add_argument("--start", type=Path, help="a checkpoint to go on from; keeps its embedding space")
    parser.add_argument("--steps", type=positive, help="the run's length, in place of the recipe's")
    parser.add_argument("--until", type=positive, help="stop at this step, ready to resume")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")

    cv2.setNumThreads(1)  # Whole images already run side by side.
    return command.run(argv)


if __name__ == "__main__":
    sys.exit(main())
