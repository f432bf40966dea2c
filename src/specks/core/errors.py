"""Errors that a user can act on."""

from importlib.util import find_spec


class SpecksError(Exception):
    """A fault in the input or the request. The message gives the file, the cause and the remedy."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Stop with the name of the extra to install when one of `modules` is missing."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise SpecksError(
            f"{purpose} needs the '{extra}' extra ({', '.join(missing)} not installed). "
            f'In the specks checkout, run: pip install ".[{extra}]"'
        )


def require_training(purpose: str, *more: str) -> None:
    require_extra("train", purpose, "torch", "timm", "safetensors", *more)
