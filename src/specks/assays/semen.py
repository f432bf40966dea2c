"""The share of sperm heads in each class."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from specks.assays import intervals
from specks.assays.results import Remark, Replicates, Result, plural
from specks.assays.specimens import Counting, Specimen
from specks.assays.tally import COUNTED, Tally
from specks.labels.names import words

UNIT = "% of heads"
ENOUGH = 200
_NO_VERDICT = ("unclassified", "nonsperm", "notsperm", "debris", "artefact", "artifact", "background")
"""Classes that describe no form of a head. They are counted, and kept out of the shares."""


def is_normal(name: str) -> bool:
    return set(words(name)) - {"sperm", "head", "heads"} == {"normal"}


def estimate(specimen: Specimen, counting: Counting) -> Result:
    """Choose the classes that have a share, and compare replicates."""
    counted, classes = Tally(specimen, counting, counting.edges or "all"), counting.classes
    assessed = [label for label, name in enumerate(classes) if "".join(words(name)) not in _NO_VERDICT]
    total = round(sum(counted.estimates[label].value for label in assessed))
    names, heads = np.array([one.replicate for one in specimen.fields]), counted.counts[:, assessed]
    parts = {name: heads[names == name].sum(0).round().astype(int) for name in dict.fromkeys(names.tolist()) if name}
    replicates = tuple(_compare(parts, [classes[label] for label in assessed]))

    notes = [Remark("", f"{total:,} heads were assessed: at least {ENOUGH}, as is usual.")]
    if total < ENOUGH:
        text = f"Only {plural(total, 'head')} could be assessed, where {ENOUGH} are usual."
        notes = [Remark(f"under-{ENOUGH}", text)]
    if reasons := _reasons(specimen, counted, [label for label in assessed if not is_normal(classes[label])]):
        notes.append(Remark("", f"Heads outside the limits, some in several ways: {reasons}."))
    if len(parts) > 1:
        sizes = ", ".join(f"{name}: {counts.sum():,}" for name, counts in parts.items())
        short = min(counts.sum() for counts in parts.values()) < ENOUGH
        flag = f"replicate-under-{ENOUGH}" if short else ""
        notes.append(Remark(flag, f"Heads assessed in each replicate: {sizes}."))
    # With many classes one of them would often differ by chance, so the normal class decides where there is one.
    deciding = [one for one in replicates if is_normal(one.name)] or replicates
    if differing := [one.name for one in deciding if not one.agree]:
        text = f"The replicates differ in {', '.join(differing)} by more than chance explains. Assess them again."
        notes.append(Remark("replicates-differ", text))

    working = f"100 x count / {plural(total, 'head')} assessed"
    return Result(specimen, counted, {}, working, notes, share_unit=UNIT, in_shares=assessed, replicates=replicates)


def _reasons(specimen: Specimen, counted: Tally, abnormal: Sequence[int]) -> str:
    """List how many of the counted abnormal heads fail each measured criterion."""
    reasons = Counter(
        reason.replace("-", " ")
        for field, fates in zip(specimen.fields, counted.fates, strict=True)
        for own in field.objects.reasons[(fates == COUNTED) & np.isin(field.objects.classes, abnormal)]
        for reason in own.split(";")
        if reason
    )
    return ", ".join(f"{reason} {count:,}" for reason, count in reasons.most_common())


def allowed_difference(share: float, first: int, second: int) -> float:
    """Return the 95% limit, in points, of the chance difference between two replicates at `share` percent."""
    return intervals.Z * math.sqrt(share * (100 - share) * (1 / first + 1 / second))


def _compare(parts: dict[str, np.ndarray], classes: Sequence[str]) -> Iterator[Replicates]:
    sizes = {name: int(counts.sum()) for name, counts in parts.items() if counts.any()}
    for label, class_name in enumerate(classes if len(sizes) > 1 else ()):
        shares = {name: 100 * int(parts[name][label]) / size for name, size in sizes.items()}
        pairs = []
        for a, b in combinations(sizes, 2):
            pooled = 100 * int(parts[a][label] + parts[b][label]) / (sizes[a] + sizes[b])
            pairs.append((abs(shares[a] - shares[b]), allowed_difference(pooled, sizes[a], sizes[b])))
        yield Replicates(class_name, shares, *max(pairs, key=lambda pair: pair[0] - pair[1]))
