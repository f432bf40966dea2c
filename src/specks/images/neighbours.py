"""The slices on either side of a scan's slice. A vessel drifts from one to the next, and a nodule stays in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from specks.images.files import ImageFile
from specks.images.formats import open_image
from specks.images.kinds import is_image
from specks.images.positions import Position, locate
from specks.images.series import group_series
from specks.images.source import Source

WIDEST_GAP = 6
"""In millimetres. Slices that lie further apart, as chosen ones of a series do, are not neighbours."""
Place = tuple[str | None, Position]


@contextmanager
def neighbour(source: Source, frame: int, step: int) -> Iterator[tuple[Source, int] | None]:
    """Yield the file and frame of the slice that is `step` further along a scan, or None if there is none."""
    if source.from_scanner and source.is_volume:
        other = source.frames_by_position.get(_moved(source.position(frame), step))
        yield (source, other) if other is not None and _are_near((source, frame), (source, other)) else None
    elif source.from_scanner and source.series and (path := _next_in_series(source, step)):
        with open_image(path) as file:
            yield (file, 0) if _are_near((source, frame), (file, 0)) else None
    else:
        yield None


def _moved(position: Position, step: int) -> Position:
    return position._replace(z=position.z + step)


def _are_near(*slices: tuple[Source, int]) -> bool:
    first, second = (source.affine(frame) for source, frame in slices)
    return first is None or second is None or abs(locate(first)[1] - locate(second)[1]) <= WIDEST_GAP


def _next_in_series(source: Source, step: int) -> Path | None:
    if source.affine() is None:  # A radiograph has no place in a series, so its folder need not be read.
        return None
    folder = source.path.parent.absolute()
    places, paths = _series_in(folder, folder.stat().st_mtime_ns)
    place = places.get(source.path.name)
    return paths.get((place[0], _moved(place[1], step))) if place else None


@lru_cache(maxsize=64)
def _series_in(folder: Path, changed: int) -> tuple[dict[str, Place], dict[Place, Path]]:
    """Return each slice's place by name, and its file by place. `changed` keeps the cache true to the folder."""
    files = [ImageFile(path.name, path) for path in sorted(folder.iterdir()) if path.is_file() and is_image(path)]
    places = {file.name: (file.series, file.position) for file in group_series(files) if file.position}
    return places, {place: folder / name for name, place in places.items()}
