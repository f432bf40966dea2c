"""AVI, MP4 and MOV clips, through the FFmpeg that comes with OpenCV. One frame is decoded at a time."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np

from specks.images.formats import HEAD_BYTES
from specks.images.limits import MAX_FRAMES, Unreadable, check_count, check_pixels
from specks.images.positions import Position
from specks.images.source import Source

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg logs what it works round. What matters is raised here.

_NEAR = 16
"""Up to this many pictures ahead, decoding those between is quicker than seeking."""
_NO_RATE = rb"strh....vids.{20}\0\0\0\0"
"""An AVI whose header leaves the rate at zero, for which FFmpeg would assume 25 frames a second."""
_REMEDY = "Copy it again or, if it was trimmed, export it anew."


class Video(Source):
    """Frames are evenly spaced in time. Where a camera was not, each is the picture that is nearest to its moment."""

    channels = 3

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        status, has_rate = os.fstat(file.fileno()), not re.search(_NO_RATE, file.read(HEAD_BYTES), re.DOTALL)
        self._capture = _open(file, cv2.CAP_PROP_N_THREADS, 1)
        self.width = int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.height = int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        check_pixels(self.width, self.height)
        self.frame_rate = self._capture.get(cv2.CAP_PROP_FPS) if has_rate else None
        self._moments = _moments(path, status.st_size, status.st_mtime_ns)
        self.frames = round(self._moments[-1]) + 1
        self._is_even = np.array_equal(self._moments.round(), np.arange(self.frames))
        self._picture = -1
        """The index of the picture that was decoded last."""

    def close(self) -> None:
        self._capture.release()
        super().close()

    def _position(self, frame: int) -> Position:
        return Position(0, time=frame)

    def _decode(self, frame: int, level: int) -> np.ndarray:
        wanted, start = frame if self._is_even else self._nearest(frame), frame
        must_seek = not 0 <= wanted - self._picture <= _NEAR
        while must_seek:  # OpenCV takes pictures for evenly spaced, so where they are not it may land too late.
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, start)
            self._picture = start if self._capture.grab() else len(self._moments)
            if not self._is_even and self._picture == start:
                seconds = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                self._picture = self._nearest(seconds * self._capture.get(cv2.CAP_PROP_FPS))
            must_seek, start = self._picture > wanted and start > 0, max(0, 2 * start - frame - _NEAR)
        while self._picture < wanted and self._capture.grab():
            self._picture += 1
        if self._picture != wanted or (pixels := self._capture.retrieve()[1]) is None:
            self._picture = len(self._moments)
            raise Unreadable(f"frame {frame:,} of its {self.frames:,} cannot be decoded. {_REMEDY}")
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)

    def _nearest(self, moment: float) -> int:
        return int(np.abs(self._moments - moment).argmin())


def _open(file: Any, *settings: int) -> cv2.VideoCapture:
    """Open a clip from its bytes. Given a name, FFmpeg could take it for an address or a pattern."""
    if not cv2.videoio_registry.hasBackend(cv2.CAP_FFMPEG):
        raise Unreadable("the OpenCV on this computer reads no video. Export the clip's frames as images.")
    file.seek(0)
    if not (capture := cv2.VideoCapture(file, cv2.CAP_FFMPEG, settings)).isOpened():
        raise Unreadable("the clip is cut short, or has an unknown codec. Copy it again, or export it as H.264 MP4.")
    return capture


@lru_cache(16)
def _moments(path: Path, *_version: int) -> np.ndarray:
    """Return when each stored picture was taken, in frames from the first, and refuse a cut clip. None is decoded."""
    with path.open("rb") as file:
        packets, times = _open(file, cv2.CAP_PROP_FORMAT, -1), list[float]()
        stated, rate = int(packets.get(cv2.CAP_PROP_FRAME_COUNT)), packets.get(cv2.CAP_PROP_FPS)
        check_count(stated, MAX_FRAMES, "frames")
        while len(times) <= MAX_FRAMES and packets.grab():
            times.append(packets.get(cv2.CAP_PROP_POS_MSEC))
        packets.release()
    moments = (np.sort(times) - min(times, default=0)) * rate / 1000
    # An AVI's header also counts the frames that the camera dropped.
    if not times or max(len(times), round(moments[-1]) + 1) < stated:
        raise Unreadable(f"the clip is cut short: it holds {len(times):,} of its {stated:,} frames. {_REMEDY}")
    return moments
