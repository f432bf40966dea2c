"""What a spot check can ask about in each image of a results folder: the model's candidates, and areas."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from specks.core.objects import Objects
from specks.labels.edits.records import Key
from specks.results.fields import Field, FieldSet
from specks.results.findings import join_slices, with_findings
from specks.results.folder import Results
from specks.sampling import design


def digest_of(*parts: object) -> str:
    """Return a short digest of some plain values and arrays."""
    content = (part.tobytes() if isinstance(part, np.ndarray) else ascii(part).encode() for part in parts)
    return blake2b(b"\0".join(content), digest_size=10).hexdigest()


class HeldResults(Results):
    """Results whose tables are read once, however often their fields are needed with and without the edits."""

    @cached_property
    def _written(self) -> list[Field]:
        return super().as_written()

    def as_written(self, only: Container[Key] | None = None) -> list[Field]:
        return self._written if only is None else super().as_written(only)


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

    @property
    def lots(self) -> np.ndarray:
        """A random number for each unit. The image's content is the seed, so nobody can draw again."""
        return np.random.Generator(np.random.PCG64(int(self.digest, 16))).random(len(self.boxes))


@dataclass(frozen=True, eq=False)
class Candidates:
    """A results folder as the model left it."""

    results: Results
    edited: FieldSet
    """As the review left it, before any option of the report."""
    min_score: float | None
    labels: Mapping[str, int]
    """The report's class for each class that an answer may name, the model's own first. -1 is one that is left out."""
    _units: dict[tuple[bool, tuple[Key, ...]], list[ImageUnits]] = field(default_factory=dict)

    @cached_property
    def pixel_sizes(self) -> dict[Key, float | None]:
        return {one.key: one.sample.pixel_size for one in self.edited}

    @cached_property
    def _unedited(self) -> dict[Key, Field]:
        found = self.results.fields(self.min_score, False) if self.edited.review else self.edited
        return {one.key: one for one in found}

    def units(self, fields: Sequence[Field], joined: bool) -> list[ImageUnits]:
        """Return the units of a specimen's fields. With `joined`, a lesion is one candidate in all its slices."""
        if (key := (joined, tuple(one.key for one in fields))) not in self._units:
            thresholds = self.results.run.model.cutoffs(None).round(5)
            images = [_divided(self._unedited.get(one.key, one), thresholds) for one in fields]
            self._units[key] = list(map(self._units_of, _one_for_each_lesion(images) if joined else images, images))
        return self._units[key]

    def _units_of(self, image: Field, whole: Field) -> ImageUnits:
        """Return the units of an image. `whole` is that image before its lesions were joined."""
        has_areas = not (self.results.run.centred or image.failure)
        areas = design.areas_of(image.size, image.objects) if has_areas else np.zeros((0, 4))
        candidates, marks = Objects.join([image.objects, image.faint]), [whole.objects.boxes, whole.faint.boxes]
        boxes, strata = np.vstack([candidates.boxes, areas]), design.strata_of(image.objects, image.faint, len(areas))
        digest = digest_of(image.key, image.sha256, boxes.astype("<f8"), strata.astype("<i8"))
        return ImageUnits(digest, candidates, boxes, strata, np.vstack(marks))


def _divided(image: Field, thresholds: np.ndarray) -> Field:
    """Divide an image's candidates at the model's own thresholds, whatever --min-score the report has."""
    every = Objects.join([image.objects, image.faint])
    counts, order = every.scores >= thresholds[every.classes], np.argsort(every.ids, kind="stable")
    counted = every[order[counts[order]]]
    return replace(image.with_sample(objects=counted), faint=design.worth_asking(every[order[~counts[order]]], counted))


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
