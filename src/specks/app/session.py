"""All that lives while one folder is being reviewed."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from specks.app import answers
from specks.app.checking import Checker
from specks.app.examples import EXAMPLES
from specks.app.guide import Guide, guide
from specks.app.messages import plain_words
from specks.app.models import ModelChoice
from specks.app.pixels import Pixels
from specks.app.proposer import Proposer, Proposing
from specks.app.reporter import Reporter, ReportState
from specks.app.specimen import SpecimenPanel, usual_assay
from specks.app.trainer import TaskState, Trainer
from specks.app.workspace import Workspace
from specks.assays.quantities import CHAMBERS, AssayName
from specks.core.errors import SpecksError
from specks.labels.edits.records import Box, printable
from specks.model.folder import Model
from specks.results.tracks import TRACKS


@dataclass(frozen=True)
class SessionState:
    folder: str
    edits: str
    is_results: bool
    has_clips: bool
    ready: bool
    """Always true, as the folder is read before the server starts."""
    version: int
    classes: list[answers.ClassRow]
    pixel_size: float | None
    """As measured in this review."""
    notices: tuple[str, ...]
    shared_region: tuple[Box, ...]
    model: str | None
    """The one that proposes objects."""
    model_folder: str | None
    """Where it is saved. One from examples is saved whenever it has gone over the folder."""
    models: list[str]
    guide: Guide | None
    """What to do next, while the model learns from examples."""
    proposing: Proposing
    training: TaskState
    cannot_train: str | None
    assay: AssayName
    """The one that suits the images, until a person chooses."""
    chambers: dict[str, str]
    reporting: TaskState
    report: ReportState | None


class Session:
    def __init__(self, workspace: Workspace, model: Model | None, held: ExitStack) -> None:
        """`held` is released when the session closes."""
        self.workspace, self.pixels, self.proposer = workspace, Pixels(workspace), Proposer(workspace)
        self.models = ModelChoice(workspace, self.proposer, model)
        self.trainer = Trainer(workspace, self.proposer)
        self.reporter = Reporter(workspace, self.proposer, self.trainer)
        self.specimens = SpecimenPanel(workspace, self.reporter)
        self.checker, self._assay = Checker(workspace, self.reporter), usual_assay(workspace)
        self._held = held

    def state(self) -> SessionState:
        # Read before the rest, so that a finished task is never shown beside the state from before it.
        training, reporting = replace(self.trainer.state), replace(self.reporter.state)
        proposing, saved = replace(self.proposer.state), self.proposer.predictor.folder
        workspace, model = self.workspace, self.models.trained
        sizes = model.card.object_sizes if model else {}
        return SessionState(
            folder=printable(workspace.opened.folder.resolve().name),
            edits=printable(str(workspace.store.file.absolute())),
            is_results=workspace.run is not None,
            has_clips=bool(workspace.opened.results and TRACKS in workspace.opened.results.run.checksums),
            ready=True,
            version=workspace.version,
            classes=answers.class_rows(
                workspace, {n: round(size / model.card.scale, 1) for n, size in sizes.items() if model}
            ),
            pixel_size=workspace.settings.pixel_size,
            notices=tuple(map(plain_words, workspace.opened.notices + self.models.notices)),
            shared_region=workspace.settings.region,
            model=self.models.name or None,
            model_folder=printable(str(saved.absolute())) if saved else None,
            models=self.models.names(),
            guide=guide(workspace) if self.models.name == EXAMPLES else None,
            proposing=proposing,
            training=training,
            assay=self._assay,
            cannot_train=self.trainer.cannot_train,
            chambers={key: chamber.title for key, chamber in CHAMBERS.items()},
            reporting=reporting,
            report=self.reporter.latest(),
        )

    def close(self) -> None:
        self.trainer.stop()
        self.reporter.worker.stop()
        self.proposer.stop()
        with suppress(SpecksError, OSError):  # The answers are safe, and the next start saves their model.
            self.proposer.predictor.model()
        self.pixels.close()
        self._held.close()
