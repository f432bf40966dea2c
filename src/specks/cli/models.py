"""`specks models`"""

import specks
from specks.cli.terminal import show


def run() -> None:
    """List the bundled models."""
    for model in specks.models():
        card = model.card
        show(f"{model.name}: {card.description}")
        show(f"  Network  {card.arch}, {card.parameters:,} parameters")
        show(f"  Classes  {', '.join(card.classes)}")
        show(f"  Data     {card.credit}")
        show(f"  Licence  {card.licence}")
