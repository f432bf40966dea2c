"""Leica LIF, through the liffile library."""

from pathlib import Path
from typing import Any, BinaryIO

import liffile
import numpy as np

from specks.images.limits import MAX_CHANNELS, Unreadable, check_count, check_pixels
from specks.images.stacks import Hyperstack, StackedSource


class Lif(StackedSource):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        # Raw photon counts are not images. The images that were made from them are series of their own.
        self._images: list[Any] = [image for image in liffile.LifFile(file).images if not image.is_flim]
        self._stacks = [_describe(image) for image in self._images]

    def _read_header(self, number: int) -> None:
        image = self._images[number]
        if image.frames.frame_dims[:2] != ("Y", "X"):
            raise Unreadable(f"its series {image.name} is not made of XY frames. Export it as OME-TIFF.")
        self.width, self.height, self.channels, self.dtype = _layout(image)
        check_pixels(self.width, self.height)
        check_count(self.channels, MAX_CHANNELS, "channels")
        self._set_bits(_resolution(image))

    def _decode(self, frame: int, level: int) -> np.ndarray:
        number, frame = self._locate(frame)
        image, stack = self._images[number], self._stacks[number]
        where = {name: index for (name, _), index in zip(stack.axes, stack.indices(frame), strict=True)}
        if "C" not in image.sizes:
            return image.frame(**where)
        return np.dstack([image.frame(C=channel, **where) for channel in range(image.sizes["C"])])


def _layout(image: Any) -> tuple[int, int, int, np.dtype]:
    sizes = image.sizes
    return sizes.get("X", 1), sizes.get("Y", 1), sizes.get("C", 1) * sizes.get("S", 1), image.dtype


def _resolution(image: Any) -> int:
    """Return the bits in use."""
    return max(int(channel.get("Resolution")) for channel in image.xml_element.iterfind("Data/Image/*/Channels/*"))


def _describe(image: Any) -> Hyperstack:
    axes = [(name, length) for name, length in image.sizes.items() if name not in "CYXS"]
    # An axis's length runs from the centre of its first pixel to that of its last.
    steps = {
        axis.get("DimID"): abs(float(axis.get("Length"))) * 1e6 / max(1, int(axis.get("NumberOfElements")) - 1)
        for axis in image.xml_element.iterfind("Data/Image/*/Dimensions/*")
        if axis.get("Unit") == "m"
    }
    return Hyperstack(axes, (_layout(image), _resolution(image)), (steps.get("1", 0), steps.get("2", 0)))
