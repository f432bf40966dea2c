"""DICOM: single and multi-frame, grey and colour, compressed or not."""

import hashlib
import struct
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, apply_modality_lut, convert_color_space, get_decoder, pixel_array

from specks.images.dicom_metadata import acquisition, affine, numbers, per_frame, positions, spacing, voi_curve
from specks.images.limits import MAX_FRAMES, Unreadable, check_count, check_pixels
from specks.images.positions import Position
from specks.images.source import Curve, Source

_OTHER_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
"""pydicom's decoders for these are GPL, lack wheels, or are GDCM, which aborts the process on a damaged file."""
_PLUGINS = {uid.JPEGBaseline8Bit: "pillow", **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg")}

# pydicom warns of every untidy header, and quotes values that may name a patient.
warnings.filterwarnings("ignore", module="pydicom")


class Dicom(Source):
    length_unit = 1e3

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        header = self._header = self._dataset(stop_before_pixels=True)
        if "Rows" not in header or "Columns" not in header:
            raise Unreadable(
                "the DICOM file holds no picture: it is a report, a plan or the like, or is cut short. "
                "Move it out of the input, or copy it again."
            )
        self.width, self.height = int(header.Columns), int(header.Rows)
        check_pixels(self.width, self.height)
        self.frames = int(header.get("NumberOfFrames") or 1)
        check_count(self.frames, MAX_FRAMES, "frames")
        if header.get("SOPClassUID") == uid.VLWholeSlideMicroscopyImageStorage:
            raise Unreadable(
                "it is part of a whole-slide DICOM, whose tiles and levels would each be counted as an image. "
                "Export the slide as a pyramidal OME-TIFF."
            )
        self._photometric = header.PhotometricInterpretation
        self.from_scanner = self._photometric.startswith("MONOCHROME")
        self.channels = 1 if self.from_scanner else 3
        self.inverted = self._photometric == "MONOCHROME1"
        self._read_type()
        self.modality = str(header.get("Modality") or "") or None
        self.series = str(header.get("SeriesInstanceUID") or "") or None
        self.patient = str(header.get("PatientID") or "") or None
        if reference := header.get("FrameOfReferenceUID") or self.series:
            # Some anonymisers give every patient the same UID.
            self.frame_of_reference = hashlib.sha256(f"{reference} {self.patient}".encode()).hexdigest()[:16]
        if (study := header.get("StudyInstanceUID")) or self.patient:
            self.study = hashlib.sha256(f"{study} {self.patient}".encode()).hexdigest()[:16]
        self.acquisition = acquisition(header, 0)
        self._positions = positions(header, self.frames) if self.frames > 1 else [Position(0)]
        self.is_volume = any(position.z for position in self._positions)

    def _read_type(self) -> None:
        header = self._header
        if self._photometric == "PALETTE COLOR":
            return
        if "BitsStored" not in header or self._is_rescaled(0):
            self.dtype = np.dtype(np.float32)
            return
        signed = header.PixelRepresentation == 1
        self.dtype = np.dtype(f"{'i' if signed else 'u'}{max(1, header.BitsAllocated // 8)}")
        if self.dtype == np.uint16 and (header.BitsStored < 16 or self.channels == 3):
            self.bits = int(header.BitsStored)

    def _dataset(self, *, stop_before_pixels: bool) -> Any:
        self._file.seek(0)
        dataset = pydicom.dcmread(self._file, stop_before_pixels=stop_before_pixels, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        return dataset

    @cached_property
    def _whole(self) -> Any:
        return self._dataset(stop_before_pixels=False)

    def _rescale(self, frame: int) -> tuple[float, float]:
        item = per_frame(self._header, frame, "PixelValueTransformationSequence")
        return (*numbers(item, "RescaleSlope"), 1.0)[0] or 1.0, (*numbers(item, "RescaleIntercept"), 0.0)[0]

    def _is_rescaled(self, frame: int) -> bool:
        return self.from_scanner and (bool(self._header.get("ModalityLUTSequence")) or self._rescale(frame) != (1, 0))

    def _decode(self, frame: int, level: int) -> np.ndarray:
        dataset = self._whole
        pixels = _stored_frame(dataset, frame)
        if self._photometric == "PALETTE COLOR":
            palette = apply_color_lut(np.arange(256**pixels.itemsize, dtype=pixels.dtype), dataset)[:, :3]
            return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[pixels]
        if not self._is_rescaled(frame):
            return pixels
        if dataset.get("ModalityLUTSequence"):
            return apply_modality_lut(pixels, dataset).astype(np.float32)
        slope, intercept = self._rescale(frame)
        return (pixels * slope + intercept).astype(np.float32)

    def _spacing(self, frame: int) -> tuple[float, float] | None:
        return spacing(self._header, frame)

    def _position(self, frame: int) -> Position:
        return self._positions[frame]

    def _affine(self, frame: int) -> np.ndarray | None:
        return affine(self._header, frame)

    def _curve(self, frame: int) -> Curve | None:
        return voi_curve(self._header, frame) if self.from_scanner else None


def _stored_frame(dataset: Any, frame: int) -> np.ndarray:
    """Return a frame's grey values, palette indices or RGB, by a decoder that does not crash on damaged data."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in _OTHER_JPEG:
        return _other_jpeg(dataset, _encoded(dataset, frame))
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise Unreadable(f"specks does not read its compression, {syntax.name}. Export it uncompressed.") from None
    plugin = _PLUGINS.get(syntax, "")
    if plugin and plugin not in decoder.available_plugins:
        raise Unreadable(f"{syntax.name} needs {plugin}, of the 'medical' extra. Install that extra.")
    if syntax in uid.JPEG2000TransferSyntaxes:
        data = _encoded(dataset, frame)
        right, bottom, left, top = struct.unpack_from(">4I", data, data.index(b"\xff\x4f\xff\x51") + 8)
        if (right - left, bottom - top) != (dataset.Columns, dataset.Rows):  # The decoder would allocate any size.
            raise ValueError("its pixels are not of the size that its header gives")
    return pixel_array(dataset, index=frame, decoding_plugin=plugin)


def _encoded(dataset: Any, frame: int) -> bytes:
    offsets = None
    if dataset.get("ExtendedOffsetTable"):
        offsets = dataset.ExtendedOffsetTable, dataset.ExtendedOffsetTableLengths
    count = int(dataset.get("NumberOfFrames") or 1)
    return get_frame(dataset.PixelData, frame, number_of_frames=count, extended_offsets=offsets)


def _other_jpeg(dataset: Any, data: bytes) -> np.ndarray:
    from imagecodecs import jpeg8_decode, jpegls_decode

    if b"\xff\xd9" not in data:
        raise ValueError("its JPEG stream has no end")
    # A buffer of the header's size stops a stream that claims a larger one.
    room: Any = bytearray(dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * 2)
    # Equal spaces mean no conversion: the DICOM header, not the stream, says what the samples are.
    space = "RGB" if dataset.SamplesPerPixel == 3 else None
    if dataset.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes:
        pixels = jpegls_decode(data, out=room)
    else:
        pixels = jpeg8_decode(data, colorspace=space, outcolorspace=space, out=room)
    if dataset.PhotometricInterpretation.startswith("YBR"):
        return convert_color_space(pixels, "YBR_FULL", "RGB")
    spare = dataset.BitsAllocated - dataset.BitsStored
    kind = "i" if dataset.PixelRepresentation else "u"
    return pixels.astype(f"{kind}{dataset.BitsAllocated // 8}") << spare >> spare
