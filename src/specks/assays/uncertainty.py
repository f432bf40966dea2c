"""95% intervals that cover both the chance in sampling and what validation measured of a model's errors.

A model finds a share r of the objects and adds F false ones, so the true mean is (the found mean - F) / r. The three
are drawn from their distributions, with a fixed seed. What a person has reviewed needs no such correction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from specks.assays import intervals
from specks.metrics.errors import ClassErrors

DRAWS = 2000
SHARED_VARIATION = 0.25
"""The share of the variation between images that is taken to lie between specimens. Those of one specimen have
their stain and focus in common, so more of them do not average it away."""


@dataclass(frozen=True)
class Count:
    """The objects of one class, or of several taken as one, and how far a person has checked them."""

    total: float
    """Like every number here, a mean where the images are time points."""
    reviewed: float
    """Of those, in images that are labelled or fully reviewed."""
    unchecked: float
    """Of those, on the model's word alone. The rest were accepted in images that may still hide a miss."""
    false_by_scores: float
    """The sum of 1 - score over the unchecked."""
    unchecked_in_all: float
    """Of every class."""
    images: float
    unreviewed_images: float
    errors: ClassErrors | None = None
    """None for labels, and for a model that was not validated."""

    @classmethod
    def pooled(cls, counts: Sequence[Self]) -> Self:
        """Add up one class's counts over several specimens."""
        names = [one.name for one in fields(cls) if one.name != "errors"]
        sums: dict[str, Any] = {name: sum(getattr(count, name) for count in counts) for name in names}
        return replace(counts[0], **sums)

    @property
    def is_exact(self) -> bool:
        """Whether sampling is all that its interval covers."""
        return not (self.errors and self.unreviewed_images)

    def limits(self) -> tuple[float, float]:
        """Return the interval for the mean number of true objects. It always holds Garwood's for the count."""
        exact = intervals.poisson(self.total)
        return exact if self.is_exact else _widened(exact, *self._draw(np.random.default_rng(0)))

    def share_limits(self, others: Self) -> tuple[float, float]:
        """Return the interval for this class's share of it and `others`. It always holds Clopper and Pearson's."""
        exact = intervals.binomial(self.total, self.total + others.total)
        if self.is_exact:
            return exact
        random = np.random.default_rng(0)
        (low, high), (fewest, most) = self._draw(random), others._draw(random)
        return _widened(exact, low / (low + most + 1e-12), (high + 1e-12) / (high + fewest + 1e-12))

    def most_missed(self) -> int:
        """Return the upper limit of the number of objects that the model missed in these very images."""
        if not self.errors or self.is_exact:
            return 0
        random = np.random.default_rng(0)
        recall = self._draw_recall(random, self.errors)
        means = random.gamma(self.total - self.reviewed + 1, size=DRAWS) * (1 - recall) / recall
        return int(np.quantile(random.poisson(means), 1 - intervals.TAIL))

    def _draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw the true mean for the lower limit, and for the upper, which allows one more object as Garwood's does."""
        found, extra = random.gamma(self.total, size=DRAWS), random.gamma(1, size=DRAWS)
        if not self.errors or self.is_exact:
            return found, found + extra
        recall, false = self._draw_recall(random, self.errors), self._draw_false(random, self.errors)
        each, unreviewed = found / max(self.total, 1), self.unreviewed_images / self.images
        real = each * (self.total - self.reviewed) - np.minimum(false, each * self.unchecked)
        low = each * self.reviewed + real / recall
        return low, low + extra * (1 - unreviewed + unreviewed / recall)

    def _variation_share(self, errors: ClassErrors) -> float:
        """Return how much of the variation between single images remains between validation and this specimen."""
        return min(1, SHARED_VARIATION + 1 / errors.images + 1 / self.unreviewed_images)

    def _draw_recall(self, random: np.random.Generator, errors: ClassErrors) -> np.ndarray:
        design_effect = 1 + errors.labelled * errors.recall_variation * self._variation_share(errors)
        hits, misses = errors.hits / design_effect, (errors.labelled - errors.hits) / design_effect
        return random.beta(1 + hits, 1 + misses, DRAWS)

    def _draw_false(self, random: np.random.Generator, errors: ClassErrors) -> np.ndarray:
        false = errors.found - errors.hits + 0.5
        variance = 1 / false + errors.false_variation * self._variation_share(errors)
        # Debris comes with the images, a double with its own class, and a confusion with the other classes.
        exposures = (
            self.unreviewed_images / errors.images,
            self.unchecked / (errors.found + 1),
            self.unchecked_in_all / (errors.found_in_all + 1),
        )
        most = max(*exposures, self.false_by_scores / false)
        return random.gamma(1 / variance, false * variance, DRAWS) * random.uniform(min(exposures), most, DRAWS)


def _widened(exact: tuple[float, float], lows: np.ndarray, highs: np.ndarray) -> tuple[float, float]:
    tail = round(intervals.TAIL * DRAWS)
    return min(exact[0], float(np.sort(lows)[tail - 1])), max(exact[1], float(np.sort(highs)[-tail]))
