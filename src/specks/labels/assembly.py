"""One folder's files as samples."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images import open_image
from specks.labels.class_folders import folder_tags, named_folders
from specks.labels.folder import Folder
from specks.labels.formats.mask_files import take_masks
from specks.labels.marks import Entry, Mark
from specks.labels.metadata import Metadata, read_metadata
from specks.labels.names import folded, listed, natural, stem
from specks.labels.placing import IGNORE_NAMES, Header, UnknownFrame, is_off_image, place, point_classes, was_resized
from specks.labels.reading import ParsedLabels, read_labels


@dataclass
class Draft:
    """A sample whose marks still go by name."""

    sample: Sample
    marks: list[Mark] = field(default_factory=list)
    ties: list[Hashable] = field(default_factory=list)
    """Samples that share a tie are one group. A string is also the group's name."""


@dataclass
class Part:
    """What one DATA holds."""

    folder: Folder
    drafts: list[Draft]
    classes: list[str]
    formats: list[str]
    columns: set[str]
    lists: list[tuple[str, ...]]
    """The lists of classes that its files or folders declare."""


def assemble(folder: Folder) -> Part:
    options = folder.options
    mask_files = take_masks(folder)
    if options.labels_from:
        mask_files = [mask for mask in mask_files if mask.path.is_relative_to(options.labels_from)]
        folder.keep_images(image for image in folder.images if image.is_relative_to(folder.root))
    reading = read_labels(folder, mask_files if options.format in (None, "masks") else [])
    facts = read_metadata(folder, reading)
    folder.notes[:] = [
        note for note in folder.notes if note.kind != "unread-file" or folder.root / note.file not in facts.sources
    ]
    has_labels = any(reading.entries.values()) or reading.sources or not reading.complete
    by_folders = options.format == "folders" or not (has_labels or options.format or options.labels_from)
    tags = folder_tags(folder) if by_folders else named_folders(folder)
    drafts: list[Draft] = []
    for image in folder.images:
        if header := _header(folder, image):
            blank = Sample(
                folder.name(image),
                image,
                header.width,
                header.height,
                labelled=by_folders and image in tags,
                tag=tags.get(image),
                split=facts.splits.get(image),
                pixel_size=options.pixel_size or facts.pixel_sizes.get(image) or header.pixel_size,
            )
            drafts += _frames(folder, blank, header, reading, facts)
    _leave_out_namesakes(folder, drafts)
    if by_folders and tags:
        classes = sorted(set(tags.values()), key=natural)
        return Part(folder, drafts, classes, ["folders"], facts.columns, [tuple(classes)])
    if not any(reading.entries.values()):
        message = "No labels were found. Give the folder that holds both images and labels, or pass --labels-from."
        folder.note("warning", "no-labels", folder.root, message)
    elif options.missing_labels == "negative" and not reading.complete:
        message = "Images with no labels were not taken as negatives, as some labels could not be read."
        folder.note("warning", "missing-labels", folder.root, message)
    lists = _class_lists(folder, reading, drafts)
    return Part(folder, drafts, _classes(folder, lists, drafts), reading.formats, facts.columns, lists)


def _header(folder: Folder, image: Path) -> Header | None:
    try:
        with open_image(image, channel=folder.options.channel, plane=folder.options.plane) as source:
            identities = tuple(filter(None, (source.patient, source.series)))
            return Header(source.width, source.height, source.frames, source.orientation, source.pixel_size, identities)
    except SpecksError as error:
        folder.note("error", "broken-image", image, str(error).removeprefix(f"{image}: "))
        return None


def _frames(folder: Folder, blank: Sample, header: Header, reading: ParsedLabels, facts: Metadata) -> Iterator[Draft]:
    options, image = folder.options, blank.path
    ties: list[Hashable] = [*facts.groups.get(image, ()), *[("file", image)] * (header.frames > 1)]
    if not (options.group_column or options.group_pattern or options.group_every):
        ties += [("identity", identity) for identity in header.identities]
    entries = reading.entries.get(image, [])
    if options.plane is not None:
        entries = [replace(entry, frame=None) for entry in entries if entry.frame in (None, options.plane)]
    marks = _place_all(folder, image, entries, header, options.exif or facts.exif.get(image))
    if options.exif and header.orientation != 1 and marks and any(marks.values()):
        message = f"It has EXIF orientation {header.orientation}. Check that its labels sit on its objects."
        folder.note("info", "exif-turned", image, message)
    spoken_for = {entry.frame or 0 for entry in entries if not entry.extra}
    assumed = options.missing_labels == "negative" and reading.complete and bool(reading.formats)
    for frame in range(header.frames):
        labelled = blank.labelled or (marks is not None and (frame in spoken_for or assumed))
        own = marks.get(frame, []) if marks and labelled else []
        yield Draft(replace(blank, frame=frame, labelled=labelled), own, ties)


def _place_all(
    folder: Folder, image: Path, entries: list[Entry], header: Header, exif: str | None
) -> dict[int, list[Mark]] | None:
    """Marks by frame, or None with a note if any of the image's labels cannot be used."""
    marks: dict[int, list[Mark]] = {}
    for entry in entries:
        try:
            _check(entry, header)
            placed = place(entry, header, exif)
            if not entry.extra and is_off_image(placed, header):
                raise SpecksError("Every object lies outside the image. Check that the coordinates are its pixels.")
        except UnknownFrame as error:
            folder.note("warning", "exif-frame", image, str(error))
            return None
        except SpecksError as error:
            about = "" if entry.sidecar else f" This leaves {folder.name(image)} unlabelled."
            folder.note("error", "broken-labels", entry.source, f"{error}{about}")
            return None
        if was_resized(entry, header):
            message = f"Its labels in {entry.source.name} were drawn at another resolution, and were scaled to it."
            folder.note("warning", "resized-labels", image, message)
        marks.setdefault(entry.frame or 0, []).extend(placed)
    return marks


def _check(entry: Entry, header: Header) -> None:
    if entry.fault:
        raise SpecksError(entry.fault)
    if entry.frame is None and header.frames > 1:
        raise SpecksError(f"The image has {header.frames} frames, and the labels name none. Choose one with --plane.")
    if not 0 <= (entry.frame or 0) < header.frames:
        raise SpecksError(f"The labels are for frame {entry.frame}, and the image has {header.frames}, counted from 0.")


def _leave_out_namesakes(folder: Folder, drafts: list[Draft]) -> None:
    """A file outside the given splits with the name of a held-out image is likely its copy, and would be trained on."""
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


def _class_lists(folder: Folder, reading: ParsedLabels, drafts: list[Draft]) -> list[tuple[str, ...]]:
    """Those of the label files, or else one that lies beside them and names every class."""
    lists = list(dict.fromkeys(entry.classes for own in reading.entries.values() for entry in own if entry.classes))
    boxed = {mark.name for draft in drafts for mark in draft.marks if mark.kind == "object"}
    beside = folder.class_list(folder.root / "_")
    if not lists and beside and boxed <= set(beside.names.values()):
        return [tuple(beside.names.values())]
    return lists


def _classes(folder: Folder, lists: list[tuple[str, ...]], drafts: list[Draft]) -> list[str]:
    """In the order of the files' own lists, and otherwise by name."""
    marks = [mark for draft in drafts for mark in draft.marks]
    boxed = {mark.name for mark in marks if mark.kind == "object"}
    declared = [name for names in lists for name in names]
    points = point_classes(marks)
    if points:
        message = f"Every box of {listed(sorted(points), 10)} is 3 pixels or less, so they were read as points."
        folder.note("info", "points", folder.root, message)
    unboxed = {mark.name for mark in marks if mark.kind != "ignore"} - boxed
    ordered = dict.fromkeys([*declared, *sorted(boxed, key=natural)])
    return [name for name in ordered if name not in points | unboxed and name not in IGNORE_NAMES]
