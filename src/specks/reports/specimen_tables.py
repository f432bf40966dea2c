"""A report's tables, and report.json."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from specks.assays.lesion import lesions
from specks.assays.results import Result
from specks.assays.rows import known
from specks.assays.sizes import summarise_sizes
from specks.assays.tally import FATES
from specks.core.objects import Objects
from specks.core.output import mark_as_utf8, path_cell, text_cell
from specks.core.version import __version__
from specks.reports.specimen_report import Report
from specks.results.tables import measure_columns
from specks.results.tracks import VELOCITIES, track_table

FORMAT_VERSION = 1
_HEADERS = {
    "specimens": "specimen,class,count,value,low,high,unit,status,flags,band,expected_false,images,reviewed_images,"
    "area_mm2,recall,validation_objects,timepoint,found,count_low,count_high,checked",
    "regions": "specimen,region,class,count,value,low,high,unit,status,count_low,count_high,area_mm2",
    "reduction": "flock,class,reduction,low,high,verdict,status,animals,counted_before",
    "sizes": "specimen,class,measure,from,to,measured,percent,count",
    "counted": "specimen,image,frame,class,score,x_min,y_min,x_max,y_max,fate,length_px,width_px,length_um,width_um",
    "findings": "specimen,image,frame,class,score,x_px,y_px,diameter_px,diameter_mm,first_frame,last_frame,"
    "x_mm,y_mm,z_mm",
}
Row = Sequence[object] | Mapping[str, object]
"""The cells in the order of a header, or by their headings."""


def write_tables(folder: Path, report: Report) -> None:
    """Write a report's CSV tables and report.json."""
    results = report.results
    _write(folder, "specimens", (row for result in results for row in _results(result)))
    if report.assay == "lesion":
        _write(folder, "findings", _findings(report))
    else:
        fields = (one for result in results for one in result.specimen.read if report.in_full)
        names = dict.fromkeys(name for one in fields for name in measure_columns(one.with_sample(objects=Objects.of())))
        further = [name for name in names if name not in _HEADERS["counted"].split(",")]
        _write(folder, "counted", _counted(report, further), further)
    regions = [(name, one) for result in results for name, one in result.regions.items()]
    optional: dict[str, Sequence[Row]] = {
        "sizes": [row for result in results for row in _sizes(result)],
        "regions": [row | {"region": name} for name, one in regions for row in _results(one)],
        "reduction": [vars(one) | {"class": one.class_name} for one in report.reductions],
    }
    for name, rows in optional.items():
        if rows:
            _write(folder, name, rows)
    if report.assay == "motility":
        with track_table(folder, report.source.classes) as write:
            for track in (one for result in results if result.motility for one in result.motility.tracks):
                write(track)
    (folder / "report.json").write_text(json.dumps(_record(report), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _results(result: Result) -> Iterator[dict[str, object]]:
    specimen, read = result.specimen, result.specimen.read
    shared = {"specimen": specimen.name, "timepoint": specimen.timepoint, "area_mm2": result.area, "images": len(read)}
    shared |= {"reviewed_images": sum(one.reviewed for one in read), "checked": result.check.crops + result.check.areas}
    for row in result.rows:
        flags = ";".join((*result.flags, *row.flags))
        yield vars(row) | shared | {"class": row.name, "flags": flags, "validation_objects": row.validated}


def _sizes(result: Result) -> Iterator[Row]:
    """Yield a row for each size class. Its count is its share of the best estimate of the whole class."""
    for label, (measure, edges, counts) in result.histograms.items():
        whole = result.firsts[label]
        for (low, high), count in zip(pairwise(edges.tolist()), counts.tolist(), strict=True):
            share = count / counts.sum()
            numbers = low, known(high), count, 100 * share, share * (whole.count or 0)
            yield result.specimen.name, whole.name, measure, *numbers


def _counted(report: Report, further: Sequence[str]) -> Iterator[Row]:
    for result in report.results:
        for at, (one, fates) in enumerate(zip(result.specimen.fields, result.tally.fates, strict=True)):
            objects, place = one.objects, (result.specimen.name, path_cell(one.name), one.key[1])
            unknown, measures = np.full(len(objects), np.nan), measure_columns(one) if further else {}
            sides = np.where(result.sizes[at][:, 1] > 0, result.sizes[at].T, np.nan) if result.sizes else [unknown] * 2
            sizes = np.round([*sides, *np.multiply(sides, one.sample.pixel_size or np.nan)], 2)
            rest = np.transpose([*sizes, *(measures.get(name, unknown) for name in further)])
            columns = objects.classes, objects.scores, objects.boxes.round(2), fates, rest
            for label, score, box, fate, numbers in zip(*(column.tolist() for column in columns), strict=True):
                yield *place, report.source.classes[label], score, *box, FATES[fate], *map(known, numbers)


def _findings(report: Report) -> Iterator[Row]:
    for name, one in ((result.specimen.name, one) for result in report.results for one in result.specimen.fields):
        for lesion in lesions(one):
            span, millimetres = lesion.span, lesion.diameter if lesion.unit == "mm" else None
            frames = (span.first_frame, span.last_frame) if span else (None, None)
            centre = span.centre if span and span.centre else (None, None, None)
            numbers = *lesion.centre, lesion.diameter / lesion.pixel, millimetres, *frames, *centre
            what = report.source.classes[lesion.label], lesion.score
            yield name, path_cell(one.name), one.key[1], *what, *(value and round(value, 2) for value in numbers)


def _record(report: Report) -> dict[str, object]:
    source = report.source
    specimens = [
        {
            "name": result.specimen.name,
            "status": result.status,
            "quantities": result.specimen.quantities.given(),
            "setup": [fact._asdict() | {"images": images} for fact, images in report.setup(result).items()],
            "check": asdict(result.check),
            "working": result.working,
            "notes": [note._asdict() for note in result.notes],
            "rows": [asdict(row) for row in result.rows],
            "sizes": [one | {"label": source.classes[one["label"]]} for one in summarise_sizes(result)],
            "velocities": [
                {"class": source.classes[label], "grade": grade, **dict(zip(VELOCITIES, values, strict=True))}
                for label, grade, values in (result.motility.velocities() if result.motility else ())
            ],
            "replicates": [asdict(one) | {"agree": one.agree} for one in result.replicates],
        }
        for result in report.results
    ]
    return {
        "format_version": FORMAT_VERSION,
        "specks_version": __version__,
        "assay": report.assay,
        "facts": report.facts,
        "thresholds": source.thresholds,
        "review": source.review,
        "warnings": report.warnings,
        "specimens": specimens,
        "flocks": [asdict(flock) for flock in report.flocks],
        "reductions": [asdict(one) | asdict(report.verdict_limits) for one in report.reductions],
        "agreement": [asdict(agreement) for agreement in report.agreements],
    }


def _write(folder: Path, name: str, rows: Iterable[Row], further: Sequence[str] = ()) -> None:
    """Write a table with `further` columns. No text in it can be taken for a formula."""
    path, header = folder / f"{name}.csv", [*_HEADERS[name].split(","), *further]
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row in rows:
            cells = map(row.__getitem__, header) if isinstance(row, dict) else row
            writer.writerow(map(_cell, cells))
    mark_as_utf8(path)


def _cell(value: object) -> object:
    return f"{value:.9g}" if isinstance(value, float) else text_cell(value) if isinstance(value, str) else value
