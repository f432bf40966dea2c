"""Open an image with the reader that its content calls for."""

import os
import re
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from specks.core.errors import SpecksError, require_extra
from specks.images.limits import MAX_BYTES, Unreadable, check_count
from specks.images.source import Source, naming

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image

ImageLike: TypeAlias = "Path | str | np.ndarray | Image"

HEAD_BYTES = 4096
"""How much of a file is read to tell its kind."""
DICOM_SIGNATURE = (
    rb".{128}DICM|\x02\x00[\x00-\x02]\x00(?:UL|OB|UI)|\x08\x00[\x00-\x18]\x00(?:UL|CS|UI|DA|[\x00-\x40]\x00\x00\x00)"
)
_HEIC_SIGNATURE = rb"....ftyp(?:he[iv][cxms]|m[is]f1)"
"""Every HEIC decoder that pip can install either has a known memory-safety flaw or comes with GPL code."""
_READERS = (
    # First, because a DICOM's preamble may hold another format's signature.
    (DICOM_SIGNATURE, "dicom.Dicom", ("medical", "pydicom")),
    (rb"\xff\xd8\xff", "raster.Jpeg:Jpeg", ()),
    (rb"\x89PNG", "raster.Png:Png", ()),
    (rb"II[*+]\x00|MM\x00[*+]", "tiff.Tiff", ()),
    (rb"P[1-6f]\s", "raster.Netpbm:Ppm", ()),
    (rb"BM", "raster.Raster:Bmp", ()),
    (rb"GIF8", "raster.Raster:Gif", ()),
    (rb"RIFF....WEBP", "raster.Raster:WebP", ()),
    (rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51", "raster.Raster:Jpeg2K", ()),
    (rb"....ftyp.{0,24}avi[fs]", "raster.Raster:Avif", ()),
    (rb"RIFF....AVI |....(?:ftyp(?!he[iv][cxms]|m[is]f1|crx )|moov|mdat|wide)", "video.Video", ()),
    (rb"\xff\x0a|\x00\x00\x00\x0cJXL ", "jpegxl.JpegXl", ()),
    (rb"ZISRAWFILE", "czi.Czi", ("microscopy", "czifile")),
    (rb"\xda\xce\xbe\x0a", "nd2.Nd2", ("microscopy", "nd2")),
    (rb"\x70\x00\x00\x00....\x2a", "lif.Lif", ("microscopy", "liffile")),
    (rb"\x1f\x8b|.{344}n\+1|....n\+2", "nifti.Nifti", ("medical", "nibabel")),
    (rb"NRRD", "itk.Itk:Nrrd", ("medical", "SimpleITK")),
    (rb"(?:.*\n)?\s*(?:ObjectType|NDims)\s*=", "itk.Itk:Meta", ("medical", "SimpleITK")),
)
"""A file's first bytes, its reader with any plugin of its library, and any extra and module that the reader needs."""

DICOM_SUFFIXES = (".dcm", ".dicom", ".dic", ".ima")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".ndpi", ".scn", ".qptiff", ".lsm", ".stk")
_READ_IN_PARTS = ("tiff", "czi", "nd2", "lif", "video")
RASTER_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".jp2", ".j2k", ".pgm", ".ppm")
_VIDEO_SUFFIXES = (".mkv", ".mpg", ".wmv", ".webm")
_EXPORT = "Export it as TIFF, OME-TIFF or PNG, or move it out of the input if it is not an image."


def stated_suffix(path: Path) -> str:
    """Return a file's suffix in lower case, or nothing where its name ends in a number or a UID."""
    return path.suffix.lower() if re.fullmatch(r"\.\d*[a-zA-Z]\w{0,9}", path.suffix) else ""


def open_image(image: ImageLike, channel: int | str | None = None, plane: int | None = None) -> Source:
    """Open a file and read its header, or wrap a NumPy array or a Pillow image.

    `channel` and `plane` count from 0, and a channel may be named. With a `plane`, that is the source's only frame.
    """
    if isinstance(image, str | os.PathLike):
        return _open_file(Path(image), channel, plane)
    from specks.images.arrays import ArraySource

    with naming(name := Path("The image")):
        source = ArraySource(name, image)
        source.select(channel, plane)
        return source


def _open_file(path: Path, channel: int | str | None, plane: int | None) -> Source:
    with naming(path), ExitStack() as undo:
        suffix = stated_suffix(path)
        if suffix in (*_VIDEO_SUFFIXES, ".mrxs", ".zarr"):
            remedy = "Export the video as AVI, MP4 or MOV." if suffix in _VIDEO_SUFFIXES else _EXPORT
            raise Unreadable(f"specks does not read {suffix} files. {remedy}")
        file = undo.enter_context(path.open("rb"))
        module, name, *plugin = re.split("[.:]", _reader(file.read(HEAD_BYTES)))
        # Raw photographs and several scanners' formats are TIFFs that show a preview, or tiles yet to be stitched.
        if module == "tiff" and suffix not in ("", *TIFF_SUFFIXES, *RASTER_SUFFIXES, *DICOM_SUFFIXES):
            raise Unreadable(f"specks does not read {suffix} files. {_EXPORT}")
        if suffix == ".nd2" and module == "raster":
            raise Unreadable(f"specks does not read the old ND2 format, which is based on JPEG 2000. {_EXPORT}")
        if module not in _READ_IN_PARTS:
            check_count(os.fstat(file.fileno()).st_size, MAX_BYTES, "bytes")
        file.seek(0)
        reader = getattr(import_module(f"specks.images.{module}"), name)
        source: Source = undo.enter_context(reader(path, file, *plugin))
        source.select(channel, plane)
        undo.pop_all()
        return source


def _reader(head: bytes) -> str:
    if not head:
        raise Unreadable("the file is empty. Copy or export it again.")
    for signature, reader, needs in _READERS:
        if re.match(signature, head, re.DOTALL):
            try:
                if needs:
                    require_extra(needs[0], "reading it", needs[1])
            except SpecksError as error:
                raise Unreadable(str(error)) from error
            return reader
    if re.match(_HEIC_SIGNATURE, head, re.DOTALL):
        raise Unreadable(
            "it is a HEIC photograph, which specks does not read. Export it as JPEG or PNG: with File > Export in "
            "Preview on a Mac, or Save as in Photos on Windows. To make an iPhone take JPEGs, choose Settings > "
            "Camera > Formats > Most Compatible."
        )
    raise Unreadable(f"it is not an image in a format that specks reads. {_EXPORT}")
