"""What a data set says about its images besides their labels: split, group, pixel size and EXIF frame."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from specks.core.dataset import SPLITS
from specks.core.errors import SpecksError
from specks.labels import columns
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.names import listed, split_in, split_named, stem
from specks.labels.reading import ParsedLabels
from specks.labels.sheets import SHEET_SUFFIXES, Row, Sheet, heading_key

_Splits = dict[Path, set[str]]
_NO_SPLIT = ("trainval", "")


@dataclass
class Metadata:
    """Each by image."""

    splits: dict[Path, str] = field(default_factory=dict)
    groups: dict[Path, list[str]] = field(default_factory=lambda: defaultdict(list))
    pixel_sizes: dict[Path, float] = field(default_factory=dict)
    exif: dict[Path, str] = field(default_factory=dict)
    sources: set[Path] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)
    """The options that name a column which some sheet has."""


def read_metadata(folder: Folder, reading: ParsedLabels) -> Metadata:
    """Raises where a file of splits is broken, as going on without it would put test images into training."""
    facts, options = Metadata(), folder.options
    by_sheet = []
    for path in sorted(folder.files, key=lambda path: not _is_split_sheet(path)):
        if path.suffix.lower() not in SHEET_SUFFIXES or folder.called(path.stem):
            continue
        try:
            sheet = folder.sheet(path)
        except SpecksError as error:
            if _is_split_sheet(path) and not options.resplit:
                raise SpecksError(f"{path}: {error}") from None
            continue
        by_sheet.append(_read_sheet(folder, sheet, facts))
    if not options.resplit:
        by_folder = {image: {split} for image in folder.images if (split := split_in(folder.parts(image.parent)))}
        for source in (*by_sheet, _configured(folder), _lists(folder), reading.splits, by_folder):
            _adopt(folder, source, facts)
    if options.group_pattern or options.group_every:
        _group_by_name(folder, facts)
    return facts


def _is_split_sheet(path: Path) -> bool:
    return path.stem.lower() in ("split", "splits")


def _adopt(folder: Folder, source: _Splits, facts: Metadata) -> None:
    """Earlier sources win. An image in two splits of one source is never scored as unseen."""
    for image, splits in source.items():
        if image not in facts.splits:
            ordered = sorted(splits, key=SPLITS.index)
            facts.splits[image] = ordered[0]
            if len(ordered) > 1:
                message = f"It is given to {' and '.join(ordered)}, and was kept in {ordered[0]} alone."
                folder.note("warning", "two-splits", image, message)


def _read_sheet(folder: Folder, sheet: Sheet, facts: Metadata) -> _Splits:
    options, path = folder.options, sheet.path
    image_at = columns.roles_in(sheet, options).get("image")
    split_at, tested = _split_column(folder, sheet, facts)
    unusable = image_at is None or (split_at is None and not options.split_column)
    if unusable and _is_split_sheet(path) and not options.resplit:
        raise SpecksError(
            f"{path} needs the headings image and split, and has {', '.join(sheet.headings) or 'none'}. "
            "Add them, choose a column with --split-column, or pass --resplit to do without it."
        )
    if image_at is None:
        return {}
    if options.group_column:
        group_at = [sheet.column([options.group_column])]
        facts.columns.update(["group"] if group_at != [None] else [])
    elif options.group_pattern or options.group_every:
        group_at = []
    else:
        # In most sheets but a file of splits, a group is an arm of a study.
        named_so = heading_key(path.stem) in ("split", "splits", "group", "groups") or split_at is not None
        group_at = [sheet.column([name]) for name in columns.GROUP if named_so or name != "group"]
    unit = next((name for name in columns.PIXEL_SIZE if sheet.column([name]) is not None), "")
    size_at, exif_at = sheet.column([unit]) if unit else None, sheet.column(["exif"])
    by_name = split_named(path.stem)
    if {split_at, size_at, exif_at, by_name, *group_at} == {None}:
        return {}
    splits: _Splits = defaultdict(set)
    for row, image in _rows(folder, sheet, image_at):
        facts.sources.add(path)
        facts.groups[image] += [row.text(at) for at in group_at if not row.is_blank(at)]
        if row.text(exif_at).lower() in ("stored", "viewer"):
            facts.exif[image] = row.text(exif_at).lower()
        if split := by_name if split_at is None else _split(sheet, row, split_at, tested):
            splits[image].add(split)
        if size_at is not None and not row.is_blank(size_at):
            try:
                if (size := sheet.number(row, size_at) * columns.PIXEL_SIZE[unit]) <= 0:
                    raise ValueError("it must be above 0")
                facts.pixel_sizes[image] = size
            except ValueError as error:
                folder.note("warning", "pixel-size", path, f"Line {row.line}: the pixel size was not used: {error}.")
    return splits


def _rows(folder: Folder, sheet: Sheet, image_at: int) -> Iterator[tuple[Row, Path]]:
    found: dict[str, Path | None] = {}
    for row in sheet.rows:
        if (name := row.text(image_at)) not in found:
            found[name] = _image(folder, name, sheet.path, row.line)
        if image := found[name]:
            yield row, image
    if _is_split_sheet(sheet.path) and (lost := [name for name, image in found.items() if name and not image]):
        folder.note("warning", "missing-image", sheet.path, f"{len(lost)} images are not here: {listed(lost)}.")


def _image(folder: Folder, name: str, source: Path, line: int) -> Path | None:
    try:
        match = folder.match(name, source)
    except SpecksError as error:
        folder.note("error", "ambiguous-image", source, f"Line {line}: {error}")
        return None
    return match.image if match else None


def _split_column(folder: Folder, sheet: Sheet, facts: Metadata) -> tuple[int | None, str]:
    """The column, and the value that marks the test split where the column holds folds."""
    if folder.options.resplit:
        return None, ""
    if folder.options.split_column:
        heading, _, tested = folder.options.split_column.partition("=")
        if (at := sheet.column([heading])) is not None:
            facts.columns.add("split")
            if tested and all(row.text(at) != tested for row in sheet.rows):
                values = sorted({row.text(at) for row in sheet.rows})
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
    if (split := split_named("val" if value == "dev" else value)) or value in _NO_SPLIT:
        return split
    raise SpecksError(
        f"{sheet.path}, line {row.line}: the split is '{row.text(at)}', and must be train, val or test. "
        f"To test on one fold, pass --split-column '{sheet.headings[at]}={row.text(at)}'."
    )


def _lists(folder: Folder) -> _Splits:
    """From `train.txt` and its like. Of several folders with such lists, the shallowest, or VOC's `Main`, wins."""
    by_parent: dict[Path, _Splits] = defaultdict(lambda: defaultdict(set))
    for path in folder.files:
        if path.suffix.lower() == ".txt" and (split := split_named(path.stem)) and not folder.called(path.stem):
            for image in _listed_images(folder, path):
                by_parent[path.parent][image].add(split)
    merged: _Splits = {}
    for parent in sorted(by_parent, key=lambda parent: (len(parent.parts), parent.name != "Main")):
        merged = by_parent[parent] | merged
    return merged


def _listed_images(folder: Folder, path: Path) -> list[Path]:
    try:
        lines = Document(path).lines
    except SpecksError as error:
        raise SpecksError(f"{path}: {error}") from None
    images, lost = [], []
    for line, text in lines:
        # Some lists go on after the name, with a class or a mask.
        names = dict.fromkeys((text, text.strip('",;'), re.split(r"[\s,;]", text)[0]))
        if image := next(filter(None, (_image(folder, name, path, line) for name in names)), None):
            images.append(image)
        else:
            lost.append(text)
    if lost:
        folder.note("warning", "missing-image", path, f"{len(lost)} images are not here: {listed(lost)}.")
    return images


def _configured(folder: Folder) -> _Splits:
    """From the folders or lists that a YOLO configuration gives, as far as they exist on this computer."""
    splits: _Splits = defaultdict(set)
    for config in (path for path in folder.files if path.suffix.lower() in (".yaml", ".yml")):
        try:
            content = Document(config).yaml
        except SpecksError:
            continue
        if not isinstance(content, dict) or "names" not in content:
            continue
        for key, value in content.items():
            places = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
            for place in places if (split := split_named(key)) else []:
                for image in _images_at(folder, config, place):
                    splits[image].add(str(split))
    return splits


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


def _group_by_name(folder: Folder, facts: Metadata) -> None:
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
            facts.groups[image].append(name)
        else:
            missed.append(folder.name(image))
    if missed:
        message = f"No group was found in the names of {len(missed)} images: {listed(missed)}."
        if len(missed) == len(folder.images):
            raise SpecksError(f"{message} Check {'--group-pattern' if pattern else '--group-every'}.")
        folder.note("warning", "no-group", folder.root, message)
