"""Seeded splits and folds. They depend on names and not on file order, and never divide a group."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError

HELD_OUT = 0.15
"""The share of images in each split that specks holds out."""
MOST_HELD_OUT = 0.3
"""How far a split may grow to hold every class. A small set needs its images for training."""


@dataclass(frozen=True, eq=False)
class _SplitUnit:
    """Labelled samples that move together."""

    members: tuple[int, ...]
    kinds: frozenset[int | str]
    """Its object classes, or else those of its points, or its tags. Empty for negatives."""


def with_splits(dataset: Dataset, seed: int = 0, *, test: bool) -> Dataset:
    """Give every labelled sample a split, keeping those that are given.

    A missing `val`, and a missing `test` if one is asked for and there are images enough, come out of `train`.
    `val` is the same with and without `test`.
    """
    samples = dataset.samples
    splits = [sample.split for sample in samples]
    given = {sample.split for sample in dataset.labelled()}
    if not given:
        raise SpecksError(
            "No image has labels. Finish some images in 'specks review', or pass --examples to learn from the objects "
            "and patches that are marked so far. 'specks inspect' shows what was read."
        )
    units = _units(samples, seed)
    free = [unit for unit in units if all(splits[index] is None for index in unit.members)]
    for unit in units:
        present = {splits[index] for index in unit.members}
        home = next((split for split in SPLITS if split in present), "train")
        for index in unit.members:
            splits[index] = splits[index] or home

    def having(split: str) -> list[_SplitUnit]:
        return [unit for unit in units if any(splits[index] == split for index in unit.members)]

    def hold_out(split: str, pool: Sequence[_SplitUnit], share: float, needed: bool) -> None:
        movable = [unit for unit in pool if all(splits[index] == "train" for index in unit.members)]
        for unit in _choose(movable, having("train"), having(split), share, needed):
            for index in unit.members:
                splits[index] = split

    if not having("train"):
        raise SpecksError(
            f"Every labelled image is in {' or '.join(sorted(filter(None, given)))}, and none in train. "
            "Add training images, or pass --resplit to split these anew."
        )
    hold_out("val", free if "val" in given else units, HELD_OUT, needed="val" not in given)
    if not having("val"):
        raise SpecksError(
            "The training images are all one image, patient, specimen or set of near-duplicates, so none can be held "
            "out for validation. Add labelled images of another, or say what belongs together with --group-pattern."
        )
    if test and "test" not in given:
        left = sum(any(splits[index] == "train" for index in unit.members) for unit in units)
        hold_out("test", units, HELD_OUT / (1 - HELD_OUT), needed=left > 2)
    return _with(dataset, splits)


def folds(dataset: Dataset, k: int, seed: int = 0) -> list[Dataset]:
    """Deal `k` folds with train, val and test, so that each labelled sample is tested once. Given splits go."""
    units = _units(dataset.samples, seed)
    if k < 2:
        raise SpecksError(f"Cross-validation needs 2 folds or more, not {k}.")
    if len(units) < max(k, 4 if k == 2 else 3):
        raise SpecksError(
            f"{len(units)} separate labelled images or groups are too few for {k} folds with train, val and test. "
            "Use fewer folds or label more images. If the folders are not specimens, pass --group-pattern '.+'."
        )
    dealt: list[list[_SplitUnit]] = [[] for _ in range(k)]
    sizes = [0] * k
    # Two units a fold at first, so that one large group cannot leave the other of two folds without a val.
    for turn, unit in enumerate(units):
        fold = turn % k if turn < 2 * k else sizes.index(min(sizes))
        dealt[fold].append(unit)
        sizes[fold] += len(unit.members)
    result = []
    for held in dealt:
        tested = {index for unit in held for index in unit.members}
        splits = ["test" if index in tested else None for index in range(len(dataset.samples))]
        result.append(with_splits(_with(dataset, splits), seed, test=True))
    return result


def join_groups(dataset: Dataset, pairs: Iterable[tuple[int, int]]) -> Dataset:
    """Unite the groups of each pair of sample indices."""
    samples = list(dataset.samples)
    for members in linked([[] if sample.group is None else [sample.group] for sample in samples], pairs):
        if len(members) > 1:
            named = [group for index in members if (group := samples[index].group) is not None]
            group = min(named or [samples[index].name for index in members])
            for index in members:
                samples[index] = replace(samples[index], group=group)
    return replace(dataset, samples=tuple(samples))


def linked(keys: Sequence[Iterable[Hashable]], pairs: Iterable[tuple[int, int]] = ()) -> list[list[int]]:
    """Return the connected components of indices that share a key or are one of `pairs`."""
    parents = list(range(len(keys)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    holders: dict[Hashable, int] = {}
    shared = [(index, holders.setdefault(key, index)) for index, own in enumerate(keys) for key in own]
    for first, second in (*shared, *pairs):
        parents[root(first)] = root(second)
    sets = defaultdict(list)
    for index in range(len(keys)):
        sets[root(index)].append(index)
    return list(sets.values())


def _with(dataset: Dataset, splits: Sequence[str | None]) -> Dataset:
    return replace(dataset, samples=tuple(replace(s, split=x) for s, x in zip(dataset.samples, splits, strict=True)))


def _units(samples: Sequence[Sample], seed: int) -> list[_SplitUnit]:
    """Return the groups by rarest class, shuffled within it, so that every nth makes a stratified sample."""
    units = []
    for group in linked([[("file", s.name), *([] if s.group is None else [("group", s.group)])] for s in samples]):
        if members := tuple(index for index in group if samples[index].labelled):
            classes = {int(number) for index in members for number in samples[index].objects.classes}
            points = {name for index in members for name in samples[index].point_classes}
            tags = points or {tag for index in members if (tag := samples[index].tag)}
            units.append(_SplitUnit(members, frozenset(classes or tags)))
    spread = Counter(kind for unit in units for kind in unit.kinds)

    def order(unit: _SplitUnit) -> tuple[tuple[int, str], bytes]:
        rarest = min(((spread[kind], str(kind)) for kind in unit.kinds), default=(len(units) + 1, ""))
        name = min(samples[index].name for index in unit.members)
        return rarest, sha256(ascii((seed, name)).encode()).digest()

    return sorted(units, key=order)


def _choose(
    pool: Sequence[_SplitUnit], training: Sequence[_SplitUnit], held: Sequence[_SplitUnit], share: float, needed: bool
) -> set[_SplitUnit]:
    """Choose about `share` of the pool, with each class that `held` lacks, leaving each class in `training`."""
    left = Counter(kind for unit in training for kind in unit.kinds)
    chosen: set[_SplitUnit] = set()

    def can_spare(unit: _SplitUnit) -> bool:
        return unit not in chosen and len(training) - len(chosen) > 1 and all(left[kind] > 1 for kind in unit.kinds)

    def take(unit: _SplitUnit) -> None:
        chosen.add(unit)
        left.subtract(unit.kinds)

    total, owed = sum(len(unit.members) for unit in pool), 0.0
    for unit in pool:
        owed += share * len(unit.members)
        if owed >= len(unit.members) / 2 and can_spare(unit):
            take(unit)
            owed -= len(unit.members)
    smallest_first = sorted(pool, key=lambda unit: len(unit.members))
    for kind in sorted(left, key=lambda kind: (left[kind], str(kind))):
        if not any(kind in unit.kinds for unit in (*held, *chosen)):
            room = MOST_HELD_OUT * total - sum(len(unit.members) for unit in chosen)
            fitting = (u for u in smallest_first if kind in u.kinds and len(u.members) <= room and can_spare(u))
            if extra := next(fitting, None):
                take(extra)
    if needed and not chosen and pool and len(training) > 1:
        take(min(smallest_first, key=lambda unit: sum(left[kind] == 1 for kind in unit.kinds)))
    return chosen
