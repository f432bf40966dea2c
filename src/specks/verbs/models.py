"""List the bundled models."""

from specks.inference.loaded import LoadedModel, open_model
from specks.model.folder import BUNDLED, bundled_names


def models() -> list[LoadedModel]:
    """List the bundled models.

    Returns:
        Each model, with its `name` and a `card` that gives its classes, credit and licence.

    Example:
        >>> [model.name for model in specks.models()]
    """
    return [open_model(BUNDLED / name) for name in bundled_names()]
