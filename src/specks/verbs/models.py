"""List the bundled models."""

from specks.inference.model import BUNDLED, Model, bundled_names, open_model


def models() -> list[Model]:
    return [open_model(BUNDLED / name) for name in bundled_names()]
