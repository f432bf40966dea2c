"""What a folder holds before any edit: bare images, a labelled set or results."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import count
from pathlib import Path

import numpy as np

from specks.assays import grouping
from specks.assays.candidates import HeldResults
from specks.assays.quantities import AssayName, Grouping
from specks.assays.sheet import read_sample_sheet
from specks.assays.specimens import Specimen
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageFile, find_images, group_series
from specks.labels import LabelOptions, load
from specks.labels.edits.patches import Proposals, as_box, to_items
from specks.labels.edits.records import ImageState, Item, printable
from specks.model.card import SPERM_HEAD
from specks.results.fields import Field
from specks.results.folder import RUN, Results, open_results

Specimens = dict[Specimen, set[str]]
"""Each with the names under which a review may hold its quantities: its own, and those that it has without a sheet."""

_NOTHING = Objects.of()


@dataclass(frozen=True)
class Original:
    """One image as its files give it."""

    picture: ImageState
    sample: Sample | None
    """Its file and page, with no labels. None where the file may not, or cannot, be shown."""
    stack: str | None = None
    """The name of the stack or series, if it is one of several slices or pages."""
    notices: tuple[str, ...] = ()
    failure: str | None = None
    field: Field | None = None
    """In a results folder, the field that was counted."""
    counted: Proposals = Proposals()
    """The objects of that field."""

    @property
    def split(self) -> str | None:
        return self.sample.split if self.sample else None


class ReviewFolder:
    """A folder's images with their labels or counts, which are read when it is opened."""

    def __init__(
        self,
        folder: Path,
        options: LabelOptions,
        follow_links: bool,
        sheet: Path | None = None,
        by: Grouping | None = None,
    ) -> None:
        """`sheet` and `by` say what a specimen is, as for `report`."""
        if not folder.is_dir():
            raise SpecksError(f"{folder} is not a folder. Give one of images, with or without labels, or results.")
        self.folder, self.options, self.follow_links = folder, options, follow_links
        self.sheet, self.by = sheet, by
        self.results = HeldResults(folder, open_results(folder).run) if (folder / RUN).is_file() else None
        self.classes: tuple[str, ...] = ()
        self.notices: tuple[str, ...] = ()
        """Faults of the folder that belong to no one image."""
        if self.results:
            reader = self.results.run.reader
            marks = None if reader.channel_files is None else ",".join(reader.channel_files) or "none"
            self.options = replace(options, channel=reader.channel, channel_files=marks, plane=reader.plane)
        self.inputs = [Path(path) for path in self.results.run.inputs] if self.results else [folder]
        self._roots = [root.resolve() for root in self.inputs]
        found = self._predicted(self.results) if self.results else self._labelled()
        is_inside = cache(self._is_inside)  # Resolving the path of every file would take a tenth of the start.
        self.originals = {one.picture.key: self.confined(one, is_inside) for one in found}
        self._grouped: tuple[object, Specimens] | None = None
        if sheet or by:
            self.specimens(self.options)  # which refuses a grouping that cannot be used

    @cached_property
    def assay(self) -> AssayName:
        """The assay that results call for: lesions in scans, the morphology of sperm heads, or else a count."""
        if any(one.field.study or one.field.affine is not None for one in self.originals.values() if one.field):
            return "lesion"
        return "semen" if self.results and self.results.run.model.arch == SPERM_HEAD else "count"

    def sheet_stamp(self) -> object:
        """Return what changes whenever the sheet is saved."""
        return self.sheet and self.sheet.is_file() and self.sheet.stat().st_mtime_ns

    def specimens(self, labels: LabelOptions) -> Specimens:
        """Return the specimens as a report groups them, with the sheet's quantities. Their fields have no labels."""
        stamp = self.sheet_stamp(), labels
        if (known := self._grouped) is None or known[0] != stamp:
            fields = [
                one.field or replace(Field(one.sample) if one.sample else Field.failed(name, ""), number=frame)
                for (name, frame), one in self.originals.items()
            ]
            root = self.results.run.root({one.name for one in fields}) if self.results else self.folder.resolve().name
            namer = grouping.chosen_namer(labels, self.by, bool(self.sheet), printable(root))
            sheet = read_sample_sheet(self.sheet, None) if self.sheet else None
            name_of = namer or grouping.by_place("folder", printable(root))
            specimens = grouping.group(fields, printable(root), namer, sheet)[0]
            entries = {one: {one.entry, *filter(None, map(name_of, one.read))} for one in specimens}
            self._grouped = known = stamp, entries
        return known[1]

    def _is_inside(self, path: Path) -> bool:
        return self.follow_links or any(map(path.resolve().is_relative_to, self._roots))

    def confined(self, original: Original, is_inside: Callable[[Path], bool] | None = None) -> Original:
        """Mark an image as failed if a link brings it in from elsewhere, so that it is not served."""
        if original.sample is None:
            return original
        path = original.sample.path
        if (is_inside and not path.is_symlink() and is_inside(path.parent)) or self._is_inside(path):
            return original
        failure = "It is a link to a file outside the folder. To show such files, start with --follow-links."
        return _failed(original.picture.image, failure, original.picture.frame)

    def _labelled(self) -> Iterator[Original]:
        # Edits keep the files' own classes, so that the class options can differ from one training to the next.
        options = replace(self.options, ignore=(), drop=(), rename=(), one_class=None, edits=None, no_edits=True)
        try:
            dataset = load(self.folder, options)
        except SpecksError:
            self._need(find_images([self.folder]))  # Labels are not needed here, as the loader's words would say.
            raise
        is_bare = dataset.formats == ("folders",)
        notices, frames = defaultdict(list), defaultdict(list)
        for note in dataset.notes:
            if note.level != "info" and note.kind != "no-labels":
                notices[printable(note.file)].append(note)
        for sample in dataset.samples:
            name, page = printable(sample.name), self.options.plane or sample.frame
            items, labelled = _given(sample, dataset.classes), sample.labelled and not is_bare
            picture = ImageState(name, page, page, sample.width, sample.height, items, labelled)
            own = tuple(note.message for note in notices[name])
            frames[name].append(Original(picture, _bare(sample, page), notices=own))
        paths = {printable(sample.name): sample.path for sample in dataset.samples}
        for file in group_series([ImageFile(*pair) for pair in paths.items()]):
            stack = file.name.rpartition("/")[0] + "/" if file.number is not None else None
            stack = file.name if len(frames[file.name]) > 1 else stack
            yield from (replace(one, stack=stack) for one in frames[file.name])
            del notices[file.name]
        for note in (note for note in dataset.notes if note.kind == "broken-image"):
            notices.pop(printable(note.file), None)
            yield _failed(printable(note.file), note.message)
        self.classes = () if is_bare else dataset.classes
        self.notices = tuple(printable(f"{name}: {note.message}") for name, own in notices.items() for note in own)

    def _need(self, images: Sized) -> None:
        if not len(images):
            raise SpecksError(f"There is no image in {', '.join(map(str, self.inputs))}.")

    def _predicted(self, results: Results) -> Iterator[Original]:
        self._need(paths := results.paths())
        fields = results.fields(edits=False)
        self.classes, self.notices = fields.classes, results.run.warnings
        for one in fields:
            if one.failure or one.name not in paths:
                yield _failed(one.name, one.failure or "The file is no longer where it was counted.", one.key[1])
                continue
            page = self.options.plane or one.sample.frame
            yield Original(
                ImageState(*one.key, page, *one.size),
                _bare(one.sample, page),
                None if one.number is None else one.volume or one.name,
                tuple(f"Flagged {flag}: a low count here is no negative." for flag in one.flags),
                field=one,
                counted=Proposals(one.objects, fields.classes),
            )


def _bare(sample: Sample, page: int) -> Sample:
    kept = {name: getattr(sample, name) for name in ("path", "width", "height", "split", "group", "pixel_size")}
    return Sample(printable(sample.name), objects=_NOTHING, labelled=False, frame=page, **kept)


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
