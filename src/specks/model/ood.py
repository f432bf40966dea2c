"""The out-of-distribution check: flag images that are unlike the training set.

In those, "none seen" would not mean a negative. An image is judged by its median block, which sparse objects do not
change. So a good field with nothing in it passes, even if every training image held something.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from specks.core.geometry import working_size
from specks.images.field_of_view import FieldOfView

BLANK, OUT_OF_FOCUS, UNFAMILIAR = "blank", "out-of-focus", "unlike-training"
OFF_SCALE = "scale"
"""The flag of an image whose objects have two readings of the scale."""

BLOCK = 32
"""In working pixels: about one object."""
_RIM = 12
"""Left out on each side, as cameras burn frames and numbers into it."""
LONGEST_SIDE = 8192
"""In working pixels. A larger image is known by a sample of as many blocks."""
_MOST_BLOCKS = (LONGEST_SIDE // BLOCK) ** 2

_LEAST_MARGINS = {
    "brightness": (35, 35),
    "red_green": (0.05, 0.05),
    "yellow_blue": (0.07, 0.07),
    "grain": (0.25, 1),
    "texture": (0.4, 1.5),
    "sharpness": (0.3, 0.6),
}
"""How far each feature may always fall below and rise above its training range. The last three are logarithms, and may
rise far, as they do in a crowded field."""
_MARGIN_SHARE = 0.2
_STANDS_OUT = 0.5
"""An image whose `detail` exceeds its `texture` by this holds objects."""
_FEATURELESS = 0.5
"""A `texture` under this is little more than noise."""
_ONLY_SMUDGES = 0.7
"""How far below its range `sharpness` must be in a featureless image, where it is measured on very little."""
_FEWEST_SIZED = 4
"""The median size of fewer objects than this says nothing of an image's scale."""


class ImageStatistics:
    """The features of an image at the working scale, gathered tile by tile."""

    def __init__(self) -> None:
        self.side: float | None = None
        """The longer side of the whole field of view in working pixels, where it is known."""
        self._blocks = np.zeros((5, 0), np.float32)
        self._every = 1

    def add(self, pixels: np.ndarray, tint: np.ndarray | float = 0.0) -> "ImageStatistics":
        """`tint` is the view's: light and stain count even where the network is not shown them."""
        self._blocks = np.hstack([self._blocks, _measure(pixels, tint)[:, :: self._every]])
        while self._blocks.shape[1] > _MOST_BLOCKS:  # a slide is known by an even sample of its blocks
            self._blocks, self._every = self._blocks[:, ::2], 2 * self._every
        return self

    @classmethod
    def inside(cls, field: FieldOfView, scale: float) -> "ImageStatistics":
        """Gather the statistics of the middle of a field of view, without its surround."""
        x0, y0, x1, y1 = field.inner_box()
        across, down = (max(0, int(side - LONGEST_SIDE / scale) // 2) for side in (x1 - x0, y1 - y0))
        x0, y0, x1, y1 = box = x0 + across, y0 + down, x1 - across, y1 - down
        return cls().add(field.view.read(box, working_size(x1 - x0, y1 - y0, scale)), field.view.tint)

    def features(self) -> dict[str, float]:
        ranked = np.sort(self._blocks)
        count = ranked.shape[1]
        quiet, usual = (ranked[:, quarter * count // 4].tolist() for quarter in (1, 2))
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
        }


def _measure(pixels: np.ndarray, tint: np.ndarray | float) -> np.ndarray:
    """(5, blocks): grey, red less green, yellow less blue, and the energy of fine and of coarse detail."""
    rows, columns = (max((side - 2 * _RIM) // BLOCK, 1) for side in pixels.shape[:2])
    if min(pixels.shape[:2]) < BLOCK:
        pixels = cv2.resize(pixels, (columns * BLOCK, rows * BLOCK))
    top, left = (pixels.shape[0] - rows * BLOCK) // 2, (pixels.shape[1] - columns * BLOCK) // 2
    pixels = pixels[top : top + rows * BLOCK, left : left + columns * BLOCK]

    def energy(band: np.ndarray) -> np.ndarray:
        side = len(band) // rows
        strips = cv2.Laplacian(band, -1).reshape(rows, side, -1)
        return np.einsum("ijk,ijk->ik", strips, strips).reshape(-1, side) @ np.full(side, side**-2, np.float32)

    # The finest band is mostly noise and JPEG's blocks, so both lie above it.
    half = cv2.pyrDown(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)).astype(np.float32)
    eighth = cv2.pyrDown(cv2.pyrDown(half))
    spots = cv2.resize(pixels, (4 * columns, 4 * rows), interpolation=cv2.INTER_NEAREST).astype(np.float32)
    red, green, blue = (
        (cv2.resize(spots, (columns, rows), interpolation=cv2.INTER_AREA).reshape(-1, 3) + tint).clip(0).T
    )
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    return np.array([grey, red - green, (red + green) / 2 - blue, energy(half), energy(eighth)])


@dataclass(frozen=True)
class OodCheck:
    """The 1st and 99th percentile of each feature over the training images. Without them nothing is flagged.

    `size` and `side` are the whole ranges of the objects' median size and of the frames, by which a scale is judged.
    """

    ranges: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, images: Sequence[ImageStatistics], sizes: Sequence[np.ndarray] = ()) -> "OodCheck":
        """`sizes` has an array for each image: its objects' sizes over the usual size of their class."""
        features = [image.features() for image in images]
        ranges = {}
        for name in _LEAST_MARGINS:
            low, high = np.quantile([image[name] for image in features], [0.01, 0.99]).round(4).tolist()
            ranges[name] = low, high
        if medians := [round(float(np.median(own)), 4) for own in sizes if len(own) >= _FEWEST_SIZED]:
            ranges["size"] = min(medians), max(medians)
        if sides := [image.side for image in images if image.side]:
            ranges["side"] = min(sides), max(sides)
        return cls(ranges)

    def flags(self, image: ImageStatistics) -> tuple[str, ...]:
        if not self.ranges.keys() >= _LEAST_MARGINS.keys():
            return ()
        features = image.features()
        below, above = set(), set()
        for name, (down, up) in _LEAST_MARGINS.items():
            low, high = self.ranges[name]
            if features[name] < low - max(down, _MARGIN_SHARE * (high - low)):
                below.add(name)
            elif features[name] > high + max(up, _MARGIN_SHARE * (high - low)):
                above.add(name)
        if features["texture"] < _FEATURELESS and features["detail"] < features["texture"] + _STANDS_OUT:
            # A clean field passes if it is lit as those of training. Dust alone, which is never sharp, is no fault.
            if (below | above) - {"sharpness", "grain", "texture"}:
                return (UNFAMILIAR,)
            return (OUT_OF_FOCUS,) if features["sharpness"] < self.ranges["sharpness"][0] - _ONLY_SMUDGES else ()
        blurred = below & {"grain", "sharpness"}
        return tuple(flag for flag, why in ((OUT_OF_FOCUS, blurred), (UNFAMILIAR, (below | above) - blurred)) if why)
