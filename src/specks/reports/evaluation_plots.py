"""The plots of an evaluation. Draw and embed them inside `page_style()`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from specks.core.palette import class_colour
from specks.metrics.agreement import agreement
from specks.metrics.boxes import BoxMetrics
from specks.metrics.calibration import Bin
from specks.metrics.froc import RATES, Froc
from specks.metrics.precision import RECALLS, precision_curves
from specks.model.record import CurvePoint
from specks.reports.plots import ACCENT, new_plot

INK, FAINT = "#17212b", "#98a2ad"
PAIR = (5, 6)
"""The palette's colours for the first and the second of a comparison."""
_SHARE = (0, 1.02)


def precision_recall(boxes: BoxMetrics) -> Axes:
    axes = new_plot("recall", "precision")
    for index, (curve, scores) in enumerate(zip(precision_curves(boxes.ranking), boxes.scores[:-1], strict=True)):
        axes.plot(RECALLS, curve, color=class_colour(index), lw=1.2)
        if scores.precision is not None and scores.recall is not None:
            axes.plot(scores.recall, scores.precision, "o", color=class_colour(index), ms=5, mec="white", zorder=3)
    axes.set(xlim=_SHARE, ylim=_SHARE)
    return axes


def mean_precision_recall(both: Sequence[BoxMetrics]) -> Axes:
    axes = new_plot("recall", "precision")
    for boxes, colour in zip(both, PAIR, strict=True):
        axes.plot(RECALLS, np.nanmean(precision_curves(boxes.ranking), 0), color=class_colour(colour))
    axes.set(xlim=_SHARE, ylim=_SHARE)
    return axes


def froc(thin: Sequence[Froc], bold: dict[str, Froc]) -> Axes:
    """`thin` are the classes in order; `bold` are by colour, and show the points that make CPM."""
    axes = new_plot("false positives per image", "sensitivity")
    rates = np.geomspace(RATES[0], RATES[-1], 300)
    for index, one in enumerate(thin):
        axes.plot(rates, np.interp(rates, *one.curve()), color=class_colour(index), lw=1)
    for colour, one in bold.items():
        axes.plot(rates, np.interp(rates, *one.curve()), color=colour, lw=1.8)
        axes.plot(RATES, one.sensitivities(), "o", color=colour, ms=3.5)
    axes.set(xscale="log", ylim=_SHARE)
    axes.set_xticks(RATES, [f"{rate:g}" if rate >= 1 else f"1/{1 / rate:g}" for rate in RATES])
    axes.xaxis.set_minor_locator(NullLocator())
    return axes


def counts(labelled: np.ndarray, found: np.ndarray) -> Axes:
    """Both are (images, classes)."""
    axes = new_plot("labelled", "found")
    for index, (x, y) in enumerate(zip(labelled.T, found.T, strict=True)):
        _dots(axes, x[x + y > 0], y[x + y > 0], class_colour(index))
    return _square(axes)


def bland_altman(labelled: np.ndarray, found: np.ndarray) -> Axes:
    axes = new_plot("mean of the two counts", "found less labelled")
    _dots(axes, (found + labelled) / 2, found - labelled)
    agreed = agreement(found - labelled)
    axes.axhline(0, color=FAINT, lw=0.6)
    axes.axhline(agreed.bias, color=INK, lw=1.1)
    for limit in agreed.limits or ():
        axes.axhline(limit, color=INK, lw=0.9, ls="--")
    reach = max(1, *np.abs(axes.get_ylim()))
    axes.set_ylim(-1.05 * reach, 1.05 * reach)
    return axes


def errors_by_image(first: np.ndarray, second: np.ndarray) -> Axes:
    axes = new_plot("errors of the first", "errors of the second")
    _dots(axes, first, second)
    return _square(axes)


def calibration(bins: Sequence[Bin]) -> Axes:
    axes = new_plot("score", "share that is right")
    counts, scores, right = np.array([(part.detections, part.score, part.right) for part in bins]).T
    axes.plot([0, 1], [0, 1], color=FAINT, lw=0.8)
    axes.plot(scores, right, color=ACCENT, lw=1)
    axes.scatter(scores, right, 8 + 140 * counts / counts.max(), ACCENT, edgecolors="white", zorder=3, clip_on=False)
    axes.set(xlim=_SHARE, ylim=_SHARE)
    return axes


def training(curves: Sequence[Sequence[CurvePoint]]) -> Axes:
    axes = new_plot("step", "loss")
    for curve in curves:
        steps, loss, held_out = np.array([(point.step, point.loss, point.validation_loss) for point in curve], float).T
        axes.plot(steps, loss, ".-", color=FAINT, lw=1.1, ms=3, label="training")
        axes.plot(steps, held_out, ".-", color=ACCENT, lw=1.1, ms=3, label="validation")
    axes.legend(handles=axes.lines[:2], frameon=False)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return axes


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str = ACCENT) -> None:
    """Counts often fall on one spot, so a dot grows with the number that it stands for."""
    spots, repeats = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    axes.scatter(spots[:, 0], spots[:, 1], 14 * np.sqrt(repeats).clip(max=12), color=colour, alpha=0.7, linewidths=0)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _square(axes: Axes) -> Axes:
    """One range of counts on both axes, and the line on which they agree."""
    most = max(1, axes.get_xlim()[1], axes.get_ylim()[1])
    axes.axline((0, 0), slope=1, color=FAINT, lw=0.8, zorder=0)
    axes.set(xlim=(-0.04 * most, most), ylim=(-0.04 * most, most))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return axes
