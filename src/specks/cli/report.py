"""`specks report`"""

from typing import TYPE_CHECKING, Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show, show_table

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
    notes = [
        f"{r.specimen.name}: {note.text}" for r in report.results for note in (*r.notes, *r.class_notes) if note.flag
    ]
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
            ", ".join((row.status, *result.flags, *row.flags)),
            row.count if isinstance(row.count, int | None) else f"{row.count:.1f}",
            None if row.expected_false is None else f"{row.expected_false:.1f}",
            None if row.recall is None else f"{row.recall:.0%} of {row.validated:,}",
        ]
        for result in report.results
        for row in result.rows
    ]
    header = ["Specimen", "Class", "Result", "Status", "Count", "Expected false", "Recall"][
        : 7 if report.source.counting.by_model else 5
    ]
    show_table(header, (row[: len(header)] for row in rows[:ROWS_SHOWN]), text_columns=4)
    if len(rows) > ROWS_SHOWN:
        show(f"And {len(rows) - ROWS_SHOWN} more rows in specimens.csv.")
    for test in report.reductions:
        show(f"Reduction of {test.class_name}{test.flock and ' in '}{test.flock}: {test.text}.")
    for one in report.agreements:
        limits = f", limits of agreement {one.limits[0]:+.2f} to {one.limits[1]:+.2f}" if one.limits else ""
        show(f"Against manual counts of {one.class_name or 'all classes'}: bias {one.bias:+.2f}{limits}.")
