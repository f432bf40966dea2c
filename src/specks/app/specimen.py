"""Results: one specimen's for the side panel, and the report of them all, by the same functions."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import specks
from specks.app.worker import Worker
from specks.app.workspace import NotFound, Workspace
from specks.assays.quantities import AssayName, Quantities
from specks.core.errors import SpecksError
from specks.labels.edits.records import Key

if TYPE_CHECKING:
    from specks.assays.results import Result
    from specks.assays.specimens import Specimen


@dataclass(frozen=True)
class ResultLine:
    label: str
    count: int | None
    text: str


@dataclass(frozen=True)
class SpecimenResult:
    name: str
    images: int
    finished: int
    counts: dict[str, int]
    """The boxes of each class, with the proposals among them."""
    proposals: int
    lines: tuple[ResultLine, ...] = ()
    status: str = ""
    working: str = ""
    cautions: tuple[str, ...] = ()
    """What casts doubt on the number."""
    notes: tuple[str, ...] = ()
    missing: str | None = None
    """What the assay needs before it can give a number."""


class Specimens:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, Lock()
        self._searched: dict[str, tuple[object, Specimen]] = {}
        self.worker, self._reporting = Worker(), Lock()
        self.report_folder = workspace.store.file.absolute().with_name(f"{workspace.store.file.stem}-report")

    def write_report(self, assay: AssayName, quantities: Quantities) -> None:
        """Run `specks.report` in a worker process, in place of the last report."""
        self._workspace.wait()
        options = asdict(quantities) | {"labels": self._workspace.report_options, "overwrite": True}
        with self._reporting:
            self.worker.call(partial(_report, self._workspace.opened.folder, assay, self.report_folder, **options))

    def report_file(self, name: str) -> Path:
        if not (path := self.report_folder / name).is_file() or path.is_symlink():
            raise NotFound("No report has been made yet.")
        return path

    def result(self, key: Key, assay: AssayName | None, quantities: Quantities) -> SpecimenResult:
        """Count the boxes in the folder that holds an image, and with `assay` assess the image's specimen."""
        workspace, folder = self._workspace, key[0].rpartition("/")[0]
        workspace.wait()
        workspace.original(key)
        with workspace.lock:
            pictures = [one for one in workspace.pictures.values() if one.image.rpartition("/")[0] == folder]
        items = [item for picture in pictures for item in picture.items if item.is_counted]
        counts = dict.fromkeys(workspace.classes, 0) | Counter(item.label for item in items)
        proposals = sum(not item.is_label for item in items)
        name = folder or workspace.opened.folder.resolve().name
        boxes = SpecimenResult(name, len(pictures), sum(picture.done for picture in pictures), counts, proposals)
        if assay is None:
            return boxes
        try:
            with self._lock:
                result = self._assess(key, assay, quantities)
        except SpecksError as error:
            return replace(boxes, missing=str(error))
        return replace(
            boxes,
            name=result.specimen.name,
            lines=tuple(ResultLine(row.name, row.count, row.text) for row in result.rows),
            status=result.status,
            working=result.working,
            cautions=tuple(note.text for note in result.notes if note.flag),
            notes=tuple(note.text for note in result.notes if not note.flag),
        )

    def _assess(self, key: Key, assay: AssayName, quantities: Quantities) -> "Result":
        # These load SciPy, which the first view must not wait for.
        from specks.assays import analysis, sources

        labels = self._workspace.report_options
        source = sources.read_counts(self._workspace.opened.folder, labels, None, None)
        options = analysis.AssayOptions(assay, quantities)
        return analysis.assess_specimen(source, options, labels, key[0], self._searched)


def _report(*arguments: Any, **options: Any) -> None:
    specks.report(*arguments, **options)  # Its result holds every object, and the app needs only the files.
