"""Exact 95% intervals. They cover the chance in sampling, and leave out any error of the count."""

import numpy as np
from scipy import special

from specks.sampling.estimate import TAIL

Z = 1.96


def poisson(count: float) -> tuple[float, float]:
    """Return Garwood's exact 95% interval for the mean of a count."""
    low = special.gammaincinv(count, TAIL) if count else 0.0
    return float(low), float(special.gammaincinv(count + 1, 1 - TAIL))


def binomial(count: float, total: float) -> tuple[float, float]:
    """Return the Clopper-Pearson 95% interval for a share."""
    low = special.betaincinv(count, total - count + 1, TAIL) if count else 0.0
    high = special.betaincinv(count + 1, total - count, 1 - TAIL) if count < total else 1.0
    return float(low), float(high)


def weighted_poisson(counts: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return Fay and Feuer's gamma interval for the mean of `counts @ weights`: Garwood's, with equal weights."""

    def quantile(mean: float, variance: float, tail: float) -> float:
        return float(special.gammaincinv(mean**2 / variance, tail) * variance / mean) if mean else 0.0

    mean, variance, most = counts @ weights, counts @ weights**2, weights.max()
    return quantile(mean, variance, TAIL), quantile(mean + most, variance + most**2, 1 - TAIL)
