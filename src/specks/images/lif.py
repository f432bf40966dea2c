"""Leica LIF, through the liffile library."""

from pathlib import Path
from typing import Any, BinaryIO

import liffile
import numpy as np

from specks.images.limits import Unreadable
from specks.images.stacks import Hyperstack, StackedSource


class Lif(StackedSource):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        # Raw photon counts are not images. The images that were made from them are series of their own.
        self._images: list[Any] = [image for image in liffile.LifFile(file).images if not image.is_flim]
        self._stacks = [_describe(image) for image in self._images]
        self._check_end()

    def _check_end(self) -> None:
        """Refuse a file that ends in zeros, as an interrupted copy does. LIF has no checksum, and ends in pixels."""
        if not all(image.memory_block.offset > 0 for image in self._images):
            raise ValueError("the pixels of a series are missing")
        if last := max(self._images, key=lambda image: image.memory_block.offset, default=None):
            row, start = last.sizes.get("X", 1) * last.dtype.itemsize, last.memory_block.offset
            self._file.seek(start)
            first_row = np.frombuffer(self._file.read(row), last.dtype)
            self._file.seek(start + last.memory_block.size - row)
            # A camera's pixels are hardly ever zero. A photon counter's often are, and then nothing can be told.
            if not any(self._file.read(row)) and np.count_nonzero(first_row) > first_row.size / 2:
                raise ValueError("its last pixels are all zero")

    def _read_header(self, number: int) -> None:
        image = self._images[number]
        if image.frames.frame_dims[:2] != ("Y", "X"):
            raise Unreadable(f"its series {image.name} is not made of XY frames. Export it as OME-TIFF.")
        super()._read_header(number)

    def _decode(self, frame: int, level: int) -> np.ndarray:
        number, where = self._indices(frame)
        image = self._images[number]
        if "C" not in image.sizes:
            return image.frame(**where)
        return np.dstack([image.frame(C=channel, **where) for channel in range(image.sizes["C"])])


def _describe(image: Any) -> Hyperstack:
    axes = [(name, length) for name, length in image.sizes.items() if name not in "CYXS"]
    width, height, stains, samples = (image.sizes.get(name, 1) for name in "XYCS")
    # An axis's length runs from the centre of its first pixel to that of its last.
    steps = {
        axis.get("DimID"): abs(float(axis.get("Length"))) * 1e6 / max(1, int(axis.get("NumberOfElements")) - 1)
        for axis in image.xml_element.iterfind("Data/Image/*/Dimensions/*")
        if axis.get("Unit") == "m"
    }
    channels = image.xml_element.findall("Data/Image/*/Channels/*")
    bits = max(int(channel.get("Resolution")) for channel in channels)
    dyes = [channel.findtext("ChannelProperty[Key='DyeName']/Value", "").removeprefix("Leica/") for channel in channels]
    layout, spacing = (width, height, stains * samples, image.dtype, bits), (steps.get("1", 0), steps.get("2", 0))
    return Hyperstack(axes, layout, spacing, bits, dyes, _stages(image), stage_axis="M")


def _stages(image: Any) -> list[tuple[float, float]]:
    """Return the position of each tile in micrometres, along the picture's axes."""
    if (scan := image.xml_element.find("Data/Image/Attachment[@Name='TileScanInfo']")) is None:
        return []
    right, down = (-1e6 if scan.get(f"Flip{axis}") == "1" else 1e6 for axis in "XY")
    x, y = ("PosY", "PosX") if scan.get("SwapXY") == "1" else ("PosX", "PosY")
    return [(float(tile.get(x, 0)) * right, float(tile.get(y, 0)) * down) for tile in scan.iterfind("Tile")]
