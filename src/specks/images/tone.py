"""Tone mapping: an intensity rule fitted to one frame, to apply to any part of it."""

from functools import cached_property
from itertools import product

import cv2
import numpy as np

from specks.images.colour import to_rgb
from specks.images.contrast import Equaliser, Flattener, narrowest_span, span_for_noise
from specks.images.intensity import CHEST_WINDOW, Intensity, depth_holding
from specks.images.source import Curve, Source, brightest, thinned

Span = tuple[float, float]
"""The values shown as black and as white."""

_BLOCK = 2048
_AIR = -1024
_SIGNED_ZERO = 2**15
"""ImageJ and some cameras add this to signed values, to store them unsigned."""


class Tone:
    def __init__(self, source: Source, rule: Intensity, frame: int, span: Span | None) -> None:
        self._source, self._rule, self._frame, self._span = source, rule, frame, span
        self._tables: dict[np.dtype, np.ndarray] = {}

    @cached_property
    def is_plain(self) -> bool:
        """Whether the file's values are the picture already."""
        source = self._source
        if source.dtype != np.uint8 or source.inverted or source.from_scanner or self._span:
            return False
        return self._rule.kind in ("as-is", "bit-depth", "window")

    @property
    def span(self) -> Span:
        return float(self._curve[0][0]), float(self._curve[0][-1])

    @property
    def tint(self) -> np.ndarray | float:
        return self._contrast.tint if isinstance(self._contrast, Flattener) else 0.0

    def apply(self, values: np.ndarray, place: tuple[float, float, float, float] = (0, 0, 1, 1)) -> np.ndarray:
        """Map values to 8-bit grey or RGB. `place` is their box, in fractions of the frame."""
        pixels = self._eight_bit(values)
        if not self._contrast:
            return pixels
        # OpenCV's warps take only so many pixels a side.
        result, step = np.empty_like(pixels), np.subtract(place[2:], place[:2]) / pixels.shape[1::-1]
        for y, x in product(range(0, pixels.shape[0], _BLOCK), range(0, pixels.shape[1], _BLOCK)):
            block = np.s_[y : y + _BLOCK, x : x + _BLOCK]
            result[block] = self._contrast.apply(pixels[block], place[:2] + step * (x + 0.5, y + 0.5), step)
        return result

    @cached_property
    def _contrast(self) -> Equaliser | Flattener | None:
        if self._rule.kind not in ("equalise", "clahe", "flatten"):
            return None
        whole = self._eight_bit(self._source.overview(self._frame))
        if self._rule.kind == "flatten":
            return Flattener(whole, self._rule.numbers[0])
        return Equaliser(whole, 8, self._rule.numbers[0]) if self._rule.kind == "clahe" else Equaliser(whole, 1, 256)

    def _eight_bit(self, values: np.ndarray) -> np.ndarray:
        if self.is_plain:
            pixels = values
        elif values.dtype in (np.uint8, np.uint16):
            if values.dtype not in self._tables:
                self._tables[values.dtype] = self._mapped(np.arange(256**values.itemsize))
            table = self._tables[values.dtype]
            pixels = cv2.LUT(values, table) if values.dtype == np.uint8 else table[values]
        else:
            pixels = np.empty(values.shape, np.uint8)
            for row in range(0, len(values), 256):
                pixels[row : row + 256] = self._mapped(values[row : row + 256])
        return pixels if pixels.ndim == 2 else to_rgb(pixels)

    def _mapped(self, values: np.ndarray) -> np.ndarray:
        inputs, brightness = self._curve
        if self._source.inverted:
            # Mirrored before rounding, so that a negative and its positive give equal pictures.
            values, inputs, brightness = -values.astype(np.float64), -inputs[::-1], 1 - brightness[::-1]
        return (np.nan_to_num(np.interp(values, inputs, brightness * 255)) + 0.500001).astype(np.uint8)

    @cached_property
    def _curve(self) -> Curve:
        source, kind = self._source, self._rule.kind
        if self._span:
            return _ramp(*self._span)
        if kind == "window" and source.hounsfield:
            return _ramp(*self._rule.numbers)
        if kind == "percentile":
            return _ramp(*self._percentiles(*self._rule.numbers))
        if kind == "bit-depth" and source.bits is not None and not source.hounsfield:
            return _ramp(*self._camera_span())
        return source.curve(self._frame) or _ramp(*self._natural_span())

    def _natural_span(self) -> Span:
        """Return the span of a file that has no window of its own."""
        source = self._source
        if source.dtype.kind == "u" and source.dtype.itemsize <= 2 and not source.from_scanner:
            return self._camera_span()
        if source.dtype == np.int8:
            return -128, 127
        low, high = source.extremes
        if source.hounsfield and (source.modality == "CT" or (source.is_volume and low < -800)):
            return CHEST_WINDOW
        if low >= 0 and (not source.from_scanner or source.dtype == np.uint8):
            if high <= 1 and source.dtype.kind == "f":
                return 0, 1
            if high <= 255 and (high > 16 or source.dtype.kind != "f"):
                return 0, 255
            if 255 < high < 2**16:
                return _depth_span(depth_holding(high))
        extra = max(span_for_noise(source.overview(source.frames // 2)) - (high - low), 0)
        return (low - extra, high) if source.inverted else (low, high + extra)

    def _camera_span(self) -> Span:
        source = self._source
        if source.dtype == np.uint8:
            return 0, 255
        if self._rule.kind == "bit-depth" and self._rule.numbers and source.bits is None:
            return _depth_span(int(self._rule.numbers[0]))
        frame = source.overview(self._frame)
        if source.bits and frame.max() < 2**source.bits:
            return _depth_span(source.bits)
        low, high = source.extremes
        high = max(high, brightest(frame)) if source.frames > 1 else high
        if _SIGNED_ZERO <= low <= high < _SIGNED_ZERO + 2**12 and narrowest_span(frame) < 2**13:
            black, white = _depth_span(12)
            return black + _SIGNED_ZERO, white + _SIGNED_ZERO
        bits = depth_holding(high)
        # An empty field of a deeper camera is dark, and its noise must not be stretched as if it filled fewer bits.
        if bits < 16 and 4 * low > high and (needed := span_for_noise(frame)) > 2**bits:
            bits = depth_holding(needed)
        return _depth_span(bits)

    def _percentiles(self, lower: float, upper: float) -> Span:
        whole = self._source.overview(self._frame)
        values = thinned(whole)
        values = values[np.isfinite(values)].astype(np.float64)
        if self._source.hounsfield:
            values = values.clip(_AIR)  # Scanners pad the corners with values far below air.
        black, white = self._natural_span()
        if not values.size:
            return black, white
        if self._source.inverted:
            lower, upper = 100 - upper, 100 - lower
        low, high = np.percentile(values, [lower, upper])
        black, white = min(black, low), max(white, high)
        extra = min(narrowest_span(whole), white - black) - (high - low)
        if extra <= 0:
            return low, high
        # Too flat to stretch fully. Widen towards the natural span, so that dark stays dark and bright stays bright.
        share = extra / ((white - black) - (high - low))
        return low - share * (low - black), high + share * (white - high)


def _ramp(low: float, high: float) -> Curve:
    return np.array([low, high if high > low else low + 1], np.float64), np.array([0.0, 1.0])


def _depth_span(bits: int) -> Span:
    """Return the span that keeps the top eight bits, which undoes every usual way of widening an 8-bit picture."""
    step = 2.0 ** (bits - 8)
    return (step - 1) / 2, (step - 1) / 2 + 255 * step
