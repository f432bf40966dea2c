"""Pixel size and bit depth from what microscopes and scanners write into a TIFF. A resolution in dpi is neither."""

import re
from typing import Any

from defusedxml.ElementTree import fromstring

Spacing = tuple[float, float] | None

_MICROMETRES = {"pm": 1e-6, "å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", r"\u00b5m", "micron", "microns", "micrometer"), 1.0
)
_CENTIMETRE = 3
_LSM_12_BITS = 2


def describe(tiff: Any, stack: Any) -> tuple[Spacing, int | None]:
    """Return a pixel's width and height in micrometres, and the bits in use."""
    page = stack.keyframe
    top = page.tags.valueof("MaxSampleValue")
    top = max(top) if isinstance(top, tuple) else top
    # Some writers record the brightest pixel there, which says nothing of the camera.
    bits = top.bit_length() if isinstance(top, int) and top > 255 and top & (top + 1) == 0 else page.bitspersample
    if tiff.is_ome:
        spacing, stated = _ome(tiff.ome_metadata, tiff.series.index(stack))
        return spacing, stated if stated and stated < 16 else bits
    if stack.kind == "lsm":
        info = tiff.lsm_metadata
        return (info["VoxelSizeX"] * 1e6, info["VoxelSizeY"] * 1e6), 12 if info["DataType"] == _LSM_12_BITS else bits
    if stack.kind == "stk":
        return _stk(tiff.stk_metadata), bits
    if stack.kind == "scn":
        view = _scn_image(tiff, stack)[1]
        return (view["sizeX"] / page.imagewidth / 1e3, view["sizeY"] / page.imagelength / 1e3), bits
    if tiff.is_imagej:
        # ImageJ turns a scan's dpi into inches, and at times centimetres, that nobody measured.
        unit = str(tiff.imagej_metadata.get("unit", "")).lower()
        return (_from_resolution(page, _MICROMETRES.get(unit)) if unit != "cm" else None), bits
    if found := re.match(r"(?s)Aperio .*?\|\s*MPP\s*=\s*(\d+(?:[.,]\d+)?)", tiff.pages.first.description):
        size = float(found[1].replace(",", "."))
        return (size, size), bits
    is_slide = stack.kind in ("ndpi", "qpi") or (page.is_tiled and stack.is_pyramidal)
    if is_slide and page.tags.valueof("ResolutionUnit") == _CENTIMETRE:
        spacing = _from_resolution(page, _MICROMETRES["cm"])
        # Slide converters write 96 dpi, or a pixel a millimetre, when they do not know.
        return (spacing if spacing and max(spacing) < 10 else None), bits
    return None, bits


def is_scn_overview(tiff: Any, stack: Any) -> bool:
    """Return whether a series of a Leica SCN file is the photograph of the whole glass slide."""
    collection, view = _scn_image(tiff, stack)
    return all(view[key] == int(collection.get(key)) for key in ("sizeX", "sizeY"))


def _scn_image(tiff: Any, stack: Any) -> tuple[Any, dict[str, int]]:
    """Return the XML of a Leica slide, and the size on it of one series, in nanometres."""
    collection = fromstring(tiff.pages.first.description).find("{*}collection")
    image = next(
        image
        for image in collection.iterfind("{*}image")
        if image.find(f"{{*}}pixels/{{*}}dimension[@ifd='{stack.keyframe.index}']") is not None
    )
    view = image.find("{*}view")
    return collection, {key: int(view.get(key)) for key in ("sizeX", "sizeY")}


def _stk(metadata: dict[str, Any]) -> Spacing:
    unit = _MICROMETRES.get(str(metadata.get("CalibrationUnits")).lower())
    if not (unit and metadata.get("SpatialCalibration")):
        return None
    return metadata.get("XCalibration", 0) * unit, metadata.get("YCalibration", 0) * unit


def _ome(xml: str, index: int) -> tuple[Spacing, int | None]:
    images = fromstring(xml).findall("{*}Image/{*}Pixels")
    if not images:
        return None, None
    pixels = images[min(index, len(images) - 1)]
    across, down = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _MICROMETRES.get(pixels.get(f"PhysicalSize{axis}Unit", "um").lower(), 0)
        for axis in "XY"
    )
    return (across, down or across) if across else None, int(pixels.get("SignificantBits", 0))


def _from_resolution(page: Any, unit: float | None) -> Spacing:
    across, down = (page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
    if not (unit and across[0] and down[0]):
        return None
    return unit * across[1] / across[0], unit * down[1] / down[0]
