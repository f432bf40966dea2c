"""The models of a review, of which one at a time proposes objects."""

from dataclasses import replace
from pathlib import Path

from specks.app.examples import EXAMPLES, ExamplesPredictor
from specks.app.predictor import Predictor
from specks.app.proposer import Proposer
from specks.app.workspace import NotFound, Workspace
from specks.core.errors import SpecksError
from specks.labels.edits.records import printable
from specks.model.folder import CARD, Model, open_model


def models_folder(edits: Path) -> Path:
    return edits.absolute().with_name(f"{edits.stem}-models")


class ModelChoice:
    """Which model is in use: the examples, one that was given as --model or lies beside the edits, or none."""

    def __init__(self, workspace: Workspace, proposer: Proposer, given: Model | None) -> None:
        self._workspace, self._proposer = workspace, proposer
        self.trained: Model | None = None
        """The model in use, unless that is the examples."""
        self.notices: tuple[str, ...] = ()
        if given:
            known = tuple(dict.fromkeys([*workspace.settings.models, str(given.folder.resolve())]))
            workspace.change_settings(lambda old: replace(old, models=known), by_model=True)
            self._use(next(name for name, folder in self.folders().items() if folder.samefile(given.folder)), given)
        elif (name := self._last_used()) in self.names():
            try:
                self._use(name)
            except SpecksError as error:
                self.notices = (printable(str(error)),)

    @property
    def name(self) -> str:
        return self._proposer.predictor.name

    def folders(self) -> dict[str, Path]:
        """Return the trained models by name."""
        stored = [card.parent for card in models_folder(self._workspace.store.file).glob(f"round-*/{CARD}")]
        named = {folder.name: folder for folder in sorted(stored, key=lambda folder: (len(folder.name), folder.name))}
        for folder in map(Path, self._workspace.settings.models):
            if (folder / CARD).is_file() and not any(map(folder.samefile, named.values())):
                named[printable(str(folder) if folder.name in (*named, EXAMPLES) else folder.name)] = folder
        return named

    def names(self) -> list[str]:
        return [*(() if self._workspace.run else (EXAMPLES,)), *self.folders()]

    def choose(self, name: str) -> None:
        """Propose with another model from now on, also after a restart. An empty name is none."""
        if name and name not in self.names():
            raise NotFound(f"There is no model {name}. Choose from: {', '.join(self.names())}.")
        self._use(name)
        self._workspace.change_settings(lambda old: replace(old, model=name))

    def _last_used(self) -> str:
        """Return the model that was last chosen, or else the last there is. Bare images begin with examples."""
        workspace = self._workspace
        if workspace.settings.model is not None:
            return workspace.settings.model
        first = "" if any(picture.labelled for picture in workspace.pictures.values()) else EXAMPLES
        return [first, *self.folders()][-1]

    def _use(self, name: str, model: Model | None = None) -> None:
        workspace = self._workspace
        self.trained = model = model or (open_model(self.folders()[name]) if name not in ("", EXAMPLES) else None)
        workspace.model_classes = model.card.classes if model else ()
        workspace.change_settings(lambda settings: settings, by_model=True)  # which fixes its classes' number keys
        if name == EXAMPLES:
            self._proposer.use(ExamplesPredictor(workspace, models_folder(workspace.store.file) / EXAMPLES))
        else:
            self._proposer.use(Predictor(workspace, name, model))
