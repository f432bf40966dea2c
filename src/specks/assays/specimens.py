"""What an assay is given: a specimen's images, the objects in them and the lab's quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from specks.assays.quantities import Quantities
from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects

ALL_CLASSES = ""
"""The key of a manual count that names no class."""


@dataclass(frozen=True)
class Span:
    """Where a finding lies in a volume."""

    volume: str
    first_frame: int
    last_frame: int
    centre: tuple[float, float, float] | None
    """In patient coordinates (LPS), mm."""
    diameter: float | None
    """In mm."""


@dataclass(frozen=True, eq=False)
class Field:
    """One image, page or slice."""

    sample: Sample
    """Its objects are those to be counted. Its frame is the page within the file."""
    failure: str | None = None
    """Why it has no count."""
    flags: tuple[str, ...] = ()
    reviewed: bool = False
    number: int | None = None
    """Its place in a stack or a DICOM series."""
    volume: str | None = None
    replicate: str = ""
    lengths: np.ndarray | None = None
    """(N, 2) length and width in pixels, where the model measured them; NaN elsewhere."""
    spans: tuple[Span, ...] = ()
    """One for each object of a slice, once every finding has been reduced to its largest box."""

    @classmethod
    def of(
        cls,
        sample: Sample,
        classes: Sequence[str],
        *,
        failure: str | None = None,
        flags: Sequence[str] = (),
        reviewed: bool = False,
    ) -> Self:
        """Points count as objects with no extent, and so does an image that is all one thing, from a class folder."""
        if failure or not sample.labelled:
            return cls(replace(sample, objects=Objects.of()), failure or "It has no labels.")
        parts = [sample.objects]
        if known := [at for at, name in enumerate(sample.point_classes) if name in classes]:
            labels = [classes.index(sample.point_classes[at]) for at in known]
            parts.append(Objects.of(geometry.squares(sample.points[known], 0), labels))
        tag = sample.tag if sample.tag in classes and not any(map(len, parts)) else None
        if tag is not None:
            parts.append(Objects.of([0, 0, sample.width, sample.height], [classes.index(tag)]))
        return cls(replace(sample, objects=Objects.join(parts), tag=tag), None, tuple(flags), reviewed)

    @classmethod
    def failed(cls, name: str, reason: str) -> Self:
        return cls(Sample(name, Path(name), 0, 0, labelled=False), reason)

    @property
    def name(self) -> str:
        return self.sample.name

    @property
    def label(self) -> str:
        return self.name if self.number is None else f"{self.name}, frame {self.number}"

    @property
    def objects(self) -> Objects:
        return self.sample.objects

    @property
    def size(self) -> tuple[int, int]:
        return self.sample.width, self.sample.height

    @property
    def is_crop(self) -> bool:
        """Whether the image is its one object, whose place in it is unknown."""
        return self.sample.tag is not None


@dataclass(frozen=True, eq=False)
class Overlap:
    """Two fields of one specimen that show the same place."""

    earlier: int
    later: int
    matrix: np.ndarray
    """(2, 3): from coordinates in the earlier to those in the later."""
    share: float
    """Of the later, that the earlier covers."""


@dataclass(frozen=True, eq=False)
class Specimen:
    name: str
    fields: tuple[Field, ...]
    quantities: Quantities = Quantities()
    flock: str = ""
    manual: Mapping[str, float] = field(default_factory=dict)
    """Counts made by eye, by class or under `ALL_CLASSES`."""
    overlaps: tuple[Overlap, ...] = ()
    twins: tuple[tuple[str, str], ...] = ()
    """The name of an image here, and of one in another specimen that shows the same picture."""

    @property
    def read(self) -> list[Field]:
        return [one for one in self.fields if one.failure is None]

    @property
    def complete(self) -> bool:
        return 0 < len(self.read) == len(self.fields)
