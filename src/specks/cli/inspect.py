from typing import TYPE_CHECKING, Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show, show_json, show_table
from specks.core.progress import first_few
from specks.verbs.inspect import PAGE

if TYPE_CHECKING:
    from specks.labels.audit.inspection import Inspection


@command(specks.inspect)
def run(*, json: bool = False, **options: Any) -> None:
    """Print the counts and the findings.

    Args:
        json: Print everything as JSON.
    """
    with TerminalProgress() as progress:
        inspection, out = specks.inspect(**options, progress=progress), options["out"]
    if json:
        show_json(inspection.to_json())
    else:
        _show_counts(inspection)
        _show_findings(inspection)
    if out is not None:
        say(f"Wrote {out / PAGE}")
    elif not json:
        say("Add --out DIR for a page with drawn labels and plots, or --json for every finding.")


def _show_counts(inspection: "Inspection") -> None:
    census = inspection.census
    for name, value in inspection.facts().items():
        show(f"{name}: {value}")
    columns = list(census.columns())
    show_table(["", *columns], ([name, *row] for name, row in census.image_rows().items()))
    variation = {name: one.distance for name, one in inspection.variation.items()}
    if rows := census.class_rows():
        medians = {name: round(sizes[len(sizes) // 2]) for name, sizes in census.object_sizes.items()}
        show_table(
            ["objects", *columns, "median px", "variation (DSSIM)"],
            ([name, *row, medians.get(name), variation.get(name)] for name, row in rows.items()),
        )
    if tags := census.tag_rows():
        show_table(
            ["images by class", *columns, *([] if rows else ["variation (DSSIM)"])],
            ([name, *row, *([] if rows else [variation.get(name)])] for name, row in tags.items()),
        )


def _show_findings(inspection: "Inspection") -> None:
    pairs = inspection.pairs
    leaks, conflicts = sum(pair.leak for pair in pairs), sum(bool(pair.disagreement) for pair in pairs)
    show(
        f"Near-duplicate pairs: {len(pairs)}"
        + (f" ({leaks} across splits, {conflicts} labelled differently)" * bool(pairs))
    )
    _show_some([f"{pair.a} and {pair.b}" for pair in pairs])
    for notes in inspection.notes_by_kind():
        show(f"\n{notes[0].level.capitalize()}: {notes[0].kind.replace('-', ' ')} ({len(notes)})")
        _show_some([f"{note.file}: {note.message}" if note.file else note.message for note in notes])
    if not inspection.notes:
        show("Every file was read, and no check found a fault.")


def _show_some(lines: list[str]) -> None:
    for line in first_few(lines):
        show(f"  {line}")
