"""Counts by specimen, which is what a lab reports, and whether the specimens are new to a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import commonpath, dirname

from specks.core.dataset import Sample
from specks.core.progress import first_few
from specks.metrics.boxes import BoxMetrics

NO_SPECIMENS = (
    "The data does not say which images are of one specimen, so new specimens may do worse than these scores. "
    "Give each specimen a folder, or name it with --group-pattern or --group-column."
)


@dataclass(frozen=True)
class SpecimenCount:
    specimen: str
    """Its folder, or else its first image. A group's own name may identify a patient, and is never shown."""
    images: int
    labelled: int
    found: int
    error: int
    """The sum over the classes of |found - labelled|."""


def by_specimen(samples: Sequence[Sample]) -> dict[str, list[int]]:
    """Return the indices of each specimen's images, or nothing unless the data gives every image a specimen."""
    members = defaultdict(list)
    for index, sample in enumerate(samples):
        members[sample.group].append(index)
    if members.keys() & {None, *(sample.name for sample in samples)}:  # a group of copies has the name of one
        return {}
    names = [sorted(samples[index].name for index in own) for own in members.values()]
    folders = [commonpath([dirname(name.lstrip("/")) for name in own]) for own in names]
    titles = folders if all(folders) and len(set(folders)) == len(folders) else [own[0] for own in names]
    return dict(sorted(zip(titles, members.values(), strict=True)))


def specimen_counts(boxes: BoxMetrics) -> list[SpecimenCount]:
    """Total the labelled and the counted objects of each specimen."""
    rows = []
    for name, images in by_specimen(boxes.samples).items():
        labelled, found = (counts[images, :-1].sum(0) for counts in boxes.counts)
        totals = (int(counts.sum()) for counts in (labelled, found, abs(found - labelled)))
        rows.append(SpecimenCount(name, len(images), *totals))
    return rows


def count_error(specimens: Sequence[SpecimenCount]) -> float | None:
    """Return the sum of |found - labelled| over specimens and classes, as a share of all labels."""
    labelled = sum(one.labelled for one in specimens)
    return sum(one.error for one in specimens) / labelled if labelled else None


def describe_counts(specimens: Sequence[SpecimenCount]) -> str:
    """List the counts of held-out specimens, the worst first."""
    worst = sorted(specimens, key=lambda one: -one.error)
    lines = [f"{one.specimen}: {one.labelled} labelled, {one.found} found, count error {one.error}" for one in worst]
    share = "" if (error := count_error(specimens)) is None else f" is {error:.0%} of the labels"
    return "\n  ".join([f"The count error of held-out specimens, summed over the classes{share}:", *first_few(lines)])
