"""`specks evaluate`"""

import inspect
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show, show_json, show_table
from specks.core.errors import SpecksError
from specks.training.settings import Overrides

if TYPE_CHECKING:
    from specks.evaluation.results import Comparison, Evaluation


MOST_SPECIMENS = 30
_TRAINING = ("minutes", "steps", "seed", "recipe", "from_model", "device", "start")


@command(specks.evaluate, specks.cross_validate, without=("arch", "overrides"))
def run(
    *,
    json: bool = False,
    against: str | None = None,
    folds: int | None = None,
    set: tuple[str, ...] = (),
    **options: Any,
) -> int:
    """Evaluate, compare or cross-validate.

    Args:
        model: A model's folder or bundled name. Or other labels for the same images. With --folds, an architecture
            such as lite, or a sperm model.
        json: Print every figure, and the count of each image, as JSON.
        against: A second model or set of labels, to compare with the first in a paired test.
        set: KEY=VALUE for a part of each fold's plan, as in 'specks train'. May be repeated.
    """
    from specks.evaluation.results import Comparison

    model, out, training = options.pop("model"), options["out"], {name: options.pop(name) for name in _TRAINING}
    defaults = inspect.signature(specks.cross_validate).parameters
    with TerminalProgress() as progress:
        if folds is not None:
            if against or options.pop("runtime") or options.pop("scale"):
                raise SpecksError("--folds takes no --against, --runtime or --scale. Leave them out.")
            training |= {"folds": folds, "overrides": Overrides(set=set)}
            result = specks.cross_validate(model, **options, **training, progress=progress)
        elif set or any(value != defaults[name].default for name, value in training.items()):
            raise SpecksError("The options for training apply only to a cross-validation. Add --folds 5, or drop them.")
        elif against is not None:
            result = specks.compare(model, against, **options, progress=progress)
        else:
            result = specks.evaluate(model, **options, progress=progress)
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


def _show_evaluation(result: "Evaluation") -> None:
    from specks.evaluation.results import SECTION_TITLES, SECTIONS

    show(f"{result.model} on {_images(result)}")
    if result.boxes:
        _show_boxes(result)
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
    show(f"{result.novelty} {result.resampled}".strip())


def _show_boxes(result: "Evaluation") -> None:
    from specks.evaluation.results import TITLES

    figures, classes = result.figures(), result.classes
    names = ["ap", "ap50", "ap75", "precision", "recall", "f1", "count_error", "count_bias"]
    names = [name for name in names if figures[name] is not None or not name.startswith("ap")]
    folds = [(fold.model, fold.overall) for fold in result.folds]
    show_table(
        ["Class", "Labelled", "Found", *(TITLES[name] for name in names)],
        [
            [title, scores.objects, scores.found, *(getattr(scores, name) for name in names)]
            for title, scores in [*classes.items(), ("all", result.overall), *folds]
        ],
    )
    if len(classes) > 1:
        naming, each = ("any_class_recall", "named_right"), map(result.figures, range(len(classes)))
        show_table(
            ["Class", *(TITLES[name] for name in naming)],
            [[title, *(own[name] for name in naming)] for title, own in zip(classes, each, strict=True)],
        )
    rows = [[title, figures[name], _span(result.intervals.get(name))] for name, title in TITLES.items()]
    rows += [[f"AP {size}", figures[f"ap_{size}"], None] for size in ("small", "medium", "large")]
    rows += [["Count error by specimen, as a share", result.specimen_count_error, None]]
    rows += [["Calibration error", result.calibration_error, None]]
    if worst := sorted(result.specimens, key=lambda one: -one.error)[:MOST_SPECIMENS]:
        title = "Specimen" if len(worst) == len(result.specimens) else f"The worst of {len(result.specimens)} specimens"
        show_table([title, "Images", "Labelled", "Found", "Count error"], [list(astuple(one)) for one in worst])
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
