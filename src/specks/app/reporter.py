"""The Report button: `specks.report` on the folder, into a place beside the edits."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import specks
from specks.app.worker import Worker
from specks.app.workspace import NotFound, Workspace
from specks.assays.quantities import AssayName, Quantities

PAGE, TABLE = "report.html", "specimens.csv"


class Reporter:
    """Writes one report at a time, in a worker process."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock, self.worker = workspace, Lock(), Worker()
        edits = workspace.store.file.absolute()
        self.folder = edits.with_name(f"{edits.stem}-report")

    def make(self, assay: AssayName, quantities: Quantities) -> None:
        workspace = self._workspace
        workspace.wait()
        options = asdict(quantities) | {"labels": workspace.report_options, "overwrite": True}
        with self._lock:
            self.worker.call(partial(_write, workspace.opened.folder, assay, self.folder, **options))

    def file(self, name: str) -> Path:
        if not (path := self.folder / name).is_file() or path.is_symlink():
            raise NotFound("No report has been made yet.")
        return path


def _write(*arguments: Any, **options: Any) -> None:
    specks.report(*arguments, **options)  # Its result holds every object, and the app needs only the files.
