"""The label statistics and the correlogram of the YOLO-GA paper."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.palette import class_colour
from specks.reports.page import MOST_CLASSES
from specks.reports.pictures import EmbeddedImage
from specks.reports.plots import ACCENT, DENSITY, embed_plot, new_plot, page_style

BINS = 36
OUTLINED_BOXES = 400
MEASURES = ("centre x", "centre y", "width", "height")


def label_plots(samples: Sequence[Sample]) -> tuple[dict[str, EmbeddedImage], EmbeddedImage]:
    """Return small plots by caption, and the correlogram. `samples` must hold an object."""
    objects = Objects.join([sample.objects for sample in samples])
    counts = np.array([len(sample.objects) for sample in samples])
    frames = np.repeat([(sample.width, sample.height) for sample in samples], counts, 0)
    extents = geometry.extents(objects.boxes).clip(0.5)
    shares = np.hstack([geometry.centres(objects.boxes) / frames, extents / frames])
    with page_style():
        sizes, ratios = np.sqrt(extents.prod(1)), extents[:, 0] / extents[:, 1]
        plots = {
            "Size: the side of a square of the box's area": _by_class(sizes, objects.classes, "size (px)"),
            "Aspect ratio": _by_class(ratios, objects.classes, "width / height"),
            "Objects in each labelled image": _per_image(counts),
            f"Up to {OUTLINED_BOXES} random boxes on one centre": _shapes(extents, objects.classes),
            "Where the centres lie, as shares of the image": _density(shares, 0, 1, new_plot("x", "y")),
            "Width and height, as shares of the image": _density(shares, 2, 3, new_plot("width", "height")),
        }
        return {caption: embed_plot(axes) for caption, axes in plots.items()}, embed_plot(_correlogram(shares))


def _by_class(values: np.ndarray, classes: np.ndarray, label: str) -> Axes:
    axes = new_plot(label, "objects")
    edges = np.geomspace(values.min() / 1.1, values.max() * 1.1, BINS + 1)
    commonest = np.argsort(-np.bincount(classes), kind="stable")[:MOST_CLASSES]
    axes.hist(values, edges.tolist(), histtype="stepfilled", color="#c3cbd3")
    stacks, colours = [values[classes == index] for index in commonest], list(map(class_colour, commonest))
    axes.hist(stacks, edges.tolist(), histtype="stepfilled", stacked=True, color=colours)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if edges[-1] < 300 * edges[0] else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.locator_params("y", integer=True)
    return axes


def _per_image(counts: np.ndarray) -> Axes:
    axes = new_plot("objects", "images")
    step = counts.max() // BINS + 1
    axes.hist(counts, (np.arange(0, counts.max() + step + 1, step) - 0.5).tolist(), color=ACCENT, rwidth=0.85)
    axes.locator_params(integer=True)
    return axes


def _shapes(extents: np.ndarray, classes: np.ndarray) -> Axes:
    axes = new_plot("x (px)", "y (px)")
    chosen = np.random.default_rng(0).permutation(len(extents))[:OUTLINED_BOXES]
    corners = extents[chosen, None] * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    colours = [class_colour(index) for index in classes[chosen]]
    axes.add_collection(PolyCollection(list(corners), facecolors="none", edgecolors=colours, linewidths=0.5, alpha=0.6))
    axes.autoscale()
    axes.set_aspect("equal", adjustable="datalim")
    return axes


def _span(shares: np.ndarray, column: int) -> tuple[float, float]:
    return 0, 1 if column < 2 else 1.03 * shares[:, column].max()


def _density(shares: np.ndarray, x: int, y: int, axes: Axes) -> Axes:
    spans = [_span(shares, x), _span(shares, y)]
    axes.hist2d(shares[:, x], shares[:, y], BINS, range=spans, cmin=1, cmap=DENSITY, norm=PowerNorm(0.6, 0))
    if y == 1:
        axes.invert_yaxis()  # As in the image.
    return axes


def _correlogram(shares: np.ndarray) -> Axes:
    """Plot histograms on the diagonal, joint densities below it and Pearson's r above it."""
    grid = Figure((8, 6.8)).subplots(4, 4)
    for (row, column), axes in np.ndenumerate(grid):
        if column > row:
            varies = min(np.ptp(shares[:, row]), np.ptp(shares[:, column])) > 1e-9
            text = f"r = {np.corrcoef(shares[:, row], shares[:, column])[0, 1]:z.2f}" if varies else "no spread"
            axes.text(0.5, 0.5, text, ha="center", va="center", size=12, color=ACCENT)
            axes.set_axis_off()
            continue
        if column < row:
            _density(shares, column, row, axes)
        else:
            axes.stairs(*np.histogram(shares[:, row], BINS, _span(shares, row)), fill=True, color=ACCENT)
            axes.set(yticks=[], xlim=_span(shares, row))
        axes.set(xlabel=MEASURES[column], ylabel=MEASURES[row])
        axes.locator_params("x", nbins=4)
        axes.label_outer()
    return grid[0, 0]
