"""The Report button: `specks report` on the folder, into a place beside the edits."""

from pathlib import Path
from threading import Lock

from specks.app import commands
from specks.app.workspace import NotHere, Workspace
from specks.core.errors import SpecksError

PAGE, TABLE = "report.html", "specimens.csv"


class Reporter:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, Lock()
        edits = workspace.store.file.absolute()
        self.folder = edits.with_name(f"{edits.stem}-report")

    def make(self, assay: str, quantities: dict[str, float | str]) -> None:
        self._workspace.wait()
        options = commands.label_options(self._workspace) | quantities
        if self._workspace.run:  # The run's record says how its files were read.
            options |= {"channel": None, "plane": None}
        with self._lock:
            before = self._written()
            options |= {"assay": assay, "out": self.folder, "overwrite": True}
            messages, _ = commands.start("report", self._workspace, options).communicate()
            # The exit code would not tell: an incomplete specimen has a report, and is a failure too.
            if self._written() == before:
                raise SpecksError(commands.last_words(messages.splitlines()))

    def file(self, name: str) -> Path:
        if not (path := self.folder / name).is_file() or path.is_symlink():
            raise NotHere("No report has been made yet.")
        return path

    def _written(self) -> int | None:
        return (self.folder / PAGE).stat().st_mtime_ns if (self.folder / PAGE).is_file() else None
