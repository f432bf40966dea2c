"""Turn what a user gave as DATA into the lists of its images and other files."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.output import MANIFEST
from specks.images.files import list_folder
from specks.labels.class_lists import YAML, read_class_list
from specks.labels.folder import Folder
from specks.labels.formats.mask_files import CELLPOSE_PICKLE, is_cellpose_pickle
from specks.labels.names import listed
from specks.labels.options import LabelOptions
from specks.labels.sheets import SHEET_SUFFIXES

LABEL_SUFFIXES = {*SHEET_SUFFIXES, ".txt", ".names", ".json", ".geojson", ".xml", ".zip", ".roi", *YAML}
_LABEL_FOLDER = re.compile(r"(?i)ann|label|gt|truth|box|train|val|test|coco|json|xml|csv|table|meta|export")
"""A label file in such a folder has its images further up. From any other, that could be a search of the whole disk."""
_NO_DATA = ("", ".md", ".raw", ".zraw", ".scores", ".cache")
"""Notes and licences, the pixels of a detached header, the scores beside YOLO labels, and other tools' caches."""


def discover(data: Path, options: LabelOptions) -> Folder:
    """List the images and other files of DATA. If DATA is a label file, it becomes `options.labels_from`."""
    for path in filter(None, (data, options.labels_from)):
        if not Path(path).exists():
            raise SpecksError(f"{path} does not exist. Give a folder of images and labels, or its label file.")
    root = _absolute(data)
    labels = _absolute(options.labels_from) if options.labels_from else None
    config = []
    if refused := next(filter(is_cellpose_pickle, filter(None, (root, labels))), None):
        raise SpecksError(f"{refused}: {CELLPOSE_PICKLE}")
    if root.is_file() and root.suffix.lower() not in LABEL_SUFFIXES:
        raise SpecksError(f"{data} is not a label file that specks reads. Give the folder, or a table as CSV or xlsx.")
    if root.is_file() and root.suffix.lower() in YAML:
        described = read_class_list(root)
        stated = root.parent / str(described.config.get("path", "") if described else "")
        config, root = [root], _absolute(stated) if stated.is_dir() else root.parent
    elif root.is_file():
        labels, root = labels or root, root.parent
        while _LABEL_FOLDER.search(root.name) and not list_folder(root)[0]:
            root = root.parent
    images, files = _contents(root)
    if not images:
        raise SpecksError(
            f"No image was found in {root}. Give the folder that holds both images and labels, "
            "or the images' folder with --labels-from."
        )
    outputs = {path.parent for path in files if path.name == MANIFEST} - {root}
    if outputs and any(outputs.isdisjoint(path.parents) for path in images):
        images, files = ([path for path in paths if outputs.isdisjoint(path.parents)] for paths in (images, files))
    else:
        outputs = set()
    if labels:
        more_images, more_files = _contents(labels) if labels.is_dir() else ([], [labels])
        images, files = list(dict.fromkeys(images + more_images)), list(dict.fromkeys(files + more_files))
    unread: dict[str, list[Path]] = defaultdict(list)
    found, files = files, []
    for path in (path for path in found if path.name != MANIFEST):
        is_read = path.suffix.lower() in LABEL_SUFFIXES or path == labels or is_cellpose_pickle(path)
        (files if is_read else unread[path.suffix.lower()]).append(path)
    if config:
        files = config + [path for path in files if path.suffix.lower() not in YAML]
    folder = Folder(root, images, files, replace(options, labels_from=labels))
    for output in sorted(outputs):
        folder.note("warning", "specks-output", output, "Passed over, as specks wrote it. Give it as DATA to read it.")
    for suffix, (first, *rest) in unread.items():
        if suffix not in _NO_DATA:
            more = f" So were {listed([folder.name(path) for path in rest])}." if rest else ""
            folder.note("info", "unread-file", first, f"Passed over, as specks reads no {suffix} files.{more}")
    return folder


def _absolute(path: Path) -> Path:
    """Make a path absolute without resolving links, so that a linked image stays beside its labels."""
    return Path(os.path.normpath(Path(path).absolute()))


def _contents(root: Path) -> tuple[list[Path], list[Path]]:
    """Return the images and the other files under a folder."""
    images, others = ([root / name for name in names] for names in list_folder(root))
    return images, sorted(filter(Path.is_file, others), key=lambda path: (path.parent, path.name))
