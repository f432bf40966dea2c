"""Detection metrics: the boxes found in a set of images against those labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.metrics.agreement import Agreement, agreement
from specks.metrics.bootstrap import Figures, Metrics, memberships, paired_p
from specks.metrics.confusion import BACKGROUND, Case, cases, confusion_matrix
from specks.metrics.froc import Froc, frocs
from specks.metrics.matching import Matches, is_dot, match, under_every_class
from specks.metrics.outlines import outline_shapes, shape_ious
from specks.metrics.scores import Scores, Terms, ap_figures, fractions, score, with_total

_NEED_BOXES = ("ap", "ap75", "ap_small", "ap_medium", "ap_large", "mean_iou", "size_bias")
"""The figures that dots cannot give."""


@dataclass(frozen=True, eq=False)
class BoxMetrics(Metrics):
    """Lists of figures have an entry for each class, then one for all."""

    classes: tuple[str, ...]
    found: list[Objects]
    """For each sample, down to a score far below the thresholds."""
    thresholds: np.ndarray
    """(images, classes). In a cross-validation each image has those of its own fold's model."""
    ranked: bool = True
    """False where all that was found scores alike, as labels do. AP, FROC and calibration then mean nothing."""
    shares = ("precision", "recall", "any_class_recall", "named_right")

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        thresholds = np.concatenate([part.thresholds for part in parts])
        return replace(super().join(parts), thresholds=thresholds, ranked=all(part.ranked for part in parts))

    def counted(self, image: int) -> Objects:
        """Return the detections of one image that reach their thresholds."""
        found = self.found[image]
        return found[found.scores >= self.thresholds[image, found.classes]]

    @cached_property
    def matches(self) -> Matches:
        return match(self.samples, self.found, len(self.classes))

    @cached_property
    def ranking(self) -> Matches:
        """The matches for average precision, in which an object stands under every class that it may have."""
        if not any(found.probabilities.size for found in self.found):
            return self.matches
        return match(self.samples, list(map(under_every_class, self.found)), len(self.classes))

    @cached_property
    def dotted(self) -> bool:
        """Whether some labels are dots."""
        return any(is_dot(sample.objects.boxes).any() for sample in self.samples)

    @cached_property
    def scores(self) -> list[Scores]:
        overall, by_class = score(self.matches, self.thresholds, self.ranking)
        absent = {name: None for name in vars(overall) if self._lacks(name)}
        return [replace(scores, **absent) for scores in (*by_class, overall)]  # type: ignore[arg-type]

    def _lacks(self, figure: str) -> bool:
        return (figure.startswith("ap") and not self.ranked) or (figure in _NEED_BOXES and self.dotted)

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Labelled and found, each (images, classes + 1). What lies on an ignore region is in neither."""
        terms = fractions(self.matches, self.thresholds)
        return terms["recall"][1], terms["precision"][1]

    @cached_property
    def group_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The same, summed over each group."""
        totals = np.zeros((2, self.group_count, len(self.classes) + 1), int)
        for total, counts in zip(totals, self.counts, strict=True):
            np.add.at(total, memberships(self.groups), counts)
        return totals[0], totals[1]

    def agreements(self, by_group: bool = False) -> list[Agreement]:
        labelled, found = self.group_counts if by_group else self.counts
        return [agreement(differences) for differences in (found - labelled).T]

    @cached_property
    def cases(self) -> list[Case]:
        return cases(self.samples, self.found, self.thresholds)

    @property
    def confusion(self) -> list[list[int]]:
        return confusion_matrix(self.cases, len(self.classes)).tolist()

    @cached_property
    def errors(self) -> np.ndarray:
        """The number of misses, false positives and wrong classes in each image."""
        images = np.array([case.image for case in self.cases if case.labelled != case.found], int)
        return np.bincount(images, minlength=len(self.samples))

    @cached_property
    def frocs(self) -> list[Froc]:
        return frocs(self.samples, self.found, len(self.classes))

    def weighted(self, weights: np.ndarray) -> Figures:
        figures = super().weighted(weights)
        if self.ranked:
            figures |= ap_figures(self.ranking, weights)
            figures["cpm"] = np.array([[froc.cpm(row) for froc in self.frocs] for row in weights])
        return {name: rows for name, rows in figures.items() if not self._lacks(name)}

    @property
    def trials(self) -> Figures:
        labelled = self.counts[0].sum(0).clip(1)
        return super().trials | dict.fromkeys(("f1", "ap", "ap50", "ap75", "cpm"), labelled)

    @cached_property
    def bias_tests(self) -> list[dict[str, float]]:
        """The p of a paired test that counts, and sizes, are no more often above the labels' than below."""
        tests = {name: paired_p(self.terms[name][0], self.groups) for name in ("count_bias", "size_bias")}
        return [{name: row[index] for name, row in tests.items()} for index in range(len(self.classes) + 1)]

    @cached_property
    def terms(self) -> Terms:
        paired = (case for case in self.cases if BACKGROUND not in (case.labelled, case.found))
        rows = np.array([(case.image, case.labelled, case.found, *case.pair) for case in paired], int)
        images, truth, given, label_rows, found_rows = rows.reshape(-1, 5).T
        labels = _pick([sample.objects for sample in self.samples], images, label_rows)
        found, right = _pick(self.found, images, found_rows), truth == given

        def tally(values: np.ndarray | int) -> np.ndarray:
            table = np.zeros((len(self.samples), len(self.classes)))
            np.add.at(table, (images, truth), values)
            return with_total(table)

        labelled_size, found_size = geometry.sizes(labels.boxes), geometry.sizes(found.boxes)
        growth = 2 * (found_size - labelled_size) / (found_size + labelled_size).clip(1e-12)
        outlined, ious = right & labels.outlines.astype(bool) & found.outlines.astype(bool), np.zeros(len(right))
        ious[outlined] = shape_ious(outline_shapes(labels[outlined]), outline_shapes(found[outlined]))
        terms = fractions(self.matches, self.thresholds)
        true = terms["recall"][1]
        return terms | {
            "any_class_recall": (tally(1), true),
            "named_right": (tally(right), tally(1)),
            "relative_count_error": (terms["count_error"][0] / true.clip(1) * (true > 0), true > 0),
            "size_bias": (tally(growth * right), tally(right)),
            "mean_dice": (tally(2 * ious / (1 + ious)), tally(outlined)),
        }


def _pick(by_image: Sequence[Objects], images: np.ndarray, rows: np.ndarray) -> Objects:
    return Objects.join(by_image)[np.cumsum([0, *map(len, by_image)])[images] + rows]
