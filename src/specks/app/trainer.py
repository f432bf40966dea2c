"""Where torch is installed, fine-tune the network on a person's patches in the background."""

import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock, Thread
from typing import Any, Literal

import numpy as np

from specks.app.examples import ExamplesPredictor
from specks.app.guide import finished_patches
from specks.app.models import models_folder
from specks.app.proposer import Proposer
from specks.app.worker import Stopped, Worker
from specks.app.workspace import Workspace
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.training.examples.fine_tuning import FEWEST_PATCHES, HeldOutScores, fine_tune, missing_extra


@dataclass
class TaskState(Progress):
    """The progress of the latest training or report, as the page shows it."""

    phase: Literal["idle", "running", "finished", "stopped", "failed"] = "idle"
    task: str = ""
    fraction: float = 0
    detail: str = ""
    """How far it is, or what came of it."""
    log: list[str] = field(default_factory=list)

    def say(self, message: str) -> None:
        self.log.append(message)

    def update(self, task: str, fraction: float, detail: str = "") -> None:
        self.task, self.fraction, self.detail = task, fraction, detail


class Trainer:
    """Runs one fine-tuning at a time, in a worker process. Its network takes over if it is the better."""

    def __init__(self, workspace: Workspace, proposer: Proposer) -> None:
        self._workspace, self._proposer, self._lock = workspace, proposer, Lock()
        self._worker, self._thread = Worker(), Thread()
        self.state, self.cannot_train = TaskState(), missing_extra()
        self._due = max(len(finished_patches(workspace)) + 1, FEWEST_PATCHES)
        """The number of patches at which it next trains. A restart alone changes no model."""
        folder = models_folder(workspace.store.file)
        for unused in (*folder.glob("*network-*"), *folder.glob(".training-*")):
            if unused.name != workspace.settings.network:
                shutil.rmtree(unused, ignore_errors=True)

    def consider(self) -> None:
        """Start to train, if enough patches have been finished since the last time."""
        with self._lock:
            learner, count = self._proposer.predictor, len(finished_patches(self._workspace))
            is_free = self.state.phase != "running" and not self.cannot_train
            if is_free and count >= self._due and isinstance(learner, ExamplesPredictor):
                self.state, self._worker, self._due = TaskState("running", "Starting"), Worker(), count + 2
                self._thread = Thread(target=self._run, args=(learner,), daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """End any training, so that the model stays as it is until another patch is finished."""
        with self._lock:
            self._due = max(self._due, len(finished_patches(self._workspace)) + 1)
            self._worker.stop()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self, learner: ExamplesPredictor) -> None:
        state = self.state
        try:
            scores = train_network(self._workspace, learner, self._worker, state)
            self._proposer.renew()
            state.phase, state.detail = "finished", str(scores)
        except Stopped:
            state.phase, state.detail = "stopped", ""
        except Exception as error:
            state.phase, state.detail = "failed", f"The network could not be trained. {error}"
            if not isinstance(error, SpecksError | OSError):
                raise
        self.consider()


def train_network(
    workspace: Workspace, learner: ExamplesPredictor, worker: Worker, progress: Progress
) -> HeldOutScores:
    """Train on two patches in three, and take the network up if it does better on the others than the one in use."""
    patches, samples = finished_patches(workspace), learner.samples()
    parts = [(samples[one.key], np.array(item.box)) for one, item in patches if one.key in samples]
    out = models_folder(workspace.store.file) / f"network-{secrets.token_hex(4)}"
    out.parent.mkdir(parents=True, exist_ok=True)
    train = partial(_politely, workspace.reader, list(samples.values()), parts, learner.network(), out)
    scores: HeldOutScores = worker.call(train, progress)
    if scores.new > scores.in_use:
        learnt = tuple(item.id for _, item in patches)
        workspace.change_settings(lambda old: replace(old, network=out.name, network_patches=learnt), by_model=True)
    else:
        shutil.rmtree(out, ignore_errors=True)
    return scores


def _politely(*arguments: Any, progress: Progress) -> HeldOutScores:
    """Fine-tune at the lowest priority, so that a person's proposals come first."""
    with suppress(AttributeError):  # Windows has no such call.
        os.nice(19)
    return fine_tune(*arguments, progress=progress)
