"""A model's proposals for every unfinished image, made in the background, and first for the one on the screen."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Event, Lock, Thread

from specks.app.originals import Original
from specks.app.predictor import Predictor
from specks.app.workspace import Workspace
from specks.core.errors import SpecksError
from specks.labels.edits.records import ImageState, Key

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
        self._workspace, self._lock = workspace, Lock()
        self._threads: list[Thread] = []
        self._ended = Event()
        self._busy_until, self._pauses = 0.0, set[object]()
        self._searched: dict[Key, str | None] = {}
        """The stamp of each image's last full search by a live model."""
        self.predictor = Predictor(workspace)
        self.state = Proposing()
        self.wanted: Key | None = None

    def use(self, predictor: Predictor) -> None:
        """Start proposing, or start again. Images that already hold these proposals are skipped."""
        with self._lock, self._workspace.lock:
            self._ended.set()
            if predictor is not self.predictor:
                self._workspace.live.clear()
            self.predictor, self.state, self._ended = predictor, Proposing(running=True), Event()
            thread = Thread(target=self._run, args=(predictor, self.state, self._ended), daemon=True)
            self._threads = [*filter(Thread.is_alive, self._threads), thread]
            thread.start()

    def answered(self) -> None:
        """Let a model that learns from answers take in the latest."""
        if self.predictor.is_live:
            self.give_way()
            self.use(self.predictor)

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

    def catch_up(self, key: Key, store: bool = False) -> None:
        """Bring one image's proposals up to date now, outlines too. With `store`, live ones are stored as well."""
        predictor, workspace = self.predictor, self._workspace
        workspace.wait()
        original, picture = workspace.original(key), workspace.pictures[key]
        if not predictor.name or original.path is None or picture.done:
            return
        with self.paused():
            predictor.load()
            predictor.prepare()
            stamp = predictor.stamp(original)
            if picture.model != stamp or (predictor.is_live and self._searched.get(key) != stamp):
                self._propose(original, predictor, quick=False)
        if store and (offer := workspace.live.get(key)):
            workspace.propose(key, replace(offer, model=predictor.name), live=False)

    def stop(self) -> None:
        self._ended.set()
        for thread in self._threads:
            thread.join(_PATIENCE)

    def _run(self, predictor: Predictor, state: Proposing, ended: Event) -> None:
        workspace = self._workspace
        try:
            while not workspace.loaded.wait(0.1):
                if ended.is_set():
                    return
            workspace.wait()
            predictor.prepare()
            if self._has_ended(ended):
                return
            due = [picture for picture in list(workspace.pictures.values()) if self._is_due(picture, predictor)]
            # Images that a live model has searched before take it a moment each.
            due.sort(key=lambda picture: (picture.key not in workspace.live, picture.labelled))
            queue, waiting = deque(picture.key for picture in due), {picture.key for picture in due}
            state.total = len(queue)
            while waiting and not self._has_ended(ended):
                key = self.wanted if self.wanted in waiting else queue.popleft()
                if key in waiting:
                    waiting.remove(key)
                    try:
                        if self._is_due(workspace.pictures[key], predictor):
                            self._propose(workspace.original(key), predictor, quick=key != self.wanted)
                    except (SpecksError, OSError) as error:
                        state.failed, state.error = state.failed + 1, state.error or str(error)
                    state.done += 1
        except SpecksError as error:
            state.error = str(error)
        finally:
            state.running = False

    def _has_ended(self, ended: Event) -> bool:
        while (self._pauses or time.monotonic() < self._busy_until) and not ended.wait(0.05):
            pass
        return ended.is_set()

    def _is_due(self, picture: ImageState, predictor: Predictor) -> bool:
        original = self._workspace.originals.by_key[picture.key]
        return original.path is not None and not picture.done and picture.model != predictor.stamp(original)

    def _propose(self, original: Original, predictor: Predictor, quick: bool) -> None:
        key, offer = original.picture.key, predictor.offer(original, quick)
        with self._workspace.lock:
            is_searched = quick and predictor.is_live and self._searched.get(key, "") == offer.model
            if predictor is self.predictor and offer.model == predictor.stamp(original) and not is_searched:
                self._workspace.propose(key, offer, live=predictor.is_live)
                if not quick:
                    self._searched[key] = offer.model
