"""Find the image files under a user's inputs, and give each a unique name."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.output import MANIFEST
from specks.images.formats import is_image
from specks.images.limits import MAX_NESTING

LITTER_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_RESULT_FILES = ("model.json", "report.html")
_DATA_FOLDERS = ("images", "fields")
"""Where `convert` and `demo` put their images."""


@dataclass(frozen=True)
class ImageFile:
    name: str
    """The path relative to the input folder, with forward slashes."""
    path: Path
    series: str | None = None
    """The DICOM series that it belongs to, by the name of the first slice. Set by `group_series`."""
    number: int | None = None
    """Its index in that series."""


def find_images(inputs: Sequence[Path | str]) -> list[ImageFile]:
    """Return every image in the files and folders given, in natural order within each.

    With several folders, names start with the folder's own, so that their specimens stay apart.
    """
    roots = [Path(given) for given in inputs]
    for root in roots:
        if not os.path.exists(root):  # noqa: PTH110 (Path.exists raises for an unreadable parent)
            raise SpecksError(f"{root} does not exist. Check the path.")
    several_folders = len({root.resolve() for root in roots if root.is_dir()}) > 1
    seen: set[Path] = set()
    groups = []
    for root in roots:
        is_folder = root.is_dir()
        folder = root if is_folder else root.parent
        members = sorted(_walk(root), key=_natural) if is_folder else [root.name]
        if len(roots) > 1:
            real = folder.resolve()
            members = [member for member in members if real / member not in seen]
            seen.update(real / member for member in members)
        groups.append(_Group(folder, members, int(is_folder and several_folders)))
    _make_unique(groups)
    return [
        ImageFile(name, group.folder / member)
        for group in groups
        for name, member in zip(group.names(), group.members, strict=True)
    ]


@dataclass
class _Group:
    """The files of one input, whose names start with the last `shown` parts of their folder's path."""

    folder: Path
    members: list[str]
    shown: int

    def parts(self) -> list[str]:
        whole = Path(os.path.abspath(self.folder))  # noqa: PTH100 (a link keeps the name that the user gave it)
        return [part.strip(":/\\") for part in whole.parts if part != "/"]

    def prefix(self) -> str:
        return "".join(f"{part}/" for part in self.parts()[-self.shown :]) if self.shown else ""

    def names(self) -> list[str]:
        prefix = self.prefix()
        return [prefix + member for member in self.members]


def _make_unique(groups: list[_Group]) -> None:
    """Lengthen names until no two inputs share a file's name, or a folder's."""
    while len(groups) > 1:
        owners: dict[str, set[Path]] = defaultdict(set)
        claims = [{*group.names(), group.prefix()} - {""} for group in groups]
        for group, names in zip(groups, claims, strict=True):
            for name in names:
                owners[name].add(group.folder)
        clashing = [
            group
            for group, names in zip(groups, claims, strict=True)
            if group.shown < len(group.parts()) and any(len(owners[name]) > 1 for name in names)
        ]
        if not clashing:
            return
        for group in clashing:
            group.shown += 1


def _walk(root: Path) -> Iterator[str]:
    """Yield relative paths. Each folder is visited once, under its own name rather than a link's where it has both."""
    visited = set(root.resolve().parents)
    waiting = deque([(root, "")])
    while waiting:
        folder, prefix = waiting.popleft()
        if (real := folder.resolve()) in visited:
            continue
        visited.add(real)
        if prefix.count("/") > MAX_NESTING:
            raise SpecksError(f"{folder} is over the limit of {MAX_NESTING} nested folders. Give a deeper folder.")
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise SpecksError(f"{folder}: {error.strerror}. Make it readable, or move it out of the input.") from error
        if prefix and _is_result(folder, {entry.name for entry in entries}):
            continue
        for entry in entries:
            if entry.name.startswith(".") or entry.name in LITTER_FOLDERS:
                continue
            linked = entry.is_symlink()
            if os.path.isdir(entry) if linked else entry.is_dir():  # noqa: PTH112 (a link may point at itself)
                (waiting.append if linked else waiting.appendleft)((folder / entry.name, f"{prefix}{entry.name}/"))
            elif (linked or entry.is_file()) and is_image(entry.path):
                yield prefix + entry.name


def _is_result(folder: Path, names: set[str]) -> bool:
    """Return whether specks wrote this folder as a model, a prediction or a page, and not as a data set."""
    if MANIFEST not in names or names.isdisjoint(_RESULT_FILES):
        return False
    return not any((folder / name).is_dir() for name in _DATA_FOLDERS)


def _natural(name: str) -> tuple[list[list[str | int]], str]:
    """Return a key that sorts field2 before field10."""
    pieces = [re.split(r"([0-9]+)", part.casefold()) for part in name.split("/")]
    return [[int(piece) if index % 2 else piece for index, piece in enumerate(part)] for part in pieces], name
