"""A report's tables, and report.json."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from specks.assays.lesion import lesions
from specks.assays.rows import known
from specks.assays.sizes import summarise_sizes
from specks.assays.tally import FATES
from specks.core.objects import Objects
from specks.core.output import mark_as_utf8, path_cell, text_cell
from specks.core.version import __version__
from specks.reports.specimen_measures import REGIONS, SIZES
from specks.reports.specimen_report import Report
from specks.results.tables import measure_columns
from specks.results.tracks import VELOCITIES, track_table

FORMAT_VERSION = 1
_SPECIMENS = (
    "specimen,class,count,value,low,high,unit,status,flags,band,expected_false,images,reviewed_images,area_mm2,"
    "recall,validation_objects,timepoint,found,count_low,count_high,checked"
)
_REDUCTIONS = "flock,class,reduction,low,high,verdict,status,animals,counted_before"
_COUNTED = "specimen,image,frame,class,score,x_min,y_min,x_max,y_max,fate,length_px,width_px,length_um,width_um"
_FINDINGS = "specimen,image,frame,class,score,x_px,y_px,diameter_px,diameter_mm,first_frame,last_frame,x_mm,y_mm,z_mm"


def write_tables(folder: Path, report: Report) -> None:
    """Write a report's CSV tables and report.json."""
    _write(folder / "specimens.csv", _SPECIMENS, _specimens(report))
    if report.assay == "lesion":
        _write(folder / "findings.csv", _FINDINGS, _findings(report))
    else:
        fields = (one for result in report.results for one in result.specimen.read if report.measures.in_full)
        names = dict.fromkeys(name for one in fields for name in measure_columns(one.with_sample(objects=Objects.of())))
        further = [name for name in names if name not in _COUNTED.split(",")]
        _write(folder / "counted.csv", _COUNTED, _counted(report, further), further)
    if any(report.measures.histograms):
        _write(folder / "sizes.csv", SIZES, report.measures.size_rows(report.results))
    if any(report.measures.regions):
        _write(folder / "regions.csv", REGIONS, report.measures.region_rows())
    if report.assay == "motility":
        with track_table(folder, report.source.classes) as write:
            for track in (one for result in report.results if result.motility for one in result.motility.tracks):
                write(track)
    if report.reductions:
        rows = (
            [
                *map(text_cell, (r.flock, r.class_name)),
                r.reduction,
                r.low,
                r.high,
                r.verdict,
                r.status,
                r.animals,
                r.counted_before,
            ]
            for r in report.reductions
        )
        _write(folder / "reduction.csv", _REDUCTIONS, rows)
    (folder / "report.json").write_text(json.dumps(_record(report), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _specimens(report: Report) -> Iterator[list[object]]:
    for result in report.results:
        specimen = result.specimen
        reviewed = sum(one.reviewed for one in specimen.read)
        for row in result.rows:
            yield [
                *map(text_cell, (specimen.name, row.name)),
                *(row.count, row.value, row.low, row.high, row.unit, row.status),
                *map(text_cell, (";".join((*result.flags, *row.flags)), row.band)),
                *(row.expected_false, len(specimen.read), reviewed, result.area),
                *(row.recall, row.validated, text_cell(specimen.timepoint)),
                *(row.found, row.count_low, row.count_high, result.check.crops + result.check.areas),
            ]


def _counted(report: Report, further: Sequence[str]) -> Iterator[list[object]]:
    classes = [text_cell(name) for name in report.source.classes]
    for result in report.results:
        for at, (one, fates) in enumerate(zip(result.specimen.fields, result.tally.fates, strict=True)):
            place = text_cell(result.specimen.name), path_cell(one.name), one.number or 0
            objects, scale = one.objects, one.sample.pixel_size
            columns = measure_columns(one) if further else {}
            measures = [columns.get(name, np.full(len(objects), np.nan)).tolist() for name in further]
            for index, box in enumerate(objects.boxes.round(2).tolist()):
                sides = result.sizes[at][index].tolist() if result.sizes and result.sizes[at][index, 1] > 0 else []
                lengths = [round(side * unit, 2) for unit in (1, scale) if unit for side in sides]
                rest = [known(column[index]) for column in measures]
                what = classes[objects.classes[index]], objects.scores[index]
                yield [*place, *what, *box, FATES[fates[index]], *lengths, *[None] * (4 - len(lengths)), *rest]


def _findings(report: Report) -> Iterator[list[object]]:
    for result in report.results:
        for one in result.specimen.fields:
            for lesion in lesions(one):
                span = lesion.span
                centre = span.centre if span and span.centre else (None, None, None)
                sizes = lesion.diameter / lesion.pixel, lesion.diameter if lesion.unit == "mm" else None
                yield [
                    *(text_cell(result.specimen.name), path_cell(one.name), one.number or 0),
                    *(text_cell(report.source.classes[lesion.label]), lesion.score),
                    *(value and round(value, 2) for value in (*lesion.centre, *sizes)),
                    *((span.first_frame, span.last_frame) if span else (None, None)),
                    *(value and round(value, 2) for value in centre),
                ]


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
            "notes": [note._asdict() for note in (*result.notes, *result.class_notes)],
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


def _write(path: Path, header: str, rows: Iterable[Sequence[object]], further: Sequence[str] = ()) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow([*header.split(","), *further])
        writer.writerows([f"{cell:.9g}" if isinstance(cell, float) else cell for cell in row] for row in rows)
    mark_as_utf8(path)
