"""Raise contrast without turning noise into objects."""

import math

import cv2
import numpy as np

from specks.images.source import thinned

_NOISE_WIDTHS = 40
"""Standard deviations of noise across the grey scale, which keeps noise to about 6 levels of 255."""
_FEWEST_LEVELS = 64
_BACKGROUND_SIDE, _BACKGROUND_WINDOW = 128, 9
"""The background is the median over 9 / 128 of the frame's longer side."""


def narrowest_span(values: np.ndarray) -> float:
    """Return the least range of a frame's values that may fill the grey scale, from its noise and its coarseness."""
    differences = _differences(values)
    step = differences[np.searchsorted(differences, 0, "right")] if differences[-1] else math.inf
    return float(max(_NOISE_WIDTHS * _noise(differences), _FEWEST_LEVELS * step))


def span_for_noise(values: np.ndarray) -> float:
    """Return the range in which a frame of pure noise looks flat, or 0 for a frame that shows something."""
    noise, sample = _noise(_differences(values)), thinned(values)
    sample = sample[np.isfinite(sample)]
    return _NOISE_WIDTHS * noise if sample.size and sample.std(dtype=np.float64) < 1.5 * noise else 0.0


def _differences(values: np.ndarray) -> np.ndarray:
    """Return sorted differences along rows, two pixels apart, as demosaicing and JPEG correlate neighbours."""
    rows = values[:: max(1, len(values) // 64)].astype(np.float64)
    rows[~np.isfinite(rows)] = np.nan
    differences = np.abs(rows[:, 2:] - rows[:, :-2])
    return np.sort(np.append(differences[np.isfinite(differences)], 0))


def _noise(differences: np.ndarray) -> float:
    """Estimate the standard deviation of noise."""
    # The largest quarter may be edges. For Gaussian noise the rest average 0.728 standard deviations.
    return float(differences[: math.ceil(0.75 * differences.size)].mean() / 0.728)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def _safe_gain(grey: np.ndarray, wanted: float) -> float:
    return min(wanted, max(1, 255 / narrowest_span(grey)))


class Flattener:
    """Background subtraction: each channel less its local median, times `gain`, on mid grey."""

    def __init__(self, whole: np.ndarray, gain: float) -> None:
        self._gain = _safe_gain(_grey(whole), gain)
        width, height = (max(1, round(side * _BACKGROUND_SIDE / max(whole.shape[:2]))) for side in whole.shape[1::-1])
        small = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        self._background = cv2.medianBlur(small, _BACKGROUND_WINDOW).astype(np.float32)
        self.tint = np.median(self._background, (0, 1)) - 128

    def apply(self, pixels: np.ndarray, first: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Transform 8-bit grey or RGB, whose `first` pixel's centre and `step` are in fractions of the frame."""
        size = self._background.shape[1::-1]
        matrix = np.column_stack([np.diag(step * size), first * size - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        under = cv2.warpAffine(self._background, matrix, pixels.shape[1::-1], None, flags, cv2.BORDER_REPLICATE)
        return cv2.addWeighted(pixels, self._gain, under, -self._gain, 128, dtype=cv2.CV_8U)


class Equaliser:
    """Contrast-limited histogram equalisation of brightness, over `cells` x `cells` parts of a whole frame."""

    def __init__(self, whole: np.ndarray, cells: int, limit: float) -> None:
        grey = _grey(whole)
        gain = _safe_gain(grey, limit)
        grey = thinned(grey, 2**20)
        self._cells = cells = min(cells, *grey.shape)
        tables = [
            [_table(cell, gain) for cell in np.array_split(band, cells, 1)] for band in np.array_split(grey, cells)
        ]
        # Laid out as (cell row, level and cell column), so that one bilinear look-up blends four cells' tables.
        self._tables = np.array(tables, np.uint8).transpose(0, 2, 1).reshape(cells, -1)

    def apply(self, pixels: np.ndarray, first: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Transform 8-bit grey or RGB, whose `first` pixel's centre and `step` are in fractions of the frame."""
        if pixels.ndim == 3:
            grey = _grey(pixels)
            change = self.apply(grey, first, step).astype(np.int16) - grey
            return (pixels + change[..., None]).clip(0, 255).astype(np.uint8)
        if self._cells == 1:
            return cv2.LUT(pixels, self._tables)
        centres = (first[axis] + step[axis] * np.arange(pixels.shape[1 - axis]) for axis in range(2))
        cells = ((own * self._cells - 0.5).clip(0, self._cells - 1).astype(np.float32) for own in centres)
        across, down = np.meshgrid(*cells)
        return cv2.remap(self._tables, pixels * np.float32(self._cells) + across, down, cv2.INTER_LINEAR)


def _table(grey: np.ndarray, gain: float) -> np.ndarray:
    """Return the equalising look-up table whose slope nowhere passes `gain`."""
    slopes = np.minimum(np.bincount(grey.ravel(), minlength=256) * 256 / grey.size, gain)
    room = gain - slopes
    if room.any():
        slopes += room * (256 - slopes.sum()) / room.sum()
    return np.rint(slopes.cumsum() - slopes / 2 - 0.5).clip(0, 255)
