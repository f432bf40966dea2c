"""The heads of one image, as `predict` reports them."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import View
from specks.inference.finder import SCORE_DECIMALS
from specks.inference.folder import CARD, Model
from specks.inference.heads.analyser import NO_OUTLINE, NOT_A_HEAD, Analyser, Head
from specks.inference.heads.card import HEADS, read_heads_card
from specks.inference.heads.names import UNCLASSIFIED
from specks.inference.heads.outline import Measures, bounds
from specks.inference.heads.runtime import open_analyser
from specks.inference.heads.spots import Spot, spot_at, whole_spot
from specks.inference.stages import Staged
from specks.metrics.outlines import polygon

CUT, OVERLAPPING = "cut", "overlapping"
SAME_HEAD = 0.6
"""Two outlines are of one head if they share this much of the smaller."""
TOUCHING = 0.08
"""Heads closer than this share of their size overlap: where one lies on another, their outlines only meet."""
STRAYED = 0.25
"""An outline whose box has less IoU than this with the detector's is of something else."""
SPOTS_AT_ONCE = 64
_SIZES = ("length_{}", "width_{}", "area_{}2", "perimeter_{}")


def open_stage(model: Model, threads: int) -> "HeadStage":
    card = read_heads_card(model)
    if model.card.classes != (*card.classes, UNCLASSIFIED):
        raise SpecksError(f"{model.folder / CARD} and {HEADS} name different classes.")
    return HeadStage(open_analyser(model.folder, card, threads), card.classes)


@dataclass(frozen=True)
class HeadStage:
    """A `SecondStage`. Every outline starts at the head's tip."""

    analyser: Analyser
    classes: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        pixels, micrometres = ([name.format(unit) for name in _SIZES] for unit in ("px", "um"))
        return ("reason", "outline", "direction_deg", *pixels, "ratio", *micrometres, *(f"p_{c}" for c in self.classes))

    def __call__(self, view: View, size: tuple[int, int], pixel_size: float | None, found: Objects | None) -> Staged:
        if found is None:
            found, heads = Objects.of([[0, 0, *size]]), self._in_image([whole_spot(view, size)])
        else:
            heads = self._at(view, size, found.boxes)
        pairs = list(zip(heads, found.boxes, strict=True))
        boxes = geometry.clip(np.array([bounds(h.outline) if h else box for h, box in pairs]).reshape(-1, 4), *size)
        repeated, overlapping = _neighbours(heads, found.scores)
        cut = [sides.any() for sides in geometry.cut_sides(boxes, size)]
        reasons = [
            NO_OUTLINE if head is None else CUT if is_cut else OVERLAPPING if overlaps else head.reason
            for head, is_cut, overlaps in zip(heads, cut, overlapping, strict=True)
        ]
        labels = [
            len(self.classes) if reason or head is None or head.probabilities is None else head.probabilities.argmax()
            for head, reason in zip(heads, reasons, strict=True)
        ]
        outlines = [[head.outline.clip(0, size).round(1)] if head else [] for head in heads]
        objects = Objects.of(boxes, np.array(labels, int), found.scores.round(SCORE_DECIMALS), outlines)
        kept = np.flatnonzero(~repeated)
        return Staged(objects[kept], tuple(self._cells(heads[i], outlines[i], reasons[i], pixel_size) for i in kept))

    def _at(self, view: View, size: tuple[int, int], boxes: np.ndarray) -> list[Head | None]:
        heads, window = [], self.analyser.windowing.window
        for start in range(0, len(boxes), SPOTS_AT_ONCE):
            heads += self._in_image([spot_at(view, size, box, window) for box in boxes[start : start + SPOTS_AT_ONCE]])
        return [
            head if head and geometry.ious(bounds(head.outline)[None], box[None]) >= STRAYED else None
            for head, box in zip(heads, boxes, strict=True)
        ]

    def _in_image(self, spots: list[Spot]) -> list[Head | None]:
        def moved(head: Head, spot: Spot) -> Head:
            outline = spot.to_image(head.outline)
            measures = Measures.of(outline, head.measures.axis)
            return replace(head, outline=np.roll(outline, -(outline @ measures.axis).argmax(), 0), measures=measures)

        return [head and moved(head, spot) for head, spot in zip(self.analyser.analyse(spots), spots, strict=True)]

    def _cells(
        self, head: Head | None, outline: list[np.ndarray], reason: str, pixel_size: float | None
    ) -> dict[str, str]:
        cells = {"reason": reason}
        if head is None:
            return cells
        m = head.measures
        cells |= {
            "outline": " ".join(f"{v:.1f}" for v in outline[0].flat),
            "direction_deg": f"{round(m.degrees, 1) % 360:.1f}",
        }
        if reason == CUT:  # its true size and shape lie partly beyond the frame
            return cells
        for unit, step in (("px", 1), ("um", pixel_size)):
            values = (m.length * step, m.width * step, m.area * step**2, m.perimeter * step) if step else ()
            cells |= {name.format(unit): f"{value:.2f}" for name, value in zip(_SIZES, values, strict=False)}
        chances = () if head.probabilities is None else zip(self.classes, head.probabilities, strict=True)
        return cells | {"ratio": f"{m.length / m.width:.3f}"} | {f"p_{name}": f"{p:.4f}" for name, p in chances}


def _neighbours(heads: list[Head | None], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which heads repeat one of a higher score, and which of the rest overlap another."""
    shapes = np.array([polygon(head.outline) if head else shapely.Polygon() for head in heads], object)
    areas, tree = shapely.area(shapes), shapely.STRtree(shapes)
    pairs = tree.query(shapes, "dwithin", TOUCHING * np.sqrt(areas)).T.tolist() if heads else []
    repeated, overlapping = np.zeros((2, len(heads)), bool)
    for a, b in sorted(pairs, key=lambda pair: -scores[pair[0]]):
        if (scores[a], b) > (scores[b], a) and not repeated[a]:
            repeated[b] |= shapes[a].intersection(shapes[b]).area > SAME_HEAD * min(areas[a], areas[b])
    real = np.array([head is not None and head.reason != NOT_A_HEAD for head in heads], bool) & ~repeated
    for a, b in pairs:
        if a != b and real[a] and real[b]:
            overlapping[[a, b]] = True
    return repeated, overlapping
