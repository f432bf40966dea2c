"""Sperm heads for a page's gallery, all turned the same way."""

from collections.abc import Sequence

import numpy as np

from specks.core.measure import Shape
from specks.images import View
from specks.inference.sperm.spots import Window, spot_at
from specks.reports.pictures import Overlay, crop, embed

SIDE = 96


def aligned_crop(
    view: View, size: tuple[int, int], box: np.ndarray, index: int, outline: Sequence[np.ndarray]
) -> Overlay:
    """One head with its acrosome to the right, which is where its outline starts."""
    if not outline:
        return crop(view, size, box, index, SIDE)
    spot = spot_at(view, box, SIDE)
    ring = spot.from_image(outline[0])
    window = Window.on(Shape.of(ring, ring[0] - ring.mean(0)))
    points = (window.inward(ring) + 1) * SIDE / 2
    path = "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points[::2]) + "z"
    return Overlay(embed(window.cut(spot.pixels, SIDE)), ((index, path),))
