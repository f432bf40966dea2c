"""Read every label file of a folder, find each entry's image, and settle which labels hold where several compete."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from specks.core.errors import SpecksError
from specks.labels.class_lists import is_class_list
from specks.labels.documents import Document
from specks.labels.folder import Folder, ImageMatch
from specks.labels.formats import READERS, masks
from specks.labels.formats.mask_files import MaskFile
from specks.labels.formats.tables import is_extra
from specks.labels.marks import Entry
from specks.labels.names import listed, split_in, split_named

_BROKEN = "broken"


@dataclass
class ParsedLabels:
    entries: dict[Path, list[Entry]] = field(default_factory=dict)
    """The labels that hold, by image."""
    splits: dict[Path, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The splits that the names of an image's label files give."""
    formats: list[str] = field(default_factory=list)
    sources: set[Path] = field(default_factory=set)
    """The files that were recognised as labels."""
    complete: bool = True
    """False if some labels could not be read or given to an image, so that no image is known to have none."""


@dataclass
class _Claim:
    format: str
    entry: Entry
    match: ImageMatch


def read_labels(folder: Folder, mask_files: list[MaskFile]) -> ParsedLabels:
    reading = ParsedLabels()
    claims: dict[Path, list[_Claim]] = defaultdict(list)
    for claim in _bind(folder, _read_files(folder, reading), reading):
        claims[claim.match.image].append(claim)
    passed: dict[Path, list[Path]] = defaultdict(list)
    used: list[str] = []
    only_points = not mask_files and all(claim.entry.extra for own in claims.values() for claim in own)
    for image, own in claims.items():
        for claim in own:
            entry = claim.entry
            entry.extra &= not (only_points and any(mark.kind != "ignore" for mark in entry.marks))
            if split := split_in(folder.parts(entry.source.parent if entry.sidecar else entry.source.with_suffix(""))):
                reading.splits[image].add(split)
        kept = _choose([claim for claim in own if not claim.entry.extra])
        reading.entries[image] = [claim.entry for claim in own if claim.entry.extra or claim in kept]
        used += [claim.format for claim in kept if claim.format != _BROKEN]
        for claim in own:
            if claim.entry not in reading.entries[image]:
                passed[claim.entry.source.parent if claim.entry.sidecar else claim.entry.source].append(image)
    labelled = {image for image, own in reading.entries.items() if not all(entry.extra for entry in own)}
    for mask in mask_files:
        if mask.image in labelled:
            passed[mask.path.parent].append(mask.image)
    for entry in masks.read([mask for mask in mask_files if mask.image not in labelled], folder):
        reading.entries.setdefault(Path(entry.image), []).append(entry)
        used.append("masks")
    for source, images in passed.items():
        message = (
            f"Not used for {len(set(images))} images that have other labels. Choose with --labels-from or --format."
        )
        folder.note("info", "other-labels", source, message)
    reading.formats = list(dict.fromkeys(used))
    return reading


def _read_files(folder: Folder, reading: ParsedLabels) -> list[tuple[str, Entry]]:
    options, found = folder.options, []
    for path in folder.files:
        extra = is_extra(path)
        if options.labels_from and not extra and not path.is_relative_to(options.labels_from):
            continue
        document, suffix = Document(path), path.suffix.lower()
        wanted = "csv" if extra else options.format
        readers = {name: one for name, one in READERS.items() if suffix in one.suffixes and wanted in (None, name)}
        try:
            for name, reader in readers.items():
                if (entries := reader.read(document, folder)) is not None:
                    found += [(name, entry) for entry in entries]
                    reading.sources.add(path)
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
                found.append((_BROKEN, Entry(path, path.stem, sidecar=True, fault=str(error))))
            elif suffix == ".txt":
                folder.note("info", "unread-file", path, str(error))
            else:
                folder.note("error", "broken-labels", path, str(error))
                reading.complete = False
    return found


def _may_be_labels(folder: Folder, path: Path) -> bool:
    if is_class_list(path) or split_named(path.stem) or path.stem.lower().startswith(("split", "trainval")):
        return False
    return path.suffix.lower() != ".txt" or any(folder.called(row.cells[0]) for row in folder.sheet(path).rows[:50])


def _unrecognised(folder: Folder, path: Path) -> str:
    if path.suffix.lower() in READERS["csv"].suffixes:
        return (
            "No labels were read from it, as it has no known headings for an image and a position in pixels. If it "
            "holds labels, name its columns, as in --columns image=1,class=2,x_min=3,y_min=4,x_max=5,y_max=6."
        )
    return f"It is not in {folder.options.format or 'a label format that specks reads'}."


def _bind(folder: Folder, entries: list[tuple[str, Entry]], reading: ParsedLabels) -> list[_Claim]:
    batches: dict[Path, list[_Claim]] = defaultdict(list)
    lost: dict[Path, list[str]] = defaultdict(list)
    for name, entry in entries:
        origin = entry.source.parent if entry.sidecar else entry.source
        try:
            match = folder.match(str(entry.image), entry.source)
            match = match or (folder.match(entry.alias, entry.source) if entry.alias else None)
        except SpecksError as error:
            folder.note("error", "ambiguous-image", entry.source, str(error))
            reading.complete = False
            continue
        if match:
            batches[origin].append(_Claim(name, entry, match))
        else:
            lost[origin].append(str(entry.image))
    claims = []
    for origin, batch in batches.items():
        # Labels that lie together describe images that lie together. One that reaches further found a namesake.
        usual = max(claim.match.nearness for claim in batch)
        for claim in batch:
            entry, match = claim.entry, claim.match
            splits = {split_in(folder.parts(path.parent)) for path in (entry.source, match.image)}
            near = match.nearness == usual if entry.sidecar else match.nearness[0] == usual[0]
            if match.exact or (near and (None in splits or len(splits) == 1)):
                claims.append(claim)
            else:
                lost[origin].append(str(entry.image))
    for origin, names in lost.items():
        message = f"Labels for {len(names)} images that are not here were passed over: {listed(names)}."
        folder.note("warning", "missing-image", origin, message)
    return claims


def _choose(claims: list[_Claim]) -> list[_Claim]:
    """The nearest file of the best format, and further files of that format that hold only other classes."""
    order = [_BROKEN, *READERS]

    def rank(claim: _Claim) -> tuple[int, bool, int, int]:
        by_alias = claim.entry.sidecar and not claim.match.image.name.lower().startswith(str(claim.entry.image).lower())
        return order.index(claim.format), by_alias, -claim.match.nearness[0], -claim.match.nearness[1]

    by_source: dict[Path, list[_Claim]] = defaultdict(list)
    for claim in sorted(claims, key=rank):
        by_source[claim.entry.source].append(claim)
    kept: list[_Claim] = []
    for own in by_source.values():
        if not kept or (not own[0].entry.sidecar and rank(own[0]) == rank(kept[0]) and _adds_to(own, kept)):
            kept += own
    return kept


def _adds_to(new: list[_Claim], kept: list[_Claim]) -> bool:
    def held(claims: list[_Claim]) -> set[tuple[str, bool]]:
        return {(mark.name, mark.kind == "point") for claim in claims for mark in claim.entry.marks}

    return held(new).isdisjoint(held(kept))
