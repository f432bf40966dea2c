"""All that lives while one folder is being reviewed."""

from dataclasses import dataclass, replace
from functools import partial
from threading import Event, Thread

from specks.app import answers, trainer
from specks.app.models import ModelChoice
from specks.app.originals import Originals, read_folder
from specks.app.pixels import Pixels
from specks.app.proposer import Proposer, Proposing
from specks.app.reporter import Reporter, ReportState
from specks.app.specimen import SpecimenPanel
from specks.app.trainer import TaskState, Trainer
from specks.app.worker import Worker
from specks.app.workspace import Workspace
from specks.assays.quantities import CHAMBERS
from specks.labels.edits.records import Box, printable
from specks.model.folder import Model

_HEAD_START = 3
"""The most seconds for which reading a large folder's labels waits for the page to show its first image."""
_MANY_IMAGES = 500


@dataclass(frozen=True)
class SessionState:
    folder: str
    edits: str
    is_results: bool
    ready: bool
    failure: str | None
    """Why the labels could not be read. Nothing can be edited then."""
    version: int
    classes: list[answers.ClassRow]
    pixel_size: float | None
    """As measured in this review."""
    notices: tuple[str, ...]
    shared_region: tuple[Box, ...]
    model: str | None
    """The one that proposes objects."""
    models: list[str]
    proposing: Proposing
    training: TaskState
    cannot_train: str | None
    starts: list[str]
    chambers: dict[str, str]
    reporting: TaskState
    report: ReportState | None


class Session:
    def __init__(self, workspace: Workspace, model: Model | None) -> None:
        self.workspace, self.pixels, self.proposer = workspace, Pixels(workspace), Proposer(workspace)
        self.models = ModelChoice(workspace, self.proposer, model)
        self.trainer, self.reporter = Trainer(workspace, self.models), Reporter(workspace, self.proposer)
        self.specimens = SpecimenPanel(workspace, self.reporter)
        self.reading_may_begin, self._reader = Event(), Worker()
        self._cannot_train, self._is_ready = trainer.missing_extra(), False
        Thread(target=self._load, daemon=True).start()

    def state(self) -> SessionState:
        # Read before the rest, so that a finished task is never shown beside the state from before it.
        training, reporting, is_ready = replace(self.trainer.state), replace(self.reporter.state), self._is_ready
        proposing = replace(self.proposer.state)
        workspace, model = self.workspace, self.models.trained
        sizes = model.card.object_sizes if model else {}
        return SessionState(
            folder=printable(workspace.opened.folder.resolve().name),
            edits=printable(str(workspace.store.file.absolute())),
            is_results=workspace.run is not None,
            ready=is_ready,
            failure=workspace.failure,
            version=workspace.version,
            classes=answers.class_rows(
                workspace, {n: round(size / model.card.scale, 1) for n, size in sizes.items() if model}
            ),
            pixel_size=workspace.settings.pixel_size,
            notices=workspace.originals.notices + self.models.notices,
            shared_region=workspace.settings.region,
            model=self.models.name or None,
            models=self.models.names(),
            proposing=proposing,
            training=training,
            cannot_train=self._cannot_train,
            starts=trainer.starts(model),
            chambers={key: chamber.title for key, chamber in CHAMBERS.items()},
            reporting=reporting,
            report=self.reporter.latest(),
        )

    def close(self) -> None:
        self._reader.stop()
        self.trainer.stop()
        self.reporter.worker.stop()
        self.proposer.stop()
        self.pixels.close()
        self.workspace.store.close()

    def _load(self) -> None:
        try:
            self.workspace.load(self._read)
            self.models.begin()
        finally:
            self._is_ready = True

    def _read(self) -> Originals:
        workspace, opened = self.workspace, self.workspace.opened
        if len(workspace.pictures) <= _MANY_IMAGES:
            return opened.read()
        workspace.can_edit(next(iter(workspace.pictures)))
        self.reading_may_begin.wait(_HEAD_START)
        # In a thread, reading would keep the interpreter from every request for seconds.
        return opened.read() if opened.results else self._reader.call(partial(read_folder, opened))
