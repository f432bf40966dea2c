"""`specks train`"""

import os
from typing import TYPE_CHECKING, Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show, show_table
from specks.core.progress import Progress

if TYPE_CHECKING:
    from specks.inference.card import Card


@command(specks.train)
def run(**options: Any) -> None:
    is_main, out = os.environ.get("RANK", "0") == "0", options["out"]  # under torchrun, one process speaks
    with TerminalProgress() as progress:
        model = specks.train(**options, progress=progress if is_main else Progress())
    if is_main:
        if model.card.validation or not model.card.renames:
            _show(model.card)
        inputs = "IMAGES" if model.card.detects else "CROPS --centred"
        say(f"Wrote {out}. Next: specks predict {out} {inputs} --out RESULTS")


def _show(card: "Card") -> None:
    show_table(
        ["Class", "Threshold", "Validation objects", "False per field", "False per empty field"],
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
