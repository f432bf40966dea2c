"""Decode DICOM frames, with decoders that raise on damaged data rather than crash."""

import struct
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import convert_color_space, get_decoder, pixel_array

from specks.images.limits import Unreadable

_OTHER_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
"""pydicom's decoders for these are GPL, lack wheels, or are GDCM, which aborts the process on a damaged file."""
_PLUGINS = {uid.JPEGBaseline8Bit: "pillow", **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg")}


def stored_frame(dataset: Any, frame: int) -> np.ndarray:
    """Return a frame's grey values, palette indices or RGB."""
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
        _check_jpeg2000_size(dataset, _encoded(dataset, frame))
    return pixel_array(dataset, index=frame, decoding_plugin=plugin)


def _encoded(dataset: Any, frame: int) -> bytes:
    offsets = None
    if dataset.get("ExtendedOffsetTable"):
        offsets = dataset.ExtendedOffsetTable, dataset.ExtendedOffsetTableLengths
    count = int(dataset.get("NumberOfFrames") or 1)
    return get_frame(dataset.PixelData, frame, number_of_frames=count, extended_offsets=offsets)


def _check_jpeg2000_size(dataset: Any, data: bytes) -> None:
    """Refuse a stream of another size than the header's, since the decoder would allocate whatever it claims."""
    right, bottom, left, top = struct.unpack_from(">4I", data, data.index(b"\xff\x4f\xff\x51") + 8)
    if (right - left, bottom - top) != (dataset.Columns, dataset.Rows):
        raise ValueError("its pixels are not of the size that its header gives")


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
