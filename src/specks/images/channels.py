"""Channels that were saved as a file each: which files make one field, and the source that reads them as one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from specks.core.errors import SpecksError
from specks.images.formats import open_image
from specks.images.kinds import is_image
from specks.images.limits import Unreadable
from specks.images.source import Region, Source, naming

_STAIN = r"dapi|hoechst|e?[gryc]fp|fitc|tritc|txred|mcherry|cy[357]|brightfield|red|green|blue"
_USUAL_MARK = re.compile(
    rf"(?:(?<=[_-])w\d(?!\d)[^_.]*|(?<![a-z])ch(?:annel)?\d+)(?:[_-](?:{_STAIN}))?"  # MetaMorph, Leica and Opera
    r"|(?<=f\d\d)d\d|(?<=z\d\d)c\d\d$|^c\d(?=-)"  # Cellomics, Yokogawa, and ImageJ's Split Channels
    rf"|(?<![a-z])(?:{_STAIN})(?![a-z])",
    re.IGNORECASE,
)
_POSSIBLE_MARK = re.compile(r"(?<![a-z])[cd]0*\d(?!\d)", re.IGNORECASE)
"""Channels are numbered so, but so are wells, cases and days."""
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
"""MetaMorph gives each file its own."""


class ChannelFiles(NamedTuple):
    """The files of one field, and the mark that tells each from the others."""

    marks: tuple[str, ...]
    paths: tuple[Path, ...]
    source: Literal["stated", "file", "inferred"] | None
    """None where they may as well be separate images. They are then not joined."""


def parse_marks(text: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Read --channel-files. `none` gives no marks, and None leaves them to be inferred."""
    if text is None:
        return None
    marks = tuple(mark.strip() for mark in (text.split(",") if isinstance(text, str) else text))
    if [mark.lower() for mark in marks] in ([], ["none"]):
        return ()
    if len(marks) < 2 or len(set(marks) - {""}) < len(marks):
        raise SpecksError(f"--channel-files is each channel's mark in the names, such as w1,w2, or none. Not {text}.")
    return marks


def channel_files(path: Path, marks: tuple[str, ...] | None) -> ChannelFiles | None:
    """Return the files that are, or may be, the channels of a file's field. `marks` are the stated ones."""
    stem = _UUID.sub("", path.stem)
    if marks or (marks is None and (_USUAL_MARK.search(stem) or _POSSIBLE_MARK.search(stem))):
        with suppress(OSError):
            folder = path.parent.absolute()
            if found := _in_folder(folder, folder.stat().st_mtime_ns, marks).get(path.name):
                return found._replace(paths=tuple(path.with_name(one.name) for one in found.paths))
    return None


@lru_cache(maxsize=1024)
def _in_folder(folder: Path, changed: int, stated: tuple[str, ...] | None) -> dict[str, ChannelFiles]:
    """Return each file's field, by the file's name. `changed` keeps the cache true to the folder."""
    paths = sorted(path for path in folder.iterdir() if path.is_file() and is_image(path))
    if stated:
        either = "|".join(map(re.escape, sorted(stated, key=len, reverse=True)))
        pattern = re.compile(rf"(?:{either})(?!(?<=\d)\d)")  # w1 is not the start of w10.
        fields = [
            ChannelFiles(stated, tuple(own.get(mark, folder / mark.join(ends)) for mark in stated), "stated")
            for ends, own in _by_field(paths, pattern).items()
        ]
    else:
        fields = _inferred(paths, _USUAL_MARK) or _inferred(paths, _POSSIBLE_MARK)
    return {path.name: field for field in fields for path in field.paths}


def _by_field(paths: Iterable[Path], pattern: re.Pattern[str]) -> dict[tuple[str, str], dict[str, Path]]:
    """Group files by what stands before and after the last mark in their names."""
    fields: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for path in paths:
        if found := list(pattern.finditer(stem := _UUID.sub("", path.stem))):
            fields[stem[: found[-1].start()], stem[found[-1].end() :] + path.suffix][found[-1][0]] = path
    return fields


def _inferred(paths: Sequence[Path], pattern: re.Pattern[str]) -> list[ChannelFiles]:
    """Return the fields that one kind of mark suggests.

    They are settled if every image of the folder is in a field with the same marks, the files hold one channel each,
    and either the marks are usual ones or the files name their channels.
    """
    fields = list(_by_field(paths, pattern).values())
    if not (several := [own for own in fields if len(own) > 1]):
        return []
    marks = tuple(sorted({mark for own in several for mark in own}))
    alike = len(paths) == len(marks) * len(several) == sum(map(len, several))
    is_usual, names = pattern is _USUAL_MARK, next(filter(None, map(_stains, several)), [None])
    if None in names or not alike:
        return [ChannelFiles(marks, tuple(own.values()), None) for own in several if is_usual]
    are_named = len(set(names) - {""}) == len(marks)
    source: Literal["file", "inferred"] | None = "file" if are_named else "inferred" if is_usual else None
    return [ChannelFiles(marks, tuple(own[mark] for mark in marks), source) for own in several]


def _stains(field: dict[str, Path]) -> list[str | None]:
    """Return the name of each file's channel, which may be empty, or None for a picture in colour.

    A channel that was exported in a tint leaves red, green or blue dark. A field that cannot be read gives nothing.
    """
    names: list[str | None] = []
    with suppress(SpecksError):
        for path in field.values():
            with open_image(path) as source:
                pixels = source.overview() if source.channels > 1 else np.zeros((1, 1, 1))
                peaks = pixels.max((0, 1))
                is_one = not np.ptp(pixels, axis=2).any() or (len(peaks) == 3 and peaks.min() <= peaks.max() / 8)
                names.append("".join(source.channel_names) if is_one else None)
        return names
    return []


class JoinedSource(Source):
    """A field whose channels are files. A file in colour gives the brightest of its red, green and blue."""

    def __init__(self, files: ChannelFiles, path: Path, channel: int | str | None, plane: int | None) -> None:
        with ExitStack() as opened:
            self._parts = [opened.enter_context(open_image(one, plane=plane)) for one in files.paths]
            first = self._parts[0]
            super().__init__(path)
            self.width, self.height, self.frames = first.width, first.height, first.frames
            self.is_volume, self.tiled, self.shrinks = first.is_volume, first.tiled, first.shrinks
            self.channels, self.dtype = len(self._parts), np.result_type(*(part.dtype for part in self._parts))
            self.bits, self.orientation, self.length_unit = first.bits, first.orientation, first.length_unit
            names = tuple("".join(part.channel_names) for part in self._parts)
            self.channel_names = names if len(set(names) - {""}) == len(names) else files.marks
            with naming(path):
                for part in self._parts:
                    if (part.width, part.height, part.frames) != (self.width, self.height, self.frames):
                        raise Unreadable(
                            f"{part.path.name} and {first.path.name} differ in size, so they are not channels of one "
                            "field. If they are separate images, give --channel-files none."
                        )
                self.select(channel, None)
            # All that is not pixels is the first file's.
            self.__dict__ |= {name: getattr(first, name) for name in ("pixel_size_of", "position", "stage_position")}
            self._file = opened.pop_all()

    def overview(self, frame: int = 0) -> np.ndarray:
        return _stacked([part.overview(frame) for part in self._chosen]) if self.tiled else self.read(frame)

    def _read(self, frame: int, region: Region, level: int) -> np.ndarray:
        return _stacked([part.read(frame, region, level) for part in self._chosen]).astype(self.dtype, copy=False)

    @property
    def _chosen(self) -> list[Source]:
        return self._parts if self._channel is None else [self._parts[self._channel]]


def _stacked(planes: Sequence[np.ndarray]) -> np.ndarray:
    greys = [plane if plane.ndim == 2 else plane.max(2) for plane in planes]
    return np.dstack(greys) if len(greys) > 1 else greys[0]
