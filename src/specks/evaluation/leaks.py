"""The leak check: choose images that a model was not trained on, and warn of any that it has seen."""

from collections.abc import Sequence

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.parallel import core_count, in_order
from specks.evaluation.results import Seen
from specks.images import ImageReader
from specks.images.hashing import HashIndex
from specks.metrics.boxes import BoxMetrics
from specks.metrics.scores import ap_figures
from specks.model.record import Record, fingerprint

_USES = {"train": "was trained on", "val": "had its thresholds chosen on"}
_THUMBNAIL = (256, 256)

Roles = dict[Sample, str]
"""The split, train or val, that a model's record gives each of the files that it knows."""


def find_roles(record: Record | None, dataset: Dataset) -> Roles:
    """Look up each labelled image in a model's record."""
    if record is None:
        return {}
    used = {mark: split for split in reversed(_USES) for mark in record.images.get(split, ())}
    return {sample: role for sample in dataset.labelled() if (role := used.get(fingerprint(sample)))}


def choose_samples(samples: Sequence[Sample], known: Sequence[Roles], split: str | None) -> tuple[str, list[Sample]]:
    """Return a split's name and its images: by default those of test, or else val, or else train.

    Where the data has no split, or `train` carved val from it, the models' own records say which image was where.
    """
    with_val = {sample.source for sample in samples if sample.split == "val"}
    members: dict[str, list[Sample]] = {name: [] for name in reversed(SPLITS)} | {"all": list(samples)}
    for sample in samples:
        role = next((use for use in _USES if any(one.get(sample) == use for one in known)), None)
        carved = sample.source not in with_val and sample.split == "train" and role == "val"
        place = "val" if carved else sample.split or role or "test"
        members[place].append(sample)
    offered = [name for name, chosen in members.items() if chosen]
    if split is not None and split not in offered:
        raise SpecksError(f"The data has no {split} split. Choose from {', '.join(offered)}.")
    return split or offered[0], members[split or offered[0]]


def find_seen(
    samples: Sequence[Sample], known: Roles, record: Record, reader: ImageReader
) -> dict[Sample, Seen | None]:
    """Tell which images a model was made with, as the same file or as a copy."""
    copies = {split: HashIndex(bits) for split in _USES if (bits := record.perceptual_hashes.get(split))}

    def look(sample: Sample) -> Seen | None:
        if sample in known:
            return Seen(known[sample], same_file=True)
        if not copies:
            return None
        with reader.view_sample(sample) as view:
            pixels = view.read(size=_THUMBNAIL)
        return next((Seen(split, same_file=False) for split, alike in copies.items() if pixels in alike), None)

    return dict(zip(samples, in_order(look, samples, min(core_count(), 4)), strict=True))


def leak_warnings(who: str, boxes: BoxMetrics | None, seen: dict[Sample, Seen | None], known: Roles) -> list[str]:
    """Return a sentence for each way in which the scores flatter a model. `who` is their subject."""
    warnings, total = [], len(seen)
    for split, use in _USES.items():
        if leaked := [one for one in seen.values() if one and one.split == split]:
            copies = sum(not one.same_file for one in leaked)
            how = f" ({copies} recognised as copies, by their look)" if copies else ""
            warnings.append(f"{who} {use} {len(leaked)} of these {total} images{how}, so the scores flatter it.")
    if warnings and boxes:
        new = {(sample.name, sample.frame) for sample, one in seen.items() if one is None}
        unseen = np.array([(sample.name, sample.frame) in new for sample in boxes.samples], float)
        if not np.isnan(ap50 := ap_figures(boxes.ranking, unseen)["ap50"][-1]):
            warnings[-1] += f" On the {unseen.sum():.0f} that it never saw, AP50 is {ap50:.3f}."
    trained = {sample.group for sample, role in known.items() if role == "train"} - {None}
    if kin := sum(one is None and sample.group in trained for sample, one in seen.items()):
        warnings.append(
            f"{who} was trained on other images of the same patient or specimen as {kin} of these {total}, "
            "so it may do worse on new ones."
        )
    return warnings
