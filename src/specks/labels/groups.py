"""Find the images that belong together: one patient's, one specimen folder's, or augmented copies of one picture."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from specks.core.dataset import Sample
from specks.labels.names import folded, stem, telling_folders
from specks.labels.splits import linked

MOST_CLASS_FOLDERS = 3
"""Beside labelled objects, more folders than this are specimens even if their files repeat their names."""
_AUGMENTED = re.compile(
    r"(_(jpe?g|png|bmp|tiff?))?\.rf\.[0-9a-z]+$|([_-](aug(mented)?[_-]?\d*|[hv]?flip(ped)?|rot(ated?)?[_-]?\d+))+$"
)
_VERSION = re.compile(r"aug(mented|mentations?)?|orig(inals?)?|raw")
_TIME_POINT = re.compile(
    r"(before|after|pre|post|baseline|follow.?up)(\W|_|treatment)*|(d|day|week|wk|month|visit|t)[ _-]?\d+|"
    r"\d+[-_.]\d+[-_.]\d+|20\d{6}|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|august|sep(t|tember)?|"
    r"oct(ober)?|nov(ember)?|dec(ember)?"
)


def with_groups(samples: Sequence[Sample], ties: Sequence[list[Hashable]]) -> tuple[Sample, ...]:
    """Give the samples that share a tie one group.

    A tie that is a string names its group. Other groups are numbered, which hides patients' identifiers.
    """
    grouped = list(samples)
    taken = {tie for own in ties for tie in own if isinstance(tie, str)}
    numbered = (name for number in range(1, 2 * len(ties) + len(taken)) if (name := f"group {number}") not in taken)
    for members in linked(ties):
        if shared := [tie for index in members for tie in ties[index]]:
            group = min((tie for tie in shared if isinstance(tie, str)), default=None) or next(numbered)
            for index in members:
                grouped[index] = replace(samples[index], group=group)
    return tuple(grouped)


def specimen_folders(samples: Sequence[Sample], merged: bool) -> dict[Sample, str]:
    """Return the specimen of each sample whose folder names one.

    With `merged`, three or more DATA with no splits are specimens themselves. Two are more often two whole data sets.
    """
    by_source = defaultdict(list)
    for sample in samples:
        by_source["/".join(telling_folders(sample.source.split("/")))].append(sample)
    whole = {source: own for source, own in by_source.items() if not any(sample.split for sample in own)}
    found = {sample: source for source, own in whole.items() for sample in own if merged and len(whole) > 2}
    found = found if _can_hold_out(found) else {}
    for source, own in by_source.items():
        with_tags = len({sample.tag for sample in own if len(sample.objects)}) > MOST_CLASS_FOLDERS
        paths = {sample: _folders(sample, with_tags) for sample in own if sample not in found}
        prefix = [source] if source and len(by_source) > 1 else []
        for depth in range(1, max(map(len, paths.values()), default=0) + 1):
            if _can_hold_out(names := {s: "/".join(prefix + parts[:depth]) for s, parts in paths.items() if parts}):
                found |= names
                break
    return found


def originals(samples: Sequence[Sample], specimens: Mapping[Sample, str]) -> dict[Sample, Hashable]:
    """Return a tie for each picture that has augmented copies, and for each of those, such as Roboflow's."""
    keys = {sample: (specimens.get(sample), _AUGMENTED.sub("", folded(stem(sample.path)))) for sample in samples}
    copied = {key for sample, key in keys.items() if key[1] != folded(stem(sample.path))}
    counts = Counter(keys.values())
    return {sample: key for sample, key in keys.items() if key in copied and counts[key] > 1}


def _can_hold_out(specimens: Mapping[Sample, str]) -> bool:
    """Return whether one of the specimens can go to val and leave each of its classes in train."""
    has_val = any(sample.split == "val" for sample in specimens)
    tested = {name for sample, name in specimens.items() if sample.split == "test" and not has_val}
    held: dict[str, set[Hashable]] = defaultdict(set)
    for sample, name in specimens.items():
        if name not in tested:
            held[name].update([*sample.objects.classes.tolist(), *sample.point_classes] or filter(None, [sample.tag]))
    spread = Counter(kind for kinds in held.values() for kind in kinds)
    return any(kinds and all(spread[kind] > 1 for kind in kinds) for kinds in held.values())


def _folders(sample: Sample, with_tag: bool) -> list[str]:
    """Return the folders that may name a sample's specimen. Time points come last, as one animal has several."""
    parts = telling_folders(sample.name.removeprefix(f"{sample.source}/").split("/")[:-1])
    parts = [part for part in parts if not _VERSION.fullmatch(folded(part)) and (with_tag or part != sample.tag)]
    return sorted(parts, key=lambda part: bool(_TIME_POINT.fullmatch(folded(part))))
