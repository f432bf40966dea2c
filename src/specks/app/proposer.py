"""A model's proposals for every unfinished image, made in the background, and first for the one on the screen."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Thread

from specks.app.predictor import Predictor
from specks.app.workspace import Workspace
from specks.labels.edits.records import Key

_PATIENCE = 5
"""Seconds to wait for the image in hand when the server stops. A slide can take minutes."""
_YIELD = 0.4
"""Seconds for which the other images wait after an answer, which leaves the processor to the open one."""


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
        self._workspace, self._due, self._stopped = workspace, Event(), False
        self._busy_until, self._pauses = 0.0, set[object]()
        self.predictor, self.state = Predictor(workspace), Proposing()
        self.wanted: Key | None = None
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def use(self, predictor: Predictor) -> None:
        with self._workspace.lock:
            self.predictor = predictor
            self._workspace.forget_proposals()
            self.renew()

    def renew(self) -> None:
        """Go over the images whose proposals a change has outdated."""
        with self._workspace.lock:
            if self.predictor.stamp() is None:
                self._workspace.forget_proposals()
            elif self.predictor.folder is None or any(map(self._is_outdated, self._workspace.pictures)):
                self.state = Proposing(running=True)
                self._due.set()

    def give_way(self) -> None:
        """Hold back the other images for a moment, as a person is waiting for the open one."""
        self._busy_until = time.monotonic() + _YIELD

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold back the other images while a block needs the processor."""
        self._pauses.add(pause := object())
        try:
            yield
        finally:
            self._pauses.remove(pause)

    def catch_up(self, key: Key, may_preview: bool = False) -> None:
        """Bring one image's proposals up to date now."""
        workspace, predictor, original = self._workspace, self.predictor, self._workspace.original(key)
        if self._is_outdated(key, may_preview):
            found = predictor.detect(original, may_preview)
            with workspace.lock:
                if found.stamp == self.predictor.stamp() and self._is_outdated(key, may_preview):
                    workspace.propose(key, found)

    def stop(self) -> None:
        self._stopped = True
        self._due.set()
        self._thread.join(_PATIENCE)

    def _is_outdated(self, key: Key, may_preview: bool = False) -> bool:
        workspace, stamp, found = self._workspace, self.predictor.stamp(), self._workspace.detection(key)
        is_open = workspace.opened.originals[key].sample and not workspace.pictures[key].done
        return bool(is_open and stamp and (stamp != found.stamp or (found.is_preview and not may_preview)))

    def _run(self) -> None:
        while self._due.wait() and not self._stopped:
            with self._workspace.lock:
                self._due.clear()
                state, pictures = self.state, sorted(self._workspace.pictures.values(), key=lambda one: one.labelled)
                waiting = dict.fromkeys(one.key for one in reversed(pictures) if self._is_outdated(one.key))
            state.total = sum(not one.done for one in pictures)
            state.done = state.total - len(waiting)
            while waiting and self._may_go_on():
                key = self.wanted if self.wanted in waiting else next(reversed(waiting))
                del waiting[key]
                with _noting_failure(state):
                    self.catch_up(key)
                state.done += 1
            if self._may_go_on():
                with _noting_failure(state):
                    self.predictor.model()  # which saves one from examples
            state.running = False

    def _may_go_on(self) -> bool:
        while (self._pauses or time.monotonic() < self._busy_until) and not self._due.wait(0.05):
            pass
        return not self._due.is_set()


@contextmanager
def _noting_failure(state: Proposing) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The thread must outlive any one image.
        state.failed, state.error = state.failed + 1, state.error or str(error)
