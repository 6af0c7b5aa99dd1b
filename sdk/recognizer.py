"""The public API: from images to faces, embeddings and decisions."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from sdk import identification, templates
from sdk.detection import check_min_face
from sdk.devices import Device
from sdk.errors import ArgumentError, Error, ImageError
from sdk.faces import Face, FaceChoice
from sdk.identification import DEFAULT_FPIR, Hit
from sdk.images import ImageLike, Source, is_collection
from sdk.pack import DEFAULT_MODEL, Pack
from sdk.pipeline import Pipeline, Request, Subject
from sdk.thresholds import DEFAULT_FMR
from sdk.video.sampling import best_frames
from sdk.video.source import Video, as_video

if TYPE_CHECKING:
    from sdk.gallery import Gallery

Side: TypeAlias = ImageLike | Iterable[ImageLike] | Video


@dataclass(frozen=True, eq=False)
class Verification:
    """True only if the two sides match."""

    match: bool
    score: float  # Cosine similarity.
    threshold: float
    faces: tuple[Face | list[Face], Face | list[Face]]  # For each side its face, or a list for a template.

    def __bool__(self) -> bool:
        return self.match


class Recognizer:
    """One model pack, ready to run. Safe to share between threads, and to use in a forked child on a CPU."""

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        device: Device = "auto",
        threads: int | None = None,
        min_face: float | None = None,
    ) -> None:
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise ArgumentError(f"threads={threads!r} is out of range. Pass 1 or more.")
        check_min_face(min_face)
        self.pipeline = Pipeline(Pack(model), device, threads, min_face)  # Not a public API.
        self.manifest, self.device = self.pipeline.manifest, self.pipeline.networks.device

    def detect(self, image: ImageLike, *, min_face: float | None = None) -> list[Face]:
        """The faces in `image`, largest first. `min_face` is the smallest to look for, in pixels."""
        check_min_face(min_face)
        return self.pipeline.detect(self.pipeline.open(Source(image)), min_face)

    def embed(self, image: ImageLike, *, face: FaceChoice = "dominant", min_face: float | None = None) -> np.ndarray:
        """One unit-length float32 vector for the chosen face."""
        request, source = Request(face, min_face), Source(image)
        return self.pipeline.subject(source, self.pipeline.open(source), request).embedding

    def embed_many(
        self, images: Iterable[ImageLike], *, face: FaceChoice = "dominant", min_face: float | None = None
    ) -> Iterator[np.ndarray | Error]:
        """For each image, lazily and in order, its vector or the error that `embed` would raise."""
        results = self.pipeline.subjects(_each(images, "embed"), Request(face, min_face))
        return (result if isinstance(result, Error) else result.embedding for result in results)

    def verify(
        self,
        a: Side,
        b: Side,
        *,
        fmr: float = DEFAULT_FMR,
        face: FaceChoice | tuple[FaceChoice, FaceChoice] = "dominant",
        min_face: float | None = None,
    ) -> Verification:
        """Whether `a` and `b` show one person. Each is an image, a list of images of one person, or a video.

        `fmr` is the share of strangers' pairs that you accept as matches. `face` is one choice, or one for each side.
        """
        threshold = self.threshold(fmr)  # A bad rate fails before any work.
        choices = face if isinstance(face, tuple) and len(face) == 2 else (face, face)
        requests = [Request(choice, min_face) for choice in choices]
        pipeline, sides = self.pipeline, [as_video(side) or side for side in (a, b)]

        def analyse(job: tuple[int, Source]) -> tuple[int, Subject]:
            side, source = job
            picture, request = pipeline.open(source), requests[side]
            if isinstance(face, Face) and face.image_size not in (None, (picture.width, picture.height)):
                # The one Face that was given belongs to another of the pictures.
                request = dataclasses.replace(request, face="dominant")
            return side, pipeline.subject(source, picture, request)

        is_template = [is_collection(side) for side in sides]
        jobs = (
            (side, source)
            for side, (images, name) in enumerate(zip(sides, "ab", strict=True))
            if not isinstance(images, Video)
            for source in (Source.each(images, name) if is_template[side] else [Source(images, f"image {name}")])  # type: ignore[arg-type]
        )
        subjects: list[list[Subject]] = [[], []]
        workers = pipeline.workers
        for side, subject in workers.stream(analyse, jobs) if any(is_template) else workers.map(analyse, list(jobs)):
            subjects[side].append(subject)
        if isinstance(face, Face) and not any(subject.face is face for subject in chain(*subjects)):
            raise ArgumentError("face= comes from a picture of another size. Detect it in one of these pictures.")
        for side, video in enumerate(sides):
            if isinstance(video, Video):
                request = Request(min_face=min_face) if isinstance(face, Face) else requests[side]
                subjects[side] = best_frames(pipeline, video, request)

        score = min(float(self._pool(subjects[0], "a") @ self._pool(subjects[1], "b")), 1.0)
        if (photos := (len(subjects[0]), len(subjects[1]))) != (1, 1):
            threshold = self.threshold(fmr, photos)
        first, second = (
            [s.face for s in side] if many else side[0].face for side, many in zip(subjects, is_template, strict=True)
        )
        return Verification(score >= threshold, score, threshold, (first, second))

    def identify(
        self,
        image: ImageLike,
        gallery: Gallery,
        *,
        fpir: float = DEFAULT_FPIR,
        min_face: float | None = None,
        k: int = 5,
    ) -> list[Hit]:
        """One hit for each face in `image`, largest first, each with its `k` nearest people.

        `fpir` is the share of strangers that you accept being given a name.
        """
        check_min_face(min_face)
        identification.check_options(self.pipeline, gallery, fpir, k)
        return identification.identify(self.pipeline, Source(image), gallery, fpir, min_face, k)

    def identify_many(
        self,
        images: Iterable[ImageLike],
        gallery: Gallery,
        *,
        fpir: float = DEFAULT_FPIR,
        min_face: float | None = None,
        k: int = 5,
    ) -> Iterator[list[Hit] | Error]:
        """For each image, lazily and in order, its hits or the reason it cannot be read."""
        check_min_face(min_face)
        identification.check_options(self.pipeline, gallery, fpir, k)

        def identify(source: Source) -> list[Hit] | Error:
            try:
                return identification.identify(self.pipeline, source, gallery, fpir, min_face, k)
            except ImageError as error:
                return error.without_frames()

        return self.pipeline.workers.stream(identify, _each(images, "identify"))

    def threshold(self, fmr: float = DEFAULT_FMR, photos: tuple[int, int] = (1, 1)) -> float:
        """The least cosine that is a match at `fmr`, between templates of that many photos."""
        if not (isinstance(photos, tuple) and len(photos) == 2 and min(photos) >= 1):
            raise ArgumentError(f"photos={photos!r} is out of range. Pass two counts, such as (1, 3).")
        return self.pipeline.thresholds.at(fmr, photos)

    def _pool(self, subjects: Sequence[Subject], name: str) -> np.ndarray:
        if not subjects:
            raise ImageError(f"Template {name} is empty. Pass at least one image.")
        if len(subjects) == 1:
            return subjects[0].embedding
        embeddings = np.array([subject.embedding for subject in subjects])
        if odd := templates.strangers(embeddings, self.pipeline.thresholds):
            raise templates.mixed(f"Template {name}", [subjects[k].name for k in odd])
        return templates.pool(embeddings)


default_recognizer = cache(Recognizer)


def _each(images: Iterable[ImageLike], method: str) -> Iterator[Source]:
    if isinstance(images, np.ndarray):
        several = images.ndim == 4 or (images.ndim == 3 and images.shape[2] > 4) or images.dtype.kind in "OU"
    else:
        several = is_collection(images)
    if not several:
        raise ArgumentError(f"{method}_many takes a list or an iterator of images. For one image, call {method}.")
    return Source.each(images, "images")
