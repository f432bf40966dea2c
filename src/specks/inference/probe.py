"""The linear probe: logistic regression on frozen features. It is fitted and run without torch."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator, model_validator

from specks.core.parallel import one_blas_thread
from specks.core.stored import Stored


def _finite(values: Any) -> np.ndarray:
    try:
        array = np.asarray(values, np.float32)
    except TypeError as error:
        raise ValueError(str(error)) from error
    if not np.isfinite(array).all():
        raise ValueError("every value must be a finite number")
    return array


Floats = Annotated[np.ndarray, PlainValidator(_finite), PlainSerializer(np.ndarray.tolist)]
"""A float32 array that is stored as nested lists."""


class LinearProbe(Stored):
    """Maps (N, D) features to (N, C) logits."""

    weights: Floats
    """(D, C)"""
    bias: Floats
    """(C,)"""

    @model_validator(mode="after")
    def _one_bias_for_each_class(self) -> Self:
        if self.weights.ndim != 2 or self.weights.shape[1:] != self.bias.shape:
            raise ValueError("weights must have a column for each bias")
        return self

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + self.bias


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Turn each row of (N, C) logits into log probabilities."""
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


@one_blas_thread
def fit_probe(
    features: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    *,
    scale: np.ndarray | float = 1.0,
    offsets: np.ndarray | float = 0.0,
    steps: int = 60,
) -> LinearProbe:
    """Minimise the summed cross-entropy, plus `penalty` / 2 times the squared weights.

    Args:
        features: (N, D).
        targets: (N, C): each row's share in each class, times the row's weight.
        penalty: The strength of the L2 penalty.
        scale: Features are divided by this, or by these (D,), before their weights are penalised.
        offsets: Logits that are added to the probe's own, so that it learns a correction to them.
        steps: The most steps of L-BFGS.

    Example:
        >>> probe = fit_probe(np.array([[0.0], [1.0]]), np.eye(2), 0.1)
        >>> probe(np.array([[0.9]])).argmax(1)
        array([1])
    """
    from scipy.optimize import minimize

    targets, weights = targets.astype(np.float32), targets.sum(1, keepdims=True).astype(np.float32)
    mean = (weights.T @ features)[0] / weights.sum()
    rows = np.ones((len(features), features.shape[1] + 1), np.float32)
    rows[:, :-1] = (features - mean) / scale
    penalties = np.r_[np.full(features.shape[1], penalty), 1e-3][:, None]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        table = flat.reshape(len(penalties), -1)
        logs = log_softmax(rows @ table.astype(np.float32) + offsets).astype(np.float32)
        slope = rows.T @ (weights * np.exp(logs) - targets) + penalties * table
        return float((penalties * table**2).sum() / 2 - (targets * logs).sum(dtype=float)), slope.ravel()

    start = np.zeros(len(penalties) * targets.shape[1])
    best = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "maxcor": 6, "ftol": 1e-4}).x
    table = best.reshape(len(penalties), -1)
    slopes = table[:-1] / np.reshape(scale, (-1, 1))
    return LinearProbe(weights=slopes, bias=table[-1] - mean @ slopes)


def fit_odds(
    features: np.ndarray, targets: np.ndarray, penalty: float, scale: np.ndarray, offsets: np.ndarray
) -> LinearProbe:
    """Fit a probe with one output: a correction to the (N,) log odds `offsets` of the first of two classes."""
    both = fit_probe(features, targets, penalty, scale=scale, offsets=np.outer(offsets, [0.5, -0.5]), steps=25)
    return LinearProbe(weights=-np.diff(both.weights), bias=-np.diff(both.bias))
