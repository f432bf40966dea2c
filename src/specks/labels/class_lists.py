"""The files that list a data set's classes in order: `data.yaml`, `classes.txt` and their like."""

from pathlib import Path
from typing import NamedTuple

from specks.core.errors import SpecksError
from specks.labels.documents import Document
from specks.labels.marks import class_name, well_formed
from specks.labels.names import tidy

_LISTS = {"classes.txt", "labels.txt", "names.txt", "class_names.txt", "classnames.txt", "predefined_classes.txt"}
_YAML = (".yaml", ".yml")


class ClassList(NamedTuple):
    path: Path
    names: dict[int, str]
    keypoints: bool = False
    """YOLO's pose labels, in which the numbers after the box are no polygon."""
    fault: str | None = None


def is_class_list(path: Path) -> bool:
    return path.name.lower() in _LISTS or path.suffix.lower() in (".names", *_YAML)


def read_class_list(path: Path) -> ClassList | None:
    """None for a YAML file that names no classes."""
    document = Document(path)
    try:
        if path.suffix.lower() not in _YAML:
            return ClassList(path, dict(enumerate(tidy(line) for _, line in document.lines)))
        if not isinstance(document.yaml, dict) or "names" not in document.yaml:
            return None
        names = document.yaml["names"]
        if not isinstance(names, list | dict):
            raise SpecksError("'names' is not a list. Write names: [first, second].")
        with well_formed("'names'"):
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            numbered = dict(sorted((int(index), class_name(name)) for index, name in pairs))
        return ClassList(path, numbered, "kpt_shape" in document.yaml)
    except SpecksError as error:
        return ClassList(path, {}, fault=str(error))


def nearest(lists: list[ClassList], folder: Path) -> ClassList | None:
    """The list that lies in `folder` or closest above it; failing that, the only one there is."""
    above = [found for found in lists if folder.is_relative_to(found.path.parent)]

    def rank(found: ClassList) -> tuple[int, bool, bool]:
        path = found.path
        return len(path.parts), path.stem.lower() in ("data", "dataset", "classes"), path.suffix.lower() in _YAML

    return max(above, key=rank) if above else lists[0] if len(lists) == 1 else None
