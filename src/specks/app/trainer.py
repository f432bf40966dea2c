"""The Train button: `specks train` in the background, and the models that it leaves beside the edits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Thread
from typing import Any, Literal

import specks
from specks.app.worker import Stopped, Worker
from specks.app.workspace import Workspace
from specks.core.dataset import Sample
from specks.core.errors import SpecksError, require_training
from specks.core.progress import Progress
from specks.inference.model import CARD, WEIGHTS, Model, bundled_names, open_model
from specks.inference.record import fingerprint
from specks.labels.edits.changes import Conflict
from specks.labels.edits.records import Settings
from specks.training.settings import Start

CURRENT, PRETRAINED, RANDOM = "current", "pretrained", "random"
"""The starts that are not the name of a bundled model."""


@dataclass
class TrainingState(Progress):
    """The progress of the latest training, as the page shows it."""

    phase: Literal["idle", "running", "finished", "stopped", "failed"] = "idle"
    task: str = ""
    fraction: float = 0
    detail: str = ""
    """How far it is, how well the model did, or why there is none."""
    warning: str | None = None
    log: list[str] = field(default_factory=list)

    def say(self, message: str) -> None:
        self.log.append(message)

    def update(self, task: str, fraction: float, detail: str = "") -> None:
        self.task, self.fraction, self.detail = task, fraction, detail


def models_folder(edits: Path) -> Path:
    return edits.absolute().with_name(f"{edits.stem}-models")


def latest_round(edits: Path) -> Path | None:
    return max(_rounds(edits).items(), default=(0, None))[1]


def missing_extra() -> str | None:
    try:
        require_training("Training")
    except SpecksError as error:
        return str(error)
    return None


def starts(current: Model | None) -> list[str]:
    """List what training can start from, the best first."""
    bundled = [name for name in bundled_names() if _can_go_on(open_model(name))]
    return [*([CURRENT] if _can_go_on(current) else []), PRETRAINED, *bundled, RANDOM]


class Trainer:
    """Runs one training at a time, in a worker process."""

    def __init__(self, workspace: Workspace, on_trained: Callable[[Model], None]) -> None:
        self._workspace, self._on_trained, self._lock = workspace, on_trained, Lock()
        self._worker = Worker()
        self._thread: Thread | None = None
        self.state = TrainingState()

    def start(self, minutes: float | None, steps: int | None, start: str | None, current: Model | None) -> None:
        self._workspace.wait()
        if missing := missing_extra():
            raise SpecksError(missing)
        offered = starts(current)
        if (start := start or offered[0]) not in offered:
            raise SpecksError(f"Training can start from: {', '.join(offered)}.")
        if sum(picture.is_complete for picture in list(self._workspace.pictures.values())) < 2:
            raise SpecksError("Mark at least two images as done: one to learn from, and one to check the model on.")
        parent = {CURRENT: current and current.folder.absolute(), PRETRAINED: None, RANDOM: None}.get(start, start)
        options = {
            "minutes": minutes,
            "steps": steps,
            "from_model": parent,
            "start": Start(no_pretrained=start == RANDOM),
        }
        with self._lock:
            if self.state.phase == "running":
                raise Conflict("A training is running already. Stop it, or wait for it.")
            self.state, self._worker = TrainingState("running", "Starting"), Worker()
            self._thread = Thread(target=self._run, args=(options,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._worker.stop()
        if self._thread:
            self._thread.join()

    def _run(self, options: dict[str, Any]) -> None:
        state = self.state
        try:
            model = self._train(options)
            splits = model.read_record().images
            self._keep_splits(splits)
            self._on_trained(model)
            scores = model.card.validation
            ap50 = scores.ap50 if scores else None
            checked = "" if ap50 is None else f" AP50 {ap50:.2f} on the images held out ({len(splits['val'])})."
            state.phase, state.detail = "finished", f"Trained {model.name}.{checked}"
        except Stopped:
            state.phase, state.detail = "stopped", "Stopped. The model is the one from before."
        except Exception as error:
            state.phase, state.detail = "failed", str(error)
            if not isinstance(error, SpecksError | OSError):
                raise

    def _train(self, options: dict[str, Any]) -> Model:
        workspace, edits = self._workspace, self._workspace.store.file
        labels, results = workspace.label_options, workspace.opened.results
        if results and not workspace.settings.pixel_size:
            labels = replace(labels, pixel_size=labels.pixel_size or results.run.reader.pixel_size)
        models_folder(edits).mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=".training-", dir=models_folder(edits)) as scratch:
            train = partial(specks.train, workspace.opened.folder, Path(scratch, "model"), labels=labels, **options)
            try:
                model = self._worker.call(train, self.state)
            except SpecksError as error:
                if "could not be downloaded" not in str(error):
                    raise
                self.state.warning = "The pretrained trunk could not be downloaded, so this began from random weights."
                model = self._worker.call(partial(train, start=Start(no_pretrained=True)), self.state)
            number = max(_rounds(edits), default=0) + 1
            return open_model(model.folder.rename(models_folder(edits) / f"round-{number}"))

    def _keep_splits(self, fingerprints: dict[str, tuple[str, ...]]) -> None:
        """Store each image's split, so that no later round is validated on what this one learnt from."""
        workspace = self._workspace
        roles = {mark: split for split, own in fingerprints.items() for mark in own}
        splits = {}
        for picture in list(workspace.pictures.values()):
            original = workspace.originals.by_key[picture.key]
            if picture.is_complete and original.path:
                frame = picture.page if workspace.opened.options.plane is None else 0
                role = roles.get(fingerprint(Sample(picture.image, original.path, 0, 0, frame=frame)))
                if role and role != original.split:
                    splits[picture.image, picture.page] = role

        def joined(old: Settings) -> Settings:
            every = {(image, page): split for image, page, split in old.splits} | splits
            return replace(old, splits=tuple((*place, split) for place, split in every.items()))

        workspace.change_settings(joined, by_model=True)


def _rounds(edits: Path) -> dict[int, Path]:
    named = {card.parent.name.removeprefix("round-"): card.parent for card in models_folder(edits).glob(f"*/{CARD}")}
    return {int(number): folder for number, folder in named.items() if number.isdecimal()}


def _can_go_on(model: Model | None) -> bool:
    """Return whether a round can start from a model. One with a classifier needs other labels."""
    return model is not None and (model.folder / WEIGHTS).is_file() and not model.card.renames
