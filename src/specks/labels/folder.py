"""The files of one data set, and which image a label means when it names one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal

from specks.core.dataset import Note
from specks.core.errors import SpecksError
from specks.labels.class_lists import ClassList, is_class_list, read_class_list
from specks.labels.columns import known_headings
from specks.labels.names import folded, listed, says_labels, shared_start, split_in, stem, telling_folders
from specks.labels.options import LabelOptions
from specks.labels.sheets import Sheet, read_sheet


class Folder:
    """The images and other files under `root`, and the notes that reading them gives."""

    def __init__(self, root: Path, images: Sequence[Path], files: Sequence[Path], options: LabelOptions) -> None:
        self.root, self.files, self.options = root, files, options
        self.notes: list[Note] = []
        self.sheet = cache(partial(read_sheet, known=known_headings(options)))
        self.sheets: list[Sheet] = []
        """The tables that are not named after an image."""
        self._places = cache(self._find_places)
        self.keep_images(images)

    def keep_images(self, images: Iterable[Path]) -> None:
        """Replace the list of images."""
        self.images: list[Path] = []
        self._called: dict[str, set[Path]] = defaultdict(set)
        self._under: dict[str, set[Path]] = defaultdict(set)
        self.add_images(images)

    def add_images(self, images: Iterable[Path]) -> None:
        """Add to the list of images, and index them by name and by folder."""
        for image in images:
            self.images.append(image)
            for name in map(folded, {image.name, image.stem, stem(image)}):
                self._called[name].add(image)
                if name.isdecimal():  # A spreadsheet drops the leading zeros of a numeric name.
                    self._called[f"/{int(name)}"].add(image)
            for name in self._places(image.parent):
                self._under[name].add(image)

    def tags(self, beside_labels: bool) -> dict[Path, str]:
        """Return each image's innermost folder that is no split or container, if that makes two classes or more.

        Beside other labels, folders more often stand for patients or days. They then count only if none is numbered
        and the files repeat their names, as `benign/benign (1).png` does.
        """
        names = {parent: telling_folders(self.parts(parent)) for parent in {image.parent for image in self.images}}
        tags = {image: names[image.parent][-1] for image in self.images if names[image.parent]}
        classes = set(tags.values())
        if beside_labels:
            repeating = sum(folded(image.name).startswith(folded(tag)) for image, tag in tags.items())
            if any(map(str.isdigit, "".join(classes))) or repeating <= 0.9 * len(self.images):
                return {}
        return tags if len(classes) > 1 or self.options.format == "folders" else {}

    def name(self, path: Path) -> str:
        """Return a path as notes and samples show it: relative to the root, with forward slashes."""
        return "." if path == self.root else path.as_posix().removeprefix(self.root.as_posix().rstrip("/") + "/")

    def parts(self, path: Path) -> tuple[str, ...]:
        """Return the names below the root, or below the folder that a path outside shares with it."""
        return path.parts[shared_start(path.parts, self.root.parts) :]

    def note(self, level: Literal["info", "warning", "error"], kind: str, path: Path, message: str) -> None:
        self.notes.append(Note(level, kind, self.name(path), message))

    def withdraw(self, kind: str, paths: Iterable[Path]) -> None:
        """Take back the notes of one kind on some files."""
        names = set(map(self.name, paths))
        self.notes[:] = [note for note in self.notes if note.kind != kind or note.file not in names]

    def note_missing(self, source: Path, names: Sequence[str]) -> None:
        """Warn that `source` names images that are not in the data set, if there are any."""
        if names:
            self.note("warning", "missing-image", source, f"{len(names)} of its images are not here: {listed(names)}.")

    @cached_property
    def class_lists(self) -> dict[Path, list[ClassList]]:
        """The lists of classes, by their folder."""
        lists = defaultdict(list)
        for found in filter(None, map(read_class_list, filter(is_class_list, self.files))):
            lists[found.path.parent].append(found)
        return dict(lists)

    @cached_property
    def uploaded(self) -> dict[str, set[str]]:
        """The images' names by what an upload to a web tool makes of them, which has no spaces or punctuation."""
        names = defaultdict(set)
        for image in self.images:
            names[re.sub(r"[^-\w.]", "", folded(image.name).strip().replace(" ", "_"))].add(image.name)
        return dict(names)

    def beside(self, path: Path) -> set[Path]:
        """Return the images in a file's own folder."""
        return self._under.get(path.parent.as_posix(), set())

    def called(self, name: str) -> set[Path]:
        """Return the images with this file name, with or without its extension."""
        return self._called.get(folded(name), set())

    def match(self, reference: str, source: Path) -> Path | None:
        """Return the image that the label file `source` means by `reference`, or None if it is not here.

        A label names its image by file name, in any letter case, with any extension or none. A path that leads to an
        image of that name, from the label file or from DATA, settles it. Otherwise the image must lie under every
        folder, in that path or in the label file's own, whose name also holds images: `p1/labels/1.txt` and
        `labels/p1/1.txt` take only an image under `p1`, and `Training/` counts as `train/`. A folder named like
        `labels`, and a split in the label file's name, only break ties. If several images still fit, it is an error.
        """
        *folders, name = [part for part in re.split(r"[\\/]", reference) if part not in ("", ".")] or [""]
        found = self.called(name) or self.called(stem(Path(name)))
        if not found and name.isdecimal():
            found = self.called(f"/{int(name)}")
        for base in (source.parent, self.root) if folders else (source.parent,):
            if exact := found & self._under.get(Path(os.path.normpath(base.joinpath(*folders))).as_posix(), set()):
                found = exact
                break
        else:
            for place in [*map(folded, folders), *self._places(source.parent)[1:]]:
                if place in self._under and ((narrowed := found & self._under[place]) or not says_labels(place)):
                    found = narrowed
            found = found & self._under.get(f"split/{split_in([source.stem])}", set()) or found
        if len(found) > 1:
            raise SpecksError(
                f"'{reference}' may mean any of {listed(sorted(map(self.name, found)))}. "
                "Give the image's folder and extension, or rename the images."
            )
        return next(iter(found), None)

    def _find_places(self, folder: Path) -> list[str]:
        """Return the keys under which a folder's images are indexed: its path, its names and its split."""
        parts = self.parts(folder)
        return [folder.as_posix(), *map(folded, parts), *([f"split/{split}"] if (split := split_in(parts)) else [])]
