"""Write a data set in another format, so that it loads again as it was."""

import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.output import path_cell, text_cell
from specks.core.progress import SILENT, Progress
from specks.images import open_image
from specks.labels.class_lists import is_class_list
from specks.labels.formats import coco, geojson, imagej, label_images, tables, voc, yolo
from specks.labels.formats.export import decimal, stacks, write_lines
from specks.labels.names import folded, shared_start, split_named, stem, telling_folders

_DETACHED = {".mhd": (".raw", ".zraw"), ".nhdr": (".raw", ".raw.gz"), ".hdr": (".img",)}
"""Headers whose pixels lie in a second file."""


@dataclass(frozen=True)
class Writer:
    write: Callable[[Dataset, Path], list[str] | None]
    """Returns what it lost beyond what `holds` tells, if anything."""
    holds: tuple[str, ...]
    """What it has a place for besides boxes, classes and scores."""
    images: str = "images/{split}"
    labels: str = ""
    """The folder that a data set gives it, where it makes none itself."""


WRITERS = {
    "yolo": Writer(yolo.write, ("outlines",)),
    "coco": Writer(coco.write, ("outlines", "parts", "ignore", "frames")),
    "voc": Writer(voc.write, (), images="JPEGImages"),
    "csv": Writer(tables.write, ("parts", "frames")),
    "geojson": Writer(geojson.write, ("outlines", "parts", "ignore", "points")),
    "masks": Writer(label_images.write, ("outlines", "frames"), labels="masks"),
    "imagej": Writer(imagej.write, ("outlines", "frames"), labels="rois"),
}


def writer_for(target: str) -> Writer:
    if target not in WRITERS:
        raise SpecksError(f"specks does not write {target}. Choose from {', '.join(WRITERS)}.")
    return WRITERS[target]


def write_labels(dataset: Dataset, target: str, out: Path, subfolder: str = "") -> list[str]:
    """Write labels alone into `out`, for images called `Sample.name`. Return what `target` cannot hold."""
    writer, samples, framed = writer_for(target), dataset.labelled(), stacks(dataset)
    if framed and "frames" not in writer.holds:
        raise SpecksError(f"{min(framed)} has several frames, which {target} cannot tell apart. Use coco or csv.")
    (out / subfolder).mkdir(parents=True, exist_ok=True)
    lost = writer.write(dataset, out / subfolder) or []
    if "outlines" not in writer.holds and (count := sum(bool(o) for s in samples for o in s.objects.outlines)):
        lost.append(f"{target} has no outlines: {count} objects were written as boxes.")
    if "parts" not in writer.holds and (count := sum(int((s.objects.groups >= 0).sum()) for s in samples)):
        lost.append(f"{target} cannot say which objects are parts of one thing: {count} parts were written singly.")
    if count := sum(sample.tag is not None for sample in samples):
        lost.append(f"{target} has no class for a whole image: that of {count} images was not written.")
    regions = [[*tables.place_cells(s, framed), *map(decimal, region)] for s in samples for region in s.ignore]
    if regions and "ignore" not in writer.holds:
        tables.write_table(out / "ignore.csv", ["image", "frame", "x_min", "y_min", "x_max", "y_max"], regions)
        lost.append(f"{target} has no ignore regions: {len(regions)} are in ignore.csv, which other tools do not read.")
    points = [
        [*tables.place_cells(sample, framed), text_cell(name), *map(decimal, point)]
        for sample in samples
        for point, name in zip(sample.points, sample.point_classes, strict=True)
    ]
    if points and "points" not in writer.holds:
        tables.write_table(out / "points.csv", ["image", "frame", "class", "x", "y"], points)
        lost.append(f"{target} has no points: {len(points)} are in points.csv, which other tools do not read.")
    return lost


def write_dataset(
    dataset: Dataset, target: str, out: Path, progress: Progress = SILENT, folds: Mapping[Path, int] | None = None
) -> list[str]:
    """Write labels, unchanged copies of the images and `splits.csv`. Return what `target` cannot hold."""
    writer = writer_for(target)
    names = _names(dataset, writer)
    renamed = replace(dataset, samples=tuple(replace(s, name=names[s.path]) for s in dataset.samples))
    lost = write_labels(renamed, target, out, writer.labels)
    if writer.labels:
        write_lines(out / "classes.txt", list(dataset.classes))
    rows = []
    files = {sample.path: sample for sample in renamed.samples}
    for done, sample in enumerate(files.values()):
        progress.update("Copying images", done / len(files))
        _copy(sample.path, out / sample.name)
        with open_image(sample.path) as source:
            frame = "viewer" if source.orientation != 1 else ""
        size = decimal(sample.pixel_size, 8) if sample.pixel_size else ""
        rows.append([path_cell(sample.name), text_cell(sample.group or ""), sample.split or "", size, frame])
        rows[-1] += [str(folds.get(sample.path, ""))] if folds else []
    if any(any(row[1:]) for row in rows):
        headings = ["image", "group", "split", "pixel_size_um", "exif", *["fold"] * bool(folds)]
        tables.write_table(out / "splits.csv", headings, rows)
    return lost


def _copy(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, copy)
    for pixels in map(source.with_suffix, _DETACHED.get(source.suffix.lower(), ())):
        if pixels.exists():
            if (copy.parent / pixels.name).exists():
                raise SpecksError(f"Two volumes keep their pixels in a file called {pixels.name}. Rename one.")
            shutil.copyfile(pixels, copy.parent / pixels.name)


def _names(dataset: Dataset, writer: Writer) -> dict[Path, str]:
    """Name the copies. Specimens keep their folders. Other tools match by stem, so equal stems get a prefix."""
    files = {sample.path: sample for sample in dataset.samples}
    stems = Counter(folded(path.stem) for path in files)
    taken = {"splits", "ignore", "points", "instances", "masks"}
    folders = {path: telling_folders(sample.name.split("/")[:-1]) for path, sample in files.items()}
    shared = shared_start(*folders.values())
    names = {}
    for path, sample in files.items():
        base = path.name if stems[folded(path.stem)] == 1 else sample.name.replace("/", "_")
        name, copy = PurePosixPath(base), 0
        while folded(name.stem) in taken or split_named(stem(name)) or is_class_list(Path(f"{name.stem}.txt")):
            copy += 1
            name = PurePosixPath(f"copy{copy}_{base}")
        taken.add(folded(name.stem))
        home = writer.images.format(split=sample.split or "")
        names[path] = PurePosixPath(home, *folders[path][shared:], name).as_posix()
    return names
