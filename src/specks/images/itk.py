"""MetaImage and NRRD, through SimpleITK."""

import math
import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import SimpleITK

from specks.images.limits import Unreadable
from specks.images.source import MICROMETRES
from specks.images.volume import Volume

_HEADER_BYTES = 2**16
_DATA_FILE = "ElementDataFile|data ?file"


class Itk(Volume):
    def __init__(self, path: Path, file: BinaryIO, plugin: str) -> None:
        super().__init__(path, file)
        self._text = file.read(_HEADER_BYTES).decode(errors="replace")
        self._data = self._data_file()
        reader = self._reader = SimpleITK.ImageFileReader()
        reader.SetImageIO(f"{plugin}ImageIO")
        reader.SetFileName(str(path))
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
        named = re.search('"(.+?)"', self._field("(?:space )?units") or "")
        unit = MICROMETRES.get(named[1] if named else "", 1e3) / 1e3
        count, steps = len(self._shape), np.array(reader.GetSpacing()) * unit
        voxel = to_patient = None
        # Without one of these fields, ITK assumes 1 mm.
        if self._field("ElementSpacing|ElementSize|space directions|spacings") is not None:
            voxel, axes = tuple(steps[:2]), np.reshape(reader.GetDirection(), (count, count)) * steps
            to_patient = np.column_stack([axes[:3, :3], np.array(reader.GetOrigin()[:3]) * unit]) if count > 2 else None
        self._set_geometry(self._shape, voxel, to_patient)
        # ITK answers a MetaImage that is short or damaged with a printed line and arbitrary voxels.
        self._is_meta = plugin == "Meta"
        self._is_raw = self._is_meta and (self._field("CompressedData") or "").lower() != "true"
        self._bytes = self.frames * self.width * self.height * self.channels * self.dtype.itemsize
        if self._is_raw and self._data and (size := self._data.stat().st_size) < self._bytes:
            raise ValueError(f"{self._data.name} has {size:,} of {self._bytes:,} bytes")

    def _field(self, pattern: str) -> str | None:
        found = re.search(rf"^\s*(?:{pattern})\s*[=:]\s*(.*?)\s*$", self._text, re.MULTILINE)
        return found[1] if found else None

    def _data_file(self) -> Path | None:
        """Return the file that holds the voxels, or None if they lie in several."""
        name = self._field(_DATA_FILE) or "LOCAL"
        if name.upper().startswith("LIST") or "%" in name:
            return None
        if not (path := self.path if name.upper() == "LOCAL" else self.path.parent / name).is_file():
            raise Unreadable(f"its voxels are in {name}, which is missing. Put that file beside it.")
        return path

    @cached_property
    def _voxels(self) -> np.ndarray:
        if self._is_raw or not self._is_meta or self._data is None:
            return SimpleITK.GetArrayFromImage(self._reader.Execute())
        data = self._data.read_bytes()
        start = data.index(b"\n", data.index(b"ElementDataFile")) + 1 if self._data == self.path else 0
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        values = inflater.decompress(memoryview(data)[start:], self._bytes + 1)
        if not inflater.eof:
            raise ValueError("its compressed voxels do not end where they should")
        is_big = (self._field("(?:BinaryData|Element)ByteOrderMSB") or "").lower() == "true"
        return np.frombuffer(values, self.dtype.newbyteorder(">" if is_big else "<"))

    def _slice(self, frame: int) -> np.ndarray:
        shape = *self._shape[1::-1], self._reader.GetNumberOfComponents()
        if not self._is_raw or len(self._shape) != 3:
            return self._voxels.reshape(math.prod(self._shape[2:]), *shape)[frame]
        self._reader.SetExtractIndex([0, 0, frame])
        self._reader.SetExtractSize([*self._shape[:2], 1])
        return SimpleITK.GetArrayFromImage(self._reader.Execute()).reshape(shape)
