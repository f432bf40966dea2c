"""`specks evaluate`"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import specks
from specks.cli.terminal import TerminalProgress, say, show, show_json, show_table
from specks.core.errors import SpecksError
from specks.labels.options import LabelOptions
from specks.training.settings import Overrides, Start

if TYPE_CHECKING:
    from specks.evaluation.results import Comparison, Evaluation


@dataclass(frozen=True)
class Folds:
    folds: int | None = None
    """Cross-validate: train this many models, and score each image with the one that did not see it."""
    minutes: float | None = None
    """For each fold. The default is 5."""
    steps: int | None = None
    """Train each fold for this many steps instead."""
    seed: int = 0
    """For the folds and for training."""
    recipe: Literal["planner", "paper"] = "planner"
    """Train as the planner chooses, or as the architecture's paper did."""
    from_model: Annotated[str | None, Parameter(name="--from")] = None
    """Start each fold from this model."""
    device: Literal["cpu", "cuda", "mps"] | None = None
    """The default is a GPU, where there is one."""
    set: tuple[str, ...] = ()
    """KEY=VALUE for a part of the plan, as in 'specks train'. May be repeated."""


def run(
    model: str,
    data: list[Path],
    /,
    *,
    split: str | None = None,
    json: bool = False,
    out: Path | None = None,
    against: str | None = None,
    min_score: float | None = None,
    scale: float = 1.0,
    runtime: Literal["onnx", "openvino", "openvino-int8"] | None = None,
    overwrite: bool = False,
    folds: Annotated[Folds, Parameter(name="*", group="Cross-validation")] = Folds(),
    start: Annotated[Start, Parameter(name="*", group="Cross-validation")] = Start(),
    labels: Annotated[LabelOptions, Parameter(name="*", group="Reading labels")] = LabelOptions(),
) -> int:
    """Score a model against labels.

    Args:
        model: A model's folder or bundled name. Or other labels for the same images. With --folds, an architecture
            such as lite, or a model with a classifier.
        data: A folder of labelled images, or its label file.
        split: train, val, test or all. The default is test, or val where there is no test.
        json: Print every figure, and the count of each image, as JSON.
        out: A folder for the page and the JSON.
        against: A second model or set of labels, to compare with the first in a paired test.
        min_score: Use this in place of every stored threshold.
        scale: Resize the images by this as well.
        runtime: What runs a detector. The default is the one that 'specks predict' takes.
        overwrite: Replace the evaluation at --out.
    """
    from specks.evaluation.results import Comparison

    with TerminalProgress() as progress:
        shared = {
            "split": split,
            "out": out,
            "min_score": min_score,
            "overwrite": overwrite,
            "labels": labels,
            "progress": progress,
        }
        if folds.folds is not None:
            if against or runtime or scale != 1:
                raise SpecksError("--folds takes no --against, --runtime or --scale. Leave them out.")
            result = specks.cross_validate(model, data, start=start, **_training(folds), **shared)
        elif (folds, start) != (Folds(), Start()):
            raise SpecksError("The options for training apply only to a cross-validation. Add --folds 5, or drop them.")
        elif against is not None:
            result = specks.compare(model, against, data, scale=scale, runtime=runtime, **shared)
        else:
            result = specks.evaluate(model, data, scale=scale, runtime=runtime, **shared)
    if json:
        show_json(result.to_json())
    elif isinstance(result, Comparison):
        _show_comparison(result)
    else:
        _show_evaluation(result)
    for warning in result.warnings:
        say(f"Warning: {warning}")
    for reason in result.failed.values():
        say(f"Failed: {reason}")
    if out is not None:
        say(f"Wrote {out}.")
    return 1 if result.failed else 0


def _training(folds: Folds) -> dict[str, Any]:
    return {name: value for name, value in vars(folds).items() if name != "set"} | {
        "overrides": Overrides(set=folds.set)
    }


def _show_evaluation(result: "Evaluation") -> None:
    from specks.evaluation.results import SECTION_TITLES, SECTIONS

    show(f"{result.model} on {_images(result)}")
    if result.boxes:
        _show_boxes(result, result.boxes.ranked)
    for one in result.section_figures():
        show(f"{SECTIONS[one['kind']]}: {one['objects']} objects of {one['data']}")
        titles = {name: title for name, title in SECTION_TITLES.items() if one.get(name) is not None}
        show_table(
            ["Figure", "Value", "95% interval", *(f"Fold {number + 1}" for number in range(len(one["folds"])))],
            [[t, one[n], _span(one["intervals"][n]), *(fold[n] for fold in one["folds"])] for n, t in titles.items()],
        )
        if one["kind"] == "classes":
            rows = [[name, *row] for name, row in zip(one["classes"], one["confusion"], strict=True)]
            show_table(["Labelled as", *one["classes"], "unclassified"], rows)
    show(result.resampled)


def _show_boxes(result: "Evaluation", ranked: bool) -> None:
    from specks.evaluation.results import TITLES

    names = [*(["ap", "ap50", "ap75"] if ranked else []), "precision", "recall", "f1", "count_error", "count_bias"]
    folds = [(fold.model, fold.overall) for fold in result.folds]
    show_table(
        ["Class", "Labelled", "Found", *(TITLES[name] for name in names)],
        [
            [title, scores.objects, scores.found, *(getattr(scores, name) for name in names)]
            for title, scores in [*result.classes.items(), ("all", result.overall), *folds]
        ],
    )
    figures = result.figures()
    rows = [[title, figures[name], _span(result.intervals.get(name))] for name, title in TITLES.items()]
    rows += [[f"AP {size}", figures[f"ap_{size}"], None] for size in ("small", "medium", "large")]
    rows += [["Calibration error", result.calibration_error, None]]
    show_table(["All classes", "Value", "95% interval"], [row for row in rows if row[1] is not None])


def _show_comparison(result: "Comparison") -> None:
    from specks.evaluation.results import SECTION_TITLES, SECTIONS, TITLES

    show(f"{result.first.model} against {result.second.model} on {_images(result.first)}")
    tables = [("All classes", TITLES, result.overall)] if result.overall else []
    tables += [(f"{SECTIONS[kind]}: {data}", SECTION_TITLES, one) for (data, kind), one in result.sections.items()]
    for heading, titles, differences in tables:
        figures = [(title, differences[name]) for name, title in titles.items() if name in differences]
        show_table(
            [heading, result.first.model, result.second.model, "Difference", "95% interval", "p"],
            [[title, d.first, d.second, d.difference, _span(d.interval), d.p] for title, d in figures],
        )
    show(result.first.resampled)


def _images(result: "Evaluation") -> str:
    return f"{len(result.samples)} images" + ("" if result.split == "all" else f" of {result.split}")


def _span(ends: tuple[float, float] | None) -> str | None:
    return ends and f"{ends[0]:z.3f} to {ends[1]:z.3f}"
