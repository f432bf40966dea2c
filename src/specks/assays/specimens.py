"""What an assay is given: a specimen's images, the objects in them and the lab's quantities."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from specks.assays.quantities import LayoutName, Quantities
from specks.results.fields import Field
from specks.results.setup import Source

ALL_CLASSES = ""
"""The key of a manual count that names no class."""
BEFORE, AFTER = "before", "after"
MATERIAL = 0.05
"""Two readings of a fact matter where they move a result by more than this share."""
_IN_WORDS = {
    "fields": "separate fields",
    "tiles": "overlapping tiles",
    "focus": "repeats or planes of focus",
    "time": "time points of one field",
}


@dataclass(frozen=True, eq=False)
class Layout:
    """How a specimen's fields relate. They are named by their indices, and any that is not named is separate."""

    kinds: tuple[LayoutName, ...] = ()
    source: Source = "inferred"
    overlapping: tuple[Mapping[int, np.ndarray], ...] = ()
    """Sets of fields whose union counts. For each field, the (3, 3) matrix that takes it to common coordinates."""
    weights: Mapping[int, float] = field(default_factory=dict)
    """What each time point counts for: one over the number of frames that show its place."""
    other: "Layout | None" = None
    """A second reading, which the images do not rule out."""
    failure: str = ""
    """Why the stated layout cannot be applied."""
    unseen: tuple[str, ...] = ()
    """Images that could not be compared, as they have gone and no thumbnail was kept."""

    @property
    def kind(self) -> LayoutName:
        """The value of --layout that comes nearest to it."""
        return self.kinds[0] if self.kinds else "fields"

    @property
    def text(self) -> str:
        return " and ".join(_IN_WORDS[kind] for kind in self.kinds or ("fields",))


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
    layout: Layout = Layout()
    twins: tuple[tuple[str, str], ...] = ()
    """The name of an image here, and of one in another specimen that shows the same picture."""

    @property
    def stated_layout(self) -> LayoutName | None:
        """The layout that was stated for this specimen, or else when its images were counted."""
        counted = {one.setup.layout for one in self.read}
        return cast(LayoutName | None, self.quantities.layout) or (counted.pop() if len(counted) == 1 else None)

    @property
    def weights(self) -> np.ndarray:
        """(fields,) what each field counts for: 1, unless it is one of several time points."""
        return np.array([self.layout.weights.get(at, 1) for at in range(len(self.fields))])

    @property
    def read(self) -> list[Field]:
        return [one for one in self.fields if one.failure is None]

    def images(self, wanted: Callable[[Field], bool] = lambda one: True) -> float:
        """Return how many of the `wanted` images were read. The time points of a field make one."""
        return float(self.weights @ [not one.failure and wanted(one) for one in self.fields])

    def in_mm2(self, pixels: np.ndarray) -> np.ndarray | None:
        """Convert an area for each field. Return None unless each that was read has a pixel size."""
        if not all(one.sample.pixel_size for one in self.read):
            return None
        return pixels * np.square([(one.sample.pixel_size or 0) / 1000 for one in self.fields])

    @property
    def complete(self) -> bool:
        return 0 < len(self.read) == len(self.fields)
