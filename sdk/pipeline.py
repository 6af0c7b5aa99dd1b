"""From pictures to the embeddings of their subjects. Verification, galleries and video all stand on this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from sdk import devices, portraits
from sdk.detection import Detector, check_min_face
from sdk.embedding import Crop, Embedder
from sdk.errors import Error, ModelError, NoFaceError
from sdk.faces import Face, FaceChoice, check_choice, choose
from sdk.images import Picture, Source
from sdk.pack import Pack
from sdk.parallel import Workers, batched
from sdk.quality import Quality
from sdk.thresholds import Thresholds

_BATCH = 4  # Larger batches gain nothing on a CPU, and read further ahead.


@dataclass(frozen=True)
class Request:
    """Which face of a picture is wanted, and what for."""

    face: FaceChoice = "dominant"
    min_face: float | None = None
    enrolling: bool = False
    portrait: bool = False

    def __post_init__(self) -> None:
        check_choice(self.face)
        check_min_face(self.min_face)


class Subject(NamedTuple):
    name: str  # The picture's, for messages.
    face: Face
    quality: Quality
    portrait: bytes | None
    embedding: np.ndarray


class _Located(NamedTuple):
    name: str
    face: Face
    crop: Crop
    portrait: bytes | None

    def embedded(self, embedding: np.ndarray) -> Subject:
        return Subject(self.name, self.face, self.crop.quality, self.portrait, embedding)


class Pipeline:
    def __init__(self, pack: Pack, device: devices.Device, threads: int | None, min_face: float | None) -> None:
        self.manifest = manifest = pack.manifest
        self.workers = Workers(threads)
        self.networks = devices.load(pack, device)
        self.detector = Detector(manifest.detector, self.networks.detector)
        self.embedder = Embedder(manifest.embedder, self.networks.embedder)
        self._min_face = min_face

    @property
    def thresholds(self) -> Thresholds:
        if self.manifest.thresholds is None:
            raise ModelError(
                f"Pack '{self.manifest.name}' has no thresholds, so it can embed but not decide. "
                "Give it some with `deepvisage calibrate`."
            )
        return self.manifest.thresholds

    def open(self, source: Source) -> Picture:
        return source.open(self.manifest.channels)

    def detect(
        self,
        picture: Picture,
        min_face: float | None,
        persist: bool = True,
        known: Sequence[Face] = (),
        rule: str | None = None,
    ) -> list[Face]:
        return self.detector.detect(picture, min_face or self._min_face, persist, known, rule)

    def fault(self, picture: Picture, face: Face, crop: Crop) -> Error | None:
        """Why a detected face cannot be judged, if it cannot."""
        if face.confidence < self.manifest.detector.subject_score:
            return NoFaceError(f"What was found in {picture.name} is not clearly a face. Show the whole face, upright.")
        return self.manifest.quality.fault(crop.quality, picture.name)

    def embed_crops(self, crops: Sequence[Crop]) -> list[np.ndarray]:
        """The faces of one picture, shared among the cores."""
        size = min(max(-(-len(crops) // self.workers.threads), 1), _BATCH)
        return list(chain.from_iterable(self.workers.map(self.embedder.embed, list(batched(crops, size)))))

    def subject(self, source: Source, picture: Picture, request: Request) -> Subject:
        located = self._locate(source, picture, request)
        return located.embedded(self.embedder.embed([located.crop])[0])

    def subjects(self, sources: Iterable[Source], request: Request) -> Iterator[Subject | Error]:
        """Lazy, batched and in order. A bad image fails alone."""

        def analyse(batch: list[Source]) -> list[Subject | Error]:
            results = [self._attempt(source, request) for source in batch]
            vectors = iter(self.embedder.embed([result.crop for result in results if not isinstance(result, Error)]))
            return [result if isinstance(result, Error) else result.embedded(next(vectors)) for result in results]

        return chain.from_iterable(self.workers.stream(analyse, batched(sources, _BATCH)))

    def crops(self, sources: Iterable[Source], request: Request) -> Iterator[Crop | Error]:
        """As `subjects`, without the embedding."""
        results = self.workers.stream(lambda source: self._attempt(source, request), sources)
        return (result if isinstance(result, Error) else result.crop for result in results)

    def _attempt(self, source: Source, request: Request) -> _Located | Error:
        try:
            return self._locate(source, self.open(source), request)
        except Error as error:
            return error.without_frames()

    def _locate(self, source: Source, picture: Picture, request: Request) -> _Located:
        choice = request.face
        if isinstance(choice, str) and choice != "aligned":
            faces = self.detect(picture, request.min_face, rule=choice)
            face = choose(faces, choice, picture, self.manifest.detector.subject_score)
        else:
            landmarks = choice.landmarks if isinstance(choice, Face) else self.embedder.aligned_landmarks(picture)
            seen = self.detector.confirm(picture, landmarks)
            if seen is None:
                raise NoFaceError(
                    f"No clear face in {picture.name} where face= says there is one. "
                    "Leave it out, or give verify one choice for each side: face=(for_a, for_b)."
                )
            face = choice if isinstance(choice, Face) else seen
        crop = self.embedder.crop(picture, face.landmarks)
        if fault := self.manifest.quality.fault(crop.quality, picture.name, request.enrolling):
            raise fault.without_frames()  # A copy: the local name would tie the picture into a reference cycle.
        portrait = portraits.cut(source.open("bgr"), face.landmarks) if request.portrait else None
        return _Located(picture.name, face, crop, portrait)
