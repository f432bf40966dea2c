"""What microscopes and scanners write into a TIFF about its pixels. A plain resolution in dpi is no pixel size."""

import re
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

from defusedxml.ElementTree import fromstring
from tifffile import RESUNIT

from specks.images.source import MICROMETRES
from specks.images.stacks import Hyperstack

Spacing = tuple[float, float] | None

_LSM_12_BITS = 2
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "hour": 3600}


def describe(tiff: Any, series: Any, stack: Hyperstack) -> Hyperstack:
    """Add to a stack the pixel size, bit depth and channel names that the file states, outside any OME-XML."""
    page, spacing = series.keyframe, None
    top = page.tags.valueof("MaxSampleValue")
    top = max(top) if isinstance(top, tuple) else top
    # Some writers record the brightest pixel there, which says nothing of the camera.
    bits = top.bit_length() if isinstance(top, int) and top > 255 and top & (top + 1) == 0 else page.bitspersample
    names = []
    if series.kind == "lsm":
        info = tiff.lsm_metadata
        spacing = info["VoxelSizeX"] * 1e6, info["VoxelSizeY"] * 1e6
        bits = 12 if info["DataType"] == _LSM_12_BITS else bits
        names = (info.get("ChannelColors") or {}).get("ColorNames", [])
    elif series.kind == "stk":
        spacing = _stk(tiff.stk_metadata)
    elif series.kind == "scn":
        view = _scn_image(tiff, series)[1]
        spacing = view["sizeX"] / page.imagewidth / 1e3, view["sizeY"] / page.imagelength / 1e3
    elif tiff.is_imagej:
        spacing = _from_resolution(page, imagej_unit(tiff))
        # Its `fps` is only the speed at which ImageJ plays the stack.
        unit = _SECONDS.get(tiff.imagej_metadata.get("tunit", "sec"), 0)
        stack = replace(stack, interval=float(tiff.imagej_metadata.get("finterval", 0)) * unit)
        labels = tiff.imagej_metadata.get("Labels")
        names = labels[: tiff.imagej_metadata.get("channels", 0)] if isinstance(labels, list) else []
        names = [name for name in names if not re.match(r"c:\d+/", name)]  # Bio-Formats writes only the place.
    elif found := re.match(r"(?s)Aperio .*?\|\s*MPP\s*=\s*(\d+(?:[.,]\d+)?)", tiff.pages.first.description):
        spacing = (float(found[1].replace(",", ".")),) * 2
    elif series.kind in ("ndpi", "qpi") or (page.is_tiled and series.is_pyramidal):
        spacing = _from_resolution(page, MICROMETRES["cm"] if page.resolutionunit == RESUNIT.CENTIMETER else None)
        # Slide converters write 96 dpi, or a pixel a millimetre, when they do not know.
        spacing = spacing if spacing and max(spacing) < 10 else None
    return replace(stack, spacing=spacing, bits=bits, channel_names=names)


def describe_ome(pixels: Any, stack: Hyperstack, file_name: str) -> Hyperstack:
    """Add to a stack what the `Pixels` element of its OME-XML states."""

    def length(element: Any, name: str) -> float:
        return float(element.get(name, 0)) * MICROMETRES.get(element.get(f"{name}Unit", "um").lower(), 0)

    across, down, depth = (length(pixels, f"PhysicalSize{axis}") for axis in "XYZ")
    stages = {
        int(plane.get("TheT", 0)): (length(plane, "PositionX"), length(plane, "PositionY"))
        for plane in reversed(pixels.findall("{*}Plane[@PositionX][@PositionY]"))
    }
    names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
    # Each file of a set describes the whole set, and may hold only one of its channels.
    files = ((data, data.find("{*}UUID")) for data in pixels.iterfind("{*}TiffData[{*}UUID]"))
    own = {int(data.get("FirstC", 0)) for data, file in files if file.get("FileName") == file_name}
    is_split = len(own) == 1 and len({file.text for file in pixels.iterfind("{*}TiffData/{*}UUID")}) > 1
    bits = int(pixels.get("SignificantBits", 0))
    return replace(
        stack,
        # A size of exactly 1 on every axis is what a writer leaves when it is told nothing.
        spacing=(across, down or across) if across and not across == down == depth == 1 else None,
        bits=bits if 0 < bits < 16 else stack.bits,
        channel_names=names[min(own) : min(own) + 1] if is_split else names,
        stages=[stages[time] for time in takewhile(stages.__contains__, count())],
        stage_axis="T",
        interval=float(pixels.get("TimeIncrement", 0)) * _SECONDS.get(pixels.get("TimeIncrementUnit", "s"), 0),
    )


def imagej_unit(tiff: Any) -> float | None:
    """Return the micrometres in the unit of length that an ImageJ file names."""
    return MICROMETRES.get(str((tiff.imagej_metadata or {}).get("unit", "")).lower())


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
    unit = MICROMETRES.get(str(metadata.get("CalibrationUnits")).lower())
    if not (unit and metadata.get("SpatialCalibration")):
        return None
    return metadata.get("XCalibration", 0) * unit, metadata.get("YCalibration", 0) * unit


def _from_resolution(page: Any, unit: float | None) -> Spacing:
    across, down = (page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
    if not (unit and across[0] and down[0]):
        return None
    # ImageJ's fractions are good to five digits where the unit is large.
    width, height = (float(f"{unit * per / pixels:.{5 if unit > 1e3 else 15}g}") for pixels, per in (across, down))
    return width, height
