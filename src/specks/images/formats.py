"""Recognise image files, and choose the reader of each from its content."""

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

_HEAD = 352
_DICOM = (
    rb".{128}DICM|\x02\x00[\x00-\x02]\x00(?:UL|OB|UI)|\x08\x00[\x00-\x18]\x00(?:UL|CS|UI|DA|[\x00-\x40]\x00\x00\x00)"
)
_READERS = (
    # First, because a DICOM's preamble may hold another format's signature.
    (_DICOM, "dicom.Dicom", ("pydicom",)),
    (rb"\xff\xd8\xff", "raster.Jpeg", ()),
    (rb"\x89PNG", "raster.Png", ()),
    (rb"II[*+]\x00|MM\x00[*+]", "tiff.Tiff", ()),
    (rb"P[1-6f]\s", "raster.Netpbm", ()),
    (rb"BM", "raster.Bmp", ()),
    (rb"GIF8", "raster.Gif", ()),
    (rb"RIFF....WEBP", "raster.WebP", ()),
    (rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51", "raster.Jpeg2000", ()),
    (rb"\x1f\x8b|.{344}n\+1|....n\+2", "nifti.Nifti", ("nibabel",)),
    (rb"NRRD", "itk.Nrrd", ("SimpleITK",)),
    (rb"(?:.*\n)?\s*(?:ObjectType|NDims)\s*=", "itk.MetaImage", ("SimpleITK",)),
)
"""A file's first bytes, its reader, and what that needs of the `medical` extra."""

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
DICOM_SUFFIXES = (".dcm", ".dicom", ".dic", ".ima")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".svs")
_SUFFIXES = (
    *JPEG_SUFFIXES,
    *DICOM_SUFFIXES,
    *(".png", ".bmp", ".gif", ".webp", ".jp2", ".j2k", ".pgm", ".ppm", ".pbm", ".pnm", ".pfm"),
    *TIFF_SUFFIXES,
    *(".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr"),
)
_FOREIGN_SUFFIXES = (".heic", ".heif", ".avif", ".czi", ".nd2", ".lif", ".oib", ".oir", ".vsi", ".mrxs", ".ndpi")
"""Images that specks cannot read. They fail by name, so that a count never lacks them unnoticed."""
LITTER = ("dicomdir", "thumbs.db", "desktop.ini")


def is_image(path: Path | str) -> bool:
    """Return whether a file is meant as an image. It may still be broken."""
    path = Path(path)
    name = path.name.lower()
    if name.startswith(".") or name in LITTER:
        return False
    return name.endswith(_SUFFIXES + _FOREIGN_SUFFIXES) or is_dicom(path)


def is_dicom(path: Path) -> bool:
    """Return whether a file is DICOM: by suffix, or by content if it has none or is named by a number or a UID."""
    suffix = path.suffix.lower()
    if suffix and not suffix[-1].isdigit():
        return suffix in DICOM_SUFFIXES
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return re.match(_DICOM, file.read(_HEAD), re.DOTALL) is not None
    except OSError:
        return False


def open_image(image: ImageLike, channel: int | None = None, plane: int | None = None) -> Source:
    """Open a file and read its header, or wrap a NumPy array or a Pillow image.

    `channel` and `plane` count from 0. With a `plane`, that is the source's only frame.
    """
    if isinstance(image, str | os.PathLike):
        return _open_file(Path(image), channel, plane)
    from specks.images.arrays import ArraySource

    with naming(name := Path("The image")):
        source = ArraySource(name, image)
        source.select(channel, plane)
        return source


def _open_file(path: Path, channel: int | None, plane: int | None) -> Source:
    with naming(path), ExitStack() as undo:
        if path.suffix.lower() in _FOREIGN_SUFFIXES:
            raise Unreadable(f"specks does not read {path.suffix} files. Export it as TIFF, OME-TIFF or JPEG.")
        file = undo.enter_context(path.open("rb"))
        module, name = _reader(file.read(_HEAD)).split(".")
        if module != "tiff":
            check_count(os.fstat(file.fileno()).st_size, MAX_BYTES, "bytes")
        file.seek(0)
        source: Source = undo.enter_context(getattr(import_module(f"specks.images.{module}"), name)(path, file))
        source.select(channel, plane)
        undo.pop_all()
        return source


def _reader(head: bytes) -> str:
    if not head:
        raise Unreadable("the file is empty. Copy or export it again.")
    for signature, reader, modules in _READERS:
        if re.match(signature, head, re.DOTALL):
            try:
                require_extra("medical", "reading it", *modules)
            except SpecksError as error:
                raise Unreadable(str(error)) from error
            return reader
    raise Unreadable("it is not an image in a format that specks reads. Export it as TIFF, PNG, JPEG or DICOM.")
