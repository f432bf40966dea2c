"""The objects in one image, labelled or found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Objects:
    """Parallel arrays with one entry an object. Build one with `Objects.of`."""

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

    def __post_init__(self) -> None:
        if {len(self.classes), len(self.scores), len(self.outlines), len(self.groups)} != {len(self.boxes)}:
            raise ValueError("boxes, classes, scores, outlines and groups must have one entry for each object")

    @classmethod
    def of(
        cls,
        boxes: ArrayLike = (),
        classes: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        outlines: Sequence[Sequence[np.ndarray]] | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        corners = np.asarray(boxes, np.float64).reshape(-1, 4)
        count = len(corners)
        pieces = [()] * count if outlines is None else [tuple(outline) for outline in outlines]
        return cls(
            corners,
            np.zeros(count, np.int64) if classes is None else np.asarray(classes, np.int64),
            np.ones(count) if scores is None else np.asarray(scores, np.float64),
            np.fromiter(pieces, object, len(pieces)),
            np.full(count, -1) if groups is None else np.asarray(groups, np.int64),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls.of()
        return cls(*(np.concatenate(column) for column in zip(*(part._columns() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(column[which] for column in self._columns()))

    def counts(self, class_count: int) -> np.ndarray:
        return np.bincount(self.classes, minlength=class_count)

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.boxes, self.classes, self.scores, self.outlines, self.groups
