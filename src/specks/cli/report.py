"""`specks report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import specks
from specks.assays.quantities import AssayName, Edges, Grouping
from specks.cli.terminal import TerminalProgress, say, show, show_table
from specks.labels.options import LabelOptions

if TYPE_CHECKING:
    from specks.reports.specimen_report import Report

ROWS_SHOWN = 200
NOTES_SHOWN = 20
_Quantity = Annotated[float | None, Parameter(group="Quantities")]


def run(
    results_or_data: Path,
    /,
    *,
    assay: AssayName,
    out: Path,
    sheet: Path | None = None,
    by: Grouping | None = None,
    chamber: Annotated[str | None, Parameter(group="Quantities")] = None,
    factor: _Quantity = None,
    faeces_g: _Quantity = None,
    suspension_ml: _Quantity = None,
    depth_mm: _Quantity = None,
    field_number: _Quantity = None,
    concentration: _Quantity = None,
    bands: Path | None = None,
    edges: Edges | None = None,
    keep_repeats: bool = False,
    min_score: float | None = None,
    images: Path | None = None,
    title: str | None = None,
    note: str | None = None,
    overwrite: bool = False,
    labels: Annotated[LabelOptions, Parameter(name="*", group="Reading labels")] = LabelOptions(),
) -> int:
    """Turn counts into a result for each specimen.

    Args:
        results_or_data: The folder that 'specks predict' wrote, or labelled images.
        assay: What to report.
        out: The folder for specimens.csv and the printable page.
        sheet: A CSV or xlsx table of the specimens, with their images and quantities.
        by: Make each folder a specimen, which is the default, or each image or scan. See also --group-pattern.
        chamber: Faecal: mcmaster, mcmaster-one-grid, modified-mcmaster or mini-flotac.
        factor: Faecal: eggs or oocysts a gram for each one counted.
        faeces_g: Faecal: the mass of faeces in grams.
        suspension_ml: Faecal: the volume that it was made up to, in mL.
        depth_mm: Faecal and urine: the depth of the chamber. Needs a pixel size.
        field_number: Urine: the eyepiece's field number, such as 20. Needs a pixel size.
        concentration: Urine: how many times it was concentrated; 1 if it was not spun.
        bands: Urine: a table of the lab's bands, with the columns class, unit, up_to and band.
        edges: Count what the frame cuts on two edges or on all. The default is two where the imaged area is used.
        keep_repeats: Do not look for repeated or overlapping fields; count every image in full.
        min_score: Count at this in place of every stored threshold.
        images: Where the images are, if they have moved since they were counted.
        title: The page's title. The default is the name of the images' folder.
        note: A sentence to print under the title.
        overwrite: Replace the report at --out.
    """
    with TerminalProgress() as progress:
        report = specks.report(
            results_or_data,
            assay,
            out,
            sheet=sheet,
            by=by,
            chamber=chamber,
            factor=factor,
            faeces_g=faeces_g,
            suspension_ml=suspension_ml,
            depth_mm=depth_mm,
            field_number=field_number,
            concentration=concentration,
            bands=bands,
            edges=edges,
            keep_repeats=keep_repeats,
            min_score=min_score,
            images=images,
            title=title,
            note=note,
            labels=labels,
            overwrite=overwrite,
            progress=progress,
        )
    show_results(report)
    for warning in report.warnings:
        say(f"Warning: {warning}")
    notes = [f"{r.specimen.name}: {note.text}" for r in report.results for note in r.notes if note.flag]
    for line in notes[:NOTES_SHOWN]:
        say(line)
    say(f"{'The page has more notes. ' * (len(notes) > NOTES_SHOWN)}Open {report.page}")
    return 0 if report.complete else 1


def show_results(report: "Report") -> None:
    rows = [
        [
            result.specimen.name,
            row.name,
            f"{row.text}, {row.band}" if row.band else row.text,
            ", ".join((result.status, *result.flags, *row.flags)),
            row.count,
            None if row.expected_false is None else f"{row.expected_false:.1f}",
        ]
        for result in report.results
        for row in result.rows
    ]
    header = ["Specimen", "Class", "Result", "Status", "Count", "Expected false"][: 6 if report.source.run else 5]
    show_table(header, (row[: len(header)] for row in rows[:ROWS_SHOWN]), text_columns=4)
    if len(rows) > ROWS_SHOWN:
        show(f"And {len(rows) - ROWS_SHOWN} more rows in specimens.csv.")
    for one in report.agreements:
        limits = f", limits of agreement {one.limits[0]:+.2f} to {one.limits[1]:+.2f}" if one.limits else ""
        show(f"Against manual counts of {one.class_name or 'all classes'}: bias {one.bias:+.2f}{limits}.")
