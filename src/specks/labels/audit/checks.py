"""Checks that need no pixels, quick enough to run before every training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from specks.core import geometry
from specks.core.dataset import Dataset, Note, Sample
from specks.labels.audit.duplicates import Duplicate

SAME_VIEW = 0.85
"""Crops that overlap less may be centred on different things, so their whole-image classes may differ."""


def quick_checks(dataset: Dataset, duplicates: Sequence[Duplicate] = ()) -> list[Note]:
    """Warn of leaks across splits, labels that contradict each other and classes that a split lacks."""
    # Copies are joined into one group before splitting, and their leak is said once.
    said = {dataset.samples[p.a].group for p in duplicates if leaks(dataset.samples[p.a], dataset.samples[p.b])}
    notes = list(_group_leaks(dataset, said))
    for pair in duplicates:
        a, b = dataset.samples[pair.a], dataset.samples[pair.b]
        if leaks(a, b):
            message = (
                f"it is in {a.split}, and its near-duplicate {b.name} is in {b.split}, so scores will be too good. "
                "Keep them in one split, or pass --resplit."
            )
            notes.append(Note("warning", "duplicate-leak", a.name, message))
        if difference := disagreement(dataset, pair):
            message = f"its near-duplicate {b.name} is labelled differently: {difference}. Check both."
            notes.append(Note("warning", "duplicate-labels-disagree", a.name, message))
    return [*notes, *_missing_classes(dataset), *_repeated_boxes(dataset)]


def leaks(a: Sample, b: Sample) -> bool:
    return a.labelled and b.labelled and len({a.split, b.split} - {None}) == 2


def disagreement(dataset: Dataset, pair: Duplicate) -> str | None:
    """Describe how the labels of two copies differ where they overlap, or return None if they agree."""
    a, b = dataset.samples[pair.a], dataset.samples[pair.b]
    if not (a.labelled and b.labelled):
        return None
    if a.tag and b.tag and a.tag != b.tag and pair.overlap >= SAME_VIEW:
        return f"'{a.tag}' against '{b.tag}'"
    moved = _moved(a.objects.boxes, pair.matrix)
    shared = geometry.clip(_moved(np.array([[0, 0, a.width, a.height]]), pair.matrix), b.width, b.height)[0]
    # The alignment is good to about a pixel of a thumbnail.
    slack = max(b.width, b.height) / 400
    first, second = (boxes.clip(np.tile(shared[:2], 2), np.tile(shared[2:], 2)) for boxes in (moved, b.objects.boxes))
    i, j = _matches(first, second, slack)
    same = a.objects.classes[i] == b.objects.classes[j]
    for one, other in zip(i[~same], j[~same], strict=True):
        if one not in i[same] and other not in j[same]:
            return f"'{dataset.classes[a.objects.classes[one]]}' against '{dataset.classes[b.objects.classes[other]]}'"
    lone = _lone(moved, first, i[same]) + _lone(b.objects.boxes, second, j[same])
    if not lone:
        return None
    return f"{lone} {'object has' if lone == 1 else 'objects have'} no match in the other image"


def _moved(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    centres = geometry.centres(boxes) @ matrix[:, :2].T + matrix[:, 2]
    reach = geometry.extents(boxes) @ np.abs(matrix[:, :2]).T / 2
    return np.concatenate([centres - reach, centres + reach], 1)


def _matches(a: np.ndarray, b: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of boxes that overlap by half, or whose sides are all within `slack`."""
    i, j = shapely.STRtree(shapely.box(*b.T)).query(shapely.box(*(a + np.array([-1, -1, 1, 1]) * slack).T))
    a, b = a[i], b[j]
    both = geometry.areas(np.concatenate([np.maximum(a, b)[:, :2], np.minimum(a, b)[:, 2:]], 1))
    close = (3 * both >= geometry.areas(a) + geometry.areas(b)) | (np.abs(a - b).max(1) <= slack)
    close &= (geometry.areas(a) > 0) & (geometry.areas(b) > 0)
    return i[close], j[close]


def _lone(boxes: np.ndarray, shown: np.ndarray, matched: np.ndarray) -> int:
    """Count unmatched objects, apart from those that the other picture's edge cuts."""
    return len(np.setdiff1d(np.flatnonzero(geometry.areas(shown) > 0.9 * geometry.areas(boxes)), matched))


def _group_leaks(dataset: Dataset, said: set[str | None]) -> Iterator[Note]:
    homes: dict[object, dict[str, str]] = defaultdict(dict)
    for sample in dataset.labelled():
        if sample.split:
            homes[sample.path if sample.group is None else sample.group].setdefault(sample.split, sample.name)
    for group, names in homes.items():
        if len(names) > 1 and group not in said:
            (split, name), *others = names.items()
            where = " and ".join(f"{other} in {home}" for home, other in others)
            message = (
                f"it is in {split}, but has the same patient, specimen or group as {where}, so scores will be too "
                "good. Keep them in one split, or pass --resplit."
            )
            yield Note("warning", "group-leak", name, message)


def _missing_classes(dataset: Dataset) -> Iterator[Note]:
    samples = dataset.labelled()
    by_tag = not any(len(sample.objects) for sample in samples)
    seen: dict[str | None, set[str]] = defaultdict(set)
    for sample in samples:
        names = [sample.tag] if by_tag and sample.tag else [dataset.classes[i] for i in set(sample.objects.classes)]
        seen[sample.split].update(names, set(sample.point_classes) & set(dataset.classes))
    anywhere = set().union(*seen.values())
    effects = {"train": "it cannot be learnt", "val": "its errors are not measured", "test": "it cannot be scored"}
    for name in sorted(anywhere):
        # Images with no split are yet to be dealt, and may fill the gap in train or val.
        for split, effect in effects.items():
            if split in seen and name not in seen[split] and (split == "test" or name not in seen.get(None, ())):
                message = f"'{name}' does not occur in {split}, so {effect}. Label more of it, or pass --resplit."
                yield Note("warning", "class-missing", "", message)
    for name in dataset.classes:
        if samples and name not in anywhere:
            yield Note("warning", "class-unused", "", f"'{name}' is listed as a class, but nothing is labelled so.")


def _repeated_boxes(dataset: Dataset) -> Iterator[Note]:
    for sample in dataset.labelled():
        if count := len(sample.objects) - len(set(map(tuple, sample.objects.boxes.round(1).tolist()))):
            message = f"{count} of its boxes {'repeats' if count == 1 else 'repeat'} another. Label each object once."
            yield Note("warning", "repeated-box", sample.name, message)
