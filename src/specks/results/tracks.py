"""The tracks of clips: which fields are frames of one clip, how each object moves, and tracks.csv."""

import csv
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specks.core import geometry
from specks.core.output import mark_as_utf8, path_cell, text_cell
from specks.results.fields import Field

TRACKS = "tracks.csv"
VELOCITIES = ("vcl", "vsl", "vap", "lin", "str", "wob")
SMOOTHING = 5
"""The average path is the running mean of this many points."""


class Motion:
    """The lengths of a path, summed as its points come. A point is the complex number x + iy."""

    def __init__(self, point: complex) -> None:
        self._first, self._mean, self._recent = point, point, deque([point], SMOOTHING)
        self._actual = self._average = 0.0

    def add(self, point: complex) -> None:
        self._actual += abs(point - self._recent[-1])
        self._recent.append(point)
        if len(self._recent) == SMOOTHING:
            before, self._mean = self._mean, sum(self._recent) / SMOOTHING
            self._average += abs(self._mean - before)

    def velocities(self, factor: float) -> list[float]:
        """Return the `VELOCITIES`, given what turns a length into a speed. A ratio of no length is NaN."""
        last = self._recent[-1]  # All three paths have the same ends.
        actual, straight, average = self._actual, abs(last - self._first), self._average + abs(last - self._mean)
        ratios = (a / b if b else math.nan for a, b in ((straight, actual), (straight, average), (average, actual)))
        return [actual * factor, straight * factor, average * factor, *ratios]


@dataclass(eq=False)
class Track:
    """One object through time. Its frames are counted from the first of its clip."""

    number: int
    image: str
    """The name of the image in which it begins."""
    first: int
    last: int
    motion: Motion
    unit: float
    """The micrometres a second of one pixel a frame, or NaN."""
    classes: Counter[int] = field(default_factory=Counter)

    @property
    def label(self) -> int:
        """The class that it has in most frames."""
        return self.classes.most_common(1)[0][0]

    def row(self, classes: Sequence[str]) -> list[object]:
        """Return its row of tracks.csv."""
        values = self.motion.velocities(self.unit / (self.last - self.first or math.nan))
        named = path_cell(self.image), self.number, text_cell(classes[self.label]), self.first, self.last
        return [*named, *("" if math.isnan(value) else f"{value:.4g}" for value in values)]


def timed_files(fields: Iterable[Field]) -> set[Path]:
    """Return the files that have a time axis."""
    return {one.sample.path for one in fields if one.position and one.position.time}


def clip_of(one: Field, timed: Container[Path], stated: bool) -> tuple[Path, int, int] | None:
    """Return the file or folder, the scene and the plane of a field's clip, or None if it is in none.

    `timed` are the files that have a time axis. Where it is `stated` that images are time points, the pages of any
    other file are a clip too, and so are the single images of a folder.
    """
    path = one.sample.path
    if one.position and path in timed:
        return path, one.position.scene, one.position.z
    return (path if one.number == one.sample.frame else path.parent, 0, 0) if stated else None


class Clip:
    """The frames of one place, which are added in order. Each track is given to `ended` once it cannot go on."""

    def __init__(self, ended: Callable[[Track], object], numbers: Iterator[int]) -> None:
        from specks.results.linking import Linker  # Still images must not wait for SciPy.

        self.linker, self.frame = Linker(numbers), -1
        self.open: dict[int, Track] = {}
        self._ended = ended

    def add(self, one: Field) -> Field:
        """Return the next frame with its objects' `tracks`."""
        self.frame += 1
        boxes = one.objects.boxes.round(2)  # as they are stored, so that a report finds the same tracks
        numbers, unit = self.linker.link(self.frame, boxes), (one.sample.pixel_size or 0) * (one.setup.frame_rate or 0)
        points = (geometry.centres(boxes) - self.linker.drift) @ [1, 1j]
        for number, point, label in zip(numbers.tolist(), points.tolist(), one.objects.classes.tolist(), strict=True):
            if track := self.open.get(number):
                track.last = self.frame
                track.motion.add(point)
            else:
                track = Track(number, one.name, self.frame, self.frame, Motion(point), unit or math.nan)
                self.open[number] = track
            track.classes[label] += 1
        self.close(self.linker.open)
        return one.with_sample(objects=replace(one.objects, tracks=numbers))

    def close(self, but: Container[int] = ()) -> None:
        for number in [number for number in self.open if number not in but]:
            self._ended(self.open.pop(number))


class Clips:
    """Sorts fields into their clips. Tracks are numbered from 1 in each file or folder."""

    def __init__(self, timed: Container[Path], stated: bool, ended: Callable[[Track], object]) -> None:
        self._timed, self._stated, self._ended = timed, stated, ended
        self._open: dict[Path, tuple[Iterator[int], dict[tuple[int, ...], Clip]]] = {}

    def of(self, one: Field) -> Clip | None:
        """Return the clip that a field belongs to, and close those of the files and folders that are past."""
        if not (key := clip_of(one, self._timed, self._stated)):
            return None
        if key[0] not in self._open:
            self.close(but=one.sample.path.parents)
        numbers, clips = self._open.setdefault(key[0], (count(1), {}))
        return clips.get(key[1:]) or clips.setdefault(key[1:], Clip(self._ended, numbers))

    def close(self, but: Container[Path] = ()) -> None:
        for place in [place for place in self._open if place not in but]:
            for clip in self._open.pop(place)[1].values():
                clip.close()


class Trail(NamedTuple):
    """A track, and its points as x + iy in pixels."""

    track: Track
    clip: int
    """The index of its clip's first field."""
    fields: np.ndarray
    frames: np.ndarray
    """The index of each point's field, and that field's place in the clip."""
    centres: np.ndarray
    points: np.ndarray
    """The centres less the field's drift."""


def trails(fields: Sequence[Field], stated: bool) -> list[Trail]:
    """Link the objects of the clips among some fields. With `stated`, every field is a time point."""
    ended, starts, seen = list[Track](), dict[Clip, int](), defaultdict(list)
    clips = Clips(timed_files(fields), stated, ended.append)
    for at, one in enumerate(fields):
        if clip := clips.of(one):
            numbers, drift = clip.add(one).objects.tracks.tolist(), complex(*clip.linker.drift)
            starts.setdefault(clip, at)
            for number, centre in zip(numbers, (geometry.centres(one.objects.boxes) @ [1, 1j]).tolist(), strict=True):
                seen[clip.open[number]].append((starts[clip], at, clip.frame, centre, centre - drift))
    clips.close()
    return [Trail(one, seen[one][0][0], *map(np.array, list(zip(*seen[one], strict=True))[1:])) for one in ended]


@contextmanager
def track_table(folder: Path, classes: Sequence[str]) -> Iterator[Callable[[Track], object]]:
    """Yield what writes a row of tracks.csv."""
    with (folder / TRACKS).open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "track", "class", "first_frame", "last_frame", *VELOCITIES])
        yield lambda track: writer.writerow(track.row(classes))
    mark_as_utf8(folder / TRACKS)
