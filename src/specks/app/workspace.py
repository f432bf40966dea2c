"""A folder under review: its originals with the stored edits on top. Every write passes through here."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Event, RLock

from specks.app.originals import Original, ReviewFolder
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.labels import LabelOptions
from specks.labels.edits.changes import Change, Conflict, changed, proposed
from specks.labels.edits.records import ImageState, Item, Key, Settings, digest
from specks.labels.edits.store import Store
from specks.labels.placing import IGNORE_NAMES

LONGEST_CLASS_NAME = 80


class NotFound(SpecksError):
    """A request names something that the folder does not hold."""


class Workspace:
    """The current state of every image of a folder. Threads may share it."""

    def __init__(self, opened: ReviewFolder, store: Store) -> None:
        self.opened, self.store = opened, store
        self.run = opened.results.stamp if opened.results else None
        self.originals = opened.listed()
        self.pictures = {key: original.picture for key, original in self.originals.by_key.items()}
        self.settings = store.settings()
        self.totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        """For each class, the sums of `_tally` over the folder."""
        self.version = 0
        """Rises with every change. `changed_at` has its value at each picture's last."""
        self.changed_at: dict[Key, int] = {}
        self.outdated: set[Key] = set()
        """Pictures whose file has changed since a person edited them."""
        self.model_classes: tuple[str, ...] = ()
        self.failure: str | None = None
        self.loaded = Event()
        self.lock = RLock()

    def load(self) -> None:
        """Read headers, labels and edits. Until then images can be listed and shown, and edits wait."""
        try:
            originals = self.opened.read()
            stored = {picture.key: picture for picture in self.store.pictures()}
            pictures = {key: self._merged(one, stored.get(key)) for key, one in originals.by_key.items()}
            with self.lock:
                self.originals, self.pictures = originals, {}
                for picture in pictures.values():
                    self._keep(picture)
            if self.opened.results:
                inputs = self.opened.results.run.inputs
                self.change_settings(lambda settings: replace(settings, inputs=inputs), by_model=True)
        except Exception as error:
            # Edits on top of labels that were not read would replace them.
            self.failure = str(error)
            if not isinstance(error, SpecksError | OSError):
                raise
        finally:
            self.loaded.set()

    def wait(self) -> None:
        self.loaded.wait()
        if self.failure is not None:
            raise SpecksError(self.failure)

    @property
    def classes(self) -> list[str]:
        with self.lock:
            return list(dict.fromkeys([*self.originals.classes, *self.settings.classes, *self._needed_classes()]))

    def _needed_classes(self) -> list[str]:
        marked = (name for name, sums in self.totals.items() if sums["labels"] or sums["proposals"])
        return [*self.originals.classes, *self.model_classes, *marked]

    @property
    def label_options(self) -> LabelOptions:
        """The options with which the API reads this folder and its edits."""
        return replace(self.opened.options, edits=self.store.file.absolute())

    @property
    def report_options(self) -> LabelOptions:
        """The same for a report. A run's own record says how its files were read."""
        return replace(self.label_options, channel=None, plane=None) if self.run else self.label_options

    def original(self, key: Key) -> Original:
        if key not in self.originals.by_key and not self.loaded.is_set():
            self.wait()
        if key not in self.originals.by_key:
            raise NotFound(f"The folder has no image {key[0]} with a frame {key[1]}.")
        return self.opened.confined(self.originals.by_key[key])

    def pixel_size(self, original: Original) -> float | None:
        return self.opened.options.pixel_size or self.settings.pixel_size or original.pixel_size

    def reader(self, pixel_size: float | None) -> ImageReader:
        return ImageReader(channel=self.opened.options.channel, pixel_size=pixel_size)

    def fresh(self, key: Key) -> ImageState:
        """Read an image's state again from the file of edits, which another process may have written to."""
        original = self.original(key)
        with self.lock:
            self._keep(picture := self._merged(original, self.store.picture(key)))
        return picture

    def edit(self, changes: Sequence[Change]) -> list[ImageState]:
        """Save all of a person's changes, or none."""
        self.wait()
        if len({change.key for change in changes}) < len(changes):
            raise SpecksError("Give one change for each image.")
        with self.lock:
            with self.store.transaction():
                self.settings = self.store.settings()
                pictures = [self._edit(change) for change in changes]
            for picture in pictures:
                self.outdated.discard(picture.key)
                self._keep(picture)
        return pictures

    def propose(self, key: Key, found: Sequence[Item], model: str, usefulness: float) -> None:
        with self.lock:
            with self.store.transaction():
                old = self.fresh(key)
                if old.done or key in self.outdated:
                    return
                new = self._write(old, proposed(old, found, model, usefulness))
            self._keep(new)

    def add_class(self, name: str) -> None:
        self.wait()
        if not name or len(name) > LONGEST_CLASS_NAME or not name.isprintable() or name in IGNORE_NAMES:
            raise SpecksError(f"A class needs a name of 1 to {LONGEST_CLASS_NAME} characters on one line.")
        if twin := next((known for known in self.classes if known.casefold() == name.casefold()), None):
            raise SpecksError(f"There is a class {twin} already.")
        self.change_settings(lambda old: replace(old, classes=tuple(dict.fromkeys([*old.classes, name]))))

    def can_remove(self, name: str) -> bool:
        return name not in self._needed_classes()

    def remove_class(self, name: str) -> None:
        self.wait()
        with self.lock:
            if not self.can_remove(name):
                raise SpecksError(f"The class {name} is in use. Only an empty class that was added here can go.")
            self.change_settings(lambda old: replace(old, classes=tuple(n for n in old.classes if n != name)))

    def set_pixel_size(self, pixel_size: float | None, previous: float | None) -> None:
        def measured(old: Settings) -> Settings:
            if old.pixel_size != previous:
                raise Conflict("The pixel size was set in another tab or program, so this one was not saved.")
            return replace(old, pixel_size=pixel_size)

        if self.opened.options.pixel_size:
            raise SpecksError("The pixel size is fixed by --pixel-size. Start again without it to measure another.")
        self.change_settings(measured)

    def change_settings(self, change: Callable[[Settings], Settings], by_model: bool = False) -> None:
        with self.lock:
            with self.store.transaction():
                self.settings = self.store.settings()
                if (new := change(self.settings)) != self.settings:
                    self.store.write_settings(new, "model" if by_model else "person")
            self.settings = new
            self.version += 1

    def _edit(self, change: Change) -> ImageState:
        old = self.fresh(change.key)
        known = {*self.classes, *(item.label for item in old.items)}
        for put in change.items:
            if put.kind == "object" and (put.label not in known or not put.label):
                raise SpecksError(f"There is no class '{put.label}'. Add it first.")
        return self._write(old, changed(old, change))

    def _write(self, old: ImageState, new: ImageState) -> ImageState:
        original = self.original(new.key)
        if original.path is None:
            raise SpecksError(f"{new.image} cannot be edited. {original.failure}")
        new = replace(new, digest=digest(original.path), run=self.run)
        self.store.write(old, new)
        return new

    def _merged(self, original: Original, stored: ImageState | None) -> ImageState:
        first = original.picture
        if stored is None or original.path is None:
            return first
        is_same = (self.run is not None and stored.run == self.run) or stored.digest == digest(original.path)
        if stored.edited and is_same:
            return stored
        if stored.edited:
            self.outdated.add(stored.key)
            return replace(stored, width=first.width, height=first.height, labelled=False, done=False)
        if not is_same:
            return replace(first, revision=stored.revision)
        # Only a model has written, so the label files still hold, and may have changed.
        given = [item for item in first.items if item.state == "given"]
        waiting = [item for item in stored.items if item.state == "proposed"]
        return replace(stored, items=(*given, *waiting), labelled=first.labelled)

    def _keep(self, picture: ImageState) -> None:
        if (old := self.pictures.get(picture.key)) != picture:
            self._tally(old.items if old else (), -1)
            self._tally(picture.items, 1)
            self.version += 1
            self.pictures[picture.key], self.changed_at[picture.key] = picture, self.version

    def _tally(self, items: Sequence[Item], sign: int) -> None:
        """Add objects to the totals, or take them away, so that no edit costs a pass over the folder."""
        for item in items:
            if item.is_counted:
                sums, (x0, y0, x1, y1) = self.totals[item.label], item.box
                sums["labels" if item.is_label else "proposals"] += sign
                sums["log_width"] += sign * math.log(max(x1 - x0, 1))
                sums["log_height"] += sign * math.log(max(y1 - y0, 1))
