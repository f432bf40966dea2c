"""The base class of files that hold several stacks, each with its own axes and pixel size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from specks.images.limits import MAX_FRAMES, PIXELS_AT_ONCE, Unreadable, check_count, check_pixels
from specks.images.positions import Position
from specks.images.source import Region, Source

_OVERVIEW_SIDE = 1024
_PATCH_SIDE = 64
_SCENE_AXES = set("IMPQRU")
"""Plain pages, mosaic tiles, stage positions and unknown axes. Along any other but Z, frames repeat one view."""


@dataclass(frozen=True)
class Hyperstack:
    """Frames of one size and type along named axes: what microscopes call a series."""

    axes: Sequence[tuple[str, int]]
    """The name and length of each axis along which frames run, slowest first. Channels are not among them."""
    layout: tuple[Any, ...]
    """The width, height, channels and type of its frames, and whatever else stacks must share to be read as one."""
    spacing: tuple[float, float] | None = None
    bits: int | None = None
    """How many bits of a value the file says are used."""
    channel_names: Sequence[str] = ()
    stages: Sequence[tuple[float, float]] = ()
    """The stage's x and y in micrometres: one pair for the stack, or one for each index along `stage_axis`."""
    stage_axis: str = ""
    interval: float = 0
    """The seconds between time points, or 0 where the file does not say."""

    @property
    def frames(self) -> int:
        return math.prod(length for _, length in self.axes)


class StackedSource(Source):
    """Frames run through each stack in turn. A reader sets `_stacks`."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        self._stacks: list[Hyperstack] = []
        self._overviews: dict[int, np.ndarray] = {}

    def select(self, channel: int | str | None, plane: int | None) -> None:
        self.frames = sum(stack.frames for stack in self._stacks)
        check_count(self.frames, MAX_FRAMES, "frames")
        if not self.frames:
            raise Unreadable("it holds no image. Export it again, or move it out of the input.")
        if plane is None and len({stack.layout for stack in self._stacks}) > 1:
            raise Unreadable(
                f"its {self.frames} pages differ in size or type. Choose one as the plane, or save each as a file."
            )
        number = self._locate(plane if plane and 0 < plane < self.frames else 0)[0]
        own = self._stacks[number]
        used = self._stacks if plane is None else [own]
        self.is_volume = any(name == "Z" and length > 1 for stack in used for name, length in stack.axes)
        intervals = {stack.interval for stack in used}
        self.frame_rate = 1 / own.interval if len(intervals) == 1 and 0 < own.interval < math.inf else None
        self._read_header(number)
        self.bits = own.bits if self.dtype == np.uint16 and own.bits in range(8, 16) else None
        if len(own.channel_names) == len(set(filter(None, own.channel_names))) == self.channels:
            self.channel_names = tuple(own.channel_names)
        super().select(channel, plane)

    def stage_position(self, frame: int = 0) -> tuple[float, float] | None:
        number, indices = self._indices(self._in_file(frame))
        stack = self._stacks[number]
        index = indices.get(stack.stage_axis, 0)
        # Without a motorised stage, every position is written as zero.
        is_known = index < len(stack.stages) and any(x or y for other in self._stacks for x, y in other.stages)
        return stack.stages[index] if is_known else None

    def overview(self, frame: int = 0) -> np.ndarray:
        if not self.tiled:
            return self.read(frame)
        if frame not in self._overviews:
            sizes = [self.level_size(level) for level in range(len(self.shrinks))]
            level = max((level for level, size in enumerate(sizes) if max(size) >= _OVERVIEW_SIDE), default=0)
            if math.prod(sizes[level]) <= PIXELS_AT_ONCE:
                pixels = self.read(frame, level=level)
            else:
                pixels = _sampled_mosaic(lambda region: self.read(frame, region, level), *sizes[level])
            self._overviews = {frame: pixels}
        return self._overviews[frame]

    def _read_header(self, number: int) -> None:
        """Set the size, type and channels from one stack."""
        self.width, self.height, self.channels, self.dtype = self._stacks[number].layout[:4]
        self.channel_pages = self.channels
        if not self.tiled:
            check_pixels(self.width, self.height)

    def _locate(self, frame: int) -> tuple[int, int]:
        """Return the number of a frame's stack, and the frame's index in it."""
        number = 0
        while frame >= self._stacks[number].frames:
            frame -= self._stacks[number].frames
            number += 1
        return number, frame

    def _indices(self, frame: int) -> tuple[int, dict[str, int]]:
        """Return the number of a frame's stack, and the frame's index along each axis, by the axis's name."""
        number, own = self._locate(frame)
        axes = self._stacks[number].axes
        found = np.unravel_index(own, [length for _, length in axes])
        return number, {name: int(index) for (name, _), index in zip(axes, found, strict=True)}

    def _spacing(self, frame: int) -> tuple[float, float] | None:
        return self._stacks[self._locate(frame)[0]].spacing

    def _position(self, frame: int) -> Position:
        number, own = self._locate(frame)
        stack = self._stacks[number]
        scene = z = time = 0
        indices = map(int, np.unravel_index(own, [length for _, length in stack.axes]))  # Names may repeat.
        for (name, length), index in zip(stack.axes, indices, strict=True):
            if name == "Z":
                z = index
            elif name in _SCENE_AXES:
                scene = scene * length + index
            else:
                time = time * length + index
        return Position(frame - own + scene, z, time)


def _sampled_mosaic(read: Callable[[Region], np.ndarray], width: int, height: int) -> np.ndarray:
    """Return patches from an even grid, side by side, as the overview of a slide that has no small level."""
    count = _OVERVIEW_SIDE // _PATCH_SIDE
    lefts, tops = (
        [max(0, int((n + 0.5) * side / count) - _PATCH_SIDE) for n in range(count)] for side in (width, height)
    )
    return np.vstack([np.hstack([read((x, y, x + _PATCH_SIDE, y + _PATCH_SIDE)) for x in lefts]) for y in tops])
