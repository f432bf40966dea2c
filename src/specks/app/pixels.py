"""Tiles, crops and histograms of the folder's images, from a few files that are kept open."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from specks.app.workspace import NotFound, Workspace
from specks.core.errors import SpecksError
from specks.images import Intensity, View
from specks.images.source import thinned
from specks.images.tone import Span
from specks.labels.edits.records import Key

TILE = 1024
CROP = 192
_OPEN_FILES = 4
_BINS = 96
_FLAT = 0.1
_FAR = 4
"""Nothing is read that is this many times the size of its image."""


@dataclass(frozen=True)
class Levels:
    """An image's histogram and display ranges, in the file's own values, such as Hounsfield units."""

    least: float
    most: float
    usual: Span
    """The ends of the grey scale when nobody has set them."""
    stretched: Span
    histogram: list[int]
    """In equal bins from `least` to `most`."""


@dataclass(frozen=True)
class Viewport:
    """A part of an image. One that is turned, clockwise in degrees, is a square."""

    image: str
    frame: int
    box: tuple[int, int, int, int]
    turn: Annotated[float, Field(ge=-360, le=360)] = 0


class Pixels:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, Lock()
        self._open: dict[tuple[Path, int], tuple[object, View]] = {}
        """The latest view of each open file with its settings, the least recently used first."""

    def close(self, keep: int = 0) -> None:
        with self._lock:
            while len(self._open) > keep:
                self._open.pop(next(iter(self._open)))[1].source.close()

    @contextmanager
    def view(self, key: Key, span: Span | None = None) -> Iterator[View]:
        workspace, original = self._workspace, self._workspace.original(key)
        if original.sample is None:
            raise NotFound(f"{key[0]}: {original.failure}")
        path = original.sample.path
        file, settings = (path, path.stat().st_mtime_ns), (original.picture.page, span)
        self.close(keep=_OPEN_FILES)
        with self._lock:
            last, view = self._open.pop(file, (None, None))
            if view is None or last != settings:
                source = view.source if view else workspace.reader.open(path)
                view = View(source, Intensity(), *settings)
                if span is None and (visible := _visible_span(view)):
                    view = View(source, Intensity(), *settings[:-1], visible)
            self._open[file] = settings, view
            yield view

    def tile(self, key: Key, level: int, column: int, row: int, span: Span | None) -> np.ndarray:
        """Read a tile of the image's pyramid. Level 0 is full size, and each further one halves it."""
        side = TILE << level
        with self.view(key, span) as view:
            x0, y0 = column * side, row * side
            x1, y1 = min(x0 + side, view.source.width), min(y0 + side, view.source.height)
            if x0 >= x1 or y0 >= y1:
                raise NotFound(f"{key[0]} has no tile {column}, {row} at level {level}.")
            return view.read((x0, y0, x1, y1), (math.ceil((x1 - x0) / 2**level), math.ceil((y1 - y0) / 2**level)))

    def crop(self, key: Key, centre: tuple[float, float], side: float, turn: float, span: Span | None) -> np.ndarray:
        """Read a square around `centre`, turned clockwise by `turn` degrees."""
        reach = math.ceil(side * 0.75) + 2
        x, y = round(centre[0]) - reach, round(centre[1]) - reach
        size = min(2 * reach, 2 * CROP)
        with self.view(key, span) as view:
            if side > _FAR * max(view.source.width, view.source.height):
                raise SpecksError(f"A crop of {side:g} pixels is far larger than {key[0]}.")
            pixels = view.read((x, y, x + 2 * reach, y + 2 * reach), (size, size))
        shrink = size / (2 * reach)
        middle = (centre[0] - x) * shrink - 0.5, (centre[1] - y) * shrink - 0.5
        matrix = cv2.getRotationMatrix2D(middle, -turn, CROP / (side * shrink))
        matrix[:, 2] += (CROP - 1) / 2 - np.array(middle)
        return cv2.warpAffine(pixels, matrix, (CROP, CROP), flags=cv2.INTER_CUBIC)

    def window(self, window: Viewport) -> np.ndarray:
        """Read a part of an image, no larger than a tile."""
        key, (x0, y0, x1, y1) = (window.image, window.frame), window.box
        with self.view(key) as view:
            if not (x0 < x1 and y0 < y1 and max(map(abs, window.box)) <= _FAR * max(view.size)):
                raise SpecksError(f"{list(window.box)} is no part of {window.image}.")
            if not window.turn:
                shrink = max(1, (x1 - x0) / TILE, (y1 - y0) / TILE)
                return view.read(window.box, (math.ceil((x1 - x0) / shrink), math.ceil((y1 - y0) / shrink)))
        return self.crop(key, ((x0 + x1) / 2, (y0 + y1) / 2), x1 - x0, window.turn, None)

    def levels(self, key: Key) -> Levels:
        with self.view(key) as view:
            values, usual = _values(view), view.span
        least, most = min(usual[0], float(values.min())), max(usual[1], float(values.max()))
        low, high = np.percentile(values, [0.1, 99.9]).tolist()
        histogram = np.histogram(values, _BINS, (least, most))[0].tolist()
        return Levels(least, most, usual, (low, high) if low < high else usual, histogram)


def _values(view: View) -> np.ndarray:
    """Return a sample of a frame's finite values."""
    values = thinned(view.source.overview(view.frame))
    values = values[np.isfinite(values)].astype(np.float64)
    return values if values.size else np.array(view.span)


def _visible_span(view: View) -> Span | None:
    """Return narrower ends for the grey scale if a deep file's own would show it as one flat tone."""
    if view.source.dtype == np.uint8:
        return None
    low, high = np.percentile(_values(view), [0.1, 99.9]).tolist()
    return (low, high) if 0 < high - low < _FLAT * (view.span[1] - view.span[0]) else None


def upright(direction: float | None) -> float:
    """Return the degrees clockwise that bring an object's front, if it has one, to the top."""
    return 0 if direction is None else (-90 - direction) % 360


def jpeg(pixels: np.ndarray) -> bytes:
    """Encode RGB pixels finely enough that zooming in shows the image and not its compression."""
    quality = [cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1].tobytes()
