"""The objects in one image, labelled or found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

UNCLASSIFIED = "unclassified"
"""The class of an object that was found but not named. Where a model has it, it is the last."""
_UNKNOWN: dict[str, Any] = {
    "classes": 0,
    "scores": 1.0,
    "groups": -1,
    "directions": np.nan,
    "reasons": "",
    "outline_scores": np.nan,
    "intensities": np.nan,
    "size_classes": "",
    "ids": -1,
    "tracks": 0,
    "confirmed": False,
}
"""The value, and so the type, that each (N,) column has where it is not given."""


_NO_BOXES = np.zeros((0, 4))


@cache
def _empty() -> Any:
    """Return the one instance without objects. It is the default of many fields, and has no entry to change."""
    return Objects.of([])


def widened(table: np.ndarray, width: int) -> np.ndarray:
    """Return a table with columns of NaN added, up to `width`."""
    missing = width - table.shape[1]
    return np.hstack([table, np.full((len(table), missing), np.nan)]) if missing else table


@dataclass(frozen=True, eq=False)
class Objects:
    """Parallel arrays with one entry for each object. Build one with `Objects.of`."""

    boxes: np.ndarray
    """(N, 4) float64, in pixels of the full-size image as a viewer shows it."""
    classes: np.ndarray
    """(N,) int64 indices into the class names of the data set or model."""
    scores: np.ndarray
    """(N,) float64. Labels score 1."""
    outlines: np.ndarray
    """(N,) objects: a tuple of (K, 2) polygons, one for each piece. Empty where only the box is known."""
    groups: np.ndarray
    """(N,) int64. Objects with one number are parts of one thing, as in LabelMe's groups; -1 is none."""
    probabilities: np.ndarray
    """(N, C) float64: a classifier's probability of each of the first C classes, or NaN. C is 0 without one."""
    directions: np.ndarray
    """(N,) float64 degrees clockwise from +x towards the object's front, or NaN."""
    reasons: np.ndarray
    """(N,) str: why a stage left the object unclassified or found it abnormal, or empty."""
    outline_scores: np.ndarray
    """(N,) float64: the IoU that the outliner expects of each outline, or NaN."""
    intensities: np.ndarray
    """(N,) float64: the mean of the file's values inside each outline, or NaN."""
    channel_means: np.ndarray
    """(N, C) float64: that mean in each of the file's channels, or NaN. C is 0 where nothing was measured."""
    size_classes: np.ndarray
    """(N,) str: small, usual or large, where a stage has limits for that. Otherwise empty."""
    parts: np.ndarray
    """(N,) dicts from the name of a part, such as a vacuole, to its (K, 2) polygons. Empty where none was sought."""
    ids: np.ndarray
    """(N,) int64: the object's `id` in the objects.csv that it was read from, or -1."""
    tracks: np.ndarray
    """(N,) int64: its identity through the frames of a clip, from 1, or 0."""
    confirmed: np.ndarray
    """(N,) bool: whether a person drew or accepted it in a review."""

    def __post_init__(self) -> None:
        if len(set(map(len, vars(self).values()))) > 1:
            raise ValueError(f"{', '.join(vars(self))} must each have one entry for each object")

    @classmethod
    def of(
        cls,
        boxes: ArrayLike = _NO_BOXES,
        classes: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        outlines: Sequence[Sequence[ArrayLike]] | None = None,
        groups: ArrayLike | None = None,
        *,
        probabilities: ArrayLike | None = None,
        channel_means: ArrayLike | None = None,
        parts: Sequence[Mapping[str, Sequence[ArrayLike]]] | None = None,
        **extras: ArrayLike | None,
    ) -> Self:
        """Build objects from array-likes. A column that is left out is marked as unknown."""
        if boxes is _NO_BOXES:
            return _empty()
        corners = np.asarray(boxes, np.float64).reshape(-1, 4)
        count = len(corners)
        columns: dict[str, Any] = {"classes": classes, "scores": scores, "groups": groups, **extras}
        for name, unknown in _UNKNOWN.items():
            kind = object if isinstance(unknown, str) else type(unknown)
            given = columns.get(name)
            columns[name] = np.full(count, unknown, kind) if given is None else np.asarray(given, kind)
        inside = (
            () if parts is None else (own and {n: tuple(map(np.asarray, r)) for n, r in own.items()} for own in parts)
        )
        columns["parts"] = np.full(count, {}) if parts is None else np.fromiter(inside, object, len(parts))
        pieces = [()] * count if outlines is None else [tuple(map(np.asarray, outline)) for outline in outlines]
        for name, table in {"probabilities": probabilities, "channel_means": channel_means}.items():
            columns[name] = np.zeros((count, 0)) if table is None or not count else np.asarray(table, np.float64)
        return cls(corners, outlines=np.fromiter(pieces, object, len(pieces)), **columns)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate objects. Those with fewer class probabilities or channels than others get NaN for the rest."""
        if len(parts) < 2:
            return parts[0] if parts else cls.of()
        columns = {name: [getattr(part, name) for part in parts] for name in vars(parts[0])}
        for name in ("probabilities", "channel_means"):
            width = max(table.shape[1] for table in columns[name])
            columns[name] = [widened(table, width) for table in columns[name]]
        return cls(**{name: np.concatenate(column) for name, column in columns.items()})

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        if isinstance(which, np.ndarray) and which.dtype == bool and len(which) == len(self) and which.all():
            return self
        return type(self)(**{name: column[which] for name, column in vars(self).items()})

    def with_columns(self, **columns: Any) -> Self:
        """Return a copy with some columns replaced, given as `Objects.of` takes them."""
        return self.of(**vars(self) | columns)

    def counts(self, class_count: int) -> np.ndarray:
        """Count the objects of each class."""
        return np.bincount(self.classes, minlength=class_count)

    def to_lists(self) -> dict[str, list[Any]]:
        """Return the columns as plain lists, from which `Objects.of(**lists)` builds them again."""
        outlines = [[piece.tolist() for piece in outline] for outline in self.outlines]
        parts = [{name: [ring.tolist() for ring in rings] for name, rings in own.items()} for own in self.parts]
        return {name: column.tolist() for name, column in vars(self).items()} | {"outlines": outlines, "parts": parts}
