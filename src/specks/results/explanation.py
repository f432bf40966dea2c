"""Where a model looked and how sure it is: what `explain` returns, and writes as `explanation.json`."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from specks.core.objects import Objects
from specks.images import Region

FORMAT_VERSION = 1
PAGE, DATA = "explanation.html", "explanation.json"


@dataclass(frozen=True)
class Share:
    """How much of a heat map lies in some regions."""

    attention: float | None
    """None where the map has no heat at all."""
    chance: float
    """The regions' share of the area: what an even map would give them."""


@dataclass(frozen=True)
class Focus:
    """One detection's Grad-CAM, in a window around it."""

    window: Region
    heat: np.ndarray = field(repr=False, compare=False)
    """Over the window, from 0 to a peak of 1."""
    in_box: Share
    in_labels: Share | None


@dataclass(frozen=True)
class Attention:
    focuses: list[Focus]
    heat: np.ndarray = field(repr=False, compare=False)
    """Over the whole image, reduced: the highest of the detections' maps at each place."""
    in_labels: Share | None


@dataclass(frozen=True)
class Spread:
    """One detection over several varied passes of the network."""

    scores: tuple[float, ...]
    """Its calibrated score in each pass."""
    score_deviation: float
    reached: int
    """The passes in which that score reached the threshold."""
    box_deviation: tuple[float, ...] | None
    """Of x_min, y_min, x_max and y_max, in pixels of the image. None if fewer than two passes gave a box."""


@dataclass(frozen=True)
class Explanation:
    model: str
    arch: str
    image: str
    plane: int | None
    size: tuple[int, int]
    thresholds: dict[str, float]
    """By class, in the model's order."""
    found: int
    """All detections, explained or not."""
    objects: Objects = field(repr=False)
    """Those that are explained, best first. `attention.focuses` and `spreads` have one entry for each."""
    attention: Attention
    method: Literal["dropout", "flips"]
    spreads: list[Spread]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        names, objects = list(self.thresholds), self.objects
        rows = zip(objects.classes, objects.scores, objects.boxes, self.attention.focuses, self.spreads, strict=True)
        return {
            "format_version": FORMAT_VERSION,
            **{key: getattr(self, key) for key in ("model", "arch", "image", "plane", "size", "thresholds", "found")},
            "spread_method": self.method,
            "in_labels": self.attention.in_labels and asdict(self.attention.in_labels),
            "detections": [
                {
                    "class": names[label],
                    "score": float(score),
                    "box": box.round(2).tolist(),
                    "window": focus.window,
                    "in_box": asdict(focus.in_box),
                    "in_labels": focus.in_labels and asdict(focus.in_labels),
                    "spread": asdict(spread),
                }
                for label, score, box, focus, spread in rows
            ],
            "warnings": self.warnings,
        }
