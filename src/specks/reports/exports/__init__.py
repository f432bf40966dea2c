"""Predictions in other programs' formats. Patient identifiers go into the DICOM SR and nowhere else."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError, require_extra
from specks.labels.names import listed
from specks.labels.writing import write_labels, writer_for
from specks.results.fields import Field
from specks.results.folder import Results

FOLDER = "exports"
SR = "dicom-sr"
FORMATS = ("masks", "imagej", "coco", "yolo", "geojson", SR)


def check_exports(formats: Sequence[str]) -> None:
    """Refuse a format that is unknown or lacks its extra. Call it before long work."""
    if SR in _settled(formats):
        require_extra("medical", f"--export {SR}", "highdicom", "pydicom")


def write_exports(results: Results, formats: Sequence[str]) -> list[str]:
    """Write every row of objects.csv into a folder for each format. Return what could not be written, and why."""
    fields, classes, warnings = results.as_written(), results.run.model.classes, []
    for name in _settled(formats):
        folder = results.folder / FOLDER / name
        if name == SR:
            from specks.reports.exports.dicom_sr import write_reports  # Needs the medical extra.

            warnings += write_reports(results.run, fields, classes, folder)
        else:
            warnings += _write_labels(fields, classes, name, folder)
    return warnings


def _settled(formats: Sequence[str]) -> list[str]:
    given = [formats] if isinstance(formats, str) else formats
    names = [name.strip().lower().replace("_", "-") for item in given for name in item.split(",")]
    names = ["geojson" if name == "qupath" else name for name in names]
    if unknown := [name for name in names if name not in FORMATS]:
        raise SpecksError(f"--export does not write '{unknown[0]}'. Choose from {', '.join(FORMATS)}.")
    return list(dict.fromkeys(names))


def _write_labels(fields: Sequence[Field], classes: tuple[str, ...], target: str, folder: Path) -> list[str]:
    """Write a label format. A failed image gets no entry, since an empty one would say that it holds nothing."""
    pages = Counter(one.name for one in fields)
    stacks = [] if "frames" in writer_for(target).holds else [name for name, count in pages.items() if count > 1]
    samples = tuple(one.sample for one in fields if one.failure is None and one.name not in stacks)
    warnings = write_labels(Dataset(samples, classes), target, folder) if samples else []
    if stacks:
        warnings.insert(0, f"{target} cannot tell frames apart, so {listed(stacks)} got none. Export coco for those.")
    return warnings
