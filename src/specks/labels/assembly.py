"""Build the samples of one folder from its images, labels and metadata."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.images.source import Source
from specks.labels.class_lists import nearest_list
from specks.labels.folder import Folder
from specks.labels.formats.mask_files import take_masks
from specks.labels.marks import Mark
from specks.labels.metadata import read_metadata
from specks.labels.names import folded, listed, natural, stem
from specks.labels.placing import IGNORE_NAMES, labelled_frames, point_classes
from specks.labels.reading import ParsedLabels, read_labels


@dataclass
class Draft:
    """A sample whose classes are still names, not indices."""

    sample: Sample
    marks: list[Mark] = field(default_factory=list)
    ties: list[Hashable] = field(default_factory=list)
    """Samples that share a tie are one group. A string is also the group's name."""


@dataclass
class Part:
    """The samples and classes of one DATA."""

    folder: Folder
    drafts: list[Draft]
    formats: list[str]
    classes: list[str]
    lists: list[tuple[str, ...]]
    """The lists of classes that its files or folders declare."""

    @property
    def has_objects(self) -> bool:
        """Whether any label has an extent. A class of tiny boxes is one of points, and is not among `classes`."""
        return any(mark.kind == "object" and mark.name in self.classes for d in self.drafts for mark in d.marks)


def assemble(folder: Folder) -> Part:
    options = folder.options
    mask_files = take_masks(folder)
    if options.labels_from:
        mask_files = [mask for mask in mask_files if mask.path.is_relative_to(options.labels_from)]
        folder.keep_images(image for image in folder.images if image.is_relative_to(folder.root))
    parsed = read_labels(folder, mask_files if options.format in (None, "masks") else [])
    metadata = read_metadata(folder, parsed)
    has_labels = any(parsed.entries.values()) or parsed.found or not parsed.complete
    by_folders = options.format == "folders" or not (has_labels or options.format or options.labels_from)
    tags, reader = folder.tags(beside_labels=not by_folders), options.plain_reader()
    assumed = options.missing_labels == "negative" and parsed.complete and bool(parsed.found or parsed.formats)

    def frames_of(image: Path, header: Source) -> Iterator[Draft]:
        ties: list[Hashable] = [*metadata.groups.get(image, ()), *[("file", image)] * (header.frames > 1)]
        if not options.names_groups:
            ties += [("identity", identity) for identity in (header.patient, header.series) if identity]
        size = options.pixel_size or metadata.pixel_sizes.get(image) or header.pixel_size
        entries, tagged = parsed.entries.get(image, []), by_folders and image in tags
        name, tag, split = folder.name(image), tags.get(image), metadata.splits.get(image)
        blank = partial(Sample, name, image, header.width, header.height, tag=tag, split=split, pixel_size=size)
        marks = labelled_frames(folder, header, entries, metadata.exif.get(image), size, whole=assumed or tagged)
        for frame in range(header.frames):
            yield Draft(blank(frame=frame, labelled=tagged or frame in marks), marks.get(frame, []), ties)

    drafts: list[Draft] = []
    for image in _one_for_each_field(folder, reader, parsed):
        try:
            with reader.open(image) as header:
                drafts += frames_of(image, header)
        except SpecksError as error:
            folder.note("error", "broken-image", image, str(error).removeprefix(f"{image}: "))
    _leave_out_namesakes(folder, drafts)
    if by_folders and tags:
        message = "Only the folders' names were read, as classes. To mark objects in the images, run 'specks review'."
        folder.note("info", "class-folders", folder.root, message)
        classes = sorted(set(tags.values()), key=natural)
        return Part(folder, drafts, ["folders"], classes, [tuple(classes)])
    if not has_labels:
        message = (
            "No labels were found. To label these images, run 'specks review' on the folder. If they have labels, "
            "give the folder that holds both, or pass --labels-from."
        )
        folder.note("warning", "no-labels", folder.root, message)
    elif options.missing_labels == "negative" and not parsed.complete:
        message = "Images with no labels were not taken as negatives, as some labels could not be read."
        folder.note("warning", "missing-labels", folder.root, message)
    return Part(folder, drafts, parsed.formats, *_classes(folder, parsed, drafts))


def _one_for_each_field(folder: Folder, reader: ImageReader, parsed: ParsedLabels) -> Iterator[Path]:
    """Yield the images. Of a field's channel files, the one that has labels stands for all."""
    for image in folder.images:
        files = [path for path in reader.files_of(image) if path == image or path.exists()]
        labelled = [path for path in files if parsed.entries.get(path)]
        if len(labelled) > 1:
            raise SpecksError(
                f"{labelled[0].name} and {labelled[1].name} seem to be channels of one field, and each has labels. "
                "Keep the labels of one, or give --channel-files none."
            )
        if image == (labelled or files)[0]:
            yield image


def _leave_out_namesakes(folder: Folder, drafts: list[Draft]) -> None:
    """Unlabel images in no split that have the name of a held-out image, as they are likely its copies."""
    if not any(draft.sample.split == "train" for draft in drafts):
        return
    held = {folded(stem(d.sample.path)): d.sample for d in drafts if d.sample.split in ("val", "test")}
    for draft in drafts:
        if draft.sample.labelled and draft.sample.split is None and (twin := held.get(folded(stem(draft.sample.path)))):
            draft.sample, draft.marks = replace(draft.sample, labelled=False), []
            message = (
                f"Left out as a likely copy of {twin.name}, which is in {twin.split}: it has the same name and is in "
                "no split. To use it, give it a split."
            )
            folder.note("warning", "namesake", draft.sample.path, message)


def _classes(folder: Folder, parsed: ParsedLabels, drafts: list[Draft]) -> tuple[list[str], list[tuple[str, ...]]]:
    """Return the classes, in the order of the files' own lists and otherwise by name, and those lists."""
    marks = [mark for draft in drafts for mark in draft.marks]
    boxed = {mark.name for mark in marks if mark.kind == "object"}
    lists = list(dict.fromkeys(entry.classes for own in parsed.entries.values() for entry in own if entry.classes))
    beside = nearest_list(folder.class_lists, folder.root)
    if not lists and beside and boxed <= set(beside.names.values()):
        lists = [tuple(beside.names.values())]
    declared = [name for names in lists for name in names]
    points = point_classes(marks)
    if points:
        message = f"Every box of {listed(sorted(points), 10)} is 3 pixels or less, so they were read as points."
        folder.note("info", "points", folder.root, message)
    unboxed = {mark.name for mark in marks if mark.kind != "ignore"} - boxed
    ordered = dict.fromkeys([*declared, *sorted(boxed, key=natural)])
    return [name for name in ordered if name not in points | unboxed and name not in IGNORE_NAMES], lists
