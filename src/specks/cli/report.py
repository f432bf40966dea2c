"""`specks report`"""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show, show_table
from specks.labels.names import listed

if TYPE_CHECKING:
    from specks.reports.specimen_report import Report

ROWS_SHOWN = 200
NOTES_SHOWN = 20


@command(specks.report, without=("pixel_size", "edits"))  # both are among the options for labels
def run(**options: Any) -> int:
    with TerminalProgress() as progress:
        report = specks.report(**options, progress=progress)
    show_results(report)
    for warning in report.warnings:
        say(f"Warning: {warning}")
    named: dict[str, list[str]] = defaultdict(list)
    for result in report.results:
        for note in result.notes:
            named[note.text] += [result.specimen.name] if note.flag else []
    notes = [f"{listed(names)}: {text}" for text, names in named.items() if names]
    for line in notes[:NOTES_SHOWN]:
        say(line)
    say(f"{'The page has more notes. ' * (len(notes) > NOTES_SHOWN)}Open {report.page}")
    return 0 if report.complete else 1


def show_results(report: "Report") -> None:
    from specks.assays.results import number

    rows = [
        [
            result.specimen.name,
            row.name,
            f"{row.text}, {row.band}" if row.band else row.text,
            ", ".join((row.status, *(flag for flag in (*result.flags, *row.flags) if flag != "not-checked"))),
            *map(number, (row.count, row.found)),
        ]
        for result in report.results
        for row in result.rows
    ]
    header = ["Specimen", "Class", "Result", "Status", "Count", *["Model found"] * report.source.counting.by_model]
    show_table(header, (row[: len(header)] for row in rows[:ROWS_SHOWN]), text_columns=4)
    if len(rows) > ROWS_SHOWN:
        show(f"And {len(rows) - ROWS_SHOWN} more rows in specimens.csv.")
    for test in report.reductions:
        show(f"Reduction of {test.class_name}{test.flock and ' in '}{test.flock}: {test.text}.")
    for one in report.agreements:
        limits = f", limits of agreement {one.limits[0]:+.2f} to {one.limits[1]:+.2f}" if one.limits else ""
        show(f"Against manual counts of {one.class_name or 'all classes'}: bias {one.bias:+.2f}{limits}.")
