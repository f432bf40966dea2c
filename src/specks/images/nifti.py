"""NIfTI-1 and NIfTI-2, plain or gzipped."""

import gzip
import logging
from pathlib import Path
from typing import Any, BinaryIO

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from specks.images.limits import Unreadable
from specks.images.source import MICROMETRES
from specks.images.volume import Volume

_RAS_TO_LPS = np.array([[-1], [-1], [1]])

# nibabel prints each header field that it mends.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL + 1)


class Nifti(Volume):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        stream: Any = gzip.GzipFile(fileobj=file) if file.read(2) == b"\x1f\x8b" else file
        file.seek(0)
        kind: Any = nibabel.Nifti2Image if stream.read(8)[4:7] == b"n+2" else nibabel.Nifti1Image
        stream.seek(0)
        # Unchecked, because the checks would turn a voxel size of 0 into 1.
        header = kind.header_class(stream.read(kind.header_class.sizeof_hdr), check=False)
        stream.seek(0)
        image = kind.from_file_map({"image": nibabel.FileHolder(fileobj=stream)}, mmap=False)
        self._voxels = image.dataobj
        stored = image.get_data_dtype()
        if stored.kind not in "uif" and not stored.names:
            raise Unreadable("its voxels are complex numbers. Export their magnitude.")
        self.channels, self.dtype = (3, np.dtype(np.uint8)) if stored.names else (1, stored.newbyteorder("="))
        if (self._voxels.slope, self._voxels.inter) != (1, 0):
            self.dtype = np.dtype(np.float32)
        unit = MICROMETRES.get(str(nibabel.nifti1.unit_codes.label.get(int(header["xyzt_units"]) & 7)), 0) / 1e3
        to_patient = None
        voxel = np.abs(header["pixdim"][1:3]) * (unit or 1)
        if header["sform_code"] > 0 or (header["qform_code"] > 0 and voxel.all()):
            to_patient = image.affine[:3] * _RAS_TO_LPS * (unit or 1)
            voxel = np.linalg.norm(to_patient[:, :2], axis=0)
        # A size of exactly 1 with no unit is what a writer leaves when it is told nothing.
        known = bool(voxel.all()) and (unit or not (voxel == 1).all())
        self._set_geometry(image.shape, tuple(voxel) if known else None, to_patient if known else None)

    def _slice(self, frame: int) -> np.ndarray:
        index = np.unravel_index(frame, self._voxels.shape[2:], order="F") if self._voxels.ndim > 2 else ()
        values = self._voxels[:, :, *map(int, index)].T
        return structured_to_unstructured(values)[..., :3] if values.dtype.names else values.astype(self.dtype)
