"""Choose the few images from which a folder's setup is judged, and give every image that of its group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from specks.core.errors import SpecksError
from specks.core.parallel import in_order
from specks.images import ImageReader, View
from specks.results.setup import Setup

SURVEYED_IMAGES = 6


class Header(NamedTuple):
    """What planning needs of a file."""

    size: tuple[int, int]
    pixel_size: float | None
    frames: int
    tiled: bool
    timed: bool
    """Whether it has a time axis."""
    detail: tuple[int, int]
    """Sorts files by how much they show, and otherwise by content, so that no choice depends on a name."""
    channels: tuple[str, ...]


def read_headers(
    paths: Iterable[Path], reader: ImageReader, measured: Mapping[Path, float | None]
) -> dict[Path, Header]:
    """Return the header of each file that can be opened. A `measured` pixel size replaces the file's own."""
    headers = {}
    for path in dict.fromkeys(paths):
        with suppress(SpecksError, OSError), reader.open(path) as source, path.open("rb") as content:
            length = content.seek(0, 2)
            content.seek(length // 2)
            size, detail = (source.width, source.height), (length, crc32(content.read(4096)))
            pixel_size = reader.pixel_size or measured.get(path) or source.pixel_size
            timed = source.frames > 1 and source.position(source.frames - 1).time > 0
            headers[path] = Header(size, pixel_size, source.frames, source.tiled, timed, detail, source.channel_labels)
    return headers


def survey(
    headers: Mapping[Path, Header], reader: ImageReader, judge: Callable[[Sequence[View]], Setup], streams: int
) -> dict[Path, Setup]:
    """Return each file's setup. Files share one if they share their folder, their size and their pixel size.

    A slide has its own.
    """
    groups: dict[Hashable, list[Path]] = defaultdict(list)
    for path, header in sorted(headers.items(), key=lambda item: item[1].detail, reverse=True):
        groups[path if header.tiled else path.parent, header.size, f"{header.pixel_size or 0:.2g}"].append(path)

    def view_of(path: Path, stack: ExitStack) -> View:
        return stack.enter_context(reader.view(path, headers[path].frames // 2, headers[path].pixel_size))

    def decodes(path: Path) -> bool:
        with suppress(SpecksError), reader.open(path) as source:
            return source.overview(source.frames // 2) is not None
        return False

    def work(group: list[Path]) -> Setup:
        chosen = [group[at] for at in np.linspace(0, len(group) - 1, min(len(group), SURVEYED_IMAGES), dtype=int)]
        for paths in (chosen, filter(decodes, chosen)):  # A damaged file must not cost the others their survey.
            with suppress(SpecksError), ExitStack() as stack:
                return judge([view_of(path, stack) for path in paths])
        return Setup()

    setups = in_order(work, groups.values(), streams)
    return {path: setup for group, setup in zip(groups.values(), setups, strict=True) for path in group}
