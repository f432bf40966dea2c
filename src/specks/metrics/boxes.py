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
from specks.metrics.confusion import Case, cases, confusion_matrix
from specks.metrics.froc import Froc, frocs
from specks.metrics.matching import Matches, match
from specks.metrics.outlines import dice
from specks.metrics.scores import Scores, ap_figures, fractions, ratio, score, with_total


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
    def scores(self) -> list[Scores]:
        overall, by_class = score(self.matches, self.thresholds)
        unranked = {name: None for name in vars(overall) if name.startswith("ap") and not self.ranked}
        return [replace(scores, **unranked) for scores in (*by_class, overall)]  # type: ignore[arg-type]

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
        figures = {name: ratio(weights @ part, weights @ whole) for name, (part, whole) in self._terms.items()}
        if self.ranked:
            figures |= ap_figures(self.matches, weights)
            figures["cpm"] = np.array([[froc.cpm(row) for froc in self.frocs] for row in weights])
        return figures

    @cached_property
    def bias_tests(self) -> list[dict[str, float]]:
        """The p of a paired test that counts, and sizes, are no more often above the labels' than below."""
        tests = {name: paired_p(self._terms[name][0], self.groups) for name in ("count_bias", "size_bias")}
        return [{name: row[index] for name, row in tests.items()} for index in range(len(self.classes) + 1)]

    @cached_property
    def _terms(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        growth, hits, overlap, outlined = np.zeros((4, len(self.samples), len(self.classes)))
        for case in self.cases:
            if case.labelled != case.found:
                continue
            labels, found, at = self.samples[case.image].objects, self.found[case.image], (case.image, case.found)
            label, detection = case.pair
            sizes = geometry.sizes(np.array([case.box, found.boxes[detection]]))
            growth[at] += (sizes[1] - sizes[0]) / sizes.mean()
            hits[at] += 1
            if labels.outlines[label] and found.outlines[detection]:
                overlap[at] += dice(labels.outlines[label], found.outlines[detection])
                outlined[at] += 1
        shapes = {
            "size_bias": (with_total(growth), with_total(hits)),
            "mean_dice": (with_total(overlap), with_total(outlined)),
        }
        return fractions(self.matches, self.thresholds) | shapes
