"""A model's proposals for every unfinished image, made in the background, and first for the one on the screen."""

from collections import deque
from dataclasses import dataclass
from threading import Event, Lock, Thread

from specks.app.predictor import Predictor, usefulness
from specks.app.workspace import Workspace
from specks.core.errors import SpecksError
from specks.inference.model import Model
from specks.labels.edits.records import ImageState, Key

_PATIENCE = 5
"""Seconds to wait for the image in hand when the server stops. A slide can take minutes."""


@dataclass
class Proposing:
    """The progress of a model over the folder."""

    running: bool = False
    done: int = 0
    total: int = 0
    failed: int = 0
    error: str | None = None
    """The first reason why an image got none."""


class Proposer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, Lock()
        self._thread: Thread | None = None
        self._ended = Event()
        self.predictor: Predictor | None = None
        self.state = Proposing()
        self.wanted: Key | None = None

    def use(self, model: Model) -> None:
        """Start proposing with a model. Images that already hold its proposals are skipped."""
        with self._lock:
            self._ended.set()
            self.predictor, self._workspace.model_classes = Predictor(model), model.card.classes
            self.state, self._ended = Proposing(running=True), Event()
            self._thread = Thread(target=self._run, args=(self.predictor, self.state, self._ended), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._ended.set()
        if self._thread:
            self._thread.join(_PATIENCE)

    def _run(self, predictor: Predictor, state: Proposing, ended: Event) -> None:
        workspace = self._workspace
        try:
            while not workspace.loaded.wait(0.1):
                if ended.is_set():
                    return
            workspace.wait()
            due = [picture for picture in list(workspace.pictures.values()) if self._is_due(picture, predictor)]
            queue = deque(picture.key for picture in sorted(due, key=lambda picture: picture.labelled))
            waiting, state.total = set(queue), len(queue)
            while waiting and not ended.is_set():
                key = self.wanted if self.wanted in waiting else queue.popleft()
                if key in waiting:
                    waiting.remove(key)
                    self._propose(key, predictor, state, ended)
                    state.done += 1
        except SpecksError as error:
            state.error = str(error)
        finally:
            state.running = False

    def _is_due(self, picture: ImageState, predictor: Predictor) -> bool:
        original = self._workspace.originals.by_key[picture.key]
        stamp = predictor.stamp(self._workspace.pixel_size(original))
        return original.path is not None and not picture.done and picture.model != stamp

    def _propose(self, key: Key, predictor: Predictor, state: Proposing, ended: Event) -> None:
        workspace = self._workspace
        original = workspace.original(key)
        pixel_size = workspace.pixel_size(original)
        try:
            if original.path is None:
                raise SpecksError(f"{key[0]}: {original.failure}")
            found = predictor.predict(original.path, original.picture.page, workspace.reader(pixel_size))
        except SpecksError as error:
            state.failed, state.error = state.failed + 1, state.error or str(error)
            return
        with workspace.lock:
            labels = [workspace.totals[name]["labels"] for name in predictor.classes]
        # Nothing is learnt from an image of the test split.
        worth = 0 if original.split == "test" else usefulness(found.ranked, labels)
        if not ended.is_set():
            workspace.propose(key, predictor.proposals(found), predictor.stamp(pixel_size), worth)
