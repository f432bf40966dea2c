"""The one path from a file to the pixels that training, prediction and previews see."""

import math
from contextlib import suppress
from functools import cached_property

import cv2
import numpy as np

from specks.core.errors import SpecksError
from specks.images.colour import to_rgb
from specks.images.formats import open_image
from specks.images.intensity import Intensity
from specks.images.limits import PIXELS_AT_ONCE, check_pixels
from specks.images.neighbours import neighbour
from specks.images.source import Region, Source, naming
from specks.images.tone import Span, Tone

Box = tuple[float, ...]


class View:
    """One frame under an intensity rule.

    `span` sets the values at the ends of the grey scale, in place of the rule's.
    """

    def __init__(
        self,
        source: Source,
        intensity: Intensity,
        frame: int = 0,
        span: Span | None = None,
        pixel_size: float | None = None,
    ) -> None:
        self.source, self.intensity, self.frame = source, intensity, frame
        self.size = source.width, source.height
        self.pixel_size = pixel_size or source.pixel_size_of(frame)
        """Micrometres per pixel, where known."""
        self._tone = Tone(source, intensity, frame, span)
        self._toned: dict[int, np.ndarray] = {}

    @property
    def span(self) -> Span:
        return self._tone.span

    @property
    def tint(self) -> np.ndarray | float:
        """The overall colour that the rule has taken from the frame, in grey levels."""
        return self._tone.tint

    @cached_property
    def between_neighbours(self) -> "View | None":
        """A scan's slice in green, between those on either side in red and blue. None where it has neither.

        The slice itself stands in for one that is missing or cannot be read.
        """
        sides = {}
        for step in (-1, 1):
            with suppress(SpecksError), neighbour(self.source, self.frame, step) as found:
                if found:
                    sides[1 + step] = View(found[0], self.intensity, found[1]).read()[..., 1]
        if not sides:
            return None
        pixels = self.read()
        for channel, side in sides.items():
            pixels[..., channel] = side
        return View(open_image(pixels), Intensity(), pixel_size=self.pixel_size)

    def read(self, region: Region | None = None, size: tuple[int, int] | None = None) -> np.ndarray:
        """Return (H, W, 3) uint8 RGB of `region`, in full-size pixels, resized to `size` (width, height).

        What lies outside the picture is black. The array is the caller's own.
        """
        whole = (0, 0, self.source.width, self.source.height)
        x0, y0, x1, y1 = region = whole if region is None else region
        width, height = (int(side) for side in size or (x1 - x0, y1 - y0))
        with naming(self.source.path):
            check_pixels(width, height)
            level = self.level_for(min((x1 - x0) / width, (y1 - y0) / height), tuple(region) == whole)
            across, down = self.source.shrinks[level]
            pixels = self._render(level, (x0 / across, y0 / down, x1 / across, y1 / down), width, height)
        return np.require(to_rgb(pixels), requirements=("C", "W", "O"))

    def level_for(self, shrink: float, whole: bool = True) -> int:
        """Return the coarsest pyramid level with the detail to shrink the whole frame, or a region, by `shrink`."""
        # An ordinary image is decoded once for all its regions, and a rule's statistics need it at full size.
        if not self.source.tiled and not (whole and self._tone.is_plain):
            return 0
        fitting = [level for level, pair in enumerate(self.source.shrinks) if min(pair) <= shrink * 1.01]
        return max(fitting, default=0)

    def _render(self, level: int, box: Box, width: int, height: int) -> np.ndarray:
        x0, y0, x1, y1 = box
        if self.source.tiled and (x1 - x0) * (y1 - y0) > PIXELS_AT_ONCE and width * height > 1:
            axis = int(width == 1 or (height > 1 and y1 - y0 >= x1 - x0))  # Halve the longer side.
            length, halves = (width, height)[axis], []
            for span in ((0, length // 2), (length // 2, length)):
                part, size = list(box), [width, height]
                part[axis::2], size[axis] = np.interp(span, (0, length), box[axis::2]), span[1] - span[0]
                halves.append(self._render(level, tuple(part), *size))
            return np.concatenate(halves, 1 - axis)
        x, y = math.floor(x0 + 1e-6), math.floor(y0 + 1e-6)
        pixels = self._padded(level, (x, y, max(math.ceil(x1 - 1e-6), x + 1), max(math.ceil(y1 - 1e-6), y + 1)))
        return _resample(pixels, (x0 - x, y0 - y, x1 - x, y1 - y), width, height)

    def _padded(self, level: int, region: Region) -> np.ndarray:
        width, height = self.source.level_size(level)
        x0, y0, x1, y1 = region
        left, top, right, bottom = inside = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
        if left >= right or top >= bottom:
            return np.zeros((y1 - y0, x1 - x0, 3)[: 2 + (self.source.channels > 1)], np.uint8)
        if self.source.tiled:
            place = left / width, top / height, right / width, bottom / height
            pixels = self._tone.apply(self.source.read(self.frame, inside, level), place)
        else:
            if level not in self._toned:
                self._toned[level] = self._tone.apply(self.source.read(self.frame, level=level))
                self._toned[level].flags.writeable = False
            pixels = self._toned[level][top:bottom, left:right]
        if inside == region:
            return pixels
        return cv2.copyMakeBorder(pixels, top - y0, y1 - bottom, left - x0, x1 - right, cv2.BORDER_CONSTANT)


def _resample(pixels: np.ndarray, box: Box, width: int, height: int) -> np.ndarray:
    """Resize a box of the pixels: average whole blocks, then interpolate the remaining factor, which is under two."""
    x0, y0, x1, y1 = box
    across, down = max(1, int((x1 - x0) / width)), max(1, int((y1 - y0) / height))
    if across * down > 1:
        rows, columns = pixels.shape[:2]
        if rows % down or columns % across:
            pixels = cv2.copyMakeBorder(pixels, 0, -rows % down, 0, -columns % across, cv2.BORDER_REPLICATE)
        pixels = cv2.resize(pixels, (pixels.shape[1] // across, pixels.shape[0] // down), interpolation=cv2.INTER_AREA)
        x0, y0, x1, y1 = x0 / across, y0 / down, x1 / across, y1 / down
    rows, columns = pixels.shape[:2]
    if max(abs(x0), abs(y0), abs(x1 - columns), abs(y1 - rows)) < 1e-3:
        return pixels if (columns, rows) == (width, height) else cv2.resize(pixels, (width, height))
    step_x, step_y = (x1 - x0) / width, (y1 - y0) / height
    matrix = np.array([[step_x, 0, x0 + (step_x - 1) / 2], [0, step_y, y0 + (step_y - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
