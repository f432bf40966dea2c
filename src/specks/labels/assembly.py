"""Build the samples of one folder from its images, labels and metadata."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.images.source import Source
from specks.labels.class_folders import folder_tags, named_folders
from specks.labels.class_lists import nearest_list
from specks.labels.folder import Folder
from specks.labels.formats.mask_files import take_masks
from specks.labels.marks import ImageLabels, Mark
from specks.labels.metadata import Metadata, read_metadata
from specks.labels.names import folded, listed, natural, stem
from specks.labels.placing import (
    IGNORE_NAMES,
    UnknownFrame,
    is_off_image,
    number_frames,
    place,
    point_classes,
    was_resized,
)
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
    tags = folder_tags(folder) if by_folders else named_folders(folder)
    drafts: list[Draft] = []
    reader = options.plain_reader()
    for image in _one_for_each_field(folder, reader, parsed):
        try:
            with reader.open(image) as header:
                size = options.pixel_size or metadata.pixel_sizes.get(image) or header.pixel_size
                blank = Sample(folder.name(image), image, header.width, header.height, pixel_size=size)
                blank = replace(blank, labelled=by_folders and image in tags, tag=tags.get(image))
                drafts += _frames(folder, replace(blank, split=metadata.splits.get(image)), header, parsed, metadata)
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


def _frames(folder: Folder, blank: Sample, header: Source, parsed: ParsedLabels, metadata: Metadata) -> Iterator[Draft]:
    options, image = folder.options, blank.path
    ties: list[Hashable] = [*metadata.groups.get(image, ()), *[("file", image)] * (header.frames > 1)]
    if not options.names_groups:
        ties += [("identity", identity) for identity in (header.patient, header.series) if identity]
    entries = parsed.entries.get(image, [])
    number_frames(entries, image)
    if options.plane is not None:
        entries = [replace(entry, frame=None) for entry in entries if entry.frame in (None, options.plane)]
    marks = _place_all(folder, image, entries, header, options.exif or metadata.exif.get(image), blank.pixel_size)
    if options.exif and header.orientation != 1 and marks and any(marks.values()):
        message = f"It has EXIF orientation {header.orientation}. Check that its labels sit on its objects."
        folder.note("info", "exif-turned", image, message)
    spoken_for = {entry.frame or 0 for entry in entries if not entry.extra}
    assumed = options.missing_labels == "negative" and parsed.complete and bool(parsed.found or parsed.formats)
    for frame in range(header.frames):
        labelled = blank.labelled or (marks is not None and (frame in spoken_for or assumed))
        own = marks.get(frame, []) if marks and labelled else []
        yield Draft(replace(blank, frame=frame, labelled=labelled), own, ties)


def _place_all(
    folder: Folder, image: Path, entries: list[ImageLabels], header: Source, exif: str | None, pixel_size: float | None
) -> dict[int, list[Mark]] | None:
    """Return an image's marks by frame, or None with a note if any of its labels cannot be used."""
    marks: dict[int, list[Mark]] = {}
    for entry in entries:
        try:
            _check(entry, header)
            placed = place(entry, header, exif, pixel_size)
            if not entry.extra and is_off_image(placed, header):
                raise SpecksError("Every object lies outside the image. Check that the coordinates are its pixels.")
        except UnknownFrame as error:
            folder.note("warning", "exif-frame", image, str(error))
            return None
        except SpecksError as error:
            about = "" if entry.sidecar else f" This leaves {folder.name(image)} unlabelled."
            folder.note("error", "broken-labels", entry.source, f"{error}{about}")
            return None
        if entry.rulers:
            folder.note(
                "warning", "unread-shapes", entry.source, f"{entry.rulers} rulers, arrows or texts were passed over."
            )
        if was_resized(entry, header):
            message = f"Its labels in {entry.source.name} were drawn at another resolution, and were scaled to it."
            folder.note("warning", "resized-labels", image, message)
        marks.setdefault(entry.frame or 0, []).extend(placed)
    return marks


def _check(entry: ImageLabels, header: Source) -> None:
    if entry.error:
        raise SpecksError(entry.error)
    if entry.rulers and not entry.marks:
        raise SpecksError(
            "It holds only rulers, arrows or texts, which outline no object. Outline or click each object."
        )
    if entry.frame is None and header.frames > 1:
        raise SpecksError(f"The image has {header.frames} frames, and the labels name none. Choose one with --plane.")
    if not 0 <= (entry.frame or 0) < header.frames:
        raise SpecksError(f"The labels are for frame {entry.frame}, and the image has {header.frames}, counted from 0.")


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
