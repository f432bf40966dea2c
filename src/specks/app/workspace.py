"""A folder under review: its originals with the stored edits on top. Every write passes through here."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from threading import Event, RLock

from specks.app.originals import Original, Originals, ReviewFolder
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.labels import LabelOptions
from specks.labels.edits import Edits, find_edits
from specks.labels.edits.areas import counted_items
from specks.labels.edits.changes import Change, Conflict, changed, proposed
from specks.labels.edits.records import Box, ImageState, Item, Key, Settings, digest
from specks.labels.edits.store import Store

_REMEMBERED_REQUESTS = 50


class NotFound(SpecksError):
    """A request names something that the folder does not hold."""


@dataclass(frozen=True)
class Offer:
    """What a model proposes for one image."""

    model: str | None
    items: Sequence[Item] = ()
    usefulness: float = 0
    faint: Sequence[Item] = ()
    """Objects under the threshold that are worth asking about. They are not counted."""
    doubts: Mapping[str, float] = field(default_factory=dict)
    """The model's uncertainty about each of both kinds, from 0 to 1, by id."""


class Workspace:
    """The current state of every image of a folder. Threads may share it."""

    def __init__(self, opened: ReviewFolder, store: Store) -> None:
        self.opened, self.store = opened, store
        self.run = opened.results.stamp if opened.results else None
        self.originals = opened.listed()
        self.pictures = {key: original.picture for key, original in self.originals.by_key.items()}
        self.settings = store.settings()
        self.nested: dict[str, Settings] = {}
        """The settings of subfolders that were reviewed on their own."""
        self.live: dict[Key, Offer] = {}
        """Proposals that change with every answer, and so are not stored."""
        self.totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        """For each class, the sums of `_tally` over the folder."""
        self.version = 0
        """Rises with every change. `changed_at` has its value at each picture's last."""
        self.changed_at: dict[Key, int] = {}
        self.answers = 0
        """Rises with every change to what a person has marked."""
        self.outdated: set[Key] = set()
        """Pictures whose file has changed since a person edited them."""
        self.model_classes: tuple[str, ...] = ()
        self.failure: str | None = None
        self.loaded = Event()
        self.lock = RLock()
        self.reread: set[Key] = set()
        """Pictures that were edited before the whole folder's labels showed theirs to be others."""
        self._adopted, self._read_ahead, self._edited_early = Event(), set[Key](), set[Key]()
        self._saved: dict[str, list[ImageState]] = {}

    def load(self, read: Callable[[], Originals]) -> None:
        """Read the edits, and then every header and label with `read`. Until then, see `can_edit`."""
        try:
            self._adopt(find_edits(self.opened.folder, self.store.file))
            self._adopted.set()
            originals = read().renamed(self.settings.renamed)
            stored = {picture.key: picture for picture in self.store.pictures()}
            pictures = {key: self._merged(one, stored.get(key)) for key, one in originals.by_key.items()}
            with self.lock:
                early, self.originals, self.pictures = self.originals, originals, {}
                self.totals.clear()
                for picture in pictures.values():
                    self._keep(picture)
                for key in self._read_ahead & originals.by_key.keys():
                    self._confirm(early.by_key[key].picture)
            inputs = self.opened.results.run.inputs if self.opened.results else self.settings.inputs
            self.change_settings(lambda settings: replace(settings, inputs=inputs), by_model=True)
        except Exception as error:
            # Edits on top of labels that were not read would replace them.
            self.failure = str(error)
            if not isinstance(error, SpecksError | OSError):
                raise
        finally:
            self._adopted.set()
            self.loaded.set()

    def can_edit(self, key: Key) -> bool:
        """Return whether an image can be edited now. While the folder is being read, this reads it ahead."""
        self._adopted.wait()
        if not self.originals.is_read and key not in self._read_ahead and self.original(key).path:
            try:
                ahead = self.opened.read_ahead(key[0]).renamed(self.settings.renamed)
            except SpecksError:  # The whole folder's labels may well make sense.
                return False
            with self.lock:
                if not self.originals.is_read and key in ahead.by_key:
                    classes = tuple(dict.fromkeys(self.originals.classes + ahead.classes))
                    by_key = self.originals.by_key | {key: ahead.by_key[key]}
                    self.originals = replace(self.originals, by_key=by_key, classes=classes)
                    self._read_ahead.add(key)
                    self.change_settings(lambda settings: settings, by_model=True)  # which fixes the number keys
        return self.failure is None and (self.originals.is_read or key in self._read_ahead)

    def wait(self) -> None:
        self.loaded.wait()
        if self.failure is not None:
            raise SpecksError(self.failure)

    @property
    def slots(self) -> list[str]:
        """Every class that was ever shown. Its place gives each a number key and a colour, so none moves."""
        return list(dict.fromkeys([*self.settings.slots, *self._present_classes()]))

    @property
    def classes(self) -> list[str]:
        present = set(self._present_classes())
        return [name for name in self.slots if name in present]

    def needed_classes(self) -> list[str]:
        """List the classes that files, the model or an object has."""
        with self.lock:
            marked = [name for name, sums in self.totals.items() if sums["items"]]
        return [*self.originals.classes, *map(self.class_name, self.model_classes), *marked]

    def class_name(self, name: str) -> str:
        """Return the present name of a class that may have been renamed."""
        return self.settings.renamed.get(name, name)

    @property
    def label_options(self) -> LabelOptions:
        """The options with which the API reads this folder and its edits."""
        return replace(self.opened.options, edits=self.store.file.absolute())

    def original(self, key: Key) -> Original:
        if key not in self.originals.by_key and not self.loaded.is_set():
            self.wait()
        if key not in self.originals.by_key:
            raise NotFound(f"The folder has no image {key[0]} with a frame {key[1]}.")
        return self.opened.confined(self.originals.by_key[key])

    def pixel_size(self, original: Original) -> float | None:
        own = Edits(self.store.file, {}, self.settings, self.nested).settings_of(original.picture.image)
        return self.opened.options.pixel_size or own.pixel_size or original.pixel_size

    def regions(self, picture: ImageState) -> tuple[Box, ...]:
        return self.settings.regions((picture.width, picture.height), picture)

    def sample(self, original: Original) -> Sample:
        """Return an image as a model reads it, with no labels."""
        picture = original.picture
        if original.path is None:
            raise SpecksError(f"{picture.image}: {original.failure}")
        size, facts = (picture.width, picture.height), {"frame": picture.page, "pixel_size": self.pixel_size(original)}
        return Sample(picture.image, original.path, *size, labelled=False, **facts)  # type: ignore[arg-type]

    @property
    def reader(self) -> ImageReader:
        return ImageReader(channel=self.opened.options.channel)

    def fresh(self, key: Key) -> ImageState:
        """Read an image's state again from the file of edits, which another process may have written to."""
        original = self.original(key)
        with self.lock:
            return self._keep(self._merged(original, self.store.picture(key)))

    def edit(self, changes: Sequence[Change], request: str | None = None) -> list[ImageState]:
        """Save all of a person's changes, or none. A `request` that comes twice is saved once."""
        if not all(self.can_edit(change.key) for change in changes):
            self.wait()
        if len({change.key for change in changes}) < len(changes):
            raise SpecksError("Give one change for each image.")
        with self.lock:
            if request in self._saved:
                return self._saved[request]
            with self.writing() as written:
                written += [self._edit(change) for change in changes]
            self.outdated -= {change.key for change in changes}
            pictures = [self.pictures[change.key] for change in changes]
            if request:
                self._saved = dict([*self._saved.items(), (request, pictures)][-_REMEMBERED_REQUESTS:])
        return pictures

    def propose(self, key: Key, offer: Offer, *, live: bool) -> None:
        """Replace an image's proposals, in memory if they are `live` and otherwise in the file of edits."""
        with self.lock:
            if key in self.outdated:
                return
            if live:
                self.live[key] = offer
                self._keep(self.pictures[key])
                return
            with self.writing() as written:
                old = self.fresh(key)
                if (new := proposed(old, offer.items, offer.model, offer.usefulness)) != old or key in self.live:
                    written.append(self.write(old, replace(new, revision=old.revision + 1)))

    def change_settings(self, change: Callable[[Settings], Settings], by_model: bool = False) -> None:
        with self.writing():
            self.write_settings(change(self.settings), by_model)

    def set_pixel_size(self, pixel_size: float | None, previous: float | None) -> None:
        def measured(old: Settings) -> Settings:
            if old.pixel_size != previous:
                raise Conflict("The pixel size was set in another tab or program, so this one was not saved.")
            return replace(old, pixel_size=pixel_size)

        if self.opened.options.pixel_size:
            raise SpecksError("The pixel size is fixed by --pixel-size. Start again without it to measure another.")
        self.change_settings(measured)

    def share_region(self, source: ImageState | None) -> None:
        """Count within an image's regions in every image of its size, or with None in all of each."""
        region, size = (source.boxes("region"), (source.width, source.height)) if source else ((), None)
        if source and not region:
            raise SpecksError("Draw a region to count in first.")
        with self.writing() as written:
            limited = {key: self.regions(picture) for key, picture in self.pictures.items() if picture.is_finished}
            self.write_settings(replace(self.settings, region=region, region_size=size))
            for key, earlier in limited.items():
                # Nobody has vouched for what lay outside the old region.
                if earlier and earlier != self.regions(old := self.fresh(key)):
                    written.append(
                        self.write(old, changed(old, Change(old.image, old.revision, old.frame, done=False)))
                    )

    @contextmanager
    def writing(self) -> Iterator[list[ImageState]]:
        """Hold a transaction. The states that the block adds to the list are shown once it is on the disk."""
        written: list[ImageState] = []
        with self.lock:
            try:
                with self.store.transaction():
                    self._use(self.store.settings())
                    yield written
            except BaseException:
                self._use(self.store.settings())
                raise
            for picture in written:
                self._keep(picture)

    def write(self, old: ImageState, new: ImageState) -> ImageState:
        """Store an image's new state, within `writing`."""
        original = self.original(new.key)
        if original.path is None:
            raise SpecksError(f"{new.image} cannot be edited. {original.failure}")
        hashes = digest(original.path), digest(original.path, middle=True)
        new = replace(new, digest=hashes[0], middle_digest=hashes[1], run=self.run)
        self.store.write(old, new)
        return new

    def write_settings(self, new: Settings, by_model: bool = False) -> None:
        """Store the settings, within `writing`. Classes that have appeared since keep their places from now on."""
        slots = (name for name in self.slots if name not in new.renamed)
        new = replace(new, slots=tuple(dict.fromkeys([*new.slots, *slots, *new.classes])))
        if new != self.settings:
            self.store.write_settings(new, "model" if by_model else "person")
            self._use(new)

    def _use(self, new: Settings) -> None:
        old, self.settings = self.settings, new
        self.version += new != old
        if (old.region, old.region_size) != (new.region, new.region_size):
            self.answers += 1
            self.totals.clear()
            for picture in self.pictures.values():
                self._tally(picture, 1)
                self.changed_at[picture.key] = self.version

    def _present_classes(self) -> list[str]:
        is_read = self.originals.is_read  # A model's classes must not take the places of the files' own.
        return [*self.originals.classes, *self.settings.classes, *(self.needed_classes() if is_read else ())]

    def _adopt(self, edits: Edits | None) -> None:
        """Copy in what was marked in a review of a folder above or below, or under an image's former name."""
        if edits is None or self.run:
            return
        self.nested = edits.nested
        with self.writing():
            own = {picture.key: picture for picture in self.store.pictures()}
            for key, picture in edits.pictures.items():
                if picture.edited and own.get(key) != picture:
                    self.store.write(replace(picture, items=()), replace(picture, edited=picture.revision))
            shared = ("pixel_size", "region", "region_size", "renamed", "splits", "quantities")
            classes = tuple(dict.fromkeys(self.settings.classes + edits.settings.classes))
            self.write_settings(
                replace(self.settings, classes=classes, **{n: getattr(edits.settings, n) for n in shared})
            )

    def _confirm(self, early: ImageState) -> None:
        """Check an image that was read ahead. If its labels turn out otherwise, they replace those that were shown."""
        first, old = self.originals.by_key[early.key].picture, self.fresh(early.key)
        if early != first and early.key in self._edited_early:
            items = (*first.items, *(item for item in old.items if item.origin != "file"))
            with self.writing() as written:
                revised = replace(first, items=items, revision=old.revision + 1, edited=old.revision + 1)
                written.append(self.write(old, revised))
            self.reread.add(early.key)

    def _edit(self, change: Change) -> ImageState:
        old = self.fresh(change.key)
        if not (old.edited or self.originals.is_read):
            self._edited_early.add(change.key)
        # An undo may bring back a class that has since been renamed or removed.
        change = replace(change, items=tuple(replace(put, label=self.class_name(put.label)) for put in change.items))
        known = {*self.classes, *(item.label for item in old.items if item.state != "rejected")}
        for put in change.items:
            if put.kind == "object" and put.state != "rejected" and (put.label not in known or not put.label):
                if put.label not in self.slots:
                    raise SpecksError(f"There is no class '{put.label}'. Add it first.")
                known.add(put.label)
                self.write_settings(replace(self.settings, classes=(*self.settings.classes, put.label)))
        return self.write(old, changed(old, change, self.settings, live=change.key in self.live))

    def _merged(self, original: Original, stored: ImageState | None) -> ImageState:
        first = original.picture
        if stored is None or original.path is None:
            return first
        is_same = (self.run is not None and stored.run == self.run) or stored.digest == digest(original.path)
        if stored.edited and is_same:
            return stored
        if stored.edited:
            self.outdated.add(stored.key)
            return replace(stored, width=first.width, height=first.height, labelled=False, done=False, parts_done=False)
        if not is_same:
            return replace(first, revision=stored.revision)
        # Only a model has written, so the label files still hold, and may have changed.
        given = [item for item in first.items if item.state == "given"]
        waiting = [item for item in stored.items if item.state == "proposed"]
        return replace(stored, items=(*given, *waiting), labelled=first.labelled)

    def _keep(self, picture: ImageState) -> ImageState:
        """Show an image's state, with any live proposals on top, and return that."""
        if offer := self.live.get(picture.key):
            picture = proposed(picture, offer.items, offer.model, offer.usefulness)
        if (old := self.pictures.get(picture.key)) != picture:
            if old:
                self._tally(old, -1)
                self.answers += old.edited != picture.edited
            self._tally(picture, 1)
            self.version += 1
            self.pictures[picture.key], self.changed_at[picture.key] = picture, self.version
        return picture

    def _tally(self, picture: ImageState, sign: int) -> None:
        """Add an image's objects to the totals, or take them away, so that no edit costs a pass over the folder."""
        for item in picture.items:
            if item.is_counted:
                self.totals[item.label]["items"] += sign
        for item in counted_items(picture, self.settings):
            sums, (x0, y0, x1, y1) = self.totals[item.label], item.box
            sums["labels" if item.is_label else "proposals"] += sign
            sums["log_width"] += sign * math.log(max(x1 - x0, 1))
            sums["log_height"] += sign * math.log(max(y1 - y0, 1))
