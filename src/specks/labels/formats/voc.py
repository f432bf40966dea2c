"""Pascal VOC: an XML file an image. Corners are taken as written, as labelling tools mean them."""

from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from specks.core.dataset import SPLITS, Dataset
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.formats.export import decimal, has_scores, marks_of, sidecars, write_lines
from specks.labels.marks import ImageLabels, box, class_name, number, recorded_size

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    root = document.xml
    if root.tag != "annotation":
        return None
    size = recorded_size(root.findtext("size/width"), root.findtext("size/height"))
    alias = (root.findtext("filename") or "").strip()
    entry = ImageLabels(document.path, document.path.stem, size=size, sidecar=True, alias=alias)
    for count, element in enumerate(root.iter("object"), 1):
        with entry.reading(f"Object {count}"):
            corners = {child.tag: child.text for child in element.iterfind("bndbox/*")}
            mark = box(class_name(element.findtext("name")), [corners[corner] for corner in _CORNERS])
            entry.marks.append(mark._replace(score=number(element.findtext("score") or 1)))
    return [entry]


def write(dataset: Dataset, out: Path) -> None:
    scored = has_scores(dataset)
    lists: dict[str | None, list[str]] = {}
    for sample, path in sidecars(dataset, out / "Annotations", "JPEGImages", ".xml"):
        root = Element("annotation")
        _add(root, filename=PurePosixPath(sample.name).name)
        _add(SubElement(root, "size"), width=sample.width, height=sample.height, depth=3)
        for mark in marks_of(sample, dataset.classes):
            element = SubElement(root, "object")
            _add(element, name=mark.name, pose="Unspecified", truncated=0, difficult=0)
            if scored:
                _add(element, score=decimal(mark.score, 6))
            _add(SubElement(element, "bndbox"), **dict(zip(_CORNERS, map(decimal, mark.box), strict=True)))
        indent(root)
        ElementTree(root).write(path, encoding="utf-8")
        lists.setdefault(sample.split, []).append(path.relative_to(out / "Annotations").with_suffix("").as_posix())
    for split in lists.keys() & SPLITS:
        (out / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
        write_lines(out / f"ImageSets/Main/{split}.txt", lists[split])
    write_lines(out / "classes.txt", list(dataset.classes))


def _add(parent: Element, **children: object) -> None:
    for tag, text in children.items():
        SubElement(parent, tag).text = str(text)
