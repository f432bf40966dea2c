"""A field: one image, page or slice with its objects. Prediction writes fields, and reports and the app read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects

if TYPE_CHECKING:
    import shapely

    from specks.inference.findings import Finding
    from specks.labels.edits.records import ImageState


@dataclass(frozen=True, eq=False)
class Field:
    """One image, page or slice, and all that is known of it."""

    sample: Sample
    """Its objects are those that count. Its frame is the page within the file."""
    failure: str | None = None
    """Why it has no count."""
    flags: tuple[str, ...] = ()
    """How it differs from the images of training."""
    reviewed: bool = False
    """Whether a person said that all its objects are marked."""
    edits: "ImageState | None" = None
    """What a review holds of it."""
    number: int | None = None
    """Its place in a stack or a DICOM series."""
    volume: str | None = None
    """The name of the scan that it is a slice of."""
    affine: np.ndarray | None = None
    """(3, 3) from (x, y, 1) to patient coordinates (LPS) in mm."""
    examined_wkt: str = ""
    """The examined area in pixels, as well-known text. Empty for the whole frame."""
    replicate: str = ""
    findings: tuple["Finding", ...] = ()
    """One for each object of a slice, after `with_findings`."""

    @classmethod
    def of(cls, sample: Sample, classes: Sequence[str], *, failure: str | None = None, **facts: Any) -> Self:
        """Build a field from labels. A point is an object with no extent, and a class folder's image is one object."""
        if failure or not sample.labelled:
            return cls(replace(sample, objects=Objects.of()), failure or "It has no labels.", **facts)
        parts = [sample.objects]
        if known := [at for at, name in enumerate(sample.point_classes) if name in classes]:
            labels = [classes.index(sample.point_classes[at]) for at in known]
            parts.append(Objects.of(geometry.squares(sample.points[known], 0), labels))
        tag = sample.tag if sample.tag in classes and not any(map(len, parts)) else None
        if tag is not None:
            parts.append(Objects.of([0, 0, sample.width, sample.height], [classes.index(tag)]))
        return cls(replace(sample, objects=Objects.join(parts), tag=tag), **facts)

    @classmethod
    def failed(cls, name: str, reason: str, path: Path | None = None, volume: str | None = None) -> Self:
        """Build the field of a file that could not be counted."""
        return cls(Sample(name, path or Path(name), 0, 0, labelled=False), reason, volume=volume)

    def with_sample(self, **changes: Any) -> Self:
        """Return a copy with some attributes of its sample replaced, such as `objects`."""
        return replace(self, sample=replace(self.sample, **changes))

    @property
    def name(self) -> str:
        return self.sample.name

    @property
    def key(self) -> tuple[str, int]:
        """Its `image` and `frame` in tables and reviews."""
        return self.name, self.number or 0

    @property
    def label(self) -> str:
        """Its name for a reader."""
        return self.name if self.number is None else f"{self.name}, frame {self.number}"

    @property
    def objects(self) -> Objects:
        return self.sample.objects

    @property
    def size(self) -> tuple[int, int]:
        return self.sample.width, self.sample.height

    @property
    def examined(self) -> "shapely.Geometry":
        """The region in which objects count, in pixels."""
        import shapely

        return shapely.from_wkt(self.examined_wkt) if self.examined_wkt else shapely.box(0, 0, *self.size)

    @property
    def examined_px2(self) -> float:
        return self.examined.area if self.examined_wkt else self.sample.width * self.sample.height

    @property
    def is_crop(self) -> bool:
        """Whether the image is its one object, whose place in it is unknown."""
        return self.sample.tag is not None


@dataclass(frozen=True, eq=False)
class FieldSet:
    """Fields, and the class names that their objects index."""

    fields: tuple[Field, ...]
    classes: tuple[str, ...]
    review: str | None = None
    """Which review's edits are applied, and how much they cover."""
    quantities: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What a person entered in the review for each specimen, such as its `faeces_g`."""

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)
