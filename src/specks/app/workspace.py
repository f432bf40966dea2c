"""A folder under review: its originals with the stored edits on top. Every write passes through here."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from threading import RLock

from specks.app.originals import Original, ReviewFolder
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.labels import LabelOptions
from specks.labels.edits import Edits, find_edits
from specks.labels.edits.applied import with_region_of
from specks.labels.edits.areas import counted_items
from specks.labels.edits.changes import Change, Conflict, changed
from specks.labels.edits.digests import digest, matches
from specks.labels.edits.patches import Proposals
from specks.labels.edits.records import Box, ImageState, Item, Key, Settings
from specks.labels.edits.store import Store


class NotFound(SpecksError):
    """A request names something that the folder does not hold."""


@dataclass(frozen=True)
class Detection:
    """What a model makes of one image. It is never stored."""

    stamp: object = None
    """All that it depends on. None where no model has run in this review."""
    proposals: Proposals = Proposals()
    usefulness: float = 0
    faint: Proposals = Proposals()
    """Objects under the threshold that are worth asking about. They are not counted."""
    doubts: Mapping[str, float] | None = None
    """Of a model that learns from each answer: how much an answer about each object would settle, by its id."""
    is_preview: bool = False
    """Whether the image's setup was taken for granted, to save time while a person waits."""


@dataclass
class _Action:
    """What one request changed, as it was before and after."""

    pictures: list[tuple[ImageState, ImageState]] = field(default_factory=list)
    region: tuple[Settings, Settings] | None = None


class Workspace:
    """The current state of every image of a folder. Threads may share it."""

    def __init__(self, opened: ReviewFolder, store: Store) -> None:
        self.opened, self.store, self.lock = opened, store, RLock()
        self.run = opened.results.stamp if opened.results else None
        self.settings = store.settings()
        self.pictures: dict[Key, ImageState] = {}
        """Each image as it is shown, with the proposals among its items."""
        self.counted: dict[Key, list[Item]] = {}
        """Those of its items that count."""
        self.detections: dict[Key, Detection] = {}
        self.totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        """For each class, the sums of `_tally` over the folder."""
        self.version = 0
        """Rises with every change. `changed_at` has its value at each picture's last."""
        self.changed_at: dict[Key, int] = {}
        self.answers = 0
        """Rises with every change to what a model learns from."""
        self.checks = 0
        """Rises with every answer and signature of a spot check."""
        self.outdated: set[Key] = set()
        """Pictures whose file has changed since a person edited them."""
        self.model_classes: tuple[str, ...] = ()
        self._actions: dict[str, _Action] = {}
        edits = find_edits(opened.folder, store.file) or Edits(store.file, {}, self.settings)
        self._others = edits.others
        self._stored = {picture.key: picture for picture in store.pictures()}
        self._adopt(edits)
        self._show_all()
        self.change_settings(lambda settings: settings, by_model=True)  # which fixes the number keys

    @property
    def slots(self) -> list[str]:
        """The classes in their places, which give each a number key and a colour. A new one takes the first free."""
        slots = list(self.settings.slots)
        for name in self._present_classes():
            if name not in slots:
                at = [*slots, ""].index("")
                slots[at : at + 1] = [name]
        return slots

    @property
    def classes(self) -> list[str]:
        present = self._present_classes()
        return [name for name in self.slots if name in present]

    def needed_classes(self) -> list[str]:
        """List the classes that files, the model or an object has."""
        with self.lock:
            marked = [name for name, sums in self.totals.items() if sums["items"]]
        return [*map(self.class_name, self.opened.classes + self.model_classes), *marked]

    def class_name(self, name: str) -> str:
        """Return the present name of a class that may have been renamed."""
        return self.settings.renamed.get(name, name)

    @property
    def label_options(self) -> LabelOptions:
        """The options with which the API reads this folder and its edits."""
        return replace(self.opened.options, edits=self.store.file.absolute())

    @property
    def reader(self) -> ImageReader:
        return replace(self.opened.options.plain_reader(), plane=None)

    def original(self, key: Key) -> Original:
        if key not in self.opened.originals:
            raise NotFound(f"The folder has no image {key[0]} with a frame {key[1]}.")
        return self.opened.confined(self.opened.originals[key])

    def settings_of(self, image: str) -> Settings:
        """Return the settings with the pixel size and the region that hold for an image."""
        others = self._others
        return Edits(self.store.file, {}, self.settings, others).settings_of(image) if others else self.settings

    def pixel_size(self, original: Original) -> float | None:
        measured = self.settings_of(original.picture.image).pixel_size
        return self.opened.options.pixel_size or measured or (original.sample.pixel_size if original.sample else None)

    def regions(self, picture: ImageState) -> tuple[Box, ...]:
        return self.settings_of(picture.image).regions((picture.width, picture.height), picture)

    def sample(self, original: Original) -> Sample:
        """Return an image as a model reads it, with no labels."""
        if original.sample is None:
            raise SpecksError(f"{original.picture.image}: {original.failure}")
        return replace(original.sample, pixel_size=self.pixel_size(original))

    def detection(self, key: Key) -> Detection:
        """Return the latest model's objects in an image, or else those of the results folder."""
        return self.detections.get(key) or Detection(None, self.opened.originals[key].counted)

    def propose(self, key: Key, detection: Detection) -> None:
        with self.lock:
            self.detections[key] = detection
            self._show(key)

    def forget_proposals(self) -> None:
        with self.lock:
            while self.detections:
                self._show(self.detections.popitem()[0])

    def fresh(self, key: Key) -> ImageState:
        """Return an image as it is shown, after reading the file of edits, which another process may have written."""
        self.original(key)
        with self.lock:
            if (stored := self.store.picture(key)) and stored != self._stored.get(key):
                self._stored[key] = stored
                self.answers += 1
                self._show(key)
            return self.pictures[key]

    def edit(self, changes: Sequence[Change], request: str | None = None) -> list[ImageState]:
        """Save all of a person's changes, or none."""
        if len({change.key for change in changes}) < len(changes):
            raise SpecksError("Give one change for each image.")

        def edit(action: _Action) -> None:
            for change in changes:
                self._edit(action, change)

        return self._act(request, edit)

    def share_region(self, key: Key | None, request: str | None = None) -> None:
        """Count within an image's regions in every image of its size, or with None in all of each."""

        def share(action: _Action) -> None:
            new = Settings()
            if key:
                source = self.fresh(key)
                if not (boxes := source.boxes("region")):
                    raise SpecksError("Draw a region to count in first.")
                names = tuple(item.label for item in source.items if item.kind == "region" and item.is_label)
                new = Settings(region=boxes, region_names=names, region_size=(source.width, source.height))
            limited = {key: self.regions(picture) for key, picture in self.pictures.items() if picture.is_finished}
            self._write_region(action, new)
            for finished, earlier in limited.items():
                # Nobody has vouched for what lay outside the old region.
                if earlier and earlier != self.regions(old := self.fresh(finished)):
                    self._edit(action, Change(old.image, old.revision, old.frame, done=False))

        self._act(request, share)

    def undo(self, of: str, request: str | None = None) -> list[ImageState]:
        """Put back all that the request `of` changed. To redo it, undo this request."""

        def undo(action: _Action) -> None:
            done = self._actions.get(of)
            if done is None or (done.region and with_region_of(self.settings, done.region[1]) != self.settings):
                raise Conflict("That step can no longer be undone.")
            if done.region:
                self._write_region(action, done.region[0])
            for before, after in done.pictures:
                revision = self.fresh(after.key).revision
                if replace(after, revision=revision) != self._stored[after.key]:
                    raise Conflict(f"{after.image} was changed in another tab or program, so nothing was undone.")
                self._write(action, replace(before, revision=revision + 1))

        return self._act(request, undo)

    def note_check(self) -> None:
        """Tell every tab that a spot check has changed the results."""
        with self.lock:
            self.checks += 1
            self.version += 1

    def store_labels(self) -> None:
        """Store the labels that files give, so that a report of a model's results counts them as the screen does."""
        with self.writing():
            for key, original in self.opened.originals.items():
                picture = self.fresh(key)
                if original.sample and not picture.edited and (picture.labelled or key in self._stored):
                    state = self._stored[key] = self._signed(replace(original.picture, revision=picture.revision))
                    self.store.write(state, state)

    def change_settings(self, change: Callable[[Settings], Settings], by_model: bool = False) -> None:
        with self.writing() as old:
            self.write_settings(change(old), by_model)

    @contextmanager
    def writing(self) -> Iterator[Settings]:
        """Hold a transaction, and yield the settings as the file has them."""
        with self.lock:
            try:
                with self.store.transaction():
                    self._use(self.store.settings())
                    yield self.settings
            except BaseException:
                self._use(self.store.settings())
                raise

    def _act(self, request: str | None, write: Callable[[_Action], None]) -> list[ImageState]:
        """Save one action and show it once it is on the disk. A `request` that comes twice is saved once."""
        with self.lock:
            if (action := self._actions.get(request or "")) is None:
                with self.writing():
                    write(action := _Action())
                self.answers += 1
                for _, after in action.pictures:
                    self._stored[after.key] = after
                    self._show(after.key)
                if request:
                    self._actions[request] = action
            return [self.pictures[after.key] for _, after in action.pictures]

    def _edit(self, action: _Action, change: Change) -> None:
        key, known = change.key, {*self.slots, *(item.label for item in self.fresh(change.key).items)} - {""}
        # A page that is behind may use a class's former name.
        change = replace(change, items=tuple(replace(put, label=self.class_name(put.label)) for put in change.items))
        for put in change.items:
            if put.kind == "object" and put.state != "rejected" and put.label not in known:
                raise SpecksError(f"There is no class '{put.label}'. Add it first.")
        found, settings = self.detection(key), self.settings_of(key[0])
        new = changed(self._marks(key), change, self.named(found.proposals), settings, live=found.doubts is not None)
        self._write(action, self._signed(new))

    def _signed(self, state: ImageState) -> ImageState:
        """Return a state with the digest of the file, and the stamp of the run, that it was made on."""
        if (original := self.original(state.key)).sample is None:
            raise SpecksError(f"{state.image} cannot be edited. {original.failure}")
        return replace(state, digest=digest(original.sample.path), run=self.run)

    def _write(self, action: _Action, new: ImageState) -> None:
        old = self._stored.get(new.key) or self._signed(self.opened.originals[new.key].picture)
        self.store.write(old, new)
        action.pictures.append((old, new))

    def _write_region(self, action: _Action, new: Settings) -> None:
        action.region = self.settings, new
        self.write_settings(with_region_of(self.settings, new))

    def write_settings(self, new: Settings, by_model: bool = False) -> None:
        """Store the settings, inside `writing`. Classes that have appeared since keep their places from now on."""
        if new != (old := self.settings) or tuple(self.slots) != old.slots:
            self._use(new)
            self.settings = replace(new, slots=tuple(self.slots))
            self.store.write_settings(self.settings, "model" if by_model else "person")

    def _use(self, new: Settings) -> None:
        old, self.settings = self.settings, new
        self.version += new != old
        self.answers += new.network != old.network
        if (with_region_of(old, new), old.renamed, old.pixel_size) != (old, new.renamed, new.pixel_size):
            self.answers += 1
            self._show_all()

    def _present_classes(self) -> list[str]:
        return [*map(self.class_name, self.opened.classes), *self.settings.classes, *self.needed_classes()]

    def _adopt(self, edits: Edits) -> None:
        """Copy in what was marked in a review of a folder above or below, or under an image's former name."""
        with self.writing():
            for key, picture in edits.pictures.items():
                if not (own := self._stored.get(key)) or own.renamed(self.settings.renamed) != picture:
                    self.store.write(picture, picture)
                    self._stored[key] = picture
            inputs = self.opened.results.run.inputs if self.opened.results else ()
            self.write_settings(replace(edits.settings, inputs=inputs), by_model=True)

    def _marks(self, key: Key) -> ImageState:
        """Return what a person has marked in an image, or else its label files."""
        original, stored = self.opened.originals[key], self._stored.get(key)
        state = original.picture
        self.outdated.discard(key)
        if stored and not (stored.edited and original.sample):
            state = replace(state, revision=stored.revision)
        elif stored and original.sample:
            if (self.run and stored.run == self.run) or matches(stored.digest, original.sample.path):
                state = stored
            else:
                self.outdated.add(key)
                state = replace(state, items=stored.items, revision=stored.revision, edited=True, labelled=False)
        return state.renamed(self.settings.renamed)

    def named(self, proposals: Proposals) -> Proposals:
        """Return proposals under the present names of their classes."""
        names = tuple(map(self.class_name, proposals.classes))
        return proposals if names == tuple(proposals.classes) else replace(proposals, classes=names)

    def _show(self, key: Key) -> None:
        state = self._marks(key)
        waiting = self.named(self.detection(key).proposals).waiting(state)
        if key in self.pictures:
            self._tally(key, -1)
        picture = self.pictures[key] = replace(state, items=(*state.items, *waiting))
        self.counted[key] = counted_items(picture, self.regions(picture))
        self._tally(key, 1)
        self.version = self.changed_at[key] = self.version + 1

    def _show_all(self) -> None:
        for key in self.opened.originals:
            self._show(key)

    def _tally(self, key: Key, sign: int) -> None:
        """Add an image's objects to the totals, or take them away, so that no edit costs a pass over the folder."""
        for item in self.pictures[key].items:
            if item.is_counted:
                self.totals[item.label]["items"] += sign
        for item in self.counted[key]:
            sums, (x0, y0, x1, y1) = self.totals[item.label], item.box
            sums["labels" if item.is_label else "proposals"] += sign
            sums["log_width"] += sign * math.log(max(x1 - x0, 1))
            sums["log_height"] += sign * math.log(max(y1 - y0, 1))
