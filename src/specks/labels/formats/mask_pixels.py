"""Find the connected components of a mask, however it was saved."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from specks.core.errors import SpecksError
from specks.images import open_image
from specks.images.source import naming
from specks.labels.outlines import trace

LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm")
_LOSSY = (".jpg", ".jpeg", ".webp")
MAX_COMPONENTS = 200_000
COLOUR = 1 << 32
"""Added to a packed RGB value, to tell it from a grey level."""
VOID = 255

_SAMPLED = 2**18
_NOISE = 32
"""Lossy compression moves flat areas by less than this."""


class Component(NamedTuple):
    """An 8-connected region of one value."""

    value: int
    area: int
    box: tuple[int, int, int, int]
    outline: np.ndarray
    """With its holes."""


class Plane(NamedTuple):
    frame: int | None
    size: tuple[int, int]
    components: list[Component]


def outlines_by_value(components: list[Component]) -> dict[int, list[np.ndarray]]:
    """Return the pieces of each instance."""
    pieces = defaultdict(list)
    for component in components:
        pieces[component.value].append(component.outline)
    return pieces


def read_planes(path: Path, exact: bool = False) -> list[Plane]:
    """Find the components of each frame. With `exact`, the file's values are known to be labels just as they are."""
    planes = []
    for frame, pixels in _frames(path):
        values = pixels if exact else _values(pixels, path.suffix.lower() in _LOSSY)
        planes.append(Plane(frame, (values.shape[1], values.shape[0]), _components(values)))
    return planes


def looks_like_mask(path: Path) -> bool:
    """Return whether an image is made of flat areas. A file that cannot be read is not."""
    try:
        pixels = next(_frames(path))[1]
    except SpecksError:
        return False
    pixels = np.ascontiguousarray(pixels[:: math.ceil(pixels.shape[0] * pixels.shape[1] / _SAMPLED)])
    if path.suffix.lower() in _LOSSY:
        level = pixels.max(2) if pixels.ndim == 3 else pixels
        low, high = int(level.min()), int(level.max())
        two_tone = ((level <= low + _NOISE) | (level >= high - _NOISE)).mean() > 0.97
        return bool(two_tone and low < _NOISE and not _NOISE <= high < 4 * _NOISE)
    values = _values(pixels, lossy=False, smooth=False)
    flat, drawn = values[:, 1:] == values[:, :-1], values[:, 1:] != 0
    return bool(flat.size and flat.mean() > 0.7 and 2 * (flat & drawn).sum() >= drawn.sum())


def _frames(path: Path) -> Iterator[tuple[int | None, np.ndarray]]:
    with open_image(path) as source:
        if source.frames == 1 and source.dtype.itemsize == 1 and path.suffix.lower() in LOSSLESS:
            yield None, _as_saved(path)
        else:
            yield from ((frame if source.frames > 1 else None, source.read(frame)) for frame in range(source.frames))


def _as_saved(path: Path) -> np.ndarray:
    """Read palette indices and transparency, which are lost in the picture that a viewer shows."""
    with naming(path), Image.open(path) as image:
        if image.mode == "P":
            black = np.reshape(image.getpalette() or [0] * 3, (-1, 3)).sum(1) == 0
            numbers = np.asarray(image)
            if black[0] or not black[: int(numbers.max()) + 1].any():
                return numbers
            return np.where(np.isin(numbers, np.flatnonzero(black)), 0, numbers.astype(np.uint16) + 1)
        return np.asarray(image.convert({"1": "L", "L": "L", "LA": "RGBA", "RGBA": "RGBA"}.get(image.mode, "RGB")))


def _values(pixels: np.ndarray, lossy: bool, smooth: bool = True) -> np.ndarray:
    """Return one integer for each pixel, 0 for the background."""
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        pixels, alpha = pixels[..., :3], pixels[..., 3]
        if alpha.min() < alpha.max():
            seen = alpha > alpha.max() // 2
            pixels = pixels * seen[..., None] if pixels[seen].any() else np.where(seen, np.uint8(255), np.uint8(0))
    level = np.maximum.reduce(cv2.split(pixels)) if pixels.ndim == 3 else pixels
    if level.dtype.kind == "f":
        level = np.nan_to_num(level)
        lossy = lossy or bool((level % 1).any())
    if lossy:
        faint = level.dtype == np.uint8 and int(level.max()) - int(level.min()) < 2 * _NOISE
        values = np.zeros(level.shape, np.uint8) if faint else _halved(level)
    else:
        values = level.astype(np.int64) if level.dtype.kind == "f" else level
        if pixels.ndim == 3 and not np.array_equal(np.minimum.reduce(cv2.split(pixels)), level):
            packed = pixels[..., :3].astype(np.int64) @ [1 << 16, 1 << 8, 1]
            values = np.where(packed > 0, packed + COLOUR, 0)
    rim = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    usual = np.sort(rim)[len(rim) // 2]
    if usual and (rim == usual).mean() > 0.9 and (values == usual).mean() > 0.5:
        # Dark objects on a light ground.
        ground = values == usual
        values = np.where(ground, 0, np.where(values == 0, usual, values))
        return _halved(level.max() - level) if smooth and _is_soft(values) else values
    return _halved(level) if smooth and _is_soft(values) else values


def _halved(level: np.ndarray) -> np.ndarray:
    return (level > (float(level.max()) + float(level.min())) / 2).astype(np.uint8) * np.uint8(255)


def has_void(values: Collection[int]) -> bool:
    """Return whether 255 stands beside small class or instance numbers, as Pascal VOC's "void" does."""
    return VOID in values and 0 < max((value for value in values if value != VOID), default=0) < 64


def _is_soft(values: np.ndarray) -> bool:
    """Return whether most values occur only along edges, as after resizing or anti-aliasing."""
    if np.count_nonzero(values) == np.count_nonzero(values == values.max()) or not values.any():
        return False
    if has_void(np.unique(values).tolist()):
        return False
    inner = values[:-1, :-1]
    solid = (inner != 0) & (inner == values[1:, :-1]) & (inner == values[:-1, 1:]) & (inner == values[1:, 1:])
    return 0 < 2 * len(np.unique(inner[solid])) <= len(np.unique(values[values != 0]))


def _components(values: np.ndarray) -> list[Component]:
    drawn = values != 0
    if not (count := np.count_nonzero(drawn)):
        return []
    if np.count_nonzero(values == (top := values.max())) == count:
        return _regions(drawn, int(top), 0, 0)
    from scipy import ndimage  # Slow to import, and most masks are binary.

    distinct, numbers = np.unique(values[drawn], return_inverse=True)
    if len(distinct) > 1000 and 4 * len(distinct) > count:
        raise SpecksError("It is a picture and not a mask: nearly every pixel has a value of its own.")
    numbered = np.zeros(values.shape, np.int32)
    numbered[drawn] = numbers + 1
    components: list[Component] = []
    for index, (rows, columns) in enumerate(ndimage.find_objects(numbered)):
        region = numbered[rows, columns] == index + 1
        components += _regions(region, int(distinct[index]), columns.start, rows.start, len(components))
    return components


def _regions(mask: np.ndarray, value: int, left: int, top: int, already: int = 0) -> list[Component]:
    pixels = np.ascontiguousarray(mask).view(np.uint8)
    # Following edges costs a tenth of numbering every pixel. The edges of holes run the other way round.
    edges = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    if already + len(edges) > MAX_COMPONENTS:
        raise SpecksError(f"It has over {MAX_COMPONENTS:,} separate regions, so it is a picture or noise, not a mask.")
    components = []
    for edge in (edge for edge in reversed(edges) if cv2.contourArea(edge, oriented=True) <= 0):
        x, y, width, height = cv2.boundingRect(edge)
        filled = cv2.drawContours(np.zeros((height, width), np.uint8), [edge], 0, 1, cv2.FILLED, offset=(-x, -y))
        own = np.logical_and(filled, pixels[y : y + height, x : x + width])
        if np.count_nonzero(own) < np.count_nonzero(filled):  # What lies loose in a hole is a region of its own.
            numbers = cv2.connectedComponents(own.view(np.uint8))[1]
            own = numbers == numbers[edge[0, 0, 1] - y, edge[0, 0, 0] - x]
        area = int(np.count_nonzero(own))
        x, y = left + x, top + y
        components.append(Component(value, area, (x, y, x + width, y + height), trace(own, x, y, holes=True)[0]))
    return components
