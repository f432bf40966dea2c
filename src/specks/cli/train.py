"""`specks train`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import specks
from specks.cli.terminal import TerminalProgress, say, show, show_table
from specks.core.progress import Progress
from specks.labels.options import LabelOptions
from specks.training.settings import About, Overrides, Start

if TYPE_CHECKING:
    from specks.inference.card import Card


def run(
    data: list[Path],
    /,
    *,
    out: Path,
    minutes: float | None = None,
    steps: int | None = None,
    arch: str | None = None,
    recipe: Literal["planner", "paper"] = "planner",
    from_model: Annotated[str | None, Parameter(name="--from")] = None,
    resume: bool = False,
    seed: int | None = None,
    device: Literal["cpu", "cuda", "mps"] | None = None,
    overwrite: bool = False,
    overrides: Annotated[Overrides, Parameter(name="*", group="The plan")] = Overrides(),
    start: Annotated[Start, Parameter(name="*", group="The pretrained trunk")] = Start(),
    about: Annotated[About, Parameter(name="*", group="Stored with the model")] = About(),
    labels: Annotated[LabelOptions, Parameter(name="*", group="Reading labels")] = LabelOptions(),
) -> None:
    """Train a model on labelled images.

    Args:
        data: Folders of labelled images, or their label files.
        out: The model's folder.
        minutes: How long the whole command may take. The default is 5.
        steps: Train for this many steps instead. On a CPU, the same seed then gives the same model.
        arch: lite (the default), yolov5s, yolo-ga, dp-yolo, ecnn or sperm-head.
        recipe: Train as the planner chooses, or as the architecture's paper did.
        from_model: Go on from this model. The classes may differ.
        resume: Go on with a run to --out that was killed.
        seed: For the split, the first weights and the crops. The default is 0.
        device: The default is a GPU, where there is one.
        overwrite: Replace the model, or the unfinished run, at --out.
    """
    leads = os.environ.get("RANK", "0") == "0"  # under torchrun, one process speaks
    with TerminalProgress() as progress:
        model = specks.train(
            data,
            out,
            arch=arch,
            recipe=recipe,
            minutes=minutes,
            steps=steps,
            from_model=from_model,
            resume=resume,
            seed=seed,
            device=device,
            overwrite=overwrite,
            labels=labels,
            overrides=overrides,
            start=start,
            about=about,
            progress=progress if leads else Progress(),
        )
    if leads:
        _show(model.card)
        say(f"Wrote {out}. Next: specks predict {out} IMAGES --out RESULTS")


def _show(card: "Card") -> None:
    show_table(
        ["Class", "Threshold", "Validation objects", "False a field", "False an empty field"],
        [
            [
                name,
                f"{t.score:.2f}{' (pooled)' * t.pooled}",
                t.validation_objects,
                t.false_per_field,
                t.false_per_empty_field,
            ]
            for name, t in card.thresholds.items()
        ],
    )
    if card.validation is None or card.validation.ap50 is None:
        say("Warning: val holds no objects, so the model is unchecked. Label more images.")
    else:
        show(f"Validation: AP50 {card.validation.ap50:.3f}, AP {card.validation.ap:.3f}, F1 {card.validation.f1:.3f}")
