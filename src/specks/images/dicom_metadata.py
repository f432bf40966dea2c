"""Geometry and display settings from a DICOM header, at its top level or in an enhanced file's functional groups."""

import math
from typing import Any

import numpy as np
from pydicom.multival import MultiValue

from specks.images.positions import Position, locate, rank_slices
from specks.images.source import Curve

_REPEATS = ("TemporalPositionIndex", "TemporalPositionIdentifier", "TriggerTime", "AcquisitionNumber", "EchoNumbers")
_CENTIMETRES = 3
"""An ultrasound region's code for its unit."""


def per_frame(header: Any, frame: int, sequence: str) -> Any:
    """Return the item that holds a frame's settings of one kind."""
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*own[frame : frame + 1], *(header.get("SharedFunctionalGroupsSequence") or [])):
        if items := group.get(sequence):
            return items[0]
    return header


def numbers(item: Any, keyword: str) -> list[float]:
    """Return an attribute's values, or none where it is absent, empty or not numbers."""
    try:
        value = item.get(keyword)
        values = [float(each) for each in (value if isinstance(value, MultiValue | list) else [value])]
    except (TypeError, ValueError):
        return []
    return values if all(map(math.isfinite, values)) else []


def spacing(header: Any, frame: int = 0) -> tuple[float, float] | None:
    """Return micrometres across and down. ImagerPixelSpacing is ignored, as it is measured at the detector."""
    match numbers(per_frame(header, frame, "PixelMeasuresSequence"), "PixelSpacing"):
        case [down, across] if down > 0 and across > 0:
            return across * 1e3, down * 1e3
    scales = {
        (abs(region.PhysicalDeltaX) * 1e4, abs(region.PhysicalDeltaY) * 1e4)
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
        and region.get("PhysicalDeltaX")
        and region.get("PhysicalDeltaY")
        # A picture shrunk after the scan keeps the regions, and so the scale, of the original.
        and region.get("RegionLocationMaxX1", 0) <= header.Columns
    }
    return scales.pop() if len(scales) == 1 else None


def affine(header: Any, frame: int) -> np.ndarray | None:
    plane = per_frame(header, frame, "PlanePositionSequence")
    position = numbers(plane, "ImagePositionPatient")
    directions = numbers(per_frame(header, frame, "PlaneOrientationSequence"), "ImageOrientationPatient")
    sides = spacing(header, frame)
    # A position at the top level is that of the first frame alone.
    if len(position) != 3 or len(directions) != 6 or sides is None or (frame and plane is header):
        return None
    across, down = np.reshape(directions, (2, 3)) * np.reshape(sides, (2, 1)) / 1e3
    if not np.cross(across, down).any():
        return None
    # DICOM gives the centre of the first pixel.
    return np.stack([across, down, position - (across + down) / 2], 1)


def acquisition(header: Any, frame: int) -> tuple[float, ...]:
    """Return the numbers that tell the repeats of a slice apart, the most telling first."""
    content = per_frame(header, frame, "FrameContentSequence")
    return tuple((numbers(content, keyword) or [0])[0] for keyword in _REPEATS)


def positions(header: Any, frames: int) -> list[Position]:
    """Return the position of each frame of a file. Each direction of slicing is a scene."""
    matrices = [matrix for frame in range(frames) if (matrix := affine(header, frame)) is not None]
    if len(matrices) < frames:
        if "FrameTime" in header or "FrameTimeVector" in header:
            return [Position(0, time=frame) for frame in range(frames)]
        is_stack = header.get("Modality") in ("CT", "MR", "PT")
        return [Position(0, z=frame) if is_stack else Position(frame) for frame in range(frames)]
    normals, depths = zip(*map(locate, matrices), strict=True)
    scenes = list(dict.fromkeys(normals))
    return rank_slices([(scenes.index(normals[at]), depths[at], acquisition(header, at)) for at in range(frames)])


def voi_curve(header: Any, frame: int) -> Curve | None:
    """Return the file's first VOI look-up table, or else its first window."""
    item = per_frame(header, frame, "FrameVOILUTSequence")
    if tables := item.get("VOILUTSequence"):
        _, first, bits = tables[0].LUTDescriptor
        entries = tables[0].LUTData
        if isinstance(entries, bytes):
            entries = np.frombuffer(entries, "<u2" if header.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
        entries = np.array(entries, np.float64).ravel()
        return first + np.arange(len(entries), dtype=np.float64), entries / max(2**bits - 1, entries.max())
    centres, widths = numbers(item, "WindowCenter"), numbers(item, "WindowWidth")
    if not centres or not widths or widths[0] <= 0:
        return None
    centre, width, function = centres[0], widths[0], item.get("VOILUTFunction")
    if function == "SIGMOID":
        offsets = np.linspace(-2, 2, 257)
        return centre + offsets * width, 1 / (1 + np.exp(-4 * offsets))
    if function != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return centre + np.array([-0.5, 0.5]) * width, np.array([0.0, 1.0])
