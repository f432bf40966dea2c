"""All that lives while one folder is being reviewed."""

from dataclasses import dataclass, replace
from threading import Event, Thread

from specks.app import answers, trainer
from specks.app.pixels import Pixels
from specks.app.proposer import Proposer, Proposing
from specks.app.specimen import Specimens
from specks.app.trainer import Trainer, TrainingState
from specks.app.workspace import Workspace
from specks.assays.quantities import CHAMBERS
from specks.inference.model import Model
from specks.labels.edits.records import printable

_HEAD_START = 1.5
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
    model: str | None
    proposing: Proposing
    training: TrainingState
    cannot_train: str | None
    starts: list[str]
    chambers: dict[str, str]


class Session:
    def __init__(self, workspace: Workspace, model: Model | None) -> None:
        self.workspace = workspace
        self.pixels, self.specimens, self.proposer = Pixels(workspace), Specimens(workspace), Proposer(workspace)
        self.trainer = Trainer(workspace, self.use)
        self.reading_may_begin = Event()
        self._cannot_train, self._starts = trainer.missing_extra(), trainer.starts(None)
        Thread(target=self._load, daemon=True).start()
        if model:
            self.use(model)

    @property
    def model(self) -> Model | None:
        return self.proposer.predictor.model if self.proposer.predictor else None

    def use(self, model: Model) -> None:
        self._starts = trainer.starts(model)
        self.proposer.use(model)

    def state(self) -> SessionState:
        # Copied before the rest is read, so that a finished training is never shown beside the state from before it.
        training = replace(self.trainer.state)
        workspace, model = self.workspace, self.model
        sizes = (
            {name: round(size / model.card.scale, 1) for name, size in model.card.object_sizes.items()} if model else {}
        )
        return SessionState(
            folder=printable(workspace.opened.folder.resolve().name),
            edits=printable(str(workspace.store.file.absolute())),
            is_results=workspace.run is not None,
            ready=workspace.loaded.is_set(),
            failure=workspace.failure,
            version=workspace.version,
            classes=answers.class_rows(workspace, sizes),
            pixel_size=workspace.settings.pixel_size,
            notices=workspace.originals.notices,
            model=model.name if model else None,
            proposing=self.proposer.state,
            training=training,
            cannot_train=self._cannot_train,
            starts=self._starts,
            chambers={key: chamber.title for key, chamber in CHAMBERS.items()},
        )

    def close(self) -> None:
        self.trainer.stop()
        self.specimens.worker.stop()
        self.proposer.stop()
        self.pixels.close()
        self.workspace.store.close()

    def _load(self) -> None:
        # Reading holds the interpreter for seconds, and would slow every request that the first view needs.
        if len(self.workspace.pictures) > _MANY_IMAGES:
            self.reading_may_begin.wait(_HEAD_START)
        self.workspace.load()
