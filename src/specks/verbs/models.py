"""List the bundled models."""

from specks.inference.model import BUNDLED, Model, bundled_names, open_model


def models() -> list[Model]:
    """List the bundled models.

    Returns:
        Each model, with its `name` and a `card` that gives its classes, credit and licence.

    Example:
        >>> [model.name for model in specks.models()]
    """
    return [open_model(BUNDLED / name) for name in bundled_names()]
