"""The Train button: `specks train` in the background, and whether the new round replaces the model in use."""

import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Literal

import specks
from specks.app.examples import EXAMPLES
from specks.app.models import ModelChoice, models_folder, rounds
from specks.app.worker import Stopped, Worker
from specks.app.workspace import Workspace
from specks.core.errors import SpecksError, require_training
from specks.core.output import check_unreserved, rename
from specks.core.progress import Progress
from specks.labels import LabelOptions, load
from specks.labels.edits.changes import Conflict
from specks.labels.edits.records import Settings
from specks.model.card import SPERM_HEAD
from specks.model.folder import RECORD, WEIGHTS, Model, bundled_names, open_model
from specks.model.record import fingerprint
from specks.training.settings import Start

CURRENT = "current"
_STARTS = {"generalist": Start(), "pretrained": Start(imagenet=True), "random": Start(no_pretrained=True)}
"""The other starts are the model in use and the bundled models."""

_MOST_SCORED = 100
_ONE_IN = 5
"""Of the images that no model has learnt from, so many make one for validation."""


@dataclass
class TaskState(Progress):
    """The progress of the latest training or report, as the page shows it."""

    phase: Literal["idle", "running", "finished", "stopped", "failed"] = "idle"
    task: str = ""
    fraction: float = 0
    detail: str = ""
    """How far it is, how well the model did, or why there is none."""
    model: str | None = None
    """The name of the round that it gave."""
    unused: str | None = None
    """Why that round was not taken up."""
    log: list[str] = field(default_factory=list)

    def say(self, message: str) -> None:
        self.log.append(message)

    def update(self, task: str, fraction: float, detail: str = "") -> None:
        self.task, self.fraction, self.detail = task, fraction, detail


@dataclass(frozen=True)
class RoundScores:
    """AP50 on the finished images that neither a new round nor the model in use has learnt from."""

    images: int
    new: float | None = None
    in_use: float | None = None


def missing_extra() -> str | None:
    try:
        require_training("Training")
    except SpecksError as error:
        return str(error)
    return None


def starts(current: Model | None) -> list[str]:
    """List what training can start from, the best first."""
    return [*([CURRENT] if _can_go_on(current) else []), *_STARTS, *_bundled_starts()]


def why_unused(scores: RoundScores, in_use: str, is_results: bool) -> str | None:
    """Return why a new round must not replace the model `in_use` unasked, if there is a reason."""
    if scores.new == 0:
        return "It found nothing on those images."
    if is_results and not in_use:
        return "It would replace the counts of these results."
    if in_use == EXAMPLES:
        return "The examples cover every finished image, so the two cannot be compared. Try it, and go back if need be."
    if in_use and (scores.new is None or scores.in_use is None):
        return f"No finished image is new to both it and {in_use}, so they cannot be compared."
    if scores.new is not None and scores.in_use is not None and scores.new < scores.in_use:
        return f"{in_use} scores {scores.in_use:.2f} on the same images."
    return None


class Trainer:
    """Runs one training at a time, in a worker process."""

    def __init__(self, workspace: Workspace, models: ModelChoice) -> None:
        self._workspace, self._models, self._lock = workspace, models, Lock()
        self._worker = Worker()
        self._thread: Thread | None = None
        self.state = TaskState()
        for scratch in models_folder(workspace.store.file).glob(".training-*"):  # which a killed review left
            with suppress(SpecksError):
                check_unreserved(scratch / "model")
                shutil.rmtree(scratch, ignore_errors=True)

    def start(self, minutes: float | None, steps: int | None, start: str | None) -> None:
        if missing := missing_extra():
            raise SpecksError(missing)
        offered = starts(current := self._models.trained)
        if (start := start or offered[0]) not in offered:
            raise SpecksError(f"Training can start from: {', '.join(offered)}.")
        if not any(picture.is_complete for picture in list(self._workspace.pictures.values())):
            raise SpecksError("Mark every object in at least one image, and press Done.")
        parent = None if start in _STARTS else current.folder.absolute() if current and start == CURRENT else start
        options = {"minutes": minutes, "steps": steps, "from_model": parent, "start": _STARTS.get(start, Start())}
        with self._lock:
            if self.state.phase == "running":
                raise Conflict("A training is running already. Stop it, or wait for it.")
            self.state, self._worker = TaskState("running", "Starting"), Worker()
            self._thread = Thread(target=self._run, args=(options,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._worker.stop()
        if self._thread:
            self._thread.join()

    def _run(self, options: dict[str, Any]) -> None:
        state, workspace, models = self.state, self._workspace, self._models
        try:
            in_use, rival = models.name, models.trained
            # With no choice on record, the next start would take the latest round, however bad.
            workspace.change_settings(lambda old: replace(old, model=in_use), by_model=True)
            if rival:
                self._keep_splits(rival)
            model, scores = self._train(options, rival)
            self._keep_splits(model)
            detail = f"Trained {model.name}."
            if scores.new is not None:
                images = f"{scores.images} finished image{'' if scores.images == 1 else 's'}"
                detail += f" AP50 {scores.new:.2f} on {images} that it has not learnt from."
            reason = why_unused(scores, in_use, workspace.run is not None)
            if reason := reason or (None if models.name == in_use else "Another model was chosen meanwhile."):
                state.unused = f"{model.name} is not in use. {reason}"
            else:
                models.choose(model.name)
            state.model, state.detail, state.phase = model.name, detail, "finished"
        except Stopped:
            state.phase, state.detail = "stopped", "Stopped. The model is the one from before."
        except Exception as error:
            state.phase, state.detail = "failed", str(error)
            if not isinstance(error, SpecksError | OSError):
                raise

    def _train(self, options: dict[str, Any], rival: Model | None) -> tuple[Model, RoundScores]:
        workspace, edits = self._workspace, self._workspace.store.file
        labels, results = workspace.label_options, workspace.opened.results
        if results and not workspace.settings.pixel_size:
            labels = replace(labels, pixel_size=labels.pixel_size or results.run.reader.pixel_size)
        # Not a temporary folder, whose content Windows would keep private to its maker.
        scratch = models_folder(edits) / f".training-{secrets.token_hex(4)}"
        scratch.mkdir(parents=True)
        out = scratch / "model"
        train = partial(_train_round, workspace.opened.folder, out, labels, rival.folder if rival else None, **options)
        try:
            scores = self._worker.call(train, self.state)
            rename(out, kept := models_folder(edits) / f"round-{max(rounds(edits), default=0) + 1}")
            return open_model(kept), scores
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _keep_splits(self, model: Model) -> None:
        """Store the split that a model gave each image, so that no later round is validated on what it learnt from."""
        workspace, record = self._workspace, _images(model)
        roles = {mark: split for split in ("test", "val", "train") for mark in record.get(split, ())}
        splits, free, given = {}, [], set()
        for picture in list(workspace.pictures.values()):
            original = workspace.opened.originals[picture.key]
            if picture.is_complete and original.sample:
                frame = picture.page if workspace.opened.options.plane is None else 0
                role = roles.get(fingerprint(replace(workspace.sample(original), frame=frame)))
                given.add(role or original.split)
                if role and role != original.split:
                    splits[picture.image, picture.page] = role
                elif role is None and original.split in (None, "train"):
                    free.append((picture.image, picture.page))
        held = dict.fromkeys(free[::_ONE_IN], "val") if splits and "val" not in given else {}

        def joined(old: Settings) -> Settings:
            every = held | {(image, page): split for image, page, split in old.splits} | splits
            return replace(old, splits=tuple((*place, split) for place, split in every.items()))

        workspace.change_settings(joined, by_model=True)


def score_round(model: Model, rival: Model | None, folder: Path, labels: LabelOptions) -> RoundScores:
    """Score a new round and the model in use on the same unseen images. A test split is left for the final word."""
    dataset = load(folder, labels)
    learnt = {mark for one in (model, rival) if one for mark in _images(one).get("train", ())}
    unseen = [sample for sample in dataset.labelled() if sample.split != "test" and fingerprint(sample) not in learnt]
    dataset = replace(dataset, samples=tuple(unseen[:_MOST_SCORED]))

    def ap50(one: Model | None) -> float | None:
        try:
            return specks.evaluate(one, dataset, split="all", labels=labels).overall.ap50 if one and unseen else None
        except SpecksError:  # such as a model that has none of these classes
            return None

    return RoundScores(len(dataset.samples), ap50(model), ap50(rival))


def _train_round(folder: Path, out: Path, labels: LabelOptions, rival: Path | None, **options: Any) -> RoundScores:
    """Train a round that never learns from val, since rounds are compared on it."""
    model = specks.train(folder, out, labels=labels, overrides=specks.Overrides(set=("holdout=1",)), **options)
    return score_round(model, open_model(rival) if rival else None, folder, labels)


def _images(model: Model) -> dict[str, tuple[str, ...]]:
    return model.read_record().images if (model.folder / RECORD).is_file() else {}


@cache
def _bundled_starts() -> list[str]:
    return [name for name in bundled_names() if name not in _STARTS and _can_go_on(open_model(name))]


def _can_go_on(model: Model | None) -> bool:
    """Return whether a round can start from a model. A sperm model needs other labels."""
    return model is not None and (model.folder / WEIGHTS).is_file() and model.card.arch != SPERM_HEAD
