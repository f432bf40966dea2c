"""What was found in a set of images beside what was labelled, and every figure that follows from the two."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.agreement import Agreement, agreement
from specks.metrics.bootstrap import Interval, interval, memberships, paired_p, redraws
from specks.metrics.confusion import Case, cases
from specks.metrics.froc import Froc, frocs
from specks.metrics.matching import Matches, match
from specks.metrics.outlines import polygon
from specks.metrics.scores import Scores, ap_figures, fractions, ratio, score, with_total

Figures = dict[str, np.ndarray]
"""By name. The last axis has an entry for each class, then one for all; NaN is a figure that does not exist."""


@dataclass(frozen=True, eq=False)
class Trial:
    """Each figure is worked out when it is first asked for. Lists have an entry for each class, then one for all."""

    classes: tuple[str, ...]
    samples: Sequence[Sample]
    found: Sequence[Objects]
    """For each sample, down to a score far below the thresholds."""
    thresholds: np.ndarray
    """(images, classes). In a cross-validation each image has those of its own fold's model."""
    ranked: bool = True
    """False where all that was found scores alike, as labels do. AP, FROC and calibration then mean nothing."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].classes,
            [sample for part in parts for sample in part.samples],
            [objects for part in parts for objects in part.found],
            np.concatenate([part.thresholds for part in parts]),
            all(part.ranked for part in parts),
        )

    @cached_property
    def groups(self) -> list[Hashable]:
        """What each image is drawn with in a bootstrap: its patient or specimen, or else its file."""
        return [sample.path if sample.group is None else sample.group for sample in self.samples]

    @property
    def group_count(self) -> int:
        return len(set(self.groups))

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

    @cached_property
    def frocs(self) -> list[Froc]:
        return frocs(self.samples, self.found, len(self.classes))

    def weighted(self, weights: np.ndarray) -> Figures:
        """A row of figures for each row of `weights`, which says how often each image counts."""
        figures = {name: ratio(weights @ part, weights @ whole) for name, (part, whole) in self._terms.items()}
        if self.ranked:
            figures |= ap_figures(self.matches, weights)
            figures["cpm"] = np.array([[froc.cpm(row) for froc in self.frocs] for row in weights])
        return figures

    @cached_property
    def figures(self) -> Figures:
        return {name: rows[0] for name, rows in self.weighted(np.ones((1, len(self.samples)))).items()}

    @cached_property
    def draws(self) -> Figures:
        """The figures of each bootstrap draw. Trials on the same images get the same draws."""
        return stacked([self.weighted(weights) for weights in redraws(self.groups)])

    @cached_property
    def intervals(self) -> list[dict[str, Interval | None]]:
        """95%. One group alone says nothing of how groups vary, and gets none."""
        several = self.group_count > 1
        return [
            {name: interval(rows[:, index]) if several else None for name, rows in self.draws.items()}
            for index in range(len(self.classes) + 1)
        ]

    @cached_property
    def bias_tests(self) -> list[dict[str, float]]:
        """The p of a paired test that counts, and sizes, are no more often above the labels' than below."""
        tests = {name: paired_p(self._terms[name][0], self.groups) for name in ("count_bias", "size_bias")}
        return [{name: row[index] for name, row in tests.items()} for index in range(len(self.classes) + 1)]

    @cached_property
    def _terms(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        growth, hits, dice, outlined = np.zeros((4, len(self.samples), len(self.classes)))
        for case in self.cases:
            if case.labelled != case.found:
                continue
            labels, found, at = self.samples[case.image].objects, self.found[case.image], (case.image, case.found)
            label, detection = case.pair
            sizes = geometry.sizes(np.array([case.box, found.boxes[detection]]))
            growth[at] += (sizes[1] - sizes[0]) / sizes.mean()
            hits[at] += 1
            if labels.outlines[label] and found.outlines[detection]:
                dice[at] += _dice(labels.outlines[label], found.outlines[detection])
                outlined[at] += 1
        shapes = {
            "size_bias": (with_total(growth), with_total(hits)),
            "mean_dice": (with_total(dice), with_total(outlined)),
        }
        return fractions(self.matches, self.thresholds) | shapes


def stacked(batches: Sequence[Figures]) -> Figures:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _dice(*outlines: Sequence[np.ndarray]) -> float:
    a, b = (shapely.union_all([polygon(piece) for piece in pieces]) for pieces in outlines)
    return 2 * a.intersection(b).area / max(a.area + b.area, 1e-12)
