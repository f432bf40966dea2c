"""What an assay is given: a specimen's images, the objects in them and the lab's quantities."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from specks.assays.quantities import Quantities
from specks.inference.fields import Field

ALL_CLASSES = ""
"""The key of a manual count that names no class."""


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
    """The fields that give one result, and what the lab states about them."""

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
