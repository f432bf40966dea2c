"""What a prediction run has to say of itself: its warnings, and the facts at the foot of its page."""

from specks.inference.card import Card
from specks.inference.results import RunRecord
from specks.reports.page import counted


def run_warnings(card: Card, flagged: int, findings: int | None) -> list[str]:
    """`card` is the detector's. `findings` is None where no input was a volume."""
    warnings = []
    if flagged:
        warnings.append(
            f"{flagged} {'image is' if flagged == 1 else 'images are'} blank, out of focus or unlike those of "
            "training: see the flags in images.csv. Do not read a low count there as a negative."
        )
    if unseen := [name for name in card.classes if name not in card.object_sizes]:
        warnings.append(f"The model was shown no {', '.join(unseen)} in training, so it cannot count any.")
    if findings is not None:
        warnings.append(
            f"Counts are of boxes, slice by slice. They make {counted(findings, 'finding')}: see findings.csv."
        )
    return warnings


def run_facts(run: RunRecord) -> dict[str, str]:
    card, reader = run.model, run.reader
    facts = {
        "Model": f"{run.model_name} ({card.arch})",
        "Training data": card.credit,
        "Thresholds": "stored in the model" if run.min_score is None else "set by --min-score",
        "False alarms in validation": f"{card.validation.false_per_image:.2f} an image at the stored thresholds"
        if card.validation
        else "",
        "Pixel size": f"{reader.pixel_size:g} um, as given" if reader.pixel_size else "",
        "Scale factor": f"{run.scale:g}" if run.scale != 1 else "",
        "Bit depth": f"{reader.depth}, for 16-bit files that state none" if reader.depth else "",
        "Runtime": run.runtime,
        "Made": run.created,
    }
    return {name: value for name, value in facts.items() if value}
