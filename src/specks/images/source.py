"""The base class of image files: the header is read at once, and pixels on demand."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import cv2
import numpy as np

from specks.core.errors import SpecksError
from specks.images.limits import MAX_CHANNELS, MAX_FRAMES, Unreadable, check_count
from specks.images.positions import Position

if TYPE_CHECKING:
    from specks.images.channels import ChannelFiles

Region = tuple[int, int, int, int]
"""(x_min, y_min, x_max, y_max), with exclusive maxima."""
Curve = tuple[np.ndarray, np.ndarray]
"""Rising pixel values, and the brightness from 0 to 1 of each."""

MICROMETRES = {"pm": 1e-6, "å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "inch": 25400, "m": 1e6, "meter": 1e6}
"""In each unit of length, as files spell it."""
MICROMETRES |= dict.fromkeys(
    ("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", r"\u00b5m", "micron", "microns", "micrometer"), 1.0
)
_SQUARE_TOLERANCE = 0.02
_SAMPLED_FRAMES = 7
_PLAUSIBLE_PIXELS = (2e-5, 2e4)
"""In micrometres: from electron microscopy to nuclear medicine."""
_PRINT_PIXELS = tuple(25400 / dpi for dpi in (72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 600))
"""What a converter makes of the dots per inch that cameras and screens write, in micrometres."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into an error that names the file."""
    try:
        yield
    except Unreadable as error:
        raise SpecksError(f"{path}: {error}") from error
    except SpecksError:
        raise
    except MemoryError as error:
        raise SpecksError(f"{path}: there is not enough memory to decode it. Save it as a tiled TIFF.") from error
    except Exception as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise SpecksError(f"{path}: {error.strerror or error}. Check the path and its permissions.") from error
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip(" .")[:200]
        raise SpecksError(f"{path}: the file is damaged or cut short ({cause}). Copy or export it again.") from error


def thinned(pixels: np.ndarray, count: int = 2**18) -> np.ndarray:
    """Return about `count` pixels from an even grid."""
    step = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / count))
    return pixels[::step, ::step]


def brightest(pixels: np.ndarray) -> float:
    """Return the highest value, apart from hot pixels: those over four times as bright as any patch of 3 x 3."""
    values = pixels if pixels.dtype in (np.uint16, np.float32) else pixels.astype(np.float64)
    if not math.isfinite(top := float(values.max())):
        return brightest(np.nan_to_num(values, posinf=0))
    limit = 4 * float(cv2.erode(values, np.ones((3, 3), np.uint8)).max())
    return float(values[values <= limit].max()) if 0 < limit < top else top


class Source:
    """An open image file. One thread uses it at a time. A reader sets the attributes and supplies `_decode`."""

    width: int
    height: int
    """As a viewer shows the picture, after any EXIF orientation."""
    frames: int = 1
    """Pages, planes or slices."""
    frame_rate: float | None = None
    """Time points a second, where the file states it."""
    channels: int = 1
    channel_names: tuple[str, ...] = ()
    """A name for each channel, or none unless the file gives each its own."""
    channel_labels: tuple[str, ...] = ()
    """The name, or else the number, of each of the file's channels, whichever was selected."""
    channel_files: "ChannelFiles | None" = None
    """The files that are, or may be, the channels of this field."""
    channel_pages: int = 1
    """How many pages a frame takes up in ImageJ, which gives each channel its own."""
    dtype: np.dtype = np.dtype(np.uint8)
    """Of the values that `read` gives."""
    bits: int | None = None
    """How many bits of a 16-bit value are used, where the file says that it is fewer than all."""
    length_unit: float = 1.0
    """The micrometres in the unit in which ImageJ measures the file, if it has a pixel size."""
    modality: str | None = None
    orientation: int = 1
    series: str | None = None
    patient: str | None = None
    """For grouping alone: never write it out."""
    study: str | None = None
    """A digest of the patient and the study. It names nobody."""
    frame_of_reference: str | None = None
    """A digest that is shared by the files whose patient coordinates can be compared. It names nobody."""
    acquisition: tuple[float, ...] = ()
    """Sorts the repeats of one slice of a DICOM series."""
    is_volume: bool = False
    """Whether the frames are slices in space, rather than moments or pages."""
    inverted: bool = False
    """Whether the lowest value is shown white."""
    from_scanner: bool = False
    """Whether values are measurements, whose range has little to do with the type that holds them."""
    tiled: bool = False
    """Whether regions are decoded on their own, so that a frame may be larger than memory."""
    shrinks: tuple[tuple[float, float], ...] = ((1, 1),)
    """The downsampling factors in x and y of each pyramid level, finest first."""

    def __init__(self, path: Path, file: BinaryIO | None = None) -> None:
        self.path = path
        self._file: Any = file
        self._channel: int | None = None
        self._first_frame = 0
        self._decoded: dict[tuple[int, int], np.ndarray] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._decoded = {}
        if self._file:
            self._file.close()

    @property
    def channel(self) -> int | None:
        """The one channel that was selected, if any was."""
        return self._channel

    @property
    def pixel_size(self) -> float | None:
        """Micrometres per pixel in the first frame, where known."""
        return self.pixel_size_of(0)

    def pixel_size_of(self, frame: int) -> float | None:
        """Return a frame's micrometres per pixel, or None where it is unstated or absurd.

        Oblong pixels have none either, since one number would give wrong lengths.
        """
        with naming(self.path):
            across, down = self._spacing(self._in_file(frame)) or (0, 0)
        size = (across + down) / 2
        if not self.from_scanner and any(math.isclose(size, other, rel_tol=1e-3) for other in _PRINT_PIXELS):
            return None
        is_plausible = _PLAUSIBLE_PIXELS[0] <= size <= _PLAUSIBLE_PIXELS[1]
        return size if is_plausible and math.isclose(across, down, rel_tol=_SQUARE_TOLERANCE) else None

    def position(self, frame: int = 0) -> Position:
        """Return a frame's scene, depth and time. Where the file does not say, each frame is a scene of its own."""
        with naming(self.path):
            return self._position(self._in_file(frame))

    @cached_property
    def frames_by_position(self) -> dict[Position, int]:
        return {self.position(frame): frame for frame in range(self.frames)}

    def stage_position(self, frame: int = 0) -> tuple[float, float] | None:
        """Return the x and y at which a frame was taken, in micrometres, where the file states them.

        The origin is arbitrary, and in an OME-TIFF or ND2 file an axis may run against the picture's.
        """
        return None

    def scanned(self, frame: int = 0) -> list[Region]:
        """Return the tiles that a mosaic's frame was put together from. Any other frame has none, and no gaps."""
        return []

    def select(self, channel: int | str | None, plane: int | None) -> None:
        """Narrow the file to one channel or one plane, each counted from 0. A channel may be given by its name."""
        check_count(self.frames, MAX_FRAMES, "frames")
        check_count(self.channels, MAX_CHANNELS, "channels")
        numbers = tuple(map(str, range(self.channels)))
        are_clear = len({name.casefold() for name in self.channel_names} - {*numbers}) == self.channels
        self.channel_labels = self.channel_names if are_clear else numbers
        if channel is not None:
            channel = channel_index(channel, self.channel_labels)
            self._channel, self.channels, self.channel_names = channel, 1, self.channel_names[channel : channel + 1]
        if plane is not None:
            _check_index("plane", plane, self.frames)
            self._first_frame, self.frames = plane, 1

    def affine(self, frame: int = 0) -> np.ndarray | None:
        """Return the 3x3 matrix from (x, y, 1), with the origin at the image's corner, to patient LPS millimetres."""
        with naming(self.path):
            return self._affine(self._in_file(frame))

    def curve(self, frame: int = 0) -> Curve | None:
        """Return the file's own display curve (its window or look-up table), before any inversion."""
        with naming(self.path):
            return self._curve(self._in_file(frame))

    def level_size(self, level: int) -> tuple[int, int]:
        across, down = self.shrinks[level]
        return math.ceil(self.width / across - 1e-6), math.ceil(self.height / down - 1e-6)

    def read(self, frame: int = 0, region: Region | None = None, level: int = 0) -> np.ndarray:
        """Return values at full depth, after any modality rescale: (H, W) or (H, W, channels), and read-only.

        `region` is in the pixels of `level`, and is cut to the picture.
        """
        width, height = self.level_size(level)
        x0, y0, x1, y1 = region or (0, 0, width, height)
        inside = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
        with naming(self.path):
            if inside[0] >= inside[2] or inside[1] >= inside[3]:
                raise Unreadable(f"the region {region} holds none of its {width} x {height} pixels.")
            return self._read(self._in_file(frame), inside, level)

    def read_channels(self, frame: int = 0, region: Region | None = None) -> np.ndarray:
        """Return (H, W, channels) as `read` does, but with every channel, whichever was selected."""
        return np.atleast_3d((self if self._channel is None else self._unselected).read(frame, region))

    @cached_property
    def _unselected(self) -> Self:
        whole = copy(self)
        whole._channel, whole.channels, whole._decoded = None, len(self.channel_labels), {}
        return whole

    def overview(self, frame: int = 0) -> np.ndarray:
        """Return the frame or, for a slide, a small stand-in with the same layout and spread of values."""
        return self.read(frame)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest finite value, from frames spread through the file. Hot pixels do not count."""
        low, high, count = math.inf, -math.inf, min(self.frames, _SAMPLED_FRAMES)
        for index in range(count):
            pixels = self.overview(int((index + 0.5) * self.frames / count))
            values = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels
            if values.size:
                top = float(values.max())
                low = min(low, float(values.min()))
                high = max(high, top if self.from_scanner else min(top, brightest(pixels)))
        return (low, high) if low <= high else (0.0, 0.0)

    @cached_property
    def hounsfield(self) -> bool:
        """Whether values are CT numbers. Where the file names no modality, fat or air below zero gives them away."""
        if self.channels > 1 or self.dtype.itemsize == 1 or self.modality not in (None, "CT", "OT"):
            return False
        if self.modality == "CT":
            return True
        if self.dtype.kind == "u" and not self.from_scanner:
            return False
        bulk = np.nan_to_num(thinned(self.overview(self.frames // 2)))
        return -3100 <= self.extremes[0] <= -20 and bool(np.percentile(bulk, 98) < 2000) and self.extremes[1] > -900

    def _in_file(self, frame: int) -> int:
        _check_index("frame", frame, self.frames)
        return self._first_frame + frame

    def _read(self, frame: int, region: Region, level: int) -> np.ndarray:
        if (frame, level) not in self._decoded:
            self._decoded = {key: pixels for key, pixels in self._decoded.items() if key[0] == frame}
            pixels = self._select_channel(self._decode(frame, level))
            if pixels.shape[1::-1] != self.level_size(level):
                raise ValueError("its pixels are not of the size that its header gives")
            pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
            pixels.flags.writeable = False
            self._decoded[frame, level] = pixels
        x0, y0, x1, y1 = region
        return self._decoded[frame, level][y0:y1, x0:x1]

    def _select_channel(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.ndim == 3 and (self._channel is not None or pixels.shape[2] == 1):
            return pixels[..., self._channel or 0]
        return pixels

    def _decode(self, frame: int, level: int) -> np.ndarray:
        """Return one whole upright frame, with all its channels."""
        raise NotImplementedError

    def _spacing(self, frame: int) -> tuple[float, float] | None:
        """Return a pixel's width and height in micrometres, as the file states them."""
        return None

    def _position(self, frame: int) -> Position:
        return Position(frame)

    def _affine(self, frame: int) -> np.ndarray | None:
        return None

    def _curve(self, frame: int) -> Curve | None:
        return None


def channel_index(channel: int | str, labels: Sequence[str]) -> int:
    """Find a channel by its number from 0, or by its name in any letter case."""
    keys = [*map(str, range(len(labels))), *(label.casefold() for label in labels)]
    if (key := str(channel).strip().casefold()) not in keys:
        listed = ", ".join(label if label == str(at) else f"{at} ({label})" for at, label in enumerate(labels))
        choice = f"Choose from {listed}." if len(labels) > 1 else f"Its only channel is {listed}."
        raise Unreadable(f"it has no channel {channel}. {choice}")
    return keys.index(key) % len(labels)


def _check_index(what: str, index: int, count: int) -> None:
    if not 0 <= index < count:
        choice = f"Choose from 0 to {count - 1}." if count > 1 else f"Its only {what} is 0."
        raise Unreadable(f"it has no {what} {index}. {choice}")
