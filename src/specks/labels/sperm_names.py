"""Recognise the names of sperm classes and parts, however a lab spells them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from specks.core.objects import UNCLASSIFIED
from specks.labels.names import folded

HEAD = "head"
NOT_A_HEAD = "non-sperm"
OTHER_ABNORMAL = "other_abnormal"
"""The class of a head that the classifier takes for normal, and that fails a measured criterion."""

_FILLERS = {"sperm", "sperms", "spermatozoon", "spermatozoa", "head", "heads"}
_NOT_HEADS = {"non", "not", "no", "nonsperm", "debris", "artefact", "artifact", "background"}
_UNSAID = {"", "nucleus", "acrosome", UNCLASSIFIED}
_OTHER_PARTS = {"vacuole", "midpiece", "mid piece", "neck", "tail", "flagellum"}


def key(name: str) -> str:
    """Normalise a class name: `01_Normal`, `Normal_Sperm` and `normal head` are all `normal`."""
    words = re.findall(r"[^\W_]+", re.sub(r"^\d+[\W_]+(?=[^\W\d_])", "", folded(name)))
    return " ".join(word for word in words if word not in _FILLERS) if words else name


def is_other_part(name: str) -> bool:
    return key(name) in _OTHER_PARTS


def is_not_a_head(name: str | None) -> bool:
    return name is not None and key(name) in _NOT_HEADS


def says_class(name: str) -> bool:
    return key(name) not in _UNSAID


def classes_of(sets: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Merge several sets' class names. `abnormal` is dropped where there are finer classes."""
    classes: list[str] = []
    for names in sets:
        earlier = {key(name) for name in classes}
        classes += [name for name in names if says_class(name) and not is_not_a_head(name) and key(name) not in earlier]
    keys = {key(name) for name in classes}
    if len(keys - {"normal", "abnormal"}) > 1:
        classes = [name for name in classes if key(name) != "abnormal"]
    return tuple(classes) or (HEAD,)


def predicted_classes(classes: Sequence[str]) -> tuple[str, ...]:
    """Return every class that a head can end in, given the classifier's."""
    demotes = allowed("normal", classes).any() and OTHER_ABNORMAL not in classes
    return (*classes, *([OTHER_ABNORMAL] if demotes else []), UNCLASSIFIED)


def allowed(name: str | None, classes: Sequence[str]) -> np.ndarray:
    """Return a mask of the outputs that agree with a label: the classes, then "not a head"."""
    if is_not_a_head(name):
        return np.array([False] * len(classes) + [True])
    if name is None:
        return np.array([True] * len(classes) + [False])
    fits = [other == name if name in classes else key(other) == key(name) for other in classes]
    if not any(fits) and key(name) == "abnormal":
        fits = [key(other) not in ("normal", "") for other in classes]
    return np.array([*fits, False])
