"""Bland and Altman's agreement between two counts of the same things."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Agreement:
    bias: float
    """The mean difference."""
    limits: tuple[float, float] | None
    """The bias less and plus 1.96 standard deviations, within which about 95% of differences lie. One pair has none."""


def agreement(differences: np.ndarray) -> Agreement:
    bias = float(differences.mean())
    if len(differences) < 2:
        return Agreement(bias, None)
    reach = 1.96 * float(differences.std(ddof=1))
    return Agreement(bias, (bias - reach, bias + reach))
