"""What a spot check can ask about in each image of a results folder: the model's candidates, and areas."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from specks.core.objects import Objects
from specks.labels.edits.answers import Answers
from specks.labels.edits.records import Key
from specks.results.fields import Field, FieldSet
from specks.results.findings import join_slices, with_findings
from specks.results.folder import Results
from specks.results.setup import Fact
from specks.sampling import design


def digest_of(*parts: object) -> str:
    """Return a short digest of some plain values and arrays."""
    content = (part.tobytes() if isinstance(part, np.ndarray) else ascii(part).encode() for part in parts)
    return blake2b(b"\0".join(content), digest_size=10).hexdigest()


@dataclass(frozen=True, eq=False)
class ImageUnits:
    """One image's units: its counted candidates, then its faint ones, then its areas.

    They follow from the model's output alone, so no edit, option or grouping changes them or their lots.
    """

    digest: str
    candidates: Objects
    boxes: np.ndarray
    strata: np.ndarray
    marks: np.ndarray
    """The boxes that an area shows. In a volume, they include those of lesions that are asked about on other slices."""

    @classmethod
    def of(cls, image: Field, counted: Objects, faint: Objects, marks: np.ndarray, has_areas: bool) -> "ImageUnits":
        candidates = Objects.join([counted, faint])
        areas = design.areas_of(image.size, counted) if has_areas and not image.failure else np.zeros((0, 4))
        boxes, strata = np.vstack([candidates.boxes, areas]), design.strata_of(counted, faint, len(areas))
        digest = digest_of(image.key, image.sha256, boxes.astype("<f8"), strata.astype("<i8"))
        return cls(digest, candidates, boxes, strata, marks)

    @property
    def lots(self) -> np.ndarray:
        """A random number for each unit. The image's content is the seed, so nobody can draw again."""
        return np.random.Generator(np.random.PCG64(int(self.digest, 16))).random(len(self.boxes))


@dataclass(frozen=True, eq=False)
class Candidates:
    """A results folder as the model left it, and its stored spot check."""

    results: Results
    unedited: Callable[[], FieldSet]
    answers: Answers
    labels: Mapping[str, int]
    """The report's class for each class that an answer may name, the model's own first. -1 is one that is left out."""
    cutoffs: np.ndarray
    """The score at which the report counts each of the model's classes."""
    edited: FieldSet
    """As the review left it, before any option of the report."""
    _units: dict[tuple[bool, tuple[Key, ...]], list[ImageUnits]] = field(default_factory=dict)

    @cached_property
    def _fields(self) -> dict[Key, Field]:
        return {one.key: one for one in self.unedited()}

    @cached_property
    def pixel_sizes(self) -> dict[Key, float | None]:
        return {one.key: one.sample.pixel_size for one in self.edited}

    def units(self, fields: Sequence[Field], joined: bool) -> list[ImageUnits]:
        """Return the units of a specimen's fields. With `joined`, a lesion is one candidate in all its slices."""
        if (key := (joined, tuple(one.key for one in fields))) not in self._units:
            images = [self._at_thresholds(self._fields.get(one.key, one)) for one in fields]
            marks = [np.vstack([one.objects.boxes, one.faint.boxes]) for one in images]
            self._units[key] = [
                ImageUnits.of(one, one.objects, one.faint, own, not self.results.run.centred)
                for one, own in zip(_one_for_each_lesion(images) if joined else images, marks, strict=True)
            ]
        return self._units[key]

    def said_of(self, facts: Collection[Fact]) -> bool | None:
        """Return whether a person found some facts of a setup right, whatever their source. None if nobody has said."""
        said = [one for one in self.answers.setups.values() if one.run == self.results.stamp]
        if any(not one.right and one.facts.issubset(facts) for one in said):
            return False
        confirmed = {fact[:2] for one in said if one.right for fact in one.facts}
        return True if confirmed and all(fact[:2] in confirmed for fact in facts) else None

    @cached_property
    def _thresholds(self) -> np.ndarray:
        return self.results.run.model.cutoffs(None).round(5)

    def _at_thresholds(self, image: Field) -> Field:
        """Divide an image's candidates at the model's own thresholds, whatever --min-score the report has."""
        every = Objects.join([image.objects, image.faint])
        counts = every.scores >= self._thresholds[every.classes]
        order = np.argsort(every.ids, kind="stable")
        counted = every[order[counts[order]]]
        faint = design.worth_asking(every[order[~counts[order]]], counted)
        return replace(image, sample=replace(image.sample, objects=counted), faint=faint)


def _one_for_each_lesion(images: Sequence[Field]) -> list[Field]:
    """Reduce each lesion of a volume to its largest box. A faint box beside a counted one belongs to its lesion."""
    slices = [at for at, one in enumerate(images) if one.volume and not one.failure]
    every = [images[at].with_sample(objects=Objects.join([images[at].objects, images[at].faint])) for at in slices]
    faint: dict[int, list[int]] = {at: [] for at in slices}
    for finding in join_slices(every):
        if all(index >= len(images[slices[frame]].objects) for frame, index in finding.members):
            frame, index = finding.largest
            faint[slices[frame]].append(index - len(images[slices[frame]].objects))
    return [
        replace(one, faint=one.faint[np.array(faint[at], int)]) if at in faint else one
        for at, one in enumerate(with_findings(images))
    ]
