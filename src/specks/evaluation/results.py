"""The results of `evaluate`, as objects and as JSON."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.version import __version__
from specks.evaluation.specimens import NO_SPECIMENS, SpecimenCount, count_error, specimen_counts
from specks.images import ImageReader
from specks.metrics.bootstrap import DRAWS, Interval
from specks.metrics.boxes import BoxMetrics
from specks.metrics.calibration import LOWEST_JUDGED, calibration_error, reliability
from specks.metrics.classification import ClassMetrics
from specks.metrics.confusion import BACKGROUND, Case, worst
from specks.metrics.froc import RATES
from specks.metrics.masks import MaskMetrics
from specks.metrics.matching import Matches
from specks.metrics.outlines import OutlineMetrics
from specks.metrics.paired import Difference, differences
from specks.metrics.precision import precision_curves
from specks.metrics.scores import Scores, column
from specks.model.record import CurvePoint

FORMAT_VERSION = 1
WORST = 20
"""How many errors of each kind are listed and shown."""
FEW_GROUPS = 10

Section = MaskMetrics | OutlineMetrics | ClassMetrics


@dataclass(frozen=True)
class Seen:
    """An image that had a part in making the model."""

    split: str
    """train, or val."""
    same_file: bool
    """Otherwise it looks like a copy."""


@dataclass(frozen=True)
class ImageCount:
    image: str
    frame: int
    labelled: int
    found: int
    error: int
    seen: Seen | None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Figures are worked out when they are first asked for, so intervals cost nothing until then."""

    model: str
    """The name of the model, or of the second set of labels."""
    split: str
    seen: dict[Sample, Seen | None] = field(repr=False)
    """Every image that was scored."""
    boxes: BoxMetrics | None = field(repr=False)
    """None where the labels are only class folders."""
    sections: dict[tuple[str, str], Section] = field(repr=False)
    """The scores of outlines and classes, by the name of the DATA and a key of `SECTIONS`."""
    failed: dict[str, str]
    """Images that could not be read. They take no part in the scores."""
    warnings: list[str]
    facts: dict[str, str] = field(repr=False)
    """What was scored against what, with which settings."""
    reader: ImageReader = field(repr=False)
    curve: tuple[CurvePoint, ...] = field(default=(), repr=False)
    folds: tuple["Evaluation", ...] = field(default=(), repr=False)
    """In a cross-validation, the evaluations that this one pools."""
    known_groups: frozenset[str | None] | None = field(default=None, repr=False)
    """The groups of which the model has seen any image. None where it keeps no record of its images."""

    @property
    def samples(self) -> list[Sample]:
        return list(self.seen)

    @property
    def _boxes(self) -> BoxMetrics:
        if self.boxes is None:
            raise SpecksError("No boxes were scored, as the labels give only classes. Their figures are in `sections`.")
        return self.boxes

    @property
    def matches(self) -> Matches:
        return self._boxes.matches

    @property
    def overall(self) -> Scores:
        return self._boxes.scores[-1]

    @property
    def classes(self) -> dict[str, Scores]:
        return dict(zip(self._boxes.classes, self._boxes.scores[:-1], strict=True))

    @property
    def thresholds(self) -> dict[str, float]:
        """For a cross-validation, the median over the images."""
        return dict(zip(self._boxes.classes, np.median(self._boxes.thresholds, 0).tolist(), strict=True))

    @property
    def intervals(self) -> dict[str, Interval | None]:
        """95%, for the figures over all classes."""
        return self._boxes.intervals[-1]

    @property
    def cpm(self) -> float | None:
        return column(self._boxes.figures, -1).get("cpm")

    @property
    def calibration_error(self) -> float | None:
        return calibration_error(reliability(self.matches)) if self._boxes.ranked else None

    @cached_property
    def images(self) -> list[ImageCount]:
        labelled, found = (counts[:, -1].tolist() for counts in self._boxes.counts)
        seen = {(sample.name, sample.frame): one for sample, one in self.seen.items()}
        rows = zip(self._boxes.samples, labelled, found, strict=True)
        return [ImageCount(s.name, s.frame, true, n, n - true, seen[s.name, s.frame]) for s, true, n in rows]

    @cached_property
    def specimens(self) -> list[SpecimenCount]:
        """The counts of each specimen, if the data gives every image one."""
        return specimen_counts(self._boxes)

    @property
    def specimen_count_error(self) -> float | None:
        """The sum of |found - labelled| over specimens and classes, as a share of all labels."""
        return count_error(self.specimens)

    @property
    def novelty(self) -> str:
        """Whether the scores are of specimens that are new to the model, in a sentence. Empty for a set of labels."""
        if self.known_groups is None:
            return ""
        if None in (groups := {sample.group for sample in self.seen}):
            return NO_SPECIMENS
        if known := groups & self.known_groups:
            return f"These scores are not of new specimens: the model knows {len(known)} of the {len(groups)}."
        return "These scores are of new specimens: the model knows none of their images in this data."

    @property
    def worst(self) -> dict[str, list[Case]]:
        """The worst misses, false positives and wrong classes."""
        return worst(self._boxes.cases, WORST)

    @property
    def resampled(self) -> str:
        """What the intervals rest on, in a sentence."""
        count = len({sample.path if sample.group is None else sample.group for sample in self.seen})
        if count == 1:
            return "There are no intervals, as all is from one file, patient or specimen."
        what = "patients, specimens or other groups"
        if all(sample.group is None for sample in self.seen):
            remedy = "If several are of one patient or specimen, say so with --group-pattern or --group-column"
            what = f"image files. {remedy}"
        few = " So few make the intervals too narrow." if count < FEW_GROUPS else ""
        return f"Intervals are 95%, from {DRAWS:,} bootstrap draws of {count:,} {what}.{few}"

    def figures(self, index: int = -1) -> dict[str, Any]:
        """Return every figure of the boxes of one class, or of all, with its interval."""
        boxes = self._boxes
        return {
            **{name: column(boxes.figures, index).get(name) for name in TITLES},
            **asdict(boxes.scores[index]),
            "intervals": boxes.intervals[index],
            "p": boxes.bias_tests[index],
            "limits_of_agreement": boxes.agreements()[index].limits,
            "limits_of_agreement_by_group": boxes.agreements(by_group=True)[index].limits,
        }

    def section_figures(self) -> list[dict[str, Any]]:
        """Return each section's figures, with their intervals, the counts behind them and each fold's own."""
        return [
            {"data": data, "kind": kind, **section.details(), **column(section.figures, -1)}
            | {"intervals": section.intervals[-1]}
            | {"folds": [column(f.sections[data, kind].figures, -1) for f in self.folds if (data, kind) in f.sections]}
            for (data, kind), section in self.sections.items()
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "specks_version": __version__,
            "model": self.model,
            "split": self.split,
            **(self._box_json() if self.boxes else {}),
            "sections": self.section_figures(),
            "training_curve": [point.model_dump() for point in self.curve],
            "seen_in_training": sum(seen is not None and seen.split == "train" for seen in self.seen.values()),
            "novelty": self.novelty,
            "failed": self.failed,
            "warnings": self.warnings,
            "facts": self.facts,
        }

    def _box_json(self) -> dict[str, Any]:
        boxes = self._boxes
        return {
            **self.figures(),
            "calibration_error": self.calibration_error,
            "bootstrap": {"groups": boxes.group_count, "draws": DRAWS},
            "classes": {
                name: self.figures(index) | {"threshold": threshold}
                for index, (name, threshold) in enumerate(self.thresholds.items())
            },
            "confusion": {"classes": [*boxes.classes, None], "labelled_by_found": boxes.confusion},
            **(self._curves() if boxes.ranked else dict.fromkeys(("precision_recall", "froc", "calibration"))),
            "folds": [
                {"model": fold.model, "images": len(fold.seen), **asdict(fold.overall), "thresholds": fold.thresholds}
                for fold in self.folds
            ],
            "worst": {kind: list(map(self._case, cases)) for kind, cases in self.worst.items()},
            "specimen_count_error": self.specimen_count_error,
            "specimens": list(map(asdict, self.specimens)),
            "images": [asdict(image) for image in self.images],
        }

    def _curves(self) -> dict[str, Any]:
        def listed(values: np.ndarray) -> list[float] | None:
            return None if np.isnan(values).any() else values.round(4).tolist()

        names = self._boxes.classes
        *by_class, overall = (listed(froc.sensitivities()) for froc in self._boxes.frocs)
        return {
            "precision_recall": dict(zip(names, map(listed, precision_curves(self._boxes.ranking)), strict=True)),
            "froc": {
                "false_per_image": RATES.tolist(),
                "sensitivity": overall,
                "classes": dict(zip(names, by_class, strict=True)),
            },
            "calibration": {"lowest_score": LOWEST_JUDGED, "bins": list(map(asdict, reliability(self.matches)))},
        }

    def _case(self, case: Case) -> dict[str, Any]:
        sample = self._boxes.samples[case.image]
        labelled, found = (None if c == BACKGROUND else self._boxes.classes[c] for c in (case.labelled, case.found))
        place = {"image": sample.name, "frame": sample.frame, "box": case.box.round(1).tolist()}
        return place | {"labelled": labelled, "found": found, "score": case.score, "iou": round(case.overlap, 3)}


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two models, or sets of labels, scored on the same images against the same labels."""

    first: Evaluation
    second: Evaluation

    @property
    def overall(self) -> dict[str, Difference]:
        return self._differences[-1]

    @property
    def classes(self) -> dict[str, dict[str, Difference]]:
        return dict(zip(self.first.boxes.classes if self.first.boxes else (), self._differences[:-1], strict=True))

    @cached_property
    def sections(self) -> dict[tuple[str, str], dict[str, Difference]]:
        """For each section that both have."""
        first, second = self.first.sections, self.second.sections
        return {key: differences(first[key], second[key])[-1] for key in first if key in second}

    @property
    def failed(self) -> dict[str, str]:
        return self.first.failed

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self.first.warnings, *self.second.warnings]))

    def to_json(self) -> dict[str, Any]:
        def plain(figures: dict[str, Difference]) -> dict[str, Any]:
            return {name: asdict(difference) for name, difference in figures.items()}

        return {
            "format_version": FORMAT_VERSION,
            "differences": plain(self.overall),
            "classes": {name: plain(figures) for name, figures in self.classes.items()},
            "sections": [
                {"data": data, "kind": kind, "differences": plain(one)} for (data, kind), one in self.sections.items()
            ],
            "first": self.first.to_json(),
            "second": self.second.to_json(),
        }

    @cached_property
    def _differences(self) -> list[dict[str, Difference]]:
        return differences(self.first.boxes, self.second.boxes) if self.first.boxes and self.second.boxes else [{}]


TITLES = {
    "ap50": "AP50",
    "ap": "AP",
    "ap75": "AP75",
    "cpm": "CPM",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "any_class_recall": "Found as any class",
    "named_right": "Of those, named right",
    "mean_iou": "Mean IoU",
    "mean_dice": "Mean Dice",
    "false_per_image": "False positives per image",
    "false_per_empty_image": "False positives per empty image",
    "count_error": "Count error",
    "relative_count_error": "Count error, as a share",
    "count_bias": "Count bias",
    "size_bias": "Size bias",
}
"""The figures of boxes that have intervals, in the order in which they are shown."""
SECTIONS = {
    "masks": "Masks",
    "outlines": "Outlines",
    "classes": "Classes",
    "turned": "Classes, turned and shifted 20 times",
    "normal": "Normal against abnormal",
}
SECTION_TITLES = {
    "mask_accuracy": "TP / (TP + FP + FN)",
    "mask_iou": "Mean IoU of hits",
    "area_error": "Median area error",
    "dice": "Dice",
    "hausdorff_px": "Hausdorff distance, px",
    "box_iou": "IoU of the square",
    "angle_error_deg": "Angle error, degrees",
    "polarity": "Polarity",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "specificity": "Specificity",
}
