"""Follows faces from frame to frame and names them.

Position only suggests who a face is. A name is shown on it only if it looks as it did when it was last embedded, or a
new embedding matches the track's template. So a name cannot jump, whether people cross or the scene cuts.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from typing import Literal

import numpy as np

from sdk import identification, templates
from sdk.detection import check_min_face
from sdk.errors import ArgumentError
from sdk.faces import Face
from sdk.gallery import Gallery
from sdk.identification import DEFAULT_FPIR
from sdk.images import ImageLike, Picture, Source
from sdk.video.source import Video
from sdk.video.tracks import Sighting, Trail, look_of

_NEAR = 0.25  # The overlap of boxes in successive frames that suggests one face.
_MAYBE_FMR = 0.1  # A face that fails to match even at this rate is surely someone else.
_CLOSER_LOOK_SECONDS = 0.5  # Between searches of an empty scene for small faces, which cost ten ordinary frames.
_UNTIMED_FPS = 30


@dataclass(frozen=True, eq=False)
class Track:
    """A face in the current frame. `name` is None for a stranger, and while the face is too poor to vouch for."""

    id: int
    face: Face
    name: str | None
    score: float | None


@dataclass(frozen=True)
class Event:
    """A "renamed" event is a change of a track's name: mostly from None, after a better frame."""

    kind: Literal["arrived", "renamed", "departed"]
    track: int
    name: str | None
    score: float | None
    time: float
    box: tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Update:
    tracks: list[Track]
    events: list[Event]


class Tracker:
    """For one video, fed from one thread. `patience` is how many seconds a face may be gone before it has departed."""

    def __init__(
        self, gallery: Gallery, *, fpir: float = DEFAULT_FPIR, min_face: float | None = None, patience: float = 1.0
    ) -> None:
        self._pipeline = identification.pipeline_of(gallery)
        identification.check_options(self._pipeline, gallery, fpir)
        check_min_face(min_face)
        if not (isinstance(patience, (int, float)) and patience >= 0):
            raise ArgumentError(f"patience={patience!r} is out of range. Pass 0 or more seconds.")
        self._gallery, self._fpir, self._min_face, self._patience = gallery, fpir, min_face, patience
        self._trails: list[Trail] = []
        self._ids = count(1)
        self._time, self._looked_closer = -1 / _UNTIMED_FPS, -np.inf

    def update(self, frame: ImageLike, time: float | None = None) -> Update:
        """Take the next frame. `time` is in seconds; without it, frames count as 30 a second."""
        picture = self._pipeline.open(Source(frame, "the frame"))
        time = self._time + 1 / _UNTIMED_FPS if time is None else time
        sightings = self._sight(picture, self._find(picture, time))
        previous, self._time = self._time, time
        # A face that was in the last frame gets its chance in this one, however slowly frames come.
        events = self._depart([t for t in self._trails if t.seen != previous and abs(time - t.seen) > self._patience])
        pairs = self._associate(sightings)
        for trail, sighting in pairs.items():
            trail.face, trail.seen = sighting.face, time
        events += self._depart([trail for trail in self._trails if abs(time - trail.seen) > self._patience])

        revision = self._gallery.revision() if pairs else 0
        tracks = []
        for trail in sorted(pairs, key=lambda trail: -trail.face.area):
            name = trail.name
            if trail.certain:
                trail.decide(self._gallery, revision, self._pipeline.thresholds, self._fpir)
            if trail not in self._trails:
                self._trails.append(trail)
                events.append(_event("arrived", trail))
            elif trail.name != name:
                events.append(_event("renamed", trail))
            tracks.append(Track(trail.id, trail.face, *((trail.name, trail.score) if trail.certain else (None, None))))
        return Update(tracks, events)

    def finish(self) -> list[Event]:
        """The departures of everyone who is left, at the end of a video."""
        return self._depart(self._trails)

    def _depart(self, trails: list[Trail]) -> list[Event]:
        self._trails = [trail for trail in self._trails if trail not in trails]
        return [_event("departed", trail) for trail in trails]

    def _find(self, picture: Picture, time: float) -> list[Face]:
        recent = [trail.face for trail in self._trails if trail.seen == self._time]
        if recent and (faces := self._follow_all(picture, recent)):
            return faces
        persist = not recent and abs(time - self._looked_closer) >= _CLOSER_LOOK_SECONDS
        if persist:
            self._looked_closer = time
        faces = self._pipeline.detect(picture, self._min_face, persist)
        for old in recent:  # One that is too small for the scan can still be followed.
            if all(old.overlap(face) < _NEAR for face in faces):
                found = self._pipeline.detector.follow(picture, old)
                if found and all(found.overlap(face) < _NEAR for face in faces):
                    faces.append(found)
        return faces

    def _follow_all(self, picture: Picture, recent: list[Face]) -> list[Face] | None:
        """One core follows the faces while another scans for newcomers. None if a face is lost, or two are close."""
        pipeline = self._pipeline
        jobs: list[Callable[[], Sequence[Face | None]]] = [
            lambda: pipeline.detect(picture, self._min_face, persist=False, known=recent),
            lambda: [pipeline.detector.follow(picture, face) for face in recent],
        ]
        new, followed = pipeline.workers.map(lambda job: job(), jobs)
        faces = [face for face in (*new, *followed) if face]
        return None if None in followed or any(a.overlap(b) >= _NEAR for a, b in combinations(faces, 2)) else faces

    def _sight(self, picture: Picture, faces: list[Face]) -> list[Sighting]:
        return [
            Sighting(face, crop, look_of(crop.pixels), usable=not self._pipeline.fault(picture, face, crop))
            for face, crop in zip(faces, self._pipeline.embedder.crops(picture, faces), strict=True)
        ]

    def _associate(self, sightings: list[Sighting]) -> dict[Trail, Sighting]:
        """Each sighting's trail: by look, else by embedding, else by position alone, else a new one."""
        pairs: dict[Trail, Sighting] = {}
        free, time, thresholds = list(sightings), self._time, self._pipeline.thresholds

        def pair(trail: Trail, sighting: Sighting) -> bool:
            if available := trail not in pairs and sighting in free:
                pairs[trail] = sighting
                free.remove(sighting)
            return available

        overlaps = [(t.face.overlap(s.face), t, s) for t in self._trails for s in sightings]
        near = [(t, s) for overlap, t, s in sorted(overlaps, key=lambda item: -item[0]) if overlap >= _NEAR]
        for trail, sighting in near:
            if trail.is_unchanged(sighting, time):
                pair(trail, sighting)
        for trail in self._trails:
            trail.certain = trail in pairs

        usable = [sighting for sighting in free if sighting.usable]
        for sighting, embedding in zip(usable, self._pipeline.embed_crops([s.crop for s in usable]), strict=True):
            sighting.embedding = embedding
        known = [trail for trail in self._trails if trail.template is not None]
        scores = {(t, s): float(t.template @ s.embedding) for t in known for s in usable}  # type: ignore[operator]
        for (trail, sighting), score in sorted(scores.items(), key=lambda item: -item[1]):
            if score >= thresholds.at_most(templates.SAME_FACE_FMR) and pair(trail, sighting):
                trail.confirm(sighting, time)

        for trail, sighting in near:
            if (doubt := scores.get((trail, sighting))) is None:  # A poor face, or a trail of poor ones.
                if pair(trail, sighting) and sighting.usable:
                    trail.confirm(sighting, time)
            elif doubt >= thresholds.at_most(_MAYBE_FMR) and time - trail.confirmed <= 2 * self._patience:
                pair(trail, sighting)

        for sighting in free:
            if sighting.face.confidence >= self._pipeline.manifest.detector.subject_score:
                pairs[trail := Trail(next(self._ids), sighting.face, time)] = sighting
                if sighting.usable:
                    trail.confirm(sighting, time)
        return pairs


def watch(
    source: Video | str | int | os.PathLike[str],
    gallery: Gallery,
    *,
    fpir: float = DEFAULT_FPIR,
    min_face: float | None = None,
) -> Iterator[Event]:
    """Who arrives in a video and who departs, as it happens."""
    tracker = Tracker(gallery, fpir=fpir, min_face=min_face)
    for frame in (source if isinstance(source, Video) else Video(source)).frames():
        yield from tracker.update(*frame).events
    yield from tracker.finish()


def _event(kind: Literal["arrived", "renamed", "departed"], trail: Trail) -> Event:
    return Event(kind, trail.id, trail.name, trail.score, trail.seen, trail.face.box)
