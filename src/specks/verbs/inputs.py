"""Arguments that several verbs take."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from specks.core.dataset import Dataset, Note
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.labels import LabelOptions
from specks.labels.audit import Duplicate, find_duplicates
from specks.labels.splits import join_groups

Paths = str | Path | Sequence[str | Path]
NOTES_OF_A_KIND = 3


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


def check_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise SpecksError(f"--min-score must be from 0 to 1, not {min_score}.")


def with_copies_grouped(dataset: Dataset, labels: LabelOptions, progress: Progress) -> tuple[Dataset, list[Duplicate]]:
    """The data set with the copies of each labelled picture in one group, which no split parts, and those copies."""
    copies = find_duplicates(dataset, labels.reader(dataset), labelled_only=True, progress=progress)
    return join_groups(dataset, [(pair.a, pair.b) for pair in copies]), copies


def say_notes(notes: Iterable[Note], progress: Progress) -> None:
    """That a review's edits are in use, and the first few warnings and errors of each kind."""
    kinds = defaultdict(list)
    for note in notes:
        if note.kind == "edits":
            progress.say(note.message)
        elif note.level != "info":
            kinds[note.kind].append(note)
    for alike in kinds.values():
        for note in alike[:NOTES_OF_A_KIND]:
            where = "" if not note.file or note.file in note.message else f"{note.file}: "
            progress.say(f"{note.level.capitalize()}: {where}{note.message}")
        if len(alike) > NOTES_OF_A_KIND:
            progress.say(f"  and {len(alike) - NOTES_OF_A_KIND} more like it. 'specks inspect' lists them all.")
