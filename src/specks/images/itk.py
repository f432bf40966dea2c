"""MetaImage and NRRD, through SimpleITK."""

import math
import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import SimpleITK

from specks.images.limits import Unreadable
from specks.images.volume import Volume

_HEADER_BYTES = 2**16
_MILLIMETRES = {"m": 1e3, "cm": 10.0, "um": 1e-3, "\N{MICRO SIGN}m": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6}


class _Itk(Volume):
    io: str
    data_key: str
    spacing_keys: str
    """A pattern for the header fields without which ITK would assume 1 mm."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        self._text = file.read(_HEADER_BYTES).decode(errors="replace")
        self._data = self._data_file()
        reader = self._reader()
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:
            raise ValueError("its header cannot be parsed") from error
        if not all(reader.GetSpacing()):
            raise Unreadable("its header gives a spacing of 0. Correct it, with decimal points, or remove that line.")
        self._shape = reader.GetSize()
        self.channels = reader.GetNumberOfComponents()
        self.dtype = SimpleITK.GetArrayFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
        if self.dtype.kind not in "uif":
            raise Unreadable("its voxels are complex numbers. Export their magnitude.")
        self.modality = {"MET_MOD_CT": "CT", "MET_MOD_MR": "MR"}.get(self._field("Modality") or "")
        if self._field(self.spacing_keys) is None:
            self._set_geometry(self._shape, None, None)
            return
        unit = _MILLIMETRES.get(next(iter(re.findall('"(.+?)"', self._field("(?:space )?units") or "")), ""), 1.0)
        count, steps = len(self._shape), np.array(reader.GetSpacing()) * unit
        to_patient = None
        if count > 2:
            axes = np.reshape(reader.GetDirection(), (count, count)) * steps
            to_patient = np.column_stack([axes[:3, :3], np.array(reader.GetOrigin()[:3]) * unit])
        self._set_geometry(self._shape, (steps[0], steps[1]), to_patient)

    def _field(self, pattern: str) -> str | None:
        found = re.search(rf"^\s*(?:{pattern})\s*[=:]\s*(.*?)\s*$", self._text, re.MULTILINE)
        return found[1] if found else None

    def _data_file(self) -> Path | None:
        """Return the one separate file that holds the voxels, if the header names such."""
        name = self._field(self.data_key)
        if name is None or name.upper().startswith(("LOCAL", "LIST")) or "%" in name:
            return None
        if not (path := self.path.parent / name).is_file():
            raise Unreadable(f"its voxels are in {name}, which is missing. Put that file beside it.")
        return path

    def _reader(self) -> Any:
        reader = SimpleITK.ImageFileReader()
        reader.SetImageIO(self.io)
        reader.SetFileName(str(self.path))
        return reader

    @cached_property
    def _voxels(self) -> np.ndarray:
        return self._as_frames(self._reader().Execute())

    def _as_frames(self, image: Any) -> np.ndarray:
        return SimpleITK.GetArrayFromImage(image).reshape(
            -1, *self._shape[1::-1], image.GetNumberOfComponentsPerPixel()
        )

    def _slice(self, frame: int) -> np.ndarray:
        return self._voxels[frame]


class Nrrd(_Itk):
    io = "NrrdImageIO"
    spacing_keys = "space directions|spacings"
    data_key = "data ?file"


class MetaImage(_Itk):
    io = "MetaImageIO"
    spacing_keys = "ElementSpacing|ElementSize"
    data_key = "ElementDataFile"

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        self._is_raw = (self._field("CompressedData") or "").lower() != "true"
        self._bytes = self.frames * self.width * self.height * self.channels * self.dtype.itemsize
        self._holder = path if self._field(self.data_key) == "LOCAL" else self._data
        if self._is_raw and self._holder and (size := self._holder.stat().st_size) < self._bytes:
            raise ValueError(f"{self._holder.name} has {size:,} of {self._bytes:,} bytes")

    @cached_property
    def _voxels(self) -> np.ndarray:
        if self._is_raw or self._holder is None:
            return super()._voxels
        # ITK answers damaged compressed data with a printed line and arbitrary voxels.
        data = self._holder.read_bytes()
        start = 0 if self._data else data.index(b"\n", data.index(self.data_key.encode())) + 1
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        values = inflater.decompress(memoryview(data)[start:], self._bytes + 1)
        if not inflater.eof:
            raise ValueError("its compressed voxels do not end where they should")
        is_big = (self._field("(?:BinaryData|Element)ByteOrderMSB") or "").lower() == "true"
        voxels = np.frombuffer(values, self.dtype.newbyteorder(">" if is_big else "<"))
        return voxels.reshape(math.prod(self._shape[2:]), *self._shape[1::-1], -1)

    def _slice(self, frame: int) -> np.ndarray:
        if not self._is_raw or len(self._shape) != 3:
            return super()._slice(frame)
        reader = self._reader()
        reader.SetExtractIndex([0, 0, frame])
        reader.SetExtractSize([*self._shape[:2], 1])
        return self._as_frames(reader.Execute())[0]
