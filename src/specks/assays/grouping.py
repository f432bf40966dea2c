"""Give every image to exactly one specimen: by its folder, by its name, or by a sample sheet."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from specks.assays.quantities import Grouping, Quantities, option_for
from specks.assays.sheet import SampleSheet, SheetRow, side_of_treatment
from specks.assays.specimens import Specimen
from specks.core.errors import SpecksError
from specks.labels import LabelOptions
from specks.labels.names import folded, listed, natural, stem
from specks.results.fields import Field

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


def usual_namer(labels: LabelOptions, root: str) -> Namer:
    """Name specimens as a review does that is given no grouping of its own."""
    return by_pattern(labels.group_pattern) if labels.group_pattern else by_place("folder", root)


def chosen_namer(
    labels: LabelOptions, by: Grouping | None, has_sheet: bool, root: str, class_folders: Collection[str] = ()
) -> Namer | None:
    """Return what names each field's specimen under some options, or None where the sheet alone does."""
    if by and labels.names_groups:
        raise SpecksError("--by and the --group options each say what a specimen is. Keep one.")
    if labels.group_column or labels.group_every:
        return lambda field: field.sample.group
    if labels.group_pattern:
        return by_pattern(labels.group_pattern)
    return None if has_sheet and not by else by_place(by or "folder", root, class_folders)


def group(
    fields: Sequence[Field],
    root: str,
    namer: Namer | None = None,
    sheet: SampleSheet | None = None,
    quantities: Quantities = Quantities(),
    entered: Mapping[str, Mapping[str, Any]] | None = None,
) -> tuple[list[Specimen], list[str]]:
    """Return the specimens, and any warnings. `root` names the folder that the fields' names start from.

    A specimen's quantities are those of the sheet, else those `entered` in a review, else `quantities`. A review has
    them under the specimen's `entry` or, if it was not given the sheet, under the names of `namer` or of the folders.
    """
    warnings: list[str] = []
    name_of = namer or by_place("folder", root)
    bare = _by_sheet(fields, root, namer, sheet, warnings) if sheet else _by_name(fields, name_of)
    specimens = [
        replace(one, quantities=one.quantities.over(_entered_for(one, name_of, entered or {}).over(quantities)))
        for one in bare
    ]
    for name, value in quantities.given().items():
        if others := [s.name for s in specimens if getattr(s.quantities, name) != value]:
            origin = "The sheet's" if sheet else "The review's"
            warnings.append(f"{origin} own values replace {option_for(name)} for {listed(others)}.")
    return specimens, warnings


def _entered_for(specimen: Specimen, name_of: Namer, entered: Mapping[str, Mapping[str, Any]]) -> Quantities:
    """Return what a review holds for a specimen's images, and refuse two values where the sheet gives none."""
    names = [name for name in dict.fromkeys(map(name_of, specimen.read if entered else ())) if name and name in entered]
    values: dict[str, Any] = {}
    for name in names:
        for quantity, value in entered[name].items():
            if values.setdefault(quantity, value) != value and quantity not in specimen.quantities.given():
                raise SpecksError(
                    f"The review holds two values of {quantity} for {listed(names)}, which the sheet makes one "
                    f"specimen, {specimen.name}. Correct one of them, or give {quantity} in the sheet."
                )
    return Quantities(**entered.get(specimen.entry, {})).over(Quantities(**values))


def _by_name(fields: Sequence[Field], namer: Namer) -> list[Specimen]:
    members: dict[str | None, list[Field]] = defaultdict(list)
    for field in fields:
        members[namer(field) or None].append(field)
    if None in members:
        raise SpecksError(f"{_strays(members[None])} Check the option that groups them, or move them out.")
    return [Specimen(name, tuple(members[name]), entry=name) for name in sorted(filter(None, members), key=natural)]


def by_study(specimens: Sequence[Specimen]) -> list[Specimen]:
    """Split each specimen that holds scans of several patients or studies, and name each part after its first scan."""
    parts = []
    for one in specimens:
        studies: dict[str | None, list[Field]] = defaultdict(list)
        for field in one.fields:
            studies[field.study or field.volume].append(field)
        if len(studies.keys() - {None}) < 2:
            parts.append(one)
            continue
        # A file that could not be read may be of any of them.
        failed = [field for field in studies.get(None, ()) if field.failure]
        for study, own in studies.items():
            if study or len(own) > len(failed):
                name = f"{one.name}: {PurePosixPath(own[0].name).name}" if study else one.name
                parts.append(replace(one, name=name, fields=(*own, *(failed if study else ())), manual={}))
    return parts


class _Index:
    """Finds fields by what a person would write for them: a file or a folder, whole or by its last names."""

    def __init__(self, fields: Sequence[Field], root: str, namer: Namer | None, patterns: Collection[str]) -> None:
        self._paths = [_key(field.name) for field in fields]
        self._named: dict[str, list[int]] = defaultdict(list)
        self._root = _key(root)
        self._folders = {"", *(path[:at] for path in self._paths for at, mark in enumerate(path) if mark == "/")}
        for index, field in enumerate(fields if namer else ()):
            self._named[_key((namer and namer(field)) or "")].append(index)
        # The paths that hold each literal piece of a pattern, so that no pattern is tried on every path.
        self._holding: dict[str, list[int]] = {piece: [] for one in patterns for piece in _pieces(_key(one))}
        lengths = set(map(len, self._holding))
        least = min(lengths, default=0)
        starts = {piece[:least] for piece in self._holding}
        for index, path in enumerate(self._paths):
            likely = [at for at in range(len(path)) if path[at : at + least] in starts]
            for piece in self._holding.keys() & {path[at : at + size] for at in likely for size in lengths}:
                self._holding[piece].append(index)
        self._padded: dict[str, set[str]] = defaultdict(set)
        for name in (*self._named, *(folder.rpartition("/")[2] for folder in self._folders)):
            if name.isdigit():
                self._padded[name.lstrip("0")].add(name)

    @cached_property
    def _places(self) -> dict[str, list[tuple[str, int]]]:
        """For each ending of a file's or folder's path, the whole path and the index of a field there."""
        places = defaultdict(list)
        for index, path in enumerate(self._paths):
            parts = [self._root, *path.split("/")]
            short = [*parts[:-1], stem(PurePosixPath(parts[-1]))]
            for place in [parts[:end] for end in range(1, len(parts) + 1)] + ([short] if short != parts else []):
                for start in range(len(place)):
                    places["/".join(place[start:])].append(("/".join(place[1:]), index))
        return places

    def with_zeros(self, name: str) -> str:
        """Restore the leading zeros that a spreadsheet drops, where only one folder or specimen can be meant."""
        padded = self._padded.get(name.lstrip("0"), set()) if name.isdigit() else set()
        return min(padded) if len(padded) == 1 else name

    def find(self, entry: SheetRow, timed: bool) -> list[int]:
        """Return the fields of a row. `timed` says that its specimen has rows for other times too."""
        if not entry.images:
            times = entry.time_folders if timed else ()
            both = [pair for time in times for pair in ((entry.specimen, time), (time, entry.specimen))]
            names = [mark.join(pair) for pair in both for mark in "/_- "] or [entry.specimen]
            return next(filter(None, (self._named.get(key) or self._place(key, True) for key in map(_key, names))), [])
        key = _key(entry.images)
        if re.match(r"/|[a-z]:/", key):  # A whole path ends in the name that specks knows.
            tails = [key.split("/", cut)[-1] for cut in range(1, key.count("/") + 1)]
            key = next((tail for tail in tails if tail in self._places), key)
        found = [] if "*" in key else self._place(key, False)  # A real name may hold [brackets].
        if found or not (pieces := _pieces(key)):
            return found
        likely = min((self._holding[piece] for piece in pieces), key=len)
        return [at for at in likely if fnmatchcase(f"/{self._paths[at]}/", f"*/{key}/*")]

    def _place(self, key: str, folders_first: bool) -> list[int]:
        places: dict[str, list[int]] = {}
        for place, index in self._places.get(key, ()):
            places.setdefault(place, []).append(index)
        if folders_first:  # A specimen called 2 is the folder 2, and not each file 2.jpg.
            places = {place: found for place, found in places.items() if place in self._folders} or places
        if key not in places and len(places) > 1:
            raise SpecksError(f"'{key}' may be {listed(list(places))}. Write its folder too.")
        return places.get(key) or next(iter(places.values()), [])


def _pieces(pattern: str) -> list[str]:
    """Return the literal text between a pattern's wildcards. There is none where it has no wildcard."""
    pieces = re.split(r"[*?]|\[.+?\]", pattern)
    return (list(filter(None, pieces)) or [""]) if len(pieces) > 1 else []


def _by_sheet(
    fields: Sequence[Field], root: str, namer: Namer | None, sheet: SampleSheet, warnings: list[str]
) -> list[Specimen]:
    index = _Index(fields, root, namer, [entry.images for entry in sheet.entries])
    rows = [replace(e, specimen=index.with_zeros(e.specimen), images=index.with_zeros(e.images)) for e in sheet.entries]
    times: dict[str, set[str]] = defaultdict(set)
    for entry in rows:
        times[folded(entry.specimen)] |= {entry.timepoint} - {""}
    all_bare = all(entry.bare for entry in rows)
    owners: dict[int, SheetRow] = {}
    members: dict[tuple[str, str], list[tuple[SheetRow, list[Field]]]] = defaultdict(list)
    if sheet.unused:
        warnings.append(f"{sheet.path.name}: these columns were not used: {listed(sheet.unused, 12)}.")
    for entry in rows:
        timed, own = len(times[folded(entry.specimen)]) > 1, []
        try:
            if timed and not entry.timepoint:
                raise SpecksError(f"{entry.specimen} has a time point on another line, and none here.")
            found = index.find(entry, timed)
        except SpecksError as error:
            raise SpecksError(f"{sheet.path}: Line {entry.line}: {error}") from None
        if not found and entry.bare and not all_bare:
            warnings.append(f"{sheet.path.name}: line {entry.line} was passed over: no image is '{entry.specimen}'.")
            continue
        if not found and entry.images:
            own.append(Field.failed(entry.images, f"Line {entry.line} of the sheet names it, but it is not here."))
        for at in found:
            field, owner = fields[at], owners.setdefault(at, entry)
            if owner is entry:
                field = field.with_sample(pixel_size=entry.pixel_size) if entry.pixel_size else field
                own.append(replace(field, replicate=entry.replicate) if entry.replicate else field)
            elif len({(folded(e.specimen), e.timepoint, e.replicate, e.dilution) for e in (owner, entry)}) > 1:
                both = " and ".join(f"{e.specimen} (line {e.line})" for e in (owner, entry))
                raise SpecksError(
                    f"{sheet.path}: {field.name} is in two specimens, replicates or dilutions: {both}. Keep one."
                )
        members[folded(entry.specimen), entry.timepoint if timed else ""].append((entry, own))
    strays = [field for at, field in enumerate(fields) if at not in owners]
    if strays and not owners:
        raise SpecksError(
            f"{sheet.path}: {_strays(strays)} Name each specimen after its folder, or give its files, folder or a "
            "pattern such as ewe12_* in a column headed images."
        )
    if strays:
        name_of = namer or by_place("folder", root)
        partly = {None, *(name_of(fields[at]) for at in owners)}
        left = dict.fromkeys(field.name if (name := name_of(field)) in partly else str(name) for field in strays)
        warnings.append(f"Left out, as {sheet.path.name} does not name them: {listed(list(left), 40)}.")
    # An animal's flock need stand on only one of its rows.
    flocks = {folded(entry.specimen): entry.flock for entry in rows if entry.flock}
    # So that an animal which missed one of the visits is known to belong to the other.
    visits = {time for own in times.values() for time in own if len(own) > 1 or side_of_treatment(time)}
    specimens, spelt = [], dict[str, str]()
    for (subject, timepoint), own_rows in members.items():
        one = _specimen(sheet, own_rows)
        name, flock = f"{one.name} {timepoint}".rstrip(), one.flock or flocks.get(subject, "")
        timepoint, animal = timepoint or min(times[subject] & visits, default=""), spelt.setdefault(subject, one.name)
        # No folder's name starts with a slash, so what was typed for a folder never passes to its namesake here.
        specimens.append(replace(one, name=name, entry=f"/{name}", subject=animal, timepoint=timepoint, flock=flock))
    return specimens


def _specimen(sheet: SampleSheet, rows: Sequence[tuple[SheetRow, list[Field]]]) -> Specimen:
    """Merge a specimen's rows. A fact about the whole specimen may stand on any of them, or on all."""
    entries = [entry for entry, _ in rows]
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
    fields = tuple(field for _, own in rows for field in own)
    dilutions = {field.name: entry.dilution for entry, own in rows for field in own if entry.dilution}
    unread = tuple(dict.fromkeys(text for entry in entries for text in entry.unread))
    return Specimen(entries[0].specimen, fields, quantities, flock, manual, dilutions=dilutions, unread=unread)


def _key(text: str) -> str:
    return " ".join(folded(text).split()).replace("\\", "/").removeprefix("./").rstrip("/")


def _strays(fields: Sequence[Field]) -> str:
    names = list(dict.fromkeys(field.name for field in fields))
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'} in no specimen."
