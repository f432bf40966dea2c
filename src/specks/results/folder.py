"""A results folder, and `run.json`: the record of what made it."""

import csv
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from html import escape
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pydantic

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import REVIEW, checksum
from specks.core.stored import FORMAT_VERSION, Stored, read_stored
from specks.images import ImageReader, find_images
from specks.model.card import Card
from specks.results import migration
from specks.results.detections import Detections, ObjectArrays, data_frame, plotted
from specks.results.fields import Field, FieldSet
from specks.results.tables import (
    CANDIDATES,
    FINDINGS,
    IMAGES,
    OBJECTS,
    Row,
    read_candidates,
    read_field,
    read_objects,
    read_setup,
    unescaped,
)
from specks.results.thumbnails import THUMBNAILS, ThumbnailFile

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes

RUN, PAGE = "run.json", "report.html"
Key = tuple[str, int]
"""A field's `image` and `frame`."""


class RunRecord(Stored):
    """The content of `run.json`."""

    format_version: int = FORMAT_VERSION
    tables_version: int = FORMAT_VERSION
    """The format version that its tables are in. Only `migration` reads this."""
    specks_version: str
    created: str
    model_name: str
    model: Card
    """A copy of model.json, so that the results can be read without the model."""
    inputs: tuple[str, ...]
    reader: ImageReader
    scale: float
    """As given. images.csv has the scale of each image."""
    regions: tuple[tuple[tuple[float, float], ...], ...] = ()
    region_names: tuple[str, ...] = ()
    min_score: float | None
    centred: bool = False
    runtime: str
    seconds: float
    images: int
    failed: dict[str, str]
    """The reason for each image that failed."""
    unreachable: int = 0
    """How many of those were gone or unreadable, and so may come back."""
    counts: dict[str, int]
    findings: int | None
    """None where no input was a volume."""
    checksums: dict[str, str] = pydantic.Field(default_factory=dict)
    """The SHA-256 of each table, and of the thumbnails. A file that is not listed is not checked by it."""
    warnings: tuple[str, ...]
    scale_advice: str | None = None
    """A warning that every image is at a wrong scale. Only `migration` reads this."""

    def root(self, images: Container[str]) -> str:
        """Return the name of the folder that the names of its `images` start from."""
        first = Path(self.inputs[0])
        return first.parent.name if first.name in images else first.name

    def thresholds(self, min_score: float | None = None) -> dict[str, float]:
        """Return the score at which each class counts: `min_score`, or else the model's own."""
        return dict(zip(self.model.classes, self.model.cutoffs(min_score).tolist(), strict=True))


@dataclass(frozen=True, repr=False)
class Results(ObjectArrays):
    """A folder that `predict` wrote. Its tables are checked whenever they are read.

    `len()`, the arrays, `image` and `to_pandas` hold every row of objects.csv, with any review's edits as they were
    when one of them was first used.
    """

    folder: Path
    run: RunRecord

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects of each class, after any review."""
        if not (self.folder / REVIEW).exists():  # The record has them, so the tables need not be read.
            return self.run.counts
        return dict(zip(self.class_names, self._objects.counts(len(self.class_names)).tolist(), strict=True))

    @property
    def failed(self) -> dict[str, str]:
        return self.run.failed

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    @property
    def stamp(self) -> str:
        """A digest that tells this run from others, wherever its folder is moved."""
        return blake2b(ascii((self.run.created, self.run.seconds, self.run.inputs)).encode(), digest_size=8).hexdigest()

    @cached_property
    def _counted(self) -> FieldSet:
        return self.fields(self.run.min_score)

    @cached_property
    def _objects(self) -> Objects:
        return Objects.join([field.objects for field in self._counted])

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._counted.classes

    def __bool__(self) -> bool:
        return True  # A run that found nothing is still a result.

    def __repr__(self) -> str:
        counts = "".join(f", {name}: {count}" for name, count in self.counts.items())
        return f"<Results in {self.folder}: images: {self.run.images}, failed: {len(self.failed)}{counts}>"

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.page.read_text(encoding="utf-8"))}" width="100%" height="600"></iframe>'

    def image(self, name: str | None = None, frame: int | None = None) -> Detections:
        """Return the objects of one image, by its `image` and `frame` in the tables, as far as they are needed."""
        fitting = [one for one in self._counted if name in (None, one.name) and frame in (None, one.key[1])]
        if len(fitting) != 1:
            known = "; ".join(one.label for one in (fitting or self._counted.fields)[:3])
            raise SpecksError(f"{len(fitting)} images fit {name=}, {frame=}. Give one of images.csv, such as: {known}.")
        (field,) = fitting
        if field.failure:
            raise SpecksError(f"{field.name} was not counted: {field.failure}")

        def picture() -> np.ndarray:
            with field.view(self.run.reader) as view:
                return plotted(view)

        return Detections(field, self.class_names, picture)

    def label_image(self, name: str | None = None, frame: int | None = None) -> np.ndarray:
        """Return the label image of one `image`."""
        return self.image(name, frame).label_image()

    def plot(self, name: str | None = None, frame: int | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw one `image` with its objects."""
        return self.image(name, frame).plot(ax)

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each object of every image, with the columns of objects.csv as numbers."""
        return data_frame(self._counted.fields, self.class_names)

    def with_images(self, folder: Path) -> Self:
        """Return the same results, with their images looked for in another folder."""
        if not folder.exists():
            raise SpecksError(f"--images {folder} does not exist. Give the folder that was counted.")
        return replace(self, run=self.run.model_copy(update={"inputs": (str(folder.resolve()),)}))

    def paths(self) -> dict[str, Path]:
        """Return the file of each image that is still where the run found it, by its name in the tables."""
        inputs = [Path(path) for path in self.run.inputs]
        present = [path for path in inputs if path.exists()]
        if len(present) == len(inputs):
            found = {file.name: file.path for file in find_images(inputs)}
        else:
            # Names start with as much of their input's path as told it from the others, of which some have gone.
            found = {
                "/".join(file.path.parts[start:]): file.path
                for root in present
                for file in find_images([root])
                for start in range(1, len(root.parts))
            }
        return {name.encode(errors="backslashreplace").decode(): path for name, path in found.items()}

    def fields(self, min_score: float | None = None, edits: bool | Path = True) -> FieldSet:
        """Read every image, page or slice with the objects that count in it.

        Args:
            min_score: Count at this in place of the model's thresholds, which hold whatever `--min-score` let into
                the tables. 0 gives every row.
            edits: Whether to apply the folder's own review, or the file of another.

        Returns:
            The fields in the order of images.csv, failed ones too, and the names of their objects' classes.
        """
        from specks.labels.edits import find_edits
        from specks.results.edits import apply_review  # A prediction starts sooner without the labels package.

        found = FieldSet(tuple(migration.fields(self.run, self.as_written())), self.run.model.classes)
        if edits and (review := find_edits(self.folder, None if edits is True else Path(edits))):
            found = apply_review(found, review, self.stamp)
        cutoffs = self.run.model.cutoffs(min_score).round(5)  # as scores are written
        cutoffs = np.pad(cutoffs, (0, len(found.classes) - len(cutoffs)))  # A review may have added classes.
        return replace(found, fields=tuple(_counted_at(one, cutoffs) for one in found))

    def objects(self) -> Iterator[Row]:
        """Yield the rows of objects.csv as text, as the model found them."""
        return self._rows(OBJECTS, "id", sum(self.run.counts.values()))

    def images(self) -> Iterator[Row]:
        """Yield the rows of images.csv as text."""
        return self._rows(IMAGES, "image", self.run.images)

    def findings(self) -> Iterator[Row]:
        """Yield the rows of findings.csv as text. There are none where no input was a volume."""
        return iter(()) if self.run.findings is None else self._rows(FINDINGS, "finding", self.run.findings)

    def as_written(self, only: Container[Key] | None = None) -> list[Field]:
        """Read the fields of every image, or of `only` some by their keys, with all their rows and no edits.

        Only the former have their faint candidates.
        """
        parts, fields = defaultdict(list), []
        rows = [migration.image_row(self.run, row) for row in self._rows(IMAGES, "image", self.run.images, only)]
        pages, paths = Counter(row["image"] for row in (rows if only is None else self.images())), self.paths()
        thumbnails = ThumbnailFile(self.folder, self.run.checksums.get(THUMBNAILS))
        try:
            if len({(row["image"], row["frame"]) for row in rows}) < len(rows):
                raise self._damaged(IMAGES, "it lists an image twice")
            objects = self._rows(OBJECTS, "id", sum(self.run.counts.values()), only)
            channels = {(row["image"], row["frame"]): read_setup(row["setup"]).channels for row in rows}
            for key, own in groupby(objects, lambda row: (row["image"], row["frame"])):
                parts[key].append(read_objects(list(own), self.run.model.classes, channels.get(key, ())))
            faint = self._candidates() if only is None else {}
            for row in rows:
                name, found = row["image"], Objects.join(parts.pop((row["image"], row["frame"]), []))
                if len(found) != int(row["count"] or 0):
                    raise self._damaged(OBJECTS, f"it has {len(found)} rows for {name}, not {row['count']}")
                path = paths.get(name) or Path(self.run.inputs[0], name)
                field = read_field(row, found, path, pages[name] > 1, thumbnails)
                fields.append(replace(field, faint=faint.get((name, row["frame"]), field.faint)))
        except (KeyError, ValueError) as error:
            raise self._damaged(f"{OBJECTS} or {IMAGES}", repr(error)) from error
        if parts:
            raise self._damaged(IMAGES, f"it lacks a row for {next(iter(parts))[0]}")
        return fields

    def _candidates(self) -> dict[tuple[str, str], Objects]:
        """Read the faint candidates by image and frame. Their ids go on from those of objects.csv."""
        rows = self._rows(CANDIDATES, "image", None) if CANDIDATES in self.run.checksums else ()
        faint, first_id = {}, sum(self.run.counts.values()) + 1
        for key, own in groupby(rows, lambda row: (row["image"], row["frame"])):
            faint[key] = read_candidates(list(own), self.run.model.classes, first_id)
            first_id += len(faint[key])
        return faint

    def _rows(self, table: str, key: str, expected: int | None, only: Container[Key] | None = None) -> Iterator[Row]:
        """Yield a table's rows, or those of `only` some images. The column `key` takes `expected` values in turn."""
        file, seen, last = self.folder / table, 0, None
        try:
            if table in self.run.checksums and checksum(file) != self.run.checksums[table]:
                raise self._damaged(table, f"its checksum is not the one in {RUN}")
            with file.open(newline="", encoding="utf-8-sig") as lines:
                rows = filter(None, csv.reader(lines))
                header = next(rows, [])
                at, frame = header.index(key), header.index(key if only is None else "frame")
                for cells in rows:
                    if len(cells) != len(header):
                        raise self._damaged(table, "a row has the wrong number of cells")
                    seen, last = seen + (cells[at] != last), cells[at]
                    if only is None or (cells[0].removeprefix("./"), int(cells[frame] or 0)) in only:
                        yield unescaped(dict(zip(header, cells, strict=True)))
        except (OSError, ValueError, csv.Error) as error:
            raise self._damaged(table, repr(error)) from error
        if expected not in (None, seen):
            raise self._damaged(table, f"it has {seen} entries, and {RUN} says {expected}")

    def _damaged(self, table: str, why: str) -> SpecksError:
        return SpecksError(
            f"{table} in {self.folder} is not as specks wrote it: {why}. Restore it or predict again, and make "
            "corrections with 'specks review'."
        )


def _counted_at(field: Field, cutoffs: np.ndarray) -> Field:
    """Return a field in which the objects under their class's cutoff are faint candidates."""
    if (counted := field.objects.scores >= cutoffs[field.objects.classes]).all():
        return field
    faint = Objects.join([field.objects[~counted], field.faint])
    return replace(field.with_sample(objects=field.objects[counted]), faint=faint)


def open_results(folder: str | Path) -> Results:
    """Open earlier results.

    Args:
        folder: What `predict` wrote, in any format version.

    Returns:
        The same results that `specks.predict` returned.

    Example:
        >>> table = specks.open_results("results").to_pandas()
    """
    folder = Path(folder)
    if not (folder / RUN).is_file():
        raise SpecksError(f"{folder} has no {RUN}, so it is not a folder that 'specks predict' wrote.")
    return Results(folder, read_stored(folder / RUN, RunRecord, migration.run_from_1, migration.run_from_2))
