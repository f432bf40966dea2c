"""The tables of `specks evaluate` for a sperm-head model."""

from typing import TYPE_CHECKING

from specks.cli import terminal
from specks.cli.terminal import show_table

if TYPE_CHECKING:
    from specks.verbs.heads_evaluate import HeadsEvaluation, SetScores


def show(result: "HeadsEvaluation") -> None:
    for scores in result.sets:
        terminal.show(
            f"{result.model} on {scores.data}, {scores.split}: {scores.heads} heads in {scores.images} images"
        )
        if f := scores.finding:
            show_table(
                ["Labelled", "Found", "AP", "AP50", "Precision", "Recall", "Count error"],
                [[f.objects, f.found, f.ap, f.ap50, f.precision, f.recall, f.count_error]],
                text_columns=0,
            )
        if o := scores.outlines:
            show_table(
                ["Outlined", "Dice", "Hausdorff px", "Box IoU", "Angle error deg", "With acrosome", "Polarity"],
                [[o.heads, o.dice, o.hausdorff_px, o.box_iou, o.angle_error_deg, o.polarity_heads, o.polarity]],
                text_columns=0,
            )
        _show_classes(scores)


def _show_classes(scores: "SetScores") -> None:
    if not scores.classes:
        return
    tests = {
        f"In {len(scores.folds)} folds" if scores.folds else "As they lie": scores.classes.scores,
        "Turned and shifted 20 times": scores.turned and scores.turned.scores,
        "Normal against abnormal": scores.normal,
    }
    show_table(
        ["Classes", "Heads", "Right", "Accuracy", "Precision", "Recall", "F1", "Specificity"],
        [
            [t, s.count, s.correct, s.accuracy, s.precision, s.recall, s.f1, s.specificity]
            for t, s in tests.items()
            if s
        ],
    )
    classes, confusion = scores.classes.classes, scores.classes.scores.confusion
    show_table(
        ["Labelled as", *classes, "unclassified"], [[name, *row] for name, row in zip(classes, confusion, strict=True)]
    )
    if scores.folds:
        terminal.show(f"Accuracy by fold: {', '.join(f'{accuracy:.3f}' for accuracy in scores.folds)}")
