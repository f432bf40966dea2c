"""Read every label file of a folder, match each to its image, and choose where several compete."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from specks.core.errors import SpecksError
from specks.labels.class_lists import is_class_list
from specks.labels.columns import ROLES, roles_in
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.formats import READERS, label_images, masks
from specks.labels.formats.mask_files import CELLPOSE_PICKLE, MaskFile, is_cellpose_pickle
from specks.labels.formats.tables import is_extra
from specks.labels.marks import ImageLabels
from specks.labels.names import shared_start, split_in, split_named

WHOLE_IMAGES = (
    "It labels whole images, and does not say where their objects are. To count objects, mark a few with 'specks "
    "review'. If each image is one object, put the images in a folder for each class."
)
_WHOLE = (*ROLES["class"], "count", "cells", "diagnosis")


@dataclass
class ParsedLabels:
    entries: dict[Path, list[ImageLabels]] = field(default_factory=lambda: defaultdict(list))
    """The labels that were chosen, by image."""
    splits: list[tuple[Path, str | None]] = field(default_factory=list)
    """The splits that the names of an image's label files give."""
    found: bool = False
    """Whether any file was recognised as labels, other than a table that only adds to them."""
    complete: bool = True
    """False if some labels could not be read or matched, so that no image is known to have none."""

    @property
    def formats(self) -> list[str]:
        return list(dict.fromkeys(e.format for own in self.entries.values() for e in own if e.format and not e.extra))


def read_labels(folder: Folder, mask_files: list[MaskFile]) -> ParsedLabels:
    """Read the folder's label files, and the masks of the images that those leave unlabelled."""
    parsed = ParsedLabels()
    entries = list(_read_files(folder, parsed))
    if any(entry.tagged for entry in entries) and not any(entry.marks for entry in entries):
        folder.note("error", "no-position", entries[0].origin, WHOLE_IMAGES)
        entries = []
    _match(folder, entries, parsed)
    unused: dict[Path, set[Path]] = defaultdict(set)
    only_points = not mask_files and all(entry.extra for own in parsed.entries.values() for entry in own)
    for image, own in parsed.entries.items():
        for entry in own:
            entry.extra &= not (only_points and any(mark.kind != "ignore" for mark in entry.marks))
        places = {entry.source.parent if entry.sidecar else entry.source.with_suffix("") for entry in own}
        parsed.splits += [(image, split_in(folder.parts(place))) for place in places]
        kept = _choose([entry for entry in own if not entry.extra], image)
        for origin in dict.fromkeys(entry.origin for entry in own if not entry.extra and entry.source not in kept):
            unused[origin].add(image)
        own[:] = [entry for entry in own if entry.extra or entry.source in kept]
    labelled = {image for image, own in parsed.entries.items() if not all(entry.extra for entry in own)}
    homes: dict[tuple[Path, str | None], Path] = {}
    wanted = []
    for mask in sorted(mask_files, key=lambda mask: -shared_start(mask.image.parts, mask.path.parts)):
        # Masks of one class for one image in two folders are two opinions, not twice the objects.
        if mask.image in labelled or homes.setdefault((mask.image, mask.name), mask.path.parent) != mask.path.parent:
            unused[mask.path.parent].add(mask.image)
        else:
            wanted.append(mask)
    for entry in masks.read(wanted, folder):
        parsed.entries[Path(entry.image)].append(replace(entry, format="masks"))
    for path in filter(is_cellpose_pickle, folder.files):
        # Cellpose saves one beside every image, so it matters only where there is nothing else.
        if not any(parsed.entries.get(image) for image in folder.called(path.stem[:-4])):
            folder.note("error", "broken-labels", path, CELLPOSE_PICKLE)
    for source, images in unused.items():
        message = f"Not used for {len(images)} images that have other labels. Choose with --labels-from or --format."
        folder.note("info", "other-labels", source, message)
    parsed.complete = all(note.level != "error" for note in folder.notes)
    return parsed


def _read_files(folder: Folder, parsed: ParsedLabels) -> Iterator[ImageLabels]:
    options = folder.options
    for path in folder.files:
        if options.labels_from and not is_extra(path) and not path.is_relative_to(options.labels_from):
            continue
        document, suffix = Document(path), path.suffix.lower()
        wanted = "csv" if is_extra(path) else options.format
        readers = {name: read for name, (read, *ends) in READERS.items() if suffix in ends and wanted in (None, name)}
        try:
            for name, read in readers.items():
                if (entries := read(document, folder)) is not None:
                    yield from (replace(entry, format=name) for entry in entries)
                    parsed.found |= not is_extra(path)
                    break
            else:
                if path == options.labels_from:
                    raise SpecksError(_unrecognised(folder, path))
                if readers and _may_be_labels(folder, path):
                    folder.note("info", "unread-file", path, _unrecognised(folder, path))
        except SpecksError as error:
            if path == options.labels_from:
                raise SpecksError(f"{path}: {error}") from None
            if folder.called(path.stem):
                yield ImageLabels(path, path.stem, sidecar=True, error=str(error))
            elif suffix == ".txt":
                folder.note("info", "unread-file", path, str(error))
            else:
                folder.note("error", "broken-labels", path, str(error))


def _may_be_labels(folder: Folder, path: Path) -> bool:
    known = is_class_list(path) or path.name == label_images.TABLE or split_named(path.stem)
    if known or path.stem.lower().startswith(("split", "trainval")):
        return False
    return path.suffix.lower() != ".txt" or any(folder.called(row.cells[0]) for row in folder.sheet(path).rows[:50])


def _unrecognised(folder: Folder, path: Path) -> str:
    if path.suffix.lower() in READERS["csv"]:
        sheet = folder.sheet(path)
        roles = roles_in(sheet, folder.options).keys()
        if roles <= {"image", "class", "width", "height"} and "image" in roles and sheet.column(_WHOLE) is not None:
            return f"No labels were read from it. {WHOLE_IMAGES}"
        return (
            "No labels were read from it, as it has no known headings for an image and a position in pixels. If it "
            "holds labels, name its columns, as in --columns image=1,class=2,x_min=3,y_min=4,x_max=5,y_max=6."
        )
    return f"It is not in {folder.options.format or 'a label format that specks reads'}."


def _match(folder: Folder, entries: list[ImageLabels], parsed: ParsedLabels) -> None:
    lost: dict[Path, list[str]] = defaultdict(list)
    for entry in entries:
        try:
            if image := folder.match(str(entry.image), entry.source) or folder.match(entry.alias, entry.source):
                parsed.entries[image].append(entry)
            else:
                lost[entry.origin].append(str(entry.image))
        except SpecksError as error:
            folder.note("error", "ambiguous-image", entry.source, str(error))
    for origin, names in lost.items():
        folder.note_missing(origin, names)


def _choose(entries: list[ImageLabels], image: Path) -> set[Path]:
    """Return the nearest file of the best format, and like files that hold only other classes."""

    def rank(entry: ImageLabels) -> tuple[int, bool, int]:
        by_alias = entry.sidecar and not image.name.lower().startswith(str(entry.image).lower())
        return ["", *READERS].index(entry.format), by_alias, -shared_start(image.parent.parts, entry.source.parts)

    def classes(own: list[ImageLabels]) -> set[tuple[str, bool]]:
        return {(mark.name, mark.kind == "point") for entry in own for mark in entry.marks}

    by_source: dict[Path, list[ImageLabels]] = defaultdict(list)
    for entry in sorted(entries, key=rank):
        by_source[entry.source].append(entry)
    kept: list[ImageLabels] = []
    for own in by_source.values():
        if not kept or (not own[0].sidecar and rank(own[0]) == rank(kept[0]) and not classes(own) & classes(kept)):
            kept += own
    return {entry.source for entry in kept}
