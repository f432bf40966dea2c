"""What an assay is given: a specimen's images, the objects in them and the lab's quantities."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from specks.assays.quantities import Quantities
from specks.results.fields import Field

ALL_CLASSES = ""
"""The key of a manual count that names no class."""
BEFORE, AFTER = "before", "after"


@dataclass(frozen=True, eq=False)
class Overlap:
    """Two fields of one specimen that show the same place."""

    earlier: int
    later: int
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
    subject: str = ""
    """The animal or patient. With `timepoint` it makes the name, where a sheet has it more than once."""
    timepoint: str = ""
    dilutions: Mapping[str, float] = field(default_factory=dict)
    """By the name of the image, where the sheet gives them."""
    unread: tuple[str, ...] = ()
    """What in its rows of the sheet may have been meant for a quantity, in words."""
    overlaps: tuple[Overlap, ...] = ()
    """Enough pairs to link the fields of each mosaic."""
    mosaics: tuple[Mapping[int, np.ndarray], ...] = ()
    """Sets of fields that overlap. For the index of each, the (3, 3) matrix that takes it to common coordinates."""
    twins: tuple[tuple[str, str], ...] = ()
    """The name of an image here, and of one in another specimen that shows the same picture."""
    unseen: tuple[str, ...] = ()
    """Images of a version 1 result that have moved, so that neither a surround nor an overlap could be looked for."""

    @property
    def read(self) -> list[Field]:
        return [one for one in self.fields if one.failure is None]

    def in_mm2(self, pixels: np.ndarray) -> np.ndarray | None:
        """Convert an area for each field. Return None unless each that was read has a pixel size."""
        if not all(one.sample.pixel_size for one in self.read):
            return None
        return pixels * np.square([(one.sample.pixel_size or 0) / 1000 for one in self.fields])

    @property
    def complete(self) -> bool:
        return 0 < len(self.read) == len(self.fields)
