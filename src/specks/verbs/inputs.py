"""Arguments that several verbs take."""

from collections.abc import Sequence
from pathlib import Path

Paths = str | Path | Sequence[str | Path]


def as_paths(paths: Paths) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
