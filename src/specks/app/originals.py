"""What a folder holds before any edit: bare images, a labelled set or results."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.images import ImageFile, find_images, group_series
from specks.labels import LabelOptions, load
from specks.labels.edits.finding import walk
from specks.labels.edits.items import as_box, to_items
from specks.labels.edits.records import ImageState, Item, Key, printable
from specks.results.fields import Field
from specks.results.folder import RUN, Results, open_results


@dataclass(frozen=True)
class Original:
    """One image as its files give it."""

    picture: ImageState
    path: Path | None
    """None where the file may not, or cannot, be shown."""
    pixel_size: float | None = None
    split: str | None = None
    stack: str | None = None
    """The name of the stack or series, if it is one of several slices or pages."""
    flags: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    failure: str | None = None
    field: Field | None = None
    """In a results folder, the field that was counted."""


@dataclass(frozen=True)
class Originals:
    by_key: dict[Key, Original]
    classes: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    """Faults of the folder that belong to no one image."""
    is_read: bool = True
    """False while only the files' names are known."""

    def renamed(self, names: Mapping[str, str]) -> "Originals":
        """Return them with new names for some classes."""

        def rename(one: Original) -> Original:
            items = tuple(replace(item, label=names.get(item.label, item.label)) for item in one.picture.items)
            return replace(one, picture=replace(one.picture, items=items))

        if names.keys().isdisjoint(self.classes):
            return self
        classes = tuple(names.get(name, name) for name in self.classes)
        return replace(self, by_key={key: rename(one) for key, one in self.by_key.items()}, classes=classes)


@dataclass
class ReviewFolder:
    """A folder whose files are listed at once. Their headers and labels take longer, and come with `read`."""

    folder: Path
    options: LabelOptions
    follow_links: bool
    results: Results | None = None

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            raise SpecksError(f"{self.folder} is not a folder. Give one of images, with or without labels, or results.")
        if (self.folder / RUN).is_file():
            self.results = open_results(self.folder)
            reader = self.results.run.reader
            self.options = replace(self.options, channel=reader.channel, plane=reader.plane)
            paths, roots = self.results.paths(), [Path(path) for path in self.results.run.inputs]
        else:
            paths, roots = {file.name: file.path for file in find_images([self.folder])}, [self.folder]
        if not paths:
            raise SpecksError(f"There is no image in {', '.join(map(str, roots))}.")
        self._paths = {printable(name): path for name, path in paths.items()}
        self._roots = [root.resolve() for root in roots]

    def listed(self) -> Originals:
        """List one image of unknown size for each file."""
        page = self.options.plane or 0
        return Originals(
            {(n, page): Original(ImageState(n, page, page, 0, 0), path) for n, path in self._paths.items()},
            is_read=False,
        )

    def read(self) -> Originals:
        if self.results:
            found = self._predicted(self.results)
        else:
            found = self._labelled(load(self.folder, self._file_options), self._paths)
        return replace(found, by_key={key: self.confined(original) for key, original in found.by_key.items()})

    def read_ahead(self, name: str) -> Originals:
        """Read one file with only the label files that may be its own, which is quick in a folder of any size."""
        from specks.labels.assembly import assemble
        from specks.labels.folder import Folder
        from specks.labels.loading import merge_parts

        if self.results or self.options.labels_from:
            return Originals({})
        path, (sidecars, shared) = self._paths[name], self._label_files
        stem = path.name.partition(".")[0]
        # Its masks, and its namesakes in other folders, to which a label may belong instead.
        kin = {own: other for own, other in self._paths.items() if own.rpartition("/")[2].startswith(stem)}
        kin = {own: other for own, other in kin.items() if not other.name[len(stem) :][:1].isalnum()} | {name: path}
        images, files = [one.absolute() for one in kin.values()], list(map(Path, [*shared, *sidecars.get(stem, ())]))
        part = assemble(Folder(self.folder.absolute(), images, files, self._file_options))
        return self._labelled(merge_parts([part], self._file_options), {name: path})

    @cached_property
    def _label_files(self) -> tuple[dict[str, list[str]], list[str]]:
        """Those that are named after an image, by that name, and the rest."""
        from specks.labels.discovery import LABEL_SUFFIXES

        stems, suffixes = {name.rpartition("/")[2].partition(".")[0] for name in self._paths}, tuple(LABEL_SUFFIXES)
        sidecars, shared = defaultdict[str, list[str]](list), list[str]()
        for parent, names in walk(self.folder.absolute()):
            for name in names:
                if name.lower().endswith(suffixes) and not name.startswith((".", "~$")):
                    (sidecars[stem] if (stem := name.partition(".")[0]) in stems else shared).append(f"{parent}/{name}")
        return sidecars, shared

    @property
    def _file_options(self) -> LabelOptions:
        """Edits keep the files' own classes, so that the class options can differ from one training to the next."""
        return replace(self.options, ignore=(), drop=(), rename=(), one_class=None, edits=None, no_edits=True)

    def confined(self, original: Original) -> Original:
        """Mark an image as failed if a link brings it in from elsewhere, so that it is not served."""
        if original.path is None or self.follow_links or any(map(original.path.resolve().is_relative_to, self._roots)):
            return original
        failure = "It is a link to a file outside the folder. To show such files, start with --follow-links."
        return _failed(original.picture.image, failure, original.picture.frame)

    def _labelled(self, dataset: Dataset, paths: Mapping[str, Path]) -> Originals:
        is_bare = dataset.formats == ("folders",)
        notices = defaultdict(list)
        for note in dataset.notes:
            if note.level != "info" and note.kind != "no-labels":
                notices[printable(note.file)].append(note)
        frames = defaultdict(list)
        for sample in dataset.samples:
            name, page = printable(sample.name), self.options.plane or sample.frame
            items, labelled = _given(sample, dataset.classes), sample.labelled and not is_bare
            picture = ImageState(name, page, page, sample.width, sample.height, items, labelled)
            own = tuple(note.message for note in notices[name])
            frames[name].append(Original(picture, sample.path, sample.pixel_size, sample.split, notices=own))
        originals = []
        for file in group_series([ImageFile(*pair) for pair in paths.items()]):
            stack = file.name.rpartition("/")[0] + "/" if file.number is not None else None
            stack = file.name if len(frames[file.name]) > 1 else stack
            broken = [note.message for note in notices.pop(file.name, ()) if note.kind == "broken-image"]
            originals += [replace(one, stack=stack) for one in frames[file.name]]
            originals += [_failed(file.name, message) for message in broken]
        return Originals(
            {original.picture.key: original for original in originals},
            () if is_bare else dataset.classes,
            tuple(printable(f"{name}: {note.message}") for name, own in notices.items() for note in own),
        )

    def _predicted(self, results: Results) -> Originals:
        fields, originals = results.fields(edits=False), []
        for one in fields:
            if one.failure or one.name not in self._paths:
                reason = one.failure or "The file is no longer where it was counted."
                originals.append(_failed(one.name, reason, one.key[1]))
                continue
            items = to_items(one.objects, fields.classes, (f"r{number}" for number in one.objects.ids), "model")
            picture = ImageState(*one.key, self.options.plane or one.sample.frame, *one.size, tuple(items))
            stack = None if one.number is None else one.volume or one.name
            originals.append(
                Original(picture, one.sample.path, one.sample.pixel_size, None, stack, one.flags, field=one)
            )
        run = results.run
        return Originals({one.picture.key: one for one in originals}, fields.classes, run.warnings)


def read_folder(opened: ReviewFolder, progress: Progress) -> Originals:
    """Call `opened.read` as a worker process does."""
    return opened.read()


def _failed(name: str, reason: str, frame: int = 0) -> Original:
    return Original(ImageState(name, frame, 0, 0, 0), None, failure=printable(reason))


def _given(sample: Sample, classes: tuple[str, ...]) -> tuple[Item, ...]:
    marks = to_items(sample.objects, classes, (f"f{n}" for n in count()), "file")
    marks += [Item(f"i{n}", "", as_box(box), "given", "file", "ignore") for n, box in enumerate(sample.ignore)]
    marks += [
        Item(f"d{n}", name, as_box(np.tile(point, 2)), "given", "file", "point")
        for n, (name, point) in enumerate(zip(sample.point_classes, sample.points, strict=True))
    ]
    return tuple(marks)
