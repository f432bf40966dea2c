"""The page of a prediction run: exact totals, and pictures of a bounded, seeded sample of images and objects."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from specks.core.errors import SpecksError
from specks.core.objects import UNCLASSIFIED, Objects
from specks.core.parallel import in_order, share_cores
from specks.reports.page import write_page
from specks.reports.pictures import MOST_DRAWN, Overlay, overlay, turned_crop
from specks.results.fields import Field
from specks.results.folder import Results, RunRecord
from specks.results.setup import Setup, in_words

ROWS = 500
FAILURES = 200
CLASS_COLUMNS = 12
OVERLAYS = 8
CROPS = 200
CROPS_PER_CLASS = 20
CROPS_PER_IMAGE = 5
"""Of one class, while other images have more to show."""


def write_results_page(
    results: Results, notice: str | None = None, true_counts: Mapping[str, int] | None = None
) -> None:
    """Write a run's report.html. `notice` is a banner, and `true_counts`, by image, stand beside the found counts."""
    run, classes = results.run, results.run.model.classes
    errors = run.model.errors if run.min_score is None else None  # They were measured at the model's own thresholds.
    keys, table, flags, blank, setups = [], [], [], 0, Counter[str]()
    for row in results.images():
        if row["status"] == "ok":
            keys.append((row["image"], int(row["frame"])))
            table.append([int(row[f"count_{name}"]) for name in classes])
            setups[row["setup"]] += 1
            blank += row["examined_px2"] == "0"
            flags.append(row["flags"].split(";") if row["flags"] else [])
    counts, pages = np.array(table, int).reshape(-1, len(classes)), Counter(name for name, _ in keys)
    labels = [f"{name}, frame {frame}" if frame or pages[name] > 1 else name for name, frame in keys[:ROWS]]
    write_page(
        results.page,
        "results.html",
        title=Path(run.inputs[0]).name + (f" and {len(run.inputs) - 1} more" if len(run.inputs) > 1 else ""),
        notice=notice,
        facts=_facts(run) | in_words({Setup.model_validate_json(one): n for one, n in setups.items()}),
        thresholds=run.thresholds(run.min_score),
        errors=errors and [errors.of([index]) for index in range(len(classes))],
        warnings=run.warnings,
        true_counts=true_counts,
        classes=classes,
        unclassified=classes[-1] == UNCLASSIFIED,
        images=len(counts),
        examined=len(counts) - blank,
        empty=int((counts.sum(1) == 0).sum()),
        counts=counts.sum(0).tolist(),
        images_with=(counts > 0).sum(0).tolist(),
        failed=len(run.failed),
        failures=list(run.failed.items())[:FAILURES],
        flags=Counter(flag for own in flags for flag in own).most_common(),
        rows=list(zip(labels, table, flags, strict=False)),
        columns=sorted(np.argsort(-counts.sum(0), kind="stable")[:CLASS_COLUMNS].tolist()),
        most_drawn=MOST_DRAWN,
        **_pictures(results, keys, counts),
    )


def _sample(counts: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """From (images, classes) counts, choose the images to show whole, and how many crops each gives of each class."""
    # One order serves every draw, so that few images have to be opened again.
    order = np.argsort(random.random(len(counts)) + (counts.sum(1) == 0))
    limit, crops = max(1, min(CROPS_PER_CLASS, CROPS // counts.shape[1])), np.zeros_like(counts)
    for index in np.argsort(-counts.sum(0), kind="stable")[:CROPS]:
        spread = counts[order, index].clip(0, CROPS_PER_IMAGE)
        offered = spread if spread.sum() >= limit else counts[order, index]
        crops[order, index] = np.diff(offered.cumsum().clip(0, limit), prepend=0)
    return order[:OVERLAYS], crops


def _pictures(results: Results, keys: list[tuple[str, int]], counts: np.ndarray) -> dict[str, object]:
    """Draw the overlays, and the crops of each class from the highest score down."""
    random = np.random.default_rng(0)
    whole, crops = _sample(counts, random)
    shown = np.union1d(whole, np.flatnonzero(crops.any(1))).tolist()
    fields: dict[tuple[str, int], Field] = {one.key: one for one in results.as_written({keys[at] for at in shown})}
    shuffled = {at: fields[keys[at]].objects[random.permutation(counts[at].sum())] for at in shown}

    def draw(at: int) -> tuple[Overlay | None, list[tuple[int, Overlay]]] | Exception:
        field, objects = fields[keys[at]], shuffled[at]
        chosen = [one for index, n in enumerate(crops[at]) for one in np.flatnonzero(objects.classes == index)[:n]]
        examined = None if field.is_wholly_examined else field.examined
        try:
            with field.view(results.run.reader) as view:
                picture = overlay(view, field.size, objects, examined=examined) if at in whole else None
                return picture, [(one, turned_crop(view, field.size, objects[one : one + 1])) for one in chosen]
        except (SpecksError, OSError) as error:
            return error

    overlays, gallery, lost = [], defaultdict(list), []
    for at, drawn in zip(shown, in_order(draw, shown, share_cores(len(shown))[0]), strict=True):
        field, objects = fields[keys[at]], shuffled[at]
        if isinstance(drawn, Exception):
            lost.append(f"{field.label} was counted, but could not be opened again to be shown: {drawn}")
            continue
        if drawn[0]:
            overlays.append((field, counts[at], drawn[0]))
        for one, crop in drawn[1]:
            gallery[int(objects.classes[one])].append(
                (_confidence(objects, one), field.label, crop, objects.reasons[one])
            )
    return {
        "overlays": overlays,
        "gallery": {index: sorted(gallery[index], key=lambda crop: -crop[0]) for index in sorted(gallery)},
        "turned": any(np.isfinite(field.objects.directions).any() for field in fields.values()),
        "lost": lost,
    }


def _confidence(objects: Objects, index: int) -> float:
    """Return the probability of an object's class or, where there is no choice, the detector's score."""
    own = objects.probabilities[index, objects.classes[index] :][:1]
    return float(own[0] if objects.probabilities.shape[1] > 1 and np.isfinite(own).any() else objects.scores[index])


def _facts(run: RunRecord) -> dict[str, str]:
    card = run.model
    facts = {
        "Model": f"{run.model_name} ({card.arch})",
        "Training data": card.credit,
        "Thresholds": "stored in the model" if run.min_score is None else "set by --min-score",
        "False positives in validation": f"{card.validation.false_per_image:.2f} per image at the stored thresholds"
        if card.validation
        else "",
        "Limits for a normal head": "; ".join(
            f"{name} {low:g} to {high:g}" for name, (low, high) in card.limits.items()
        ),
        "Runtime": run.runtime,
        "Made": run.created,
    }
    return {name: value for name, value in facts.items() if value}
