"""Flag images that are unlike the training set, where "none seen" would not mean a negative."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

BLANK, OUT_OF_FOCUS, UNFAMILIAR = "blank", "out-of-focus", "unlike-training"

_LEAST_MARGIN = {
    "brightness": 35,
    "red_green": 0.05,
    "yellow_blue": 0.07,
    "contrast": 0.6,
    "detail": 0.6,
    "sharpness": 0.3,
}
"""How far each trait may always pass the training range. The last three are logarithms."""
_MARGIN_SHARE = 0.2


class Look:
    """The traits of an image at the working scale, gathered tile by tile."""

    def __init__(self) -> None:
        self._sums = np.zeros(7)

    def add(self, pixels: np.ndarray) -> "Look":
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        # The finest band is mostly sensor noise, which a blurred image has too, so the two bands lie above it.
        half = cv2.pyrDown(grey).astype(np.float32)
        eighth = cv2.pyrDown(cv2.pyrDown(half))
        fine, coarse = (cv2.norm(cv2.Laplacian(band, -1), cv2.NORM_L2SQR) / band.size for band in (half, eighth))
        power = cv2.norm(half, cv2.NORM_L2SQR) / half.size
        self._sums += grey.size * np.array([1, *cv2.mean(pixels)[:3], power, fine, coarse])
        return self

    def traits(self) -> dict[str, float]:
        red, green, blue, power, fine, coarse = self._sums[1:] / self._sums[0]
        grey = 0.299 * red + 0.587 * green + 0.114 * blue
        return {
            "brightness": grey,
            "red_green": (red - green) / (grey + 20),
            "yellow_blue": ((red + green) / 2 - blue) / (grey + 20),
            "contrast": np.log(max(power - grey**2, 0) + 1) / 2,
            "detail": np.log(coarse + 0.25) / 2,
            "sharpness": np.log((fine + 0.25) / (coarse + 0.25)) / 2,
        }


@dataclass(frozen=True)
class Familiar:
    """The range of each trait within which an image is like those of training."""

    ranges: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, looks: Sequence[Look]) -> "Familiar":
        traits = [look.traits() for look in looks]
        ranges = {}
        for name, least in _LEAST_MARGIN.items():
            low, high = np.quantile([image[name] for image in traits], [0.01, 0.99]).tolist()
            margin = max(least, _MARGIN_SHARE * (high - low))
            ranges[name] = round(low - margin, 4), round(high + margin, 4)
        return cls(ranges)

    def flags(self, look: Look) -> tuple[str, ...]:
        traits = {name: value for name, value in look.traits().items() if name in self.ranges}
        below = {name for name, value in traits.items() if value < self.ranges[name][0]}
        above = {name for name, value in traits.items() if value > self.ranges[name][1]}
        if {"contrast", "detail"} <= below:
            return (BLANK,)
        blurred = below & {"sharpness", "detail"}
        return (OUT_OF_FOCUS,) * bool(blurred) + (UNFAMILIAR,) * bool((below | above) - blurred)
