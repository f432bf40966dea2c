"""Flag images that are unlike the training set, where "none seen" would not mean a negative.

An image is known by its median block, which sparse objects do not change. So a good field with nothing in it passes,
even if every training image held something.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

BLANK, OUT_OF_FOCUS, UNFAMILIAR = "blank", "out-of-focus", "unlike-training"

BLOCK = 32
"""In working pixels: about one object."""
_RIM = 12
"""Left out on each side, as cameras burn frames and numbers into it."""
_MOST_BLOCKS = 1 << 16

_LEAST_MARGIN = {
    "brightness": 35,
    "red_green": 0.05,
    "yellow_blue": 0.07,
    "grain": 0.25,
    "texture": 0.5,
    "detail": 0.6,
    "sharpness": 0.3,
    "contrast": 0.5,
}
"""How far each trait may always pass the training range. All but the first three are logarithms."""
_MARGIN_SHARE = 0.2
_STANDS_OUT = 0.5
"""Focus is judged only where `detail` exceeds `texture` by this: an empty field shows nothing to be sharp."""


class Look:
    """The traits of an image at the working scale, gathered tile by tile."""

    def __init__(self) -> None:
        self._blocks = np.zeros((5, 0), np.float32)
        self._every = 1

    def add(self, pixels: np.ndarray) -> "Look":
        self._blocks = np.hstack([self._blocks, _measure(pixels)[:, :: self._every]])
        while self._blocks.shape[1] > _MOST_BLOCKS:  # a slide is known by an even sample of its blocks
            self._blocks, self._every = self._blocks[:, ::2], 2 * self._every
        return self

    def traits(self) -> dict[str, float]:
        ranked = np.sort(self._blocks)
        count = ranked.shape[1]
        quiet, usual, busy = (ranked[:, quarter * count // 4].tolist() for quarter in (1, 2, 3))
        grey, red_green, yellow_blue, fine, coarse = usual
        all_fine, all_coarse = ranked[3:].mean(1).tolist()

        def level(energy: float) -> float:
            return math.log(max(energy, 0) + 0.25) / 2

        return {
            "brightness": grey,
            "red_green": red_green / (grey + 20),
            "yellow_blue": yellow_blue / (grey + 20),
            "grain": level(fine),
            "texture": level(coarse),
            "detail": level(all_coarse),
            # A blurred image has as much sensor noise as a sharp one, so what the quiet blocks have is taken off.
            "sharpness": level(all_fine - quiet[3]) - level(all_coarse - quiet[4]),
            "contrast": level((busy[0] - quiet[0]) ** 2),
        }


def _measure(pixels: np.ndarray) -> np.ndarray:
    """(5, blocks): grey, red less green, yellow less blue, and the energy of fine and of coarse detail."""
    rows, columns = (max((side - 2 * _RIM) // BLOCK, 1) for side in pixels.shape[:2])
    if min(pixels.shape[:2]) < BLOCK:
        pixels = cv2.resize(pixels, (columns * BLOCK, rows * BLOCK))
    top, left = (pixels.shape[0] - rows * BLOCK) // 2, (pixels.shape[1] - columns * BLOCK) // 2
    pixels = pixels[top : top + rows * BLOCK, left : left + columns * BLOCK]

    def energy(band: np.ndarray) -> np.ndarray:
        power = np.square(cv2.Laplacian(band, -1)).reshape(rows, -1, band.shape[1]).mean(1)
        return power.reshape(rows * columns, -1).mean(1)

    # The finest band is mostly noise and JPEG's blocks, so both lie above it.
    half = cv2.pyrDown(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)).astype(np.float32)
    eighth = cv2.pyrDown(cv2.pyrDown(half))
    spots = cv2.resize(pixels, (4 * columns, 4 * rows), interpolation=cv2.INTER_NEAREST).astype(np.float32)
    red, green, blue = cv2.resize(spots, (columns, rows), interpolation=cv2.INTER_AREA).reshape(-1, 3).T
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    return np.array([grey, red - green, (red + green) / 2 - blue, energy(half), energy(eighth)])


@dataclass(frozen=True)
class Familiar:
    """The 1st and 99th percentile of each trait over the training images. Without them nothing is flagged."""

    ranges: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, looks: Sequence[Look]) -> "Familiar":
        traits = [look.traits() for look in looks]
        ranges = {}
        for name in _LEAST_MARGIN:
            low, high = np.quantile([image[name] for image in traits], [0.01, 0.99]).round(4).tolist()
            ranges[name] = low, high
        return cls(ranges)

    def flags(self, look: Look) -> tuple[str, ...]:
        if not self.ranges.keys() >= _LEAST_MARGIN.keys():
            return ()
        traits = look.traits()
        below, above = set(), set()
        for name, least in _LEAST_MARGIN.items():
            low, high = self.ranges[name]
            margin = max(least, _MARGIN_SHARE * (high - low))
            if traits[name] < low - margin:
                below.add(name)
            elif traits[name] > high + margin:
                above.add(name)
        shows_something = traits["detail"] > traits["texture"] + _STANDS_OUT
        if "texture" in below and "detail" in below and not shows_something:
            return (BLANK,)
        blurred = "grain" in below or ("sharpness" in below and (shows_something or "detail" not in below))
        unlike = (below | above) & {"brightness", "red_green", "yellow_blue", "texture"} or "grain" in above
        return (OUT_OF_FOCUS,) * blurred + (UNFAMILIAR,) * bool(unlike)
