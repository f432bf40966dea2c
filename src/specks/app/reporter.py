"""The counts under review: for the panel, the spot check, and the report. A model may have to make them first."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import specks
from specks.app.originals import Specimens
from specks.app.proposer import Proposer
from specks.app.trainer import TaskState, Trainer
from specks.app.worker import Worker
from specks.app.workspace import NotFound, Workspace
from specks.assays.quantities import AssayName, Quantities
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.labels import LabelOptions
from specks.labels.edits.answers import Answers
from specks.results.folder import RUN
from specks.results.regions import as_text

if TYPE_CHECKING:
    from specks.assays.analysis import AssayOptions
    from specks.assays.results import Result
    from specks.assays.sources import AssayInput
    from specks.assays.spot_check import SpotCheck

PAGE, TABLE = "report.html", "specimens.csv"


@dataclass(frozen=True)
class ReportState:
    id: str
    """Give it when asking for the page and the table, to be sure that they belong together."""
    assay: AssayName | None
    """None for a report from before this start."""
    outdated: bool


class Reporter:
    """Reads the counts once after each edit. It writes one report at a time, in a worker process, beside the edits."""

    def __init__(self, workspace: Workspace, proposer: Proposer, trainer: Trainer) -> None:
        self._workspace, self._proposer, self._lock, self.worker = workspace, proposer, Lock(), Worker()
        edits = workspace.store.file.absolute()
        self.folder, self._counts = (edits.with_name(f"{edits.stem}-{end}") for end in ("report", "results"))
        self.state, self._trainer = TaskState(), trainer
        self.checking, self._reading, self._assessing = Lock(), Lock(), Lock()
        """Hold the first while a spot check is written to."""
        self._read: tuple[object, AssayInput] | None = None
        self._layouts: dict[Any, Any] = {}
        """Lets the panel and the spot check register each specimen's images once between them."""
        self._counted: tuple[object, tuple[str, ...]] = None, ()
        """What `_counts` was made with, and the classes of that model."""
        self._made: tuple[AssayName | None, object] = None, None

    def source(self) -> tuple[Path, LabelOptions] | None:
        """Return what a report reads, and how. None means that the model must first count the unfinished images."""
        workspace, labels = self._workspace, self._workspace.label_options
        if self._needs_model():
            return (self._counts, self._count_options()) if self._counted[0] == self._model_stamp() else None
        # A run's own record says how its files were read.
        unread = replace(labels, channel=None, channel_files=None, plane=None)
        return workspace.opened.folder, unread if workspace.run else labels

    def specimens(self) -> Specimens:
        """Return the specimens of the counts. Those of a model know nothing of the groups that label files state."""
        opened = self._workspace.opened
        return opened.specimens(self._count_options() if self._needs_model() else opened.options)

    def result(self, image: str, assay: AssayName, quantities: Quantities) -> "Result":
        """Return the result of an image's specimen."""
        from specks.assays.analysis import assess_source  # The first view must not wait for SciPy.

        with self._assessing:
            return assess_source(*self._input(assay, quantities), cache=self._layouts, image=image)[0][0]

    def spot_check(self, assay: AssayName | None) -> "SpotCheck":
        from specks.assays.spot_check import SpotCheck

        if (source := self.source()) and not (source[0] / RUN).is_file():
            raise SpecksError("No model has counted these images, so there is nothing to check.")
        return SpotCheck(*self._input(assay or self._workspace.opened.assay, Quantities()), self._layouts)

    def _input(self, assay: AssayName, quantities: Quantities) -> tuple["AssayInput", "AssayOptions"]:
        """Return the counts with the spot check's latest answers, and how to group and assess them."""
        from specks.assays.analysis import AssayOptions
        from specks.assays.sources import read_counts

        workspace = self._workspace
        with self._reading:
            if (source := self.source()) is None:
                raise SpecksError("The model has not counted every image yet. Press “Count all and report” first.")
            written = (source[0] / RUN).is_file() and (source[0] / RUN).stat().st_mtime_ns
            with workspace.lock:  # Settings that are still being written are not yet in the file.
                basis = source, written, workspace.answers, workspace.settings.quantities, workspace.settings.classes
            if self._read is None or self._read[0] != basis:
                self._read = basis, read_counts(*source, None, None, workspace.opened.results)
            counts = replace(self._read[1], answers=Answers.read(workspace.store.file))
        return counts, AssayOptions(assay, quantities, workspace.opened.sheet, by=workspace.opened.by)

    def make(self, assay: AssayName, quantities: Quantities) -> None:
        """Replace the last report. `quantities` hold for specimens that have none of their own."""
        with self._lock:
            state = self.state = TaskState("running", "Starting")
            try:
                before, opened = self._basis(), self._workspace.opened
                source, labels = self.source() or self._count(state)
                options = asdict(quantities) | {"labels": labels, "sheet": opened.sheet, "by": opened.by}
                self.worker.call(partial(_report, source, assay, self.folder, **options, overwrite=True), state)
                self._made = assay, before
            finally:
                state.phase = "idle"

    def latest(self) -> ReportState | None:
        try:
            made = (self.folder / PAGE).stat().st_mtime_ns
        except OSError:
            return None
        return ReportState(str(made), self._made[0], self._made[1] != self._basis())

    def read(self, name: str, report: str | None) -> bytes:
        """Return a file of the latest report, which must be the one with the id `report`, if that is given."""
        if not (path := self.folder / name).is_file() or path.is_symlink():
            raise NotFound("No report has been made yet.")
        content, latest = path.read_bytes(), self.latest()
        if report and (latest is None or latest.id != report):
            raise NotFound("A newer report has replaced this one. Open it from the Report tab.")
        return content

    def _basis(self) -> object:
        """Return all that a report depends on."""
        workspace, own = self._workspace, self._workspace.settings
        model, sheet = self._proposer.predictor.name, workspace.opened.sheet_stamp()
        return workspace.answers, workspace.checks, own.quantities, own.classes, model, sheet

    def _model_stamp(self) -> object:
        """Return all that the model's counts depend on. `predict` leaves out what lies outside a region."""
        workspace = self._workspace
        with workspace.lock:
            regions = {key: own for key, one in workspace.pictures.items() if (own := workspace.regions(one))}
        return self._proposer.predictor.stamp(), regions, workspace.settings.pixel_size

    def _needs_model(self) -> bool:
        workspace = self._workspace
        with workspace.lock:
            readable = (one for key, one in workspace.pictures.items() if workspace.opened.originals[key].sample)
            return self._proposer.predictor.stamp() is not None and not all(p.done or p.labelled for p in readable)

    def _count(self, progress: Progress) -> tuple[Path, LabelOptions]:
        """Run the model in use over the folder. The edits then hold for their images, as in any results."""
        self._trainer.stop()  # A network that took over later would outdate these counts, and any check of them.
        workspace, opened, stamp = self._workspace, self._workspace.opened, self._model_stamp()
        workspace.store_labels()
        given: dict[str, Any] = {"channel": opened.options.channel, "plane": opened.options.plane, "overwrite": True}
        given["channel_files"] = opened.options.channel_files
        given["pixel_size"] = opened.options.pixel_size or workspace.settings.pixel_size
        if run := opened.results and opened.results.run:
            given |= {"pixel_size": given["pixel_size"] or run.reader.pixel_size}
            given["region"] = as_text(run.regions, run.region_names)
        with self._proposer.paused():
            if (model := self._proposer.predictor.model()) is None:
                raise SpecksError("There is no example left to count by.")
            self.worker.call(partial(specks.predict, model.folder, opened.inputs, self._counts, **given), progress)
        self._counted = stamp, model.card.classes
        return self._counts, self._count_options()

    def _count_options(self) -> LabelOptions:
        """Return those of the review's options that mean something for predictions too."""
        workspace, labels = self._workspace, self._workspace.label_options
        renames = [f"{name}={new}" for name in self._counted[1] if (new := workspace.class_name(name)) != name]
        kept = {name: getattr(labels, name) for name in ("ignore", "drop", "one_class", "pixel_size", "group_pattern")}
        return LabelOptions(**kept, rename=(*renames, *labels.rename), edits=labels.edits)


def _report(*arguments: Any, **options: Any) -> None:
    specks.report(*arguments, **options)  # Its result holds every object, and the app needs only the files.
