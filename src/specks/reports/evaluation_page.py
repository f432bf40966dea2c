"""The files that `evaluate --out` writes: a page, and the same figures as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.palette import class_colour
from specks.evaluation.results import SECTION_TITLES, SECTIONS, TITLES, Comparison, Evaluation
from specks.images import ImageReader
from specks.metrics.boxes import BoxMetrics
from specks.metrics.calibration import LOWEST_JUDGED, reliability
from specks.metrics.confusion import BACKGROUND, Case
from specks.metrics.matching import is_dot
from specks.reports import evaluation_plots as plots
from specks.reports.page import MOST_ROWS, write_page
from specks.reports.pictures import EmbeddedImage, Overlay, crop, overlay
from specks.reports.plots import embed_plot, page_style

PAGE, FIGURES = "report.html", "evaluation.json"
WORST_IMAGES = 4
_TITLES: dict[str, Any] = {"titles": TITLES, "kinds": SECTIONS, "section_titles": SECTION_TITLES}


def write_evaluation(folder: Path, result: Evaluation | Comparison) -> None:
    (folder / FIGURES).write_text(json.dumps(result.to_json(), indent=1, allow_nan=False), encoding="utf-8")
    if isinstance(result, Evaluation):
        _evaluation_page(folder / PAGE, result)
    else:
        _comparison_page(folder / PAGE, result)
        _evaluation_page(folder / "first.html", result.first)
        _evaluation_page(folder / "second.html", result.second)


def _evaluation_page(path: Path, evaluation: Evaluation) -> None:
    with page_style():
        values = _box_values(evaluation, evaluation.boxes) if evaluation.boxes else {}
    write_page(path, "evaluation.html", title=evaluation.model, evaluation=evaluation, **_TITLES, **values)


def _box_values(evaluation: Evaluation, boxes: BoxMetrics) -> dict[str, Any]:
    listed, galleries = np.argsort(-boxes.errors, kind="stable")[:MOST_ROWS].tolist(), evaluation.worst
    hardest = [index for index in listed[:WORST_IMAGES] if boxes.errors[index]]
    crops, overlays = _pictures(boxes, evaluation.reader, chain(*galleries.values()), hardest)
    return {
        "classes": boxes.classes,
        "rows": [evaluation.figures(index) for index in range(len(boxes.classes) + 1)],
        "plots": _embedded(_plots(evaluation, boxes)),
        "lowest_judged": LOWEST_JUDGED,
        "galleries": {kind: [(c, crops[c]) for c in cases if c in crops] for kind, cases in galleries.items()},
        "overlays": [(index, overlays[index]) for index in hardest if index in overlays],
        "errors": boxes.errors.tolist(),
        "listed": listed,
    }


def _comparison_page(path: Path, comparison: Comparison) -> None:
    both = [one.boxes for one in (comparison.first, comparison.second) if one.boxes]
    with page_style():
        figures = {"errors": plots.errors_by_image(*(boxes.errors for boxes in both))} if both else {}
        if "ap50" in comparison.overall:
            bold = {class_colour(colour): boxes.frocs[-1] for colour, boxes in zip(plots.PAIR, both, strict=True)}
            figures |= {"precision_recall": plots.mean_precision_recall(both), "froc": plots.froc((), bold)}
        drawn = _embedded(figures)
    title = f"{comparison.first.model} against {comparison.second.model}"
    values = {"comparison": comparison, "plots": drawn, "pair": plots.PAIR, **_TITLES}
    write_page(path, "evaluation_comparison.html", title=title, notice=None, **values)


def _plots(evaluation: Evaluation, boxes: BoxMetrics) -> dict[str, Axes]:
    labelled, found = boxes.counts
    figures = {
        "scatter": plots.counts(labelled[:, :-1], found[:, :-1]),
        "counts": plots.bland_altman(labelled[:, -1], found[:, -1]),
    }
    if 1 < boxes.group_count < len(boxes.samples):
        figures["group_counts"] = plots.bland_altman(*(counts[:, -1] for counts in boxes.group_counts))
    if evaluation.overall.ap50 is not None:
        figures["precision_recall"] = plots.precision_recall(boxes)
        figures["froc"] = plots.froc(boxes.frocs[:-1] if len(boxes.classes) > 1 else (), {plots.INK: boxes.frocs[-1]})
    if evaluation.calibration_error is not None:
        figures["calibration"] = plots.calibration(reliability(boxes.matches))
    if curves := [part.curve for part in evaluation.folds or [evaluation] if part.curve]:
        figures["training"] = plots.training(curves)
    return figures


def _embedded(figures: dict[str, Axes]) -> dict[str, EmbeddedImage]:
    return {name: embed_plot(axes) for name, axes in figures.items()}


def _visible(boxes: np.ndarray, size: tuple[int, int], parts: int) -> np.ndarray:
    """Replace each dot by a square, `parts` of which span the image."""
    return np.where(is_dot(boxes)[..., None], geometry.squares(boxes[..., :2], max(size) / parts), boxes)


def _pictures(
    boxes: BoxMetrics, reader: ImageReader, cases: Iterable[Case], whole: list[int]
) -> tuple[dict[Case, Overlay], dict[int, Overlay]]:
    """Draw a crop for each case and an overlay for each image of `whole`, opening each image once."""
    wanted: dict[int, list[Case]] = defaultdict(list, {index: [] for index in whole})
    for case in cases:
        wanted[case.image].append(case)
    crops, overlays = {}, {}
    for index, own in wanted.items():
        sample, found = boxes.samples[index], boxes.found[index]
        size = sample.width, sample.height
        # Two sets of labels are scored without their pixels, which may turn out to be damaged only here.
        with suppress(SpecksError), reader.view_sample(sample) as view:
            for case in own:
                objects, row = (found, case.pair[1]) if case.labelled == BACKGROUND else (sample.objects, case.pair[0])
                box = _visible(case.box, size, 20)
                crops[case] = crop(view, size, box, objects.classes[row], outline=objects.outlines[row])
            if index in whole:
                labels = _visible(sample.objects.boxes, size, 100)
                overlays[index] = overlay(view, size, boxes.counted(index), ignore=labels)
    return crops, overlays
