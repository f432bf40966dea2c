"""How long work tells its caller what is happening. The library itself prints nothing."""

from collections.abc import Sequence


class Progress:
    """Ignores everything. Subclass it to show or record progress."""

    def say(self, message: str) -> None:
        """A line worth keeping, such as a choice made or a warning."""

    def update(self, task: str, fraction: float, detail: str = "") -> None:
        """`task` is `fraction` (0 to 1) done."""


SILENT = Progress()

LISTED = 5


def first_few(lines: Sequence[str], where: str = "") -> list[str]:
    """Return the first of some messages, and a line that counts the rest. `where` says where all can be read."""
    rest = [f"and {len(lines) - LISTED} more. {where}".strip()] if len(lines) > LISTED else []
    return [*lines[:LISTED], *rest]
