"""Read a data set's metadata: each image's split, group, pixel size and EXIF frame."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from specks.core.dataset import SPLITS
from specks.core.errors import SpecksError
from specks.labels import columns
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.names import listed, split_in, split_named, stem
from specks.labels.options import LabelOptions
from specks.labels.reading import ParsedLabels
from specks.labels.sheets import SHEET_SUFFIXES, Row, Sheet, heading_key

_Splits = Iterable[tuple[Path, str | None]]
"""What one source says of the split of each image that it names."""


@dataclass
class Metadata:
    """Splits, groups, pixel sizes and EXIF frames, by image."""

    splits: dict[Path, str] = field(default_factory=dict)
    groups: dict[Path, list[str]] = field(default_factory=lambda: defaultdict(list))
    pixel_sizes: dict[Path, float] = field(default_factory=dict)
    exif: dict[Path, str] = field(default_factory=dict)


def read_metadata(folder: Folder, parsed: ParsedLabels) -> Metadata:
    """Read the metadata. A broken file of splits raises, as test images would otherwise go into training."""
    metadata, options = Metadata(), folder.options
    for path in sorted(folder.files, key=lambda path: not _is_split_sheet(path)):
        if path.suffix.lower() not in SHEET_SUFFIXES or folder.called(path.stem):
            continue
        try:
            folder.sheets.append(folder.sheet(path))
        except SpecksError as error:
            if _is_split_sheet(path) and not options.resplit:
                raise SpecksError(f"{path}: {error}") from None
    by_sheet = {sheet.path: _read_sheet(folder, sheet, metadata) for sheet in folder.sheets}
    folder.withdraw("unread-file", [path for path, splits in by_sheet.items() if splits is not None])
    if not options.resplit:
        by_folder = [(image, split_in(folder.parts(image.parent))) for image in folder.images]
        for source in (*by_sheet.values(), _configured(folder), *_lists(folder), parsed.splits, by_folder):
            said = {(image, split) for image, split in source or () if split and image not in metadata.splits}
            # An image in two splits of one source is never scored as unseen.
            for image, split in sorted(said, key=lambda pair: (pair[0], SPLITS.index(pair[1]))):
                if (kept := metadata.splits.setdefault(image, split)) != split:
                    folder.note("warning", "two-splits", image, f"It is in {split} too, and was kept in {kept} alone.")
    if options.group_pattern or options.group_every:
        _group_by_name(folder, metadata)
    return metadata


def _is_split_sheet(path: Path) -> bool:
    return path.stem.lower() in ("split", "splits")


def _read_sheet(folder: Folder, sheet: Sheet, metadata: Metadata) -> _Splits | None:
    """Add to `metadata` what a sheet says, and return its splits. Return None if it has no column of use."""
    options, path = folder.options, sheet.path
    image_at = columns.roles_in(sheet, options).get("image")
    split_at, tested = _split_column(sheet, options)
    unusable = image_at is None or (split_at is None and not options.split_column)
    if unusable and _is_split_sheet(path) and not options.resplit:
        raise SpecksError(
            f"{path} needs the headings image and split, and has {', '.join(sheet.headings) or 'none'}. "
            "Add them, choose a column with --split-column, or pass --resplit to do without it."
        )
    if image_at is None:
        return None
    # In most sheets but a file of splits, a group is an arm of a study.
    has_groups = heading_key(path.stem) in ("split", "splits", "group", "groups") or split_at is not None
    usual = [] if options.names_groups else [name for name in columns.GROUP if has_groups or name != "group"]
    headings = [options.group_column] if options.group_column else usual
    groups_at = {name: at for name in headings if (at := sheet.column([name])) is not None}
    unit = next((name for name in columns.PIXEL_SIZE if sheet.column([name]) is not None), "")
    size_at, exif_at = sheet.column([unit]) if unit else None, sheet.column(["exif"])
    by_name = split_named(path.stem)
    if {split_at, size_at, exif_at, by_name, *groups_at.values()} == {None}:
        return None
    splits, names = [], [row.text(image_at) for row in sheet.rows]
    images = _images(folder, path, names)
    if _is_split_sheet(path):
        folder.note_missing(path, [name for name in dict.fromkeys(names) if name and name not in images])
    group_at = groups_at.pop("group", None)
    for row, name, specimen in zip(sheet.rows, names, _specimens(sheet, groups_at.values()), strict=True):
        if (image := images.get(name)) is None:
            continue
        metadata.groups[image] += filter(None, ["" if row.is_blank(group_at) else row.text(group_at), specimen])
        if row.text(exif_at).lower() in ("stored", "viewer"):
            metadata.exif[image] = row.text(exif_at).lower()
        splits.append((image, by_name if split_at is None else _split(sheet, row, split_at, tested)))
        if size_at is not None and not row.is_blank(size_at):
            try:
                if (size := sheet.number(row, size_at) * columns.PIXEL_SIZE[unit]) <= 0:
                    raise ValueError("it must be above 0")
                metadata.pixel_sizes[image] = size
            except ValueError as error:
                folder.note("warning", "pixel-size", path, f"Line {row.line}: the pixel size was not used: {error}.")
    return splits


def _specimens(sheet: Sheet, coarse_to_fine: Iterable[int]) -> list[str]:
    """Return each row's patient or specimen from the coarsest column that names one, or an empty name if none does.

    A finer column only places the rows that are left, as its numbers would join the first slides of all patients. Such
    a row joins the patient who has its value, if only one does.
    """
    names = [""] * len(sheet.rows)
    for at in coarse_to_fine:
        values = {index: row.text(at) for index, row in enumerate(sheet.rows) if not row.is_blank(at)}
        owners, taken = defaultdict[str, set[str]](set), set(names)
        for index, value in values.items():
            owners[value].update(filter(None, [names[index]]))
        for index, value in values.items():
            alone = f"{sheet.headings[at]} {value}" if value in taken else value  # Slide 1 is not patient 1.
            names[index] = names[index] or (min(owners[value]) if len(owners[value]) == 1 else alone)
    return names


def _images(folder: Folder, source: Path, names: Iterable[str]) -> dict[str, Path]:
    """Return the images that `source` names, by name. An ambiguous name gets a note and no image."""
    found = {}
    for name in dict.fromkeys(names):
        try:
            if image := folder.match(name, source):
                found[name] = image
        except SpecksError as error:
            folder.note("error", "ambiguous-image", source, str(error))
    return found


def _split_column(sheet: Sheet, options: LabelOptions) -> tuple[int | None, str]:
    """Return the split column, and the value that marks the test split where the column holds folds."""
    if options.resplit:
        return None, ""
    if options.split_column:
        heading, _, tested = options.split_column.partition("=")
        at = sheet.column([heading])
        if at is not None and tested and tested not in (values := sorted({row.text(at) for row in sheet.rows})):
            raise SpecksError(f"{sheet.path}: no row has {tested} under {heading}. It has {listed(values, 10)}.")
        return at, tested
    named = [at for name in columns.SPLIT if (at := sheet.column([name])) is not None]
    alike = [at for at, heading in enumerate(sheet.headings) if "split" in heading_key(heading)]
    telling = [at for at in named or alike if any(split_named(row.text(at)) for row in sheet.rows)]
    if len(telling) > 1 and not named:
        choices = ", ".join(sheet.headings[at] for at in telling)
        raise SpecksError(f"{sheet.path} gives several splits: {choices}. Choose one with --split-column.")
    return (telling[0] if telling else sheet.column(["split"]) if _is_split_sheet(sheet.path) else None), ""


def _split(sheet: Sheet, row: Row, at: int, tested: str) -> str | None:
    if row.is_blank(at):
        return None
    if tested:
        return "test" if row.text(at) == tested else "train"
    value = heading_key(row.text(at))
    if (split := split_named("val" if value == "dev" else value)) or value in ("trainval", ""):
        return split
    raise SpecksError(
        f"{sheet.path}, line {row.line}: the split is '{row.text(at)}', and must be train, val or test. "
        f"To test on one fold, pass --split-column '{sheet.headings[at]}={row.text(at)}'."
    )


def _lists(folder: Folder) -> list[_Splits]:
    """Read each folder's `train.txt` and its like. The shallowest folder comes first, then VOC's `Main`."""
    by_parent: dict[Path, list[tuple[Path, str]]] = defaultdict(list)
    for path in folder.files:
        if path.suffix.lower() == ".txt" and (split := split_named(path.stem)) and not folder.called(path.stem):
            by_parent[path.parent] += [(image, split) for image in _listed_images(folder, path)]
    return [by_parent[up] for up in sorted(by_parent, key=lambda up: (len(up.parts), up.name != "Main"))]


def _listed_images(folder: Folder, path: Path) -> list[Path]:
    try:
        lines = Document(path).lines
    except SpecksError as error:
        raise SpecksError(f"{path}: {error}") from None
    # Some lists go on after the name, with a class or a mask.
    whole = _images(folder, path, texts := [text.strip('",;') for _, text in lines])
    names = [text if text in whole else re.split(r'[\s,;"]', text)[0] for text in texts]
    images = _images(folder, path, names)
    folder.note_missing(path, [name for name in names if name not in images])
    return list(images.values())


def _configured(folder: Folder) -> _Splits:
    """Read splits from the folders or lists that a YOLO configuration gives, as far as they exist here."""
    for path, _, config, _ in chain(*folder.class_lists.values()):
        # YOLO needs both train and val, so a data set with no split gives one place for both.
        repeated = ("train", "val") if config.get("train") == config.get("val") else ()
        for key in (key for key in config if split_named(key) and key not in repeated):
            for place in config[key] if isinstance(config[key], list) else [config[key]]:
                yield from ((image, split_named(key)) for image in _images_at(folder, path, str(place)))


def _images_at(folder: Folder, config: Path, place: str) -> list[Path]:
    parts = [part for part in re.split(r"[\\/]", place) if part]
    for start in range(len(parts)):
        for base in (config.parent, folder.root):
            path = Path(os.path.normpath(base.joinpath(*parts[start:])))
            if path.is_relative_to(folder.root) and path.is_dir():
                return [image for image in folder.images if image.is_relative_to(path)]
            if path in folder.files:
                return _listed_images(folder, path)
    return []


def _group_by_name(folder: Folder, metadata: Metadata) -> None:
    pattern, every = folder.options.group_pattern, folder.options.group_every
    missed = []
    for image in folder.images:
        name: str | None = stem(image)
        if pattern:
            # With a slash the pattern is about folders too.
            match = re.search(pattern, folder.name(image) if "/" in pattern else stem(image))
            name = match and ("_".join(filter(None, match.groups())) or match[0])
        if every and name:
            match = re.fullmatch(r"(.*?)(\d+)\D*", name)
            first = (int(match[2]) - 1) // every * every + 1 if match else 0
            name = match and f"{match[1]}{first}-{first + every - 1}"
        if name:
            metadata.groups[image].append(name)
        else:
            missed.append(folder.name(image))
    if missed:
        message = f"No group was found in the names of {len(missed)} images: {listed(missed)}."
        if len(missed) == len(folder.images):
            raise SpecksError(f"{message} Check {'--group-pattern' if pattern else '--group-every'}.")
        folder.note("warning", "no-group", folder.root, message)
