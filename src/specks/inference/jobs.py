"""Divide a run into jobs. The division depends on the files alone, so rows are the same whoever does the work."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from specks.core.errors import SpecksError
from specks.core.parallel import in_order
from specks.images import ImageFile, ImageReader, View
from specks.inference import tiling
from specks.inference.pipeline import Pipeline
from specks.inference.survey import SURVEYED_IMAGES, Setup, Stated, with_overlays, with_scale
from specks.model.card import Card
from specks.results.reviewed import reviews_of

REGION_TILES = 16
SIZE_STEPS = 3
"""Images of one folder share a scale if their longer sides fall in one of this many steps to a doubling."""


@dataclass(frozen=True)
class Job:
    """A file, or a region of a slide."""

    file: ImageFile
    setup: Setup = Setup()
    region: tuple[int, int] | None = None
    """A page, and the first of `REGION_TILES` tiles."""


class Header(NamedTuple):
    """What planning needs of a file."""

    size: tuple[int, int]
    pixel_size: float | None
    frames: int
    tiled: bool
    detail: tuple[int, int]
    """Sorts files by how much they show, and otherwise by content, so that no choice depends on a name."""


def read_headers(files: Sequence[ImageFile], reader: ImageReader) -> dict[ImageFile, Header]:
    """Return the header of each file that can be opened. The job of any other will fail, with the reason."""
    headers = {}
    for file in files:
        with suppress(SpecksError, OSError), reader.open(file.path) as source, file.path.open("rb") as content:
            length = content.seek(0, 2)
            content.seek(length // 2)
            size, detail = (source.width, source.height), (length, crc32(content.read(4096)))
            headers[file] = Header(size, source.pixel_size, source.frames, source.tiled, detail)
    return headers


def plan_jobs(
    files: Sequence[ImageFile],
    headers: Mapping[ImageFile, Header],
    pipeline: Pipeline,
    reader: ImageReader,
    stated: Stated,
) -> list[Job]:
    """Survey each folder, and return the jobs in the order of `files`."""
    reviews = reviews_of(file.path for file in files)
    setups = {file: Setup(reviews[file.path].pixel_size, zoom=stated.scale or 1.0) for file in files}

    def survey(key: Callable[[Header], Hashable], judge: Callable[[Sequence[View], Setup], Setup]) -> None:
        groups = defaultdict(list)
        for file, header in sorted(headers.items(), key=lambda item: item[1].detail, reverse=True):
            groups[file.path.parent, key(header)].append(file)

        def work(group: list[ImageFile]) -> Setup:
            setup = setups[group[0]]
            # A damaged file must not cost the others their survey.
            for chosen in (group[:SURVEYED_IMAGES], _readable(group, reader)):
                with suppress(SpecksError), ExitStack() as stack:
                    views = [reader.view(f.path, headers[f].frames // 2, setup.pixel_size) for f in chosen]
                    return judge([stack.enter_context(view) for view in views], setup) if views else setup
            return setup

        for group, found in zip(groups.values(), in_order(work, groups.values(), pipeline.streams), strict=True):
            setups.update(dict.fromkeys(group, found))

    if pipeline.options.centred:
        return [Job(file, setups[file]) for file in files]
    survey(_scale_group, partial(with_scale, pipeline, stated))
    survey(lambda header: (_scale_group(header), header.size), with_overlays)
    for file, header in headers.items():
        if regions := stated.regions or reviews[file.path].regions(header.size):
            setups[file] = replace(setups[file], regions=regions)
    return [
        Job(file, setups[file], region)
        for file in files
        for region in _regions(headers.get(file), pipeline.card, reader, setups[file]) or [None]
    ]


def _scale_group(header: Header) -> Hashable:
    return round(SIZE_STEPS * math.log2(max(header.size))), f"{header.pixel_size or 0:.2g}"


def _readable(files: Sequence[ImageFile], reader: ImageReader) -> Iterator[ImageFile]:
    def decodes(file: ImageFile) -> bool:
        with suppress(SpecksError), reader.open(file.path) as source:
            return source.overview(source.frames // 2) is not None
        return False

    return islice(filter(decodes, files), SURVEYED_IMAGES)


def _regions(header: Header | None, card: Card, reader: ImageReader, setup: Setup) -> Sequence[tuple[int, int] | None]:
    if header and header.tiled:
        with suppress(SpecksError):  # the job will fail, with the reason
            factor = card.factor(*header.size, reader.pixel_size or setup.pixel_size or header.pixel_size, setup.zoom)
            count = sum(1 for _ in tiling.tiles(*header.size, factor, card.longest_object, card.stride))
            if count > REGION_TILES:
                return [(page, first) for page in range(header.frames) for first in range(0, count, REGION_TILES)]
    return []
