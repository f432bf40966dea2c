"""Find, outline, classify and count small things in biomedical images.

Each command of the terminal is the function of the same name here. Names load on first use, so importing is instant.
"""

from importlib import import_module
from typing import Any

from specks.core.version import __version__

_HOMES = {
    "convert": "specks.verbs.convert",
    "demo": "specks.verbs.demo",
    "evaluate": "specks.verbs.evaluate",
    "inspect": "specks.verbs.inspect",
    "models": "specks.verbs.models",
    "predict": "specks.verbs.predict",
    "train": "specks.verbs.train",
    "Counter": "specks.verbs.counter",
    "LabelOptions": "specks.labels.options",
    "Overrides": "specks.training.settings",
    "SpecksError": "specks.core.errors",
}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'specks' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
