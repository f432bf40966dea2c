"""Give every image to exactly one specimen: by its folder, by its name, or by a sample sheet."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from specks.assays.quantities import Grouping, Quantities, option_for
from specks.assays.sheet import SampleSheet, SheetRow
from specks.assays.specimens import Specimen
from specks.core.errors import SpecksError
from specks.inference.fields import Field
from specks.labels.names import folded, listed, natural, stem

Namer = Callable[[Field], str | None]
"""The name of a field's specimen, or None where it has none."""


def by_place(grouping: Grouping, root: str, class_folders: Collection[str] = ()) -> Namer:
    """Name specimens by folder or by image. A folder that is named after a class is passed over."""

    def name(field: Field) -> str:
        if grouping == "image":
            return field.volume or field.name
        folders = PurePosixPath(field.name).parent.parts
        return "/".join(part for part in folders if part not in class_folders and part != field.sample.tag) or root

    return name


def by_pattern(pattern: str) -> Namer:
    """Name specimens by a pattern's groups, or else its match, in the file's stem or, given a slash, its path."""

    def name(field: Field) -> str | None:
        match = re.search(pattern, field.name if "/" in pattern else stem(PurePosixPath(field.name)))
        return match and ("_".join(filter(None, match.groups())) or match[0])

    return name


def group(
    fields: Sequence[Field],
    root: str,
    namer: Namer | None = None,
    sheet: SampleSheet | None = None,
    quantities: Quantities = Quantities(),
    entered: Mapping[str, Mapping[str, Any]] | None = None,
) -> tuple[list[Specimen], list[str]]:
    """Return the specimens, and any warnings. `root` names the folder that the fields' names start from.

    A specimen's quantities are those of the sheet, else those `entered` under its name in a review, else `quantities`.
    """
    warnings: list[str] = []
    bare = (
        _by_sheet(fields, root, namer, sheet, warnings)
        if sheet
        else _by_name(fields, namer or by_place("folder", root))
    )
    specimens = [
        replace(one, quantities=one.quantities.over(Quantities(**(entered or {}).get(one.name, {})).over(quantities)))
        for one in bare
    ]
    for name, value in quantities.given().items():
        if others := [s.name for s in specimens if getattr(s.quantities, name) != value]:
            origin = "The sheet's" if sheet else "The review's"
            warnings.append(f"{origin} own values replace {option_for(name)} for {listed(others)}.")
    return specimens, warnings


def _by_name(fields: Sequence[Field], namer: Namer) -> list[Specimen]:
    members: dict[str | None, list[Field]] = defaultdict(list)
    for field in fields:
        members[namer(field) or None].append(field)
    if None in members:
        raise SpecksError(f"{_strays(members[None])} Check the option that groups them, or move them out.")
    return [Specimen(name, tuple(members[name])) for name in sorted(filter(None, members), key=natural)]


class _Index:
    """Finds fields by what a person would write for them: a file or a folder, whole or by its last names."""

    def __init__(self, fields: Sequence[Field], root: str, namer: Namer | None) -> None:
        self._paths = [_key(field.name) for field in fields]
        self._named: dict[str, list[int]] = defaultdict(list)
        self._places: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._folders = {""}
        self._by_name = namer is not None
        for index, (field, path) in enumerate(zip(fields, self._paths, strict=True)):
            if namer:
                self._named[_key(namer(field) or "")].append(index)
            parts = [_key(root), *path.split("/")]
            self._folders.update("/".join(parts[1:end]) for end in range(2, len(parts)))
            short = [*parts[:-1], stem(PurePosixPath(parts[-1]))]
            places = [parts[:end] for end in range(1, len(parts) + 1)] + ([short] if short != parts else [])
            for place in places:
                for start in range(len(place)):
                    self._places["/".join(place[start:])]["/".join(place[1:])].append(index)

    def find(self, entry: SheetRow) -> list[int]:
        if self._by_name and not entry.images and (named := self._named.get(_key(entry.specimen))):
            return named
        key = _key(entry.images or entry.specimen)
        if entry.images and re.match(r"/|[a-z]:/", key):  # A whole path ends in the name that specks knows.
            tails = [key.split("/", cut)[-1] for cut in range(1, key.count("/") + 1)]
            key = next((tail for tail in tails if tail in self._places), key)
        if places := self._places.get(key):
            if not entry.images:  # A specimen called 2 is the folder 2, and not each file 2.jpg.
                places = {place: found for place, found in places.items() if place in self._folders} or places
            if key not in places and len(places) > 1:
                raise SpecksError(f"'{key}' may be {listed(list(places))}. Write its folder too.")
            return places.get(key) or next(iter(places.values()))
        if not entry.images or not re.search(r"[*?\[]", key):
            return []
        patterns = (key, f"{key}/*", f"*/{key}", f"*/{key}/*")
        return [at for at, path in enumerate(self._paths) if any(fnmatchcase(path, one) for one in patterns)]


def _by_sheet(
    fields: Sequence[Field], root: str, namer: Namer | None, sheet: SampleSheet, warnings: list[str]
) -> list[Specimen]:
    index = _Index(fields, root, namer)
    owners: dict[int, SheetRow] = {}
    entries: dict[str, list[SheetRow]] = defaultdict(list)
    members: dict[str, list[Field]] = defaultdict(list)
    if sheet.unused:
        warnings.append(f"{sheet.path.name}: these columns were not used: {listed(sheet.unused, 12)}.")
    for entry in sheet.entries:
        key = folded(entry.specimen)
        try:
            found = index.find(entry)
        except SpecksError as error:
            raise SpecksError(f"{sheet.path}: Line {entry.line}: {error}") from None
        if not found and entry.bare and any(not other.bare for other in sheet.entries):
            warnings.append(f"{sheet.path.name}: line {entry.line} was passed over: no image is '{entry.specimen}'.")
            continue
        entries[key].append(entry)
        if not found and entry.images:
            members[key].append(
                Field.failed(entry.images, f"Line {entry.line} of the sheet names it, but it is not here.")
            )
        for at in found:
            field, owner = fields[at], owners.setdefault(at, entry)
            if owner is entry:
                field = field.with_sample(pixel_size=entry.pixel_size or field.sample.pixel_size)
                members[key].append(replace(field, replicate=entry.replicate))
            elif (folded(owner.specimen), owner.replicate) != (key, entry.replicate):
                both = " and ".join(f"{e.specimen} {e.replicate}".strip() + f" (line {e.line})" for e in (owner, entry))
                raise SpecksError(f"{sheet.path}: {field.name} is in two specimens or replicates: {both}. Keep one.")
    if strays := [field for at, field in enumerate(fields) if at not in owners]:
        raise SpecksError(
            f"{sheet.path}: {_strays(strays)} Name each specimen after its folder, or give its files, folder or a "
            "pattern such as ewe12_* in a column headed images."
        )
    return [_specimen(sheet, rows, members[key]) for key, rows in entries.items()]


def _specimen(sheet: SampleSheet, entries: Sequence[SheetRow], fields: Sequence[Field]) -> Specimen:
    """Merge a specimen's rows. A fact about the whole specimen may stand on any of them, or on all."""
    facts: dict[tuple[str, str], tuple[float | str, int]] = {}
    for entry in entries:
        stated: dict[tuple[str, str], float | str] = {("", k): v for k, v in entry.quantities.given().items()}
        stated |= {("manual_count", key): count for key, count in entry.manual.items()}
        stated |= {("flock", ""): entry.flock} if entry.flock else {}
        for key, value in stated.items():
            if (first := facts.setdefault(key, (value, entry.line)))[0] != value:
                raise SpecksError(
                    f"{sheet.path}: Lines {first[1]} and {entry.line} give {entry.specimen} two values of "
                    f"{' '.join(filter(None, key))}. It is the whole specimen's: write it once, or the same each time."
                )
    quantities = Quantities(**{name: value for (kind, name), (value, _) in facts.items() if not kind})  # type: ignore[arg-type]
    flock = next((entry.flock for entry in entries if entry.flock), "")
    manual = {key: count for entry in entries for key, count in entry.manual.items()}
    return Specimen(entries[0].specimen, tuple(fields), quantities, flock, manual)


def _key(text: str) -> str:
    return " ".join(folded(text).split()).replace("\\", "/").removeprefix("./").rstrip("/")


def _strays(fields: Sequence[Field]) -> str:
    names = list(dict.fromkeys(field.name for field in fields))
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'} in no specimen."
