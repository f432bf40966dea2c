"""The base class of volume formats: slices in radiological orientation, with patient coordinates."""

import math

import numpy as np

from specks.images.limits import MAX_BYTES, Unreadable, check_count, check_pixels
from specks.images.orientation import STEPS, upright, viewer_matrix, viewer_size
from specks.images.positions import Position
from specks.images.source import Source

_SCREEN_AXES = (((0, 1, 0), (0, 0, -1)), ((1, 0, 0), (0, 0, -1)), ((1, 0, 0), (0, 1, 0)))
"""The LPS directions of screen right and screen down, for sagittal, coronal and axial slices."""


class Volume(Source):
    """Frames run along the third stored axis, and then through time. A reader supplies `_slice`."""

    length_unit = 1e3

    def _set_geometry(
        self, shape: tuple[int, ...], voxel: tuple[float, float] | None, to_patient: np.ndarray | None
    ) -> None:
        """Set the geometry. `voxel` is in mm along the first two axes; `to_patient` (3x4) maps an index to LPS mm."""
        if len(shape) < 2:
            raise Unreadable("it holds a line of values, not a picture. Move it out of the input.")
        check_pixels(*shape[:2])
        check_count(math.prod(shape) * self.channels * self.dtype.itemsize, MAX_BYTES, "bytes of voxels")
        if min(shape) < 1:
            raise ValueError("its header gives it no slices")
        self._stored_size = shape[0], shape[1]
        self._slices = shape[2] if len(shape) > 2 else 1
        self.frames, self.is_volume = math.prod(shape[2:]), self._slices > 1
        self.from_scanner = self.channels == 1
        if to_patient is not None and not np.linalg.norm(np.cross(*to_patient[:, :2].T)) > 0:
            to_patient = None
        self._to_patient = to_patient
        self._turn = 1 if to_patient is None or len(shape) == 2 else _turn(to_patient)
        self.width, self.height = viewer_size(self._turn, *self._stored_size)
        self._voxel = voxel[::-1] if voxel and STEPS[self._turn][0] else voxel

    def _spacing(self, frame: int) -> tuple[float, float] | None:
        return self._voxel and (float(self._voxel[0]) * 1e3, float(self._voxel[1]) * 1e3)

    def _slice(self, frame: int) -> np.ndarray:
        """Return a slice with the first stored axis running across."""
        raise NotImplementedError

    def _decode(self, frame: int, level: int) -> np.ndarray:
        return upright(self._slice(frame), self._turn)

    def _position(self, frame: int) -> Position:
        return Position(0, frame % self._slices, frame // self._slices)

    def _affine(self, frame: int) -> np.ndarray | None:
        if self._to_patient is None:
            return None
        to_index = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, frame % self._slices], [0, 0, 1]])
        return self._to_patient @ to_index @ np.linalg.inv(viewer_matrix(self._turn, *self._stored_size))


def _turn(to_patient: np.ndarray) -> int:
    """Return the EXIF orientation that brings a stored slice nearest to the usual view of its plane."""
    axes = to_patient[:, :2] / np.linalg.norm(to_patient[:, :2], axis=0)
    wanted = np.array(_SCREEN_AXES[np.abs(np.cross(*axes.T)).argmax()])
    return max(STEPS, key=lambda turn: np.trace(wanted @ axes @ viewer_matrix(turn, 1, 1)[:2, :2].T))
