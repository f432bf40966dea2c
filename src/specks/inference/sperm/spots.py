"""The pixels around one head, and square windows cut from them."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import cv2
import numpy as np

from specks.core import geometry
from specks.core.geometry import axis_frame
from specks.core.measure import Shape
from specks.images import View

HEAD_SHARE = 0.6
"""A head's length, as a share of the window in which it is outlined and classified."""
REACH = 3.0
"""The side of a spot, in longer sides of the head's box."""
CROP_SHARE = 0.8
"""The part of a centred crop in which its head is looked for first."""
LARGEST_CROP = 384

Padding = Literal["background", "reflect"]


@dataclass(frozen=True, eq=False)
class Window:
    centre: np.ndarray
    side: float
    axis: np.ndarray = field(default_factory=lambda: np.array([1.0, 0.0]))
    """The direction that points right in the window."""

    @classmethod
    def on(cls, head: Shape, share: float = HEAD_SHARE) -> Self:
        return cls(head.centre, max(head.length, head.width) / share, head.axis)

    @classmethod
    def about(cls, box: np.ndarray) -> Self:
        """A head that lies aslant is longer than its box."""
        return cls(geometry.centres(box), 1.1 * max(float(geometry.extents(box).max()), 4) / HEAD_SHARE)

    def outward(self, places: np.ndarray) -> np.ndarray:
        """From places that run from -1 to 1 across the window to the pixels that it was cut from."""
        return self.centre + self.side / 2 * places @ axis_frame(self.axis)

    def inward(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) @ axis_frame(self.axis).T * (2 / self.side)

    def cut(self, pixels: np.ndarray, size: int, padding: Padding = "background") -> np.ndarray:
        step = self.side / size
        if step > 1.3:
            pixels = cv2.GaussianBlur(pixels, (0, 0), 0.35 * math.sqrt(step**2 - 1))
        first = self.outward(np.full(2, 1 / size - 1)) - 0.5  # OpenCV counts from the first pixel's centre
        return cv2.warpAffine(
            pixels,
            np.column_stack([step * axis_frame(self.axis).T, first]),
            (size, size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT if padding == "reflect" else cv2.BORDER_CONSTANT,
            borderValue=np.median(pixels[::4, ::4].reshape(-1, 3), 0).tolist(),
        )


@dataclass(frozen=True, eq=False)
class Spot:
    """Part of an image, perhaps shrunk, and the window in which to look for its head first."""

    pixels: np.ndarray
    window: Window
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2))
    step: np.ndarray = field(default_factory=lambda: np.ones(2))
    """Pixels of the image for each of the spot's, across and down."""

    @classmethod
    def centred(cls, pixels: np.ndarray) -> Self:
        size = np.array(pixels.shape[1::-1])
        return cls(pixels, Window(size / 2, CROP_SHARE * math.sqrt(size.prod())))

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return self.origin + points * self.step

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.step


def whole_spot(view: View) -> Spot:
    """An image that is one head at its centre."""
    size = geometry.working_size(*view.size, min(1, LARGEST_CROP / max(view.size)))
    return replace(Spot.centred(view.read(size=size)), step=np.divide(view.size, size))


def spot_at(view: View, box: np.ndarray, window_pixels: int) -> Spot:
    """Only the box's surroundings are read, in no more detail than a window of `window_pixels` can use."""
    centre, longer = geometry.centres(box), max(float(geometry.extents(box).max()), 4)
    region = geometry.clip(geometry.squares(centre, REACH * longer), *view.size)
    origin, end = np.floor(region[:2]).astype(int), np.ceil(region[2:]).astype(int)
    shown = np.maximum(1, ((end - origin) / max(1, longer / window_pixels)).round()).astype(int)
    (left, top), (right, bottom), step = origin.tolist(), end.tolist(), (end - origin) / shown
    pixels = view.read((left, top, right, bottom), tuple(shown.tolist()))
    return Spot(pixels, Window.about((box - np.tile(origin, 2)) / np.tile(step, 2)), origin, step)
