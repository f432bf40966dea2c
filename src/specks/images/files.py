"""Find the image files under a user's inputs, and give each a unique name."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.output import MANIFEST
from specks.images.kinds import is_image
from specks.images.limits import MAX_NESTING
from specks.images.positions import Position

_LITTER = (
    *("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("dicomdir", "thumbs.db", "desktop.ini"),
)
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
    """Its index in that series, in order of depth and then of time."""
    position: Position | None = None
    """Its depth and time in that series."""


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
    found = []
    for root in roots:
        folder = root if root.is_dir() else root.parent
        members = list_folder(root)[0] if root.is_dir() else [root.name]
        real = folder.resolve()
        found.append((folder, [member for member in members if real / member not in seen]))
        seen.update(real / member for member in members)
    prefixes = _prefixes(found, [int(several_folders and root.is_dir()) for root in roots])
    return [
        ImageFile(prefix + member, folder / member)
        for prefix, (folder, members) in zip(prefixes, found, strict=True)
        for member in members
    ]


def list_folder(root: Path) -> tuple[list[str], list[str]]:
    """Return the relative paths of the images under a folder, in natural order, and those of its other files."""
    found = {name: is_image(root / name) for name in sorted(_walk(root), key=_natural)}
    return [name for name in found if found[name]], [name for name in found if not found[name]]


def _prefixes(inputs: list[tuple[Path, list[str]]], lengths: list[int]) -> list[str]:
    """Return the last `lengths` parts of each folder's path, or more where two would share a prefix or a name."""
    paths = [Path(os.path.abspath(folder)) for folder, _ in inputs]  # noqa: PTH100 (a link keeps the user's name for it)
    parts = [[part.rstrip(":") + "/" for part in path.as_posix().split("/") if part] for path in paths]
    prefixes = ["".join(own[len(own) - length :]) for own, length in zip(parts, lengths, strict=True)]
    owners = defaultdict(set)
    for index, (_, members) in enumerate(inputs):
        for name in {prefixes[index] + member for member in ("", *members)} - {""}:
            owners[name].add(index)
    clashing = {index for own in owners.values() if len({inputs[one][0] for one in own}) > 1 for index in own}
    longer = [length + (index in clashing and length < len(parts[index])) for index, length in enumerate(lengths)]
    return prefixes if longer == lengths else _prefixes(inputs, longer)


def _walk(root: Path) -> Iterator[str]:
    """Yield each file's relative path. A folder is visited once, and under its own name rather than a link's."""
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
        names = {entry.name for entry in entries}
        if MANIFEST in names:
            yield prefix + MANIFEST
            # What specks wrote as a model, a prediction or a page, and not as a data set, holds no input.
            is_data = names.isdisjoint(_RESULT_FILES) or any((folder / name).is_dir() for name in _DATA_FOLDERS)
            if prefix and not is_data:
                continue
        for entry in entries:
            if entry.name.lower() in _LITTER or entry.name.startswith((".", "~$")):
                continue
            linked = entry.is_symlink()
            is_folder = os.path.isdir(entry) if linked else entry.is_dir()  # noqa: PTH112 (a link may point at itself)
            if is_folder and not entry.name.lower().endswith(".zarr"):  # That is one image, in a folder of chunks.
                (waiting.append if linked else waiting.appendleft)((folder / entry.name, f"{prefix}{entry.name}/"))
            elif is_folder or linked or entry.is_file():
                yield prefix + entry.name


def _natural(name: str) -> tuple[list[list[str | int]], str]:
    """Return a key that sorts field2 before field10."""
    pieces = [re.split(r"([0-9]+)", part.casefold()) for part in name.split("/")]
    return [[int(piece) if index % 2 else piece for index, piece in enumerate(part)] for part in pieces], name
