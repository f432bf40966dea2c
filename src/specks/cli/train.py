"""`specks train`"""

import os
from typing import TYPE_CHECKING, Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show, show_table
from specks.core.progress import Progress

if TYPE_CHECKING:
    from specks.metrics.thresholds import Threshold
    from specks.model.card import Card


@command(specks.train)
def run(**options: Any) -> None:
    is_main, out = os.environ.get("RANK", "0") == "0", options["out"]  # under torchrun, one process speaks
    with TerminalProgress() as progress:
        model = specks.train(**options, progress=progress if is_main else Progress())
    if is_main:
        if model.card.validation or not (model.card.renames or options["examples"]):
            _show(model.card)
        inputs = "IMAGES" if model.card.detects else "CROPS --centred"
        say(f"Wrote {out}. Next: specks predict {out} {inputs} --out RESULTS")


def _show(card: "Card") -> None:
    if card.errors is None:
        say(
            "The model is not validated: no image was held out. Label ten images or more, of several specimens that "
            "are new to any --from model, or give a val split."
        )
        return
    rows = [(name, card.thresholds[name], card.errors.of([label])) for label, name in enumerate(card.classes)]
    show_table(
        ["Class", "Labelled", "Found", "Recall", "Threshold", "False per field", "False per empty field"],
        [
            [name, e.labelled, e.found, e.recall, _threshold(t), t.false_per_field, t.false_per_empty_field]
            for name, t, e in rows
        ],
    )
    if missed := [name for name, _, errors in rows if not errors.hits]:
        say(f"Warning: validation found no {', '.join(missed)}, so such counts are unchecked. Label more of them.")
    if card.validation and card.validation.ap50 is not None:
        show(f"Validation: AP50 {card.validation.ap50:.3f}, AP {card.validation.ap:.3f}, F1 {card.validation.f1:.3f}")


def _threshold(threshold: "Threshold") -> str:
    return f"{threshold.score:.2f} (pooled)" if threshold.pooled else f"{threshold.score:.2f}"
