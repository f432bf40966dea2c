"""Nikon ND2, through the nd2 library."""

from pathlib import Path
from typing import Any, BinaryIO, cast

import nd2
import numpy as np

from specks.images.limits import Unreadable
from specks.images.stacks import Hyperstack, StackedSource


class Nd2(StackedSource):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        self._nd2 = nd2.ND2File(cast(Any, file))
        axes = [(name, length) for name, length in self._nd2.sizes.items() if name not in "CYXS"]
        channels = self._nd2.metadata.channels or []
        header, volume = self._nd2.attributes, channels[0].volume
        loops = (loop for loop in self._nd2.experiment if loop.type == "XYPosLoop")
        points = [point for loop in loops for point in loop.parameters.points]
        stack = Hyperstack(
            axes,
            layout=(header.widthPx or 0, header.heightPx, header.componentCount, self._nd2.dtype),
            spacing=volume.axesCalibration[:2] if volume.axesCalibrated[0] else None,
            bits=header.bitsPerComponentSignificant,
            channel_names=[channel.channel.name for channel in channels],
            stages=[(point.stagePositionUm.x, point.stagePositionUm.y) for point in points],
            stage_axis="P",
        )
        # The library would give black frames for those that were never taken.
        if (taken := header.sequenceCount) < stack.frames:
            raise Unreadable(
                f"its acquisition stopped after {taken} of {stack.frames} frames. Export those as OME-TIFF."
            )
        self._stacks = [stack]

    def close(self) -> None:
        self._nd2.close()
        super().close()

    def _decode(self, frame: int, level: int) -> np.ndarray:
        samples = self._nd2.components_per_channel
        planes = self._nd2.read_frame(frame).reshape(-1, self.height, self.width, samples)
        if samples == 3:
            planes = planes[..., ::-1]  # Colour is stored as BGR.
        return np.concatenate(planes, 2)  # A copy, as the frame is mapped from a file that will be closed.
