"""Choose the few images from which a folder's setup is judged, and give every image that of its group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from specks.core.errors import SpecksError
from specks.core.parallel import in_groups
from specks.images import ImageReader, View
from specks.results.setup import Setup

SURVEYED_IMAGES = 6
HEADERS_AT_ONCE = 256

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Works as `map` does, maybe on other threads or in other processes."""


class Header(NamedTuple):
    """What planning needs of a file. The defaults stand for one that cannot be opened."""

    size: tuple[int, int] = 0, 0
    pixel_size: float | None = None
    frames: int = 1
    tiled: bool = False
    timed: bool = False
    """Whether it has a time axis."""
    detail: tuple[int, int] = 0, 0
    """Sorts files by how much they show, and otherwise by content, so that no choice depends on a name."""
    channels: tuple[str, ...] = ()


def read_headers(
    paths: Iterable[Path], reader: ImageReader, measured: Mapping[Path, float | None], mapper: Mapper = map
) -> dict[Path, Header]:
    """Return the header of each file that can be opened. A `measured` pixel size replaces the file's own."""
    sizes = {path: measured.get(path) for path in paths}
    groups = mapper(partial(_headers, reader), in_groups(sizes.items(), HEADERS_AT_ONCE))
    return {path: one for path, one in zip(sizes, (one for group in groups for one in group), strict=True) if one}


def _headers(reader: ImageReader, files: Sequence[tuple[Path, float | None]]) -> list[Header | None]:
    headers: list[Header | None] = [None] * len(files)
    for at, (path, measured) in enumerate(files):
        with suppress(SpecksError, OSError), reader.open(path) as source, path.open("rb") as content:
            length = content.seek(0, 2)
            content.seek(length // 2)
            size, detail = (source.width, source.height), (length, crc32(content.read(4096)))
            pixel_size = reader.pixel_size or measured or source.pixel_size
            timed = source.frames > 1 and source.position(source.frames - 1).time > 0
            headers[at] = Header(size, pixel_size, source.frames, source.tiled, timed, detail, source.channel_labels)
    return headers


def survey(
    headers: Mapping[Path, Header], reader: ImageReader, judge: Callable[[Sequence[View]], Setup], mapper: Mapper
) -> dict[Path, Setup]:
    """Return each file's setup. Files share one if they share their folder, their size and their pixel size.

    A slide has its own.
    """
    groups: dict[Hashable, list[Path]] = defaultdict(list)
    for path, header in sorted(headers.items(), key=lambda item: item[1].detail, reverse=True):
        groups[path if header.tiled else path.parent, header.size, f"{header.pixel_size or 0:.2g}"].append(path)
    chosen = (
        {own[at]: headers[own[at]] for at in np.linspace(0, len(own) - 1, min(len(own), SURVEYED_IMAGES), dtype=int)}
        for own in groups.values()
    )
    shared = zip(groups.values(), mapper(partial(_judged, reader, judge), chosen), strict=True)
    with_channels = cache(lambda setup, channels: setup.model_copy(update={"channels": channels}))
    return {path: with_channels(setup, headers[path].channels) for own, setup in shared for path in own}


def _judged(reader: ImageReader, judge: Callable[[Sequence[View]], Setup], headers: Mapping[Path, Header]) -> Setup:
    def decodes(path: Path) -> bool:
        with suppress(SpecksError), reader.open(path) as source:
            return source.overview(source.frames // 2) is not None
        return False

    for paths in (headers, filter(decodes, headers)):  # A damaged file must not cost the others their survey.
        with suppress(SpecksError), ExitStack() as stack:
            views = (reader.view(path, headers[path].frames // 2, headers[path].pixel_size) for path in paths)
            return judge(list(map(stack.enter_context, views)))
    return Setup()
