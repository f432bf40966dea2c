"""The files of one data set, and which image a label means when it names one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from specks.core.dataset import Note
from specks.core.errors import SpecksError
from specks.labels.class_lists import ClassList, is_class_list, nearest, read_class_list
from specks.labels.columns import known_headings
from specks.labels.names import folded, listed, shared_start, split_in, stem
from specks.labels.options import LabelOptions
from specks.labels.sheets import Sheet, read_sheet

_FEW = 8


class ImageMatch(NamedTuple):
    image: Path
    exact: bool
    """The reference is the image's path."""
    nearness: tuple[int, int]
    """How many leading folders, and then how many folder names, the image shares with the file that names it."""


class Folder:
    def __init__(self, root: Path, images: Sequence[Path], files: Sequence[Path], options: LabelOptions) -> None:
        self.root, self.files, self.options = root, files, options
        self.notes: list[Note] = []
        self._sheets: dict[Path, Sheet] = {}
        self.nearness = cache(self._measure)
        self.keep_images(images)

    def keep_images(self, images: Iterable[Path]) -> None:
        self.images = list(images)
        self._homes = {image.parent for image in self.images}
        self._places: dict[str, dict[Path | str, list[Path]]] = {}
        self._called: dict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            for name in {image.name, image.stem, stem(image)}:
                self._called[folded(name)].append(image)

    def name(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def parts(self, path: Path) -> tuple[str, ...]:
        """The names below the root, or below the folder that a path outside shares with it."""
        return path.parts[shared_start(path.parts, self.root.parts) :]

    def note(self, level: Literal["info", "warning", "error"], kind: str, path: Path, message: str) -> None:
        self.notes.append(Note(level, kind, self.name(path), message))

    def sheet(self, path: Path) -> Sheet:
        if path not in self._sheets:
            self._sheets[path] = read_sheet(path, known_headings(self.options))
        return self._sheets[path]

    def class_list(self, path: Path) -> ClassList | None:
        """The list of classes that holds for a label file."""
        return nearest(self._class_lists, path.parent)

    @cached_property
    def _class_lists(self) -> list[ClassList]:
        return list(filter(None, map(read_class_list, filter(is_class_list, self.files))))

    def called(self, name: str) -> list[Path]:
        """The images with this file name, with or without its extension."""
        return self._called.get(folded(name), [])

    def match(self, reference: str, source: Path) -> ImageMatch | None:
        """The image that `source` means by `reference`, which may be a bare name or a path on another computer."""
        *folders, name = [part for part in re.split(r"[\\/]", reference) if part not in ("", ".")] or [""]
        # Images are often re-saved in another format after they were labelled.
        spellings = [name, unquote(name), re.sub(r"\.[A-Za-z]\w{1,3}$", "", name)]
        if name.isdecimal():
            # A spreadsheet drops the leading zeros of a numeric name.
            spellings += ["0" * zeros + name for zeros in range(1, 12)]
        if (spelling := next(filter(self.called, spellings), None)) is None:
            return None
        candidates = self.called(spelling)
        if len(candidates) == 1 and not folders:
            return ImageMatch(candidates[0], False, self.nearness(candidates[0].parent, source.parent))
        homes = {Path(os.path.normpath(base.joinpath(*folders))) for base in (source.parent, self.root) if folders}
        if len(candidates) > _FEW:
            candidates = self._likeliest(spelling, source, homes, folders)
        stated = [folded(part) for part in reversed(folders)]
        split = split_in([*self.parts(source.parent), source.stem if source.stem != name else "", *folders])

        def rank(image: Path) -> tuple[bool, int, bool, tuple[int, int], bool, bool]:
            actual = [folded(part) for part in reversed(self.parts(image.parent))]
            return (
                image.parent in homes,
                shared_start(stated, actual),
                split is not None and split == split_in(self.parts(image.parent)),
                self.nearness(image.parent, source.parent),
                name in (image.name, image.stem),
                image.parent == source.parent,
            )

        ranks = {image: rank(image) for image in candidates}
        best = max(ranks.values())
        winners = [image for image in candidates if ranks[image] == best]
        if len(winners) > 1:
            raise SpecksError(
                f"'{reference}' may mean any of {listed([self.name(image) for image in winners])}. "
                "Give the image's folder and extension, or rename the images."
            )
        # A missing patient2/1.jpg is not patient1/1.jpg.
        if not best[0] and homes & self._homes:
            return None
        return ImageMatch(winners[0], best[0], best[3])

    def _likeliest(self, name: str, source: Path, homes: set[Path], folders: list[str]) -> list[Path]:
        """A short list, so that a `1.png` for each of a thousand patients does not cost a million comparisons."""
        if (name := folded(name)) not in self._places:
            self._places[name] = defaultdict(list)
            for image in self.called(name):
                keys: list[Path | str] = [*image.parents, *set(map(folded, self.parts(image.parent)))]
                for place in keys:
                    self._places[name][place].append(image)
        places = self._places[name]
        if exact := [image for home in homes for image in places.get(home, ()) if image.parent == home]:
            return exact
        below = next((places[parent] for parent in source.parents if parent in places), self.called(name))
        named = [places[part] for part in map(folded, folders or self.parts(source.parent)) if part in places]
        return min([*named] if folders and named else [below, *named], key=len)

    def _measure(self, first: Path, second: Path) -> tuple[int, int]:
        shared = set(map(folded, self.parts(first))) & set(map(folded, self.parts(second)))
        return shared_start(first.parts, second.parts), len(shared)
