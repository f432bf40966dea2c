"""How long work tells its caller what is happening. The library itself prints nothing."""


class Progress:
    """Ignores everything. Subclass it to show or record progress."""

    def say(self, message: str) -> None:
        """A line worth keeping, such as a choice made or a warning."""

    def update(self, task: str, fraction: float, detail: str = "") -> None:
        """`task` is `fraction` (0 to 1) done."""


SILENT = Progress()
