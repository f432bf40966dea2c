"""The tables of a results folder as its review left them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path

import numpy as np

from specks.inference.results import Results
from specks.inference.tables import at_edge
from specks.labels.edits import Edits, find_edits
from specks.labels.edits.records import Box, ImageState, Item, Key, digest, printable

Row = dict[str, str]
CORNERS = ("x_min", "y_min", "x_max", "y_max")


@dataclass(frozen=True)
class Corrections:
    """`images` and `objects` stand in for those of `Results`, with the same columns and a few more."""

    results: Results
    edits: Edits
    passed_over: tuple[str, ...]
    """Images whose edits were made on other files of the same names."""

    @property
    def notice(self) -> str:
        keys = (row_key(row) for row in self.results.images() if row["status"] == "ok")
        sentences = [f"Using the edits in {self.edits.file}.", str(self.edits.reviewed(keys))]
        later = Counter(p.model for p in self.edits.pictures.values() if p.model and not p.done)
        sentences += [
            f"In {count} unfinished images the objects are those of {model}." for model, count in later.items()
        ]
        if self.passed_over:
            sentences.append(f"The edits of {len(self.passed_over)} images were made on other files, and not used.")
        if pixel_size := self.edits.settings.pixel_size:
            sentences.append(f"A pixel was measured there as {pixel_size:.4g} um.")
        return " ".join(sentences)

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's, and then those that the review added."""
        added = (item.label for picture in self.edits.pictures.values() for item in picture.items if item.is_counted)
        return tuple(dict.fromkeys([*self.results.run.model.classes, *added]))

    def images(self) -> Iterator[Row]:
        """`reviewed` is `full`, `part` or empty."""
        classes, pixel_size = self.classes, self.edits.settings.pixel_size
        for row in self.results.images():
            row["reviewed"] = ""
            if row["status"] == "ok":
                row = {f"count_{name}": "0" for name in classes} | row
                row |= {"pixel_size_um": f"{pixel_size:.6g}"} if pixel_size else {}
                if picture := self.edits.pictures.get(row_key(row)):
                    counts = Counter(item.label for item in picture.items if item.is_counted)
                    row |= {f"count_{name}": str(counts[name]) for name in classes} | {"count": str(counts.total())}
                    row["reviewed"] = "full" if picture.done else "part" if picture.edited else ""
            yield row

    def objects(self) -> Iterator[Row]:
        """A row with `counted` 1 counts whatever its score. `reviewed` is 1 where a person confirmed it."""
        earlier: dict[Key, dict[Box, Row]] = defaultdict(dict)
        blank = dict.fromkeys(("at_edge", "box_width_um", "box_height_um", "finding"), "")
        last_id = 0
        for row in self.results.objects():
            blank, last_id = blank if last_id else dict.fromkeys(row, ""), int(row["id"])
            if (key := row_key(row)) in self.edits.pictures:
                earlier[key][row_box(row)] = row
            else:
                yield self._measured(row) | {"counted": "", "reviewed": ""}
        sizes = {row_key(row): row["pixel_size_um"] for row in self.results.images() if row["status"] == "ok"}
        for key, picture in self.edits.pictures.items():
            for item in (item for item in picture.items if item.is_counted):
                origin = earlier[key].get(item.first[1] if item.first else item.box)
                last_id += origin is None
                row = blank | {"id": str(last_id)} if origin is None else origin
                if origin and item.moved:
                    row = blank | {column: origin[column] for column in ("id", "finding")}
                yield self._measured(row | _cells(picture, item), sizes[key])

    def _measured(self, row: Row, stated: str = "") -> Row:
        if not (pixel_size := self.edits.settings.pixel_size or float(stated or 0)):
            return row
        x0, y0, x1, y1 = row_box(row)
        return row | {"box_width_um": f"{(x1 - x0) * pixel_size:.2f}", "box_height_um": f"{(y1 - y0) * pixel_size:.2f}"}


def find_corrections(results: Results, file: Path | None = None) -> Corrections | None:
    """From `file`, or else the folder's own review. None where there are none."""
    if (edits := find_edits(results.folder, file)) is None:
        return None
    present = {row_key(row) for row in results.images() if row["status"] == "ok"}
    pictures = [picture for key, picture in edits.pictures.items() if key in present]
    strangers = set(_of_other_files([p for p in pictures if p.run != run_stamp(results)], results))
    kept = {picture.key: picture for picture in pictures if picture.image not in strangers}
    return Corrections(results, replace(edits, pictures=kept), tuple(sorted(strangers)))


def run_stamp(results: Results) -> str:
    """Tells one run from another, wherever its folder is moved."""
    run = results.run
    return blake2b(ascii((run.created, run.seconds, run.inputs)).encode(), digest_size=8).hexdigest()


def row_key(row: Row) -> Key:
    return row["image"], int(row["frame"])


def row_box(row: Row) -> Box:
    x0, y0, x1, y1 = (float(row[column]) for column in CORNERS)
    return x0, y0, x1, y1


def _of_other_files(pictures: list[ImageState], results: Results) -> Iterable[str]:
    paths = {printable(name): path for name, path in results.paths().items()} if pictures else {}
    return (p.image for p in pictures if p.image not in paths or digest(paths[p.image]) != p.digest)


def _cells(picture: ImageState, item: Item) -> Row:
    return {
        "image": picture.image,
        "frame": str(picture.frame),
        "class": item.label,
        "score": f"{1 if item.score is None else item.score:.5f}",
        **dict(zip(CORNERS, map(str, item.box), strict=True)),
        "at_edge": str(int(at_edge(np.array([item.box]), (picture.width, picture.height))[0])),
        "source": "model" if item.source == "model" else "person",
        "counted": "1",
        "reviewed": "1" if item.state == "accepted" or picture.done else "",
    }
