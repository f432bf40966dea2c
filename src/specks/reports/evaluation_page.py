"""The files that `evaluate --out` writes: a page, and the same figures as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from specks.core.errors import SpecksError
from specks.evaluation.results import TITLES, WORST, Comparison, Evaluation
from specks.metrics.calibration import LOWEST_JUDGED, reliability
from specks.metrics.confusion import BACKGROUND, Case, confusion_matrix, worst
from specks.metrics.trial import Trial
from specks.reports import evaluation_plots as plots
from specks.reports.page import write_page
from specks.reports.palette import class_colour
from specks.reports.pictures import EmbeddedImage, Overlay, crop, overlay
from specks.reports.plots import embed_plot, page_style

PAGE, FIGURES = "report.html", "evaluation.json"
WORST_IMAGES = 4
MOST_ROWS = 500


def write_evaluation(folder: Path, result: Evaluation | Comparison) -> None:
    (folder / FIGURES).write_text(json.dumps(result.to_json(), indent=1, allow_nan=False), encoding="utf-8")
    if isinstance(result, Evaluation):
        _evaluation_page(folder / PAGE, result)
    else:
        _comparison_page(folder / PAGE, result)
        _evaluation_page(folder / "first.html", result.first)
        _evaluation_page(folder / "second.html", result.second)


def _evaluation_page(path: Path, evaluation: Evaluation) -> None:
    trial, errors = evaluation.trial, _errors(evaluation.trial)
    galleries = worst(trial.cases, WORST)
    hardest = [index for index in np.argsort(-errors, kind="stable")[:WORST_IMAGES].tolist() if errors[index]]
    crops, overlays = _pictures(evaluation, (case for cases in galleries.values() for case in cases), hardest)
    with page_style():
        drawn = _embedded(_plots(evaluation))
    write_page(
        path,
        "evaluation.html",
        title=evaluation.model,
        evaluation=evaluation,
        classes=trial.classes,
        rows=[evaluation.figures(index) for index in range(len(trial.classes) + 1)],
        plots=drawn,
        lowest_judged=LOWEST_JUDGED,
        confusion=confusion_matrix(trial.cases, len(trial.classes)).tolist(),
        galleries={kind: [(case, crops[case]) for case in cases if case in crops] for kind, cases in galleries.items()},
        overlays=[(index, overlays[index]) for index in hardest if index in overlays],
        errors=errors.tolist(),
        listed=np.argsort(-errors, kind="stable")[:MOST_ROWS].tolist(),
    )


def _comparison_page(path: Path, comparison: Comparison) -> None:
    trials = comparison.first.trial, comparison.second.trial
    with page_style():
        figures = {"errors": plots.errors_by_image(*map(_errors, trials))}
        if "ap" in comparison.overall:
            bold = {class_colour(colour): trial.frocs[-1] for colour, trial in zip(plots.PAIR, trials, strict=True)}
            figures |= {"precision_recall": plots.mean_precision_recall(trials), "froc": plots.froc((), bold)}
        drawn = _embedded(figures)
    title = f"{comparison.first.model} against {comparison.second.model}"
    values = {"comparison": comparison, "titles": TITLES, "plots": drawn, "pair": plots.PAIR}
    write_page(path, "evaluation_comparison.html", title=title, notice=None, **values)


def _plots(evaluation: Evaluation) -> dict[str, Axes]:
    trial = evaluation.trial
    labelled, found = trial.counts
    figures = {
        "scatter": plots.counts(labelled[:, :-1], found[:, :-1]),
        "counts": plots.bland_altman(labelled[:, -1], found[:, -1]),
    }
    if 1 < trial.group_count < len(trial.samples):
        figures["group_counts"] = plots.bland_altman(*(counts[:, -1] for counts in trial.group_counts))
    if evaluation.overall.ap is not None:
        figures["precision_recall"] = plots.precision_recall(trial)
        figures["froc"] = plots.froc(trial.frocs[:-1] if len(trial.classes) > 1 else (), {plots.INK: trial.frocs[-1]})
    if evaluation.calibration_error is not None:
        figures["calibration"] = plots.calibration(reliability(trial.matches))
    if curves := [part.curve for part in evaluation.folds or [evaluation] if part.curve]:
        figures["training"] = plots.training(curves)
    return figures


def _embedded(figures: dict[str, Axes]) -> dict[str, EmbeddedImage]:
    return {name: embed_plot(axes) for name, axes in figures.items()}


def _errors(trial: Trial) -> np.ndarray:
    """The misses, false alarms and wrong classes of each image."""
    images = np.array([case.image for case in trial.cases if case.labelled != case.found], int)
    return np.bincount(images, minlength=len(trial.samples))


def _pictures(
    evaluation: Evaluation, cases: Iterable[Case], whole: list[int]
) -> tuple[dict[Case, Overlay], dict[int, Overlay]]:
    """A crop for each case and an overlay for each image of `whole`, opening each image once."""
    trial = evaluation.trial
    wanted: dict[int, list[Case]] = defaultdict(list, {index: [] for index in whole})
    for case in cases:
        wanted[case.image].append(case)
    crops, overlays = {}, {}
    for index, own in wanted.items():
        sample, found = trial.samples[index], trial.found[index]
        size = sample.width, sample.height
        # Two sets of labels are scored without their pixels, which may turn out to be damaged only here.
        with suppress(SpecksError), evaluation.reader.view_sample(sample) as view:
            for case in own:
                objects, row = (found, case.pair[1]) if case.labelled == BACKGROUND else (sample.objects, case.pair[0])
                crops[case] = crop(view, size, case.box, objects.classes[row], outline=objects.outlines[row])
            if index in whole:
                counted = found[found.scores >= trial.thresholds[index, found.classes]]
                overlays[index] = overlay(view, size, counted, ignore=sample.objects.boxes)
    return crops, overlays
