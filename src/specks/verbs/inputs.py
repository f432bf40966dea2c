"""Arguments that several verbs take."""

from collections.abc import Sequence
from pathlib import Path

from specks.core.errors import SpecksError
from specks.evaluation.data import group_copies as with_copies_grouped
from specks.evaluation.data import say_notes

__all__ = ["Paths", "as_paths", "check_score", "say_notes", "with_copies_grouped"]

Paths = str | Path | Sequence[str | Path]


def as_paths(paths: Paths) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


def check_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise SpecksError(f"--min-score must be from 0 to 1, not {min_score}.")
