"""What an assay is given: a specimen's images, the objects in them, the lab's quantities and the model's errors."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from specks.assays.quantities import COUNTABLE, Edges, Quantities
from specks.assays.selection import Selection
from specks.core.layouts import LayoutName
from specks.metrics.errors import ClassErrors, ModelErrors
from specks.results.fields import Field
from specks.results.setup import Fact, Source

if TYPE_CHECKING:
    from specks.assays.checked import Check

ALL_CLASSES = ""
"""The key of a manual count that names no class."""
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
    repeated_crops: tuple[tuple[int, ...], ...] = ()
    """Sets of crops that may show one object. Each counts in full all the same."""

    @property
    def kind(self) -> LayoutName:
        """The value of --layout that comes nearest to it."""
        return self.kinds[0] if self.kinds else "fields"

    @property
    def text(self) -> str:
        return " and ".join(_IN_WORDS[kind] for kind in self.kinds or ("fields",))


@dataclass(frozen=True)
class Band:
    """A lab's name for the results that lie above its previous band."""

    name: str
    up_to: float
    """Inclusive."""
    unit: str
    class_name: str | None = None
    """None is every class that has no bands of its own in this unit."""


@dataclass(frozen=True)
class Counting:
    """What holds for all the specimens of a report."""

    classes: Sequence[str] = ()
    edges: Edges | None = None
    """None is two where the imaged area enters the result, and otherwise all."""
    bands: tuple[Band, ...] = ()
    countable: tuple[float, float] = COUNTABLE
    by_model: bool = False
    errors: ModelErrors | None = None
    """None where they were not measured at the thresholds in use."""
    members: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For each class of the report, the model's classes that it stands for."""
    false_rates: Mapping[str, float] = field(default_factory=dict)
    """The model's false positives per image in validation, for the classes where that is known."""
    margin: float = math.inf
    """How far a class's unchecked count may be off, as a share of all the objects, by held-out specimens."""
    untrained: frozenset[str] = frozenset()
    """Classes that the model was never shown, and so cannot have counted."""

    def validated(self, label: int) -> ClassErrors | None:
        """Return the model's errors in a class of the report, if they were measured."""
        members = self.members.get(self.classes[label])
        return self.errors.of(members) if self.errors and members else None


@dataclass(frozen=True)
class CheckState:
    """How far a specimen's spot check has come. Its questions are crops and areas, apart from the setup."""

    asked: int = 0
    answered: int = 0
    sampled: bool = False
    """Whether every question of one draw has an answer."""
    setup: bool | None = None
    """Whether a person found the setup right. None before they said."""
    crops: int = 0
    corrected: int = 0
    """The answered crops that the model had wrong."""
    areas: int = 0
    area_share: float = 0
    missed: int = 0
    """The objects in the answered areas that the model never proposed."""
    answered_at: str | None = None
    signed_by: str | None = None
    signed_at: str | None = None
    voided: bool = False
    """Whether it was signed, and changed afterwards."""
    done: bool = False
    """Whether it is sampled, and its setup was found right."""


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
    entry: str = ""
    """The name under which a review stores the quantities that are typed for it."""
    layout: Layout = Layout()
    twins: tuple[tuple[str, str], ...] = ()
    """The name of an image here, and of one in another specimen that shows the same picture."""
    selection: Selection = Selection()
    check: "Check | None" = None
    """None where a person has neither edited nor checked a model's objects."""

    @property
    def checked(self) -> CheckState:
        return self.check.state if self.check else CheckState()

    def facts(self, with_layout: bool = True) -> Counter[Fact]:
        """Return each fact that its result rests on, and how many of its images it holds for."""
        layout, facts = self.layout, Counter[Fact]()
        for setup, images in Counter(one.setup for one in self.read).items():
            facts.update(dict.fromkeys(setup.facts(), images))
        words = f"{layout.text}, or {layout.other.text}" if layout.other else layout.text
        return facts | Counter({Fact("Layout", words, layout.source): len(self.read) * with_layout * self.has_layout})

    @property
    def has_layout(self) -> bool:
        """Crops have none: each is one object, whatever else it shows."""
        return not all(one.is_crop for one in self.read)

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

    def in_mm2(self, pixels: np.ndarray) -> np.ndarray | None:
        """Convert an area for each field. Return None unless each that was read has a pixel size."""
        if not all(one.sample.pixel_size for one in self.read):
            return None
        return pixels * np.square([(one.sample.pixel_size or 0) / 1000 for one in self.fields])

    @property
    def complete(self) -> bool:
        return 0 < len(self.read) == len(self.fields)
