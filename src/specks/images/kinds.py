"""Tell images from other files. A file counts as an image unless it is of a kind known not to be one."""

import os
import re
from pathlib import Path

from specks.images.formats import (
    DICOM_SIGNATURE,
    DICOM_SUFFIXES,
    HEAD_BYTES,
    RASTER_SUFFIXES,
    TIFF_SUFFIXES,
    stated_suffix,
)

_NOT_IMAGES = re.compile(
    r"""\.(
        txt|text|md|rst|rtf|pdf|docx?|odt|pptx?|odp|key|pages|tex|bib|cff|html?|css|svg|eml|msg|log|out|err  # documents
        |[ct]sv|tab|xls[xmb]?|ods|numbers|parquet|feather|rds|rdata|pzfx|sav|dta  # tables
        |db|sqlite3?|\w+-(wal|shm|journal)  # databases
        |(geo|nd)?json|jsonl|xml|ya?ml|toml|names|data|list|lst|labels?|scores|roi|annotations  # labels
        |ndpa|qpdata|qpproj  # slide viewers' projects
        |xmp|aae|thm|identifier|lut|icc|icm|lifext|xl[eic]f|nd|ome|meta|metadata|properties  # sidecars
        |md5|sha\d+|dvc|license
        |py|pyc|ipynb|r|rmd|m|ijm|groovy|js|sh|bat|cmd|ps1|exe|dll|jar|inf|ini|cfg|conf|config|cppipe|cpproj  # programs
        |onnx|pth?|safetensors|ckpt|checkpoint|weights|pkl|pickle|joblib  # models
        |zip|tar|tgz|7z|rar|zraw  # archives, and the voxels of a detached header
        |bak|backup|orig|tmp|swp|lock|cache|lnk|url|webloc|wav|mp3|m4a
    )(\.gz)?$ | _seg\.npy$ | ^\. | ~$""",
    re.VERBOSE,
)
_VOXELS = re.compile(r"\.raw(\.gz)?$", re.IGNORECASE)
_SOP_CLASS = re.compile(rb"1\.2\.840\.10008\.(?:5\.1\.4\.1\.1\.([\d.]+)|1\.3\.10)")
_DICOM_NOT_IMAGES = re.compile(rb"(4\.2|9|11|66|67|68|78|88|104|200|481\.([2-9]|1\d|2[0-2]))(\.|$)")
"""Spectra, waveforms, presentation states, segmentations and other derived data, reports, documents and plans."""


def is_image(path: Path | str) -> bool:
    """Return whether a file may be an image. It may still be broken, or of a format that specks does not read."""
    path = Path(path)
    name = path.name.lower()
    if _NOT_IMAGES.search(name):
        return False
    suffix = stated_suffix(path)
    if suffix in (*RASTER_SUFFIXES, *TIFF_SUFFIXES):
        return True
    if _VOXELS.search(name):
        return not _has_header(path)
    head = _head(path)
    if re.match(DICOM_SIGNATURE, head, re.DOTALL):
        sop_class = _SOP_CLASS.search(head)
        return sop_class is None or (sop_class[1] is not None and not _DICOM_NOT_IMAGES.match(sop_class[1]))
    return bool(suffix) or b"\0" in head  # Without a suffix, plain text is a note or a licence.


def is_dicom(path: Path) -> bool:
    """Return whether a file is DICOM: by its suffix or, as scanners name files freely, by its content."""
    suffix = path.suffix.lower()
    if suffix in (*DICOM_SUFFIXES, *RASTER_SUFFIXES, *TIFF_SUFFIXES):
        return suffix in DICOM_SUFFIXES
    return re.match(DICOM_SIGNATURE, _head(path), re.DOTALL) is not None


def _has_header(voxels: Path) -> bool:
    """Return whether a MetaImage or NRRD header beside a file of raw voxels stands for it."""
    if any(voxels.with_name(_VOXELS.sub(suffix, voxels.name)).exists() for suffix in (".mhd", ".nhdr")):
        return True
    headers = (path for path in voxels.parent.iterdir() if path.suffix.lower() in (".mhd", ".nhdr"))
    return any(os.fsencode(voxels.name) in _head(header) for header in headers)


def _head(path: Path) -> bytes:
    """Return a file's first bytes. One that cannot be opened looks binary, so that it goes on to fail by name."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return b"\0"
