"""The files that list a data set's classes in order: `data.yaml`, `classes.txt` and their like."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from specks.core.errors import SpecksError
from specks.labels.documents import Document
from specks.labels.marks import class_name, well_formed
from specks.labels.names import tidy

_LISTS = {"classes.txt", "labels.txt", "names.txt", "class_names.txt", "classnames.txt", "predefined_classes.txt"}
YAML = (".yaml", ".yml")


class ClassList(NamedTuple):
    path: Path
    names: dict[int, str]
    config: dict[str, Any]
    """All the entries of a YOLO configuration."""
    error: str | None = None


def is_class_list(path: Path) -> bool:
    return path.name.lower() in _LISTS or path.suffix.lower() in (".names", *YAML)


def read_class_list(path: Path) -> ClassList | None:
    """Read a list of classes. Return None for a YAML file that names none."""
    document, config = Document(path), dict[str, Any]()
    try:
        if path.suffix.lower() not in YAML:
            return ClassList(path, dict(enumerate(tidy(line) for _, line in document.lines)), config)
        if not isinstance(config := document.yaml, dict) or "names" not in config:
            return None
        with well_formed("'names'"):
            pairs = enumerate(config["names"]) if isinstance(config["names"], list) else config["names"].items()
            return ClassList(path, dict(sorted((int(index), class_name(name)) for index, name in pairs)), config)
    except SpecksError as error:
        return ClassList(path, {}, config, str(error))


def nearest_list(lists: Mapping[Path, list[ClassList]], folder: Path) -> ClassList | None:
    """Return the list that lies in `folder` or closest above it; failing that, the only one there is."""
    if own := next((lists[place] for place in (folder, *folder.parents) if place in lists), None):
        return max(own, key=lambda one: (one.path.stem.lower() in ("data", "dataset", "classes"), bool(one.config)))
    every = [found for own in lists.values() for found in own]
    return every[0] if len(every) == 1 else None
