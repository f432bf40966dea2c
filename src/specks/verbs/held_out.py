"""Choose the images to score, and notice those that a model has seen."""

from collections.abc import Sequence

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.parallel import core_count, in_order
from specks.evaluation.results import Seen
from specks.images import ImageReader
from specks.inference.record import HashIndex, Record, fingerprint
from specks.metrics.precision import average_precision, mean_or_none
from specks.metrics.trial import Trial

_USES = {"train": "was trained on", "val": "had its thresholds chosen on"}
_THUMBNAIL = (256, 256)

Roles = dict[Sample, str]
"""The split, train or val, that a model's record gives each of the files that it knows."""


def roles(record: Record | None, dataset: Dataset) -> Roles:
    if record is None:
        return {}
    used = {mark: split for split in reversed(_USES) for mark in record.images.get(split, ())}
    return {sample: role for sample in dataset.labelled() if (role := used.get(fingerprint(sample)))}


def choose_samples(samples: Sequence[Sample], known: Sequence[Roles], split: str | None) -> tuple[str, list[Sample]]:
    """Where the data has no split, or `train` carved val from it, the models' own records say which image was where."""
    carved = not any(sample.split == "val" for sample in samples)
    members: dict[str, list[Sample]] = {name: [] for name in reversed(SPLITS)} | {"all": list(samples)}
    for sample in samples:
        role = next((use for use in _USES if any(one.get(sample) == use for one in known)), None)
        place = "val" if carved and sample.split == "train" and role == "val" else sample.split or role or "test"
        members[place].append(sample)
    offered = [name for name, chosen in members.items() if chosen]
    if split is not None and split not in offered:
        raise SpecksError(f"The data has no {split} split. Choose from {', '.join(offered)}.")
    return split or offered[0], members[split or offered[0]]


def find_seen(samples: Sequence[Sample], known: Roles, record: Record, reader: ImageReader) -> list[Seen | None]:
    copies = {split: HashIndex(bits) for split in _USES if (bits := record.perceptual_hashes.get(split))}

    def look(sample: Sample) -> Seen | None:
        if sample in known:
            return Seen(known[sample], same_file=True)
        if not copies:
            return None
        with reader.view_sample(sample) as view:
            pixels = view.read(size=_THUMBNAIL)
        return next((Seen(split, same_file=False) for split, alike in copies.items() if pixels in alike), None)

    return list(in_order(look, samples, min(core_count(), 4)))


def leak_warnings(who: str, trial: Trial, seen: Sequence[Seen | None], known: Roles) -> list[str]:
    """`who` is the subject of each sentence."""
    warnings, total = [], len(seen)
    for split, use in _USES.items():
        if leaked := [one for one in seen if one and one.split == split]:
            copies = sum(not one.same_file for one in leaked)
            how = f" ({copies} recognised as copies, by their look)" if copies else ""
            warnings.append(f"{who} {use} {len(leaked)} of these {total} images{how}, so the scores flatter it.")
    unseen = np.array([one is None for one in seen], float)
    if warnings and (ap50 := mean_or_none(average_precision(trial.matches, weights=unseen)[:, 0])) is not None:
        warnings[-1] += f" On the {unseen.sum():.0f} that it never saw, AP50 is {ap50:.3f}."
    trained = {sample.group for sample, role in known.items() if role == "train"} - {None}
    if kin := sum(one is None and sample.group in trained for sample, one in zip(trial.samples, seen, strict=True)):
        warnings.append(
            f"{who} was trained on other images of the same patient or specimen as {kin} of these {total}, "
            "so it may do worse on new ones."
        )
    return warnings
