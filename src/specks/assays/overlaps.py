"""The one test of whether two fields show the same place.

Pixels alone cannot tell: dirt in the optics, an eyepiece and a chamber's rulings line up between any two fields. So
the test also looks, at each object of either field, whether the other picture shows the same thing there.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from specks.assays.tally import moved
from specks.core import geometry
from specks.core.parallel import core_count, in_order
from specks.images import ImageReader
from specks.images.registration import (
    Edges,
    Features,
    Thumbnail,
    align,
    best_fit,
    likely_pairs,
    shift,
)
from specks.results.fields import Field

ALIKE = 0.5
"""The correlation that any two pictures of one place reach."""
WEAK, DECISIVE, COPY = 0.1, 0.35, 0.8
"""The coherence that is enough beside several objects that stayed, on its own, and to show a shared noise."""
MOVED = 0.7
"""An object has moved if it was found in one field only, and the correlation round it is under this share of the
whole overlap's."""
DIRT_LINES_UP = 0.7
"""Where fields overlap by this share, what they have in common may be dirt in the optics."""
OTHER_FOCUS = 1.2
"""The detail of two planes of focus differs in strength by this factor."""
SEVERAL, STAYED_TO_MOVED = 3, 4
"""Objects show one place if several stayed, and this many more for each that moved. With decisive coherence, one must
have stayed, and one more for this many that moved."""
WHOLE, HALF = 0.99, 0.5
"""The overlap of pictures that coincide, and of those that two specimens should not share."""
STRIPS, THIN_STRIPS = ((1 / 4, 2), (1 / 2, 4)), (1 / 25, 1 / 10)
"""The widths of the edges that are compared, as shares of a picture. The first have a step in pixels each."""
EVERY_PAIR = 12
"""Among this many fields each is tried with every other. Among more, with the two before it and the index's choice."""
_NEAR = np.array([0.01, 0.01, 2.5])
"""How far the columns of two matrices between thumbnails may differ for them to be one alignment."""


@dataclass(frozen=True, eq=False)
class Match:
    """How two aligned fields compare."""

    a: int
    b: int
    matrix: np.ndarray
    """(3, 3) from the coordinates of `a` to those of `b`."""
    correlation: float
    coherence: float = 0
    overlap: float = 0
    contrast: float = 1
    bare: bool = False
    """These five are those of their `Similarity`."""
    ruled: bool = False
    shown: int = 0
    """The objects of one field round which the other picture looks the same."""
    stayed: int = 0
    """Those of them that were found in both."""
    moved: int = 0

    @property
    def verdict(self) -> Literal["same", "maybe", "other"]:
        """Whether they show the same place. It is `maybe` where only dirt in the optics would explain them as well."""
        if self.coherence < WEAK:
            return "other"
        if self.stayed >= SEVERAL + STAYED_TO_MOVED * self.moved or (self.refocused and self.shown and not self.moved):
            return "same"
        # Rulings, or a few things on a flat background, also line up by chance at some shift or other.
        if (
            self.coherence < DECISIVE
            or ((self.ruled or self.bare) and self.overlap < WHOLE)
            or (self.bare and self.moved)
        ):
            return "other"
        by_pixels = self.coherence >= COPY or self.overlap < DIRT_LINES_UP
        if self.stayed >= 1 + self.moved / STAYED_TO_MOVED or (by_pixels and not self.moved):
            return "same"
        return "maybe" if self.overlap >= DIRT_LINES_UP and not self.ruled else "other"

    @property
    def refocused(self) -> bool:
        return self.overlap >= DIRT_LINES_UP and self.contrast >= OTHER_FOCUS and not self.ruled

    @property
    def may_be_tiles(self) -> bool:
        """Whether the evidence is enough for fields that are stated to overlap."""
        agree = self.coherence >= 2 * WEAK and self.moved <= self.stayed
        return agree and self.overlap < DIRT_LINES_UP and (self.stayed > 0 or not self.ruled)


class Matcher:
    """Registers the thumbnails of some fields, and holds the last few. Every field must have one."""

    def __init__(self, fields: Mapping[int, Field], reader: ImageReader) -> None:
        self._fields = fields
        # Neither refers to the matcher, so both are freed with it, and not only by the garbage collector.
        self._thumbnail = thumbnail = lru_cache(6 * EVERY_PAIR)(lambda at: _thumbnail(fields[at], reader))
        self._edges = lru_cache(12 * EVERY_PAIR)(lambda at, *how: Edges(thumbnail(at)[0], *how))

    def features(self, any_size: bool) -> dict[int, Features]:
        """Describe each field for the index. `any_size` lets an enlarged repeat be found."""
        made = in_order(lambda at: Features.of(self._thumbnail(at)[0], any_size), self._fields, core_count())
        return dict(zip(self._fields, made, strict=True))

    def matches(
        self, features: Mapping[int, Features], wanted: Callable[[int, int], bool], thin: bool = False
    ) -> Iterator[Match]:
        """Compare the `wanted` pairs that the index proposes, and then those that were taken one after another.

        With `thin`, the very edges of fields are compared too, as far back as a long row of tiles reaches.
        """
        tried: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
        for a, b, matrix in self._alignments(features, wanted, thin):
            # Several searches often give one alignment, to within the few pixels that a comparison refines.
            if wanted(a, b) and not any((abs(matrix - other) <= _NEAR).all() for other in tried[a, b]):
                tried[a, b].append(matrix)
                yield self.compare(a, b, matrix)

    def _alignments(
        self, features: Mapping[int, Features], wanted: Callable[[int, int], bool], thin: bool
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        every = list(self._fields)

        def successive(reach: int) -> Iterator[tuple[int, int]]:
            pairs = ((a, b) for at, b in enumerate(every) for a in every[max(at - reach, 0) : at][::-1])
            return (pair for pair in pairs if wanted(*pair))

        for i, j, matrix in likely_pairs([features[at] for at in every], np.arange(len(every))):
            yield every[i], every[j], matrix
        for a, b in successive(EVERY_PAIR if len(every) <= EVERY_PAIR else 2):
            if (thin or len(every) <= EVERY_PAIR) and (turned := align(features[a], features[b])) is not None:
                yield a, b, turned
            for width, step in STRIPS:
                yield from ((a, b, one) for one in self._edges(a, width, step).shifts(self._edges(b, width, step)))
        for a, b in successive(5 * EVERY_PAIR) if thin else ():
            for width in THIN_STRIPS:
                yield from ((a, b, one) for one in self._edges(a, width).shifts(self._edges(b, width)))

    def stage_directions(self, corners: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return the signs of a stage's x and y under which neighbours agree best, given its positions in pixels."""
        seen = [at for at in corners if at in self._fields]
        near = [
            (a, b)
            for a in seen[:EVERY_PAIR]
            for b in seen
            if (abs(corners[a] - corners[b]) < self._fields[a].size).all()
        ]

        def agreement(signs: np.ndarray) -> float:
            return sum(
                self.compare_placed(a, b, shift(signs * (corners[a] - corners[b]))).coherence
                for a, b in near[: EVERY_PAIR**2]
            )

        return max(np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]), key=agreement)

    def compare_placed(self, a: int, b: int, matrix: np.ndarray) -> Match:
        """Compare two fields under a matrix between their own coordinates."""
        return self.compare(a, b, self._thumbnail(b)[1] @ matrix @ np.linalg.inv(self._thumbnail(a)[1]))

    def compare(self, a: int, b: int, matrix: np.ndarray) -> Match:
        """Compare two fields under a rough matrix between their thumbnails."""
        (first, to_first), (second, to_second) = self._thumbnail(a), self._thumbnail(b)
        seen = best_fit(first, second, matrix)
        full = np.linalg.inv(to_second) @ seen.matrix @ to_first
        if seen.correlation < ALIKE or seen.coherence < WEAK:
            return Match(a, b, full, seen.correlation)
        ruled, counts = first.is_ruled and second.is_ruled, []
        both = [_placed(self._fields[at], into) for at, into in ((a, to_first), (b, to_first @ np.linalg.inv(full)))]
        for (centres, radii), (others, _) in (both, both[::-1]):
            alike, paired = seen.within(centres, radii), KDTree(others).query(centres)[0] <= np.maximum(radii / 2, 2)
            # On a ruling the pictures are alike whatever lies there.
            gone = ~paired & (alike < (np.inf if ruled else MOVED * seen.correlation))
            counts.append([np.sum(alike >= ALIKE), np.sum(paired & (alike >= ALIKE)), np.sum(gone)])
        figures = seen.correlation, seen.coherence, seen.overlap, seen.contrast, seen.is_bare
        return Match(a, b, full, *figures, ruled, *np.max(counts, 0).tolist())


def _placed(field: Field, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and the radii of a field's objects under a matrix."""
    boxes, zoom = field.objects.boxes, abs(np.linalg.det(matrix)) ** 0.5
    return geometry.centres(boxes) @ matrix[:2, :2].T + matrix[:2, 2], zoom * geometry.sizes(boxes) / 2


def shared_pictures(
    specimens: Sequence[Sequence[tuple[Field, Features]]], reader: ImageReader
) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yield the number of each specimen that shares half of a picture or more with another, and the two names."""
    owners = np.repeat(np.arange(len(specimens)), [len(one) for one in specimens])
    if len(set(owners)) < 2:
        return
    fields, features = zip(*(pair for one in specimens for pair in one), strict=True)
    matcher, paired = Matcher(dict(enumerate(fields)), reader), set[int]()
    for a, b, matrix in likely_pairs(features, owners):
        if (
            not paired >= {a, b}
            and (match := matcher.compare(a, b, matrix)).verdict == "same"
            and match.overlap >= HALF
        ):
            paired |= {a, b}
            yield owners[a], (fields[a].name, fields[b].name)
            yield owners[b], (fields[b].name, fields[a].name)


def _thumbnail(field: Field, reader: ImageReader) -> tuple[Thumbnail, np.ndarray]:
    """Return a field's thumbnail, and the matrix from the field's coordinates to its pixel indices."""
    grey = field.thumbnail(reader)
    assert grey is not None
    left, top, right, bottom = field.lit.bounds
    across, down = grey.shape[1] / (right - left), grey.shape[0] / (bottom - top)
    matrix = np.array([[across, 0, -0.5 - across * left], [0, down, -0.5 - down * top], [0, 0, 1]])
    mask = np.full_like(grey, field.is_wholly_examined)
    if not field.is_wholly_examined:
        rings = shapely.get_rings(shapely.get_parts(moved(field.examined, matrix)))
        cv2.fillPoly(mask, [shapely.get_coordinates(ring).round().astype(np.int32) for ring in rings], (1,))
        mask = cv2.erode(mask, np.ones((9, 9), np.uint8))
    return Thumbnail(grey, mask), matrix
