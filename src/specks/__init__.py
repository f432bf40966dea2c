"""Find, outline, classify and count small things in biomedical images.

Each command of the terminal is the function of the same name here. Names load on first use, so importing is instant.
"""

from importlib import import_module
from typing import Any

from specks.core.version import __version__

_HOMES = {
    "compare": "specks.verbs.evaluate",
    "convert": "specks.verbs.convert",
    "cross_validate": "specks.verbs.cross_validate",
    "demo": "specks.verbs.demo",
    "evaluate": "specks.verbs.evaluate",
    "explain": "specks.verbs.explain",
    "inspect": "specks.verbs.inspect",
    "models": "specks.verbs.models",
    "open_model": "specks.inference.loaded",
    "open_results": "specks.results.folder",
    "predict": "specks.verbs.predict",
    "report": "specks.verbs.report",
    "review": "specks.verbs.review",
    "spot_check": "specks.verbs.spot_check",
    "train": "specks.verbs.train",
    "About": "specks.training.settings",
    "LabelOptions": "specks.labels.options",
    "Overrides": "specks.training.settings",
    "Progress": "specks.core.progress",
    "SpecksError": "specks.core.errors",
    "Start": "specks.training.settings",
}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'specks' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
