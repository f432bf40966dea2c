"""The tracks of clips: which fields are frames of one clip, how each object moves, and tracks.csv."""

import csv
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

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
    clip: Field
    """The first frame of its clip that shows an object."""
    first: int
    last: int
    motion: Motion
    classes: Counter[int] = field(default_factory=Counter)
    path: list[tuple[int, complex, complex]] = field(default_factory=list)
    """Only from `tracks_of`: each frame that shows it, its place there less the field's drift, and that drift."""

    @property
    def label(self) -> int:
        """The class that it has in most frames."""
        return self.classes.most_common(1)[0][0]

    def row(self, classes: Sequence[str]) -> list[object]:
        """Return its row of tracks.csv."""
        unit = (self.clip.sample.pixel_size or math.nan) * (self.clip.setup.frame_rate or math.nan)
        values = self.motion.velocities(unit / (self.last - self.first or math.nan))
        named = path_cell(self.clip.name), self.number, text_cell(classes[self.label]), self.first, self.last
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


class _Clip:
    """The frames of one place, which are added in order."""

    def __init__(self, first: Field, numbers: Iterator[int]) -> None:
        from specks.results.linking import Linker  # Still images must not wait for SciPy.

        self.first, self.linker, self.frame, self.open = first, Linker(numbers), -1, dict[int, Track]()

    def add(self, one: Field, keep_paths: bool) -> Field:
        """Return the next frame with its objects' `tracks`."""
        self.frame, self.first = self.frame + 1, self.first if len(self.first.objects) else one
        boxes = one.objects.boxes.round(2)  # as they are stored, so that a report finds the same tracks
        numbers, drift = self.linker.link(self.frame, boxes), complex(*self.linker.drift)
        points = geometry.centres(boxes) @ [1, 1j] - drift
        for number, point, label in zip(numbers.tolist(), points.tolist(), one.objects.classes.tolist(), strict=True):
            if track := self.open.get(number):
                track.last = self.frame
                track.motion.add(point)
            else:
                track = self.open[number] = Track(number, self.first, self.frame, self.frame, Motion(point))
            track.classes[label] += 1
            if keep_paths:
                track.path.append((self.frame, point, drift))
        return one.with_sample(objects=replace(one.objects, tracks=numbers))


def linked(
    fields: Iterable[Field], timed: Container[Path], stated: bool, ended: Callable[[Track], object], paths: bool = False
) -> Iterator[Field]:
    """Yield fields with their objects' `tracks`, and give each track to `ended` once it cannot go on.

    `timed` and `stated` are as for `clip_of`. Tracks are numbered from 1 in each file or folder.
    """
    clips, numbers = dict[tuple[Path, int, int], _Clip](), defaultdict[Path, Iterator[int]](lambda: count(1))

    def end(clip: _Clip, but: Container[int] = ()) -> None:
        for number in [number for number in clip.open if number not in but]:
            ended(clip.open.pop(number))

    for one in fields:
        if (key := clip_of(one, timed, stated)) and key not in clips:
            for past in [own for own in clips if not one.sample.path.is_relative_to(own[0])]:
                end(clips.pop(past))
            clips[key] = _Clip(one, numbers[key[0]])
        if key:
            one = clips[key].add(one, paths)
            end(clips[key], but=clips[key].linker.open)
        yield one
    for clip in clips.values():
        end(clip)


def tracks_of(fields: Sequence[Field], stated: bool) -> list[Track]:
    """Return the tracks of the clips among some fields, with their paths."""
    tracks: list[Track] = []
    list(linked(fields, timed_files(fields), stated, tracks.append, paths=True))
    return tracks


@contextmanager
def track_table(folder: Path, classes: Sequence[str]) -> Iterator[Callable[[Track], object]]:
    """Yield what writes a row of tracks.csv."""
    with (folder / TRACKS).open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "track", "class", "first_frame", "last_frame", *VELOCITIES])
        yield lambda track: writer.writerow(track.row(classes))
    mark_as_utf8(folder / TRACKS)
