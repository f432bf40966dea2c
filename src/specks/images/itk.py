"""MetaImage and NRRD, through SimpleITK."""

import re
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
        super().__init__(path)
        with file:
            self._text = file.read(_HEADER_BYTES).decode(errors="replace")
        self._data = self._data_file()
        reader = self._reader()
        reader.ReadImageInformation()
        self._shape = reader.GetSize()
        self.channels = reader.GetNumberOfComponents()
        self.dtype = SimpleITK.GetArrayFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
        if self.dtype.kind not in "uif":
            raise Unreadable("its voxels are complex numbers. Export their magnitude.")
        self.modality = {"MET_MOD_CT": "CT", "MET_MOD_MR": "MR"}.get(self._field("Modality") or "")
        if self._field(self.spacing_keys) is None:
            self._lay_out(self._shape, None, None)
            return
        unit = _MILLIMETRES.get(next(iter(re.findall('"(.+?)"', self._field("(?:space )?units") or "")), ""), 1.0)
        count, steps = len(self._shape), np.array(reader.GetSpacing()) * unit
        to_patient = None
        if count > 2:
            axes = np.reshape(reader.GetDirection(), (count, count)) * steps
            to_patient = np.column_stack([axes[:3, :3], np.array(reader.GetOrigin()[:3]) * unit])
        self._lay_out(self._shape, (steps[0], steps[1]), to_patient)

    def close(self) -> None:
        super().close()
        self.__dict__.pop("_voxels", None)

    def _field(self, pattern: str) -> str | None:
        found = re.search(rf"^\s*(?:{pattern})\s*[=:]\s*(.*?)\s*$", self._text, re.MULTILINE)
        return found[1] if found else None

    def _data_file(self) -> Path | None:
        """The one separate file that holds the voxels, if the header names such."""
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
        needed = self.frames * self.width * self.height * self.channels * self.dtype.itemsize
        if self._is_raw and (self._data or self._field(self.data_key) == "LOCAL"):
            holder = self._data or path
            if holder.stat().st_size < needed:
                raise ValueError(f"{holder.name} has {holder.stat().st_size:,} of {needed:,} bytes")

    def _slice(self, frame: int) -> np.ndarray:
        if not self._is_raw or len(self._shape) != 3:
            return super()._slice(frame)
        reader = self._reader()
        reader.SetExtractIndex([0, 0, frame])
        reader.SetExtractSize([*self._shape[:2], 1])
        return self._as_frames(reader.Execute())[0]
