"""What is judged from a few images and holds for all of their folder and size: the scale, and burnt-in overlays."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from statistics import median
from typing import Any

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.images import View, find_overlays
from specks.inference.examined import LitField
from specks.inference.object_size import MOST_IMAGES, size_in
from specks.inference.pipeline import Pipeline
from specks.inference.scale_check import SCREENED_IMAGES, better_zoom

SURVEYED_IMAGES = 8
Polygon = tuple[tuple[float, float], ...]


@dataclass(frozen=True, kw_only=True)
class Stated:
    """What the user says of the images. specks never overrides it."""

    scale: float | None = None
    size: float | None = None
    """The usual size of an object, in the images' pixels."""
    regions: tuple[Polygon, ...] = ()
    """Objects count only inside these, if there are any."""

    def __post_init__(self) -> None:
        for name, value in {"--scale": self.scale, "--size": self.size}.items():
            if value is not None and not 0 < value < math.inf:
                raise SpecksError(f"{name} must be a number above 0, not {value}.")
        if self.scale and self.size:
            raise SpecksError("--scale and --size each set the scale. Keep one.")


@dataclass(frozen=True)
class Setup:
    """How one file is read and counted."""

    pixel_size: float | None = None
    """As measured in a review, in place of the file's own."""
    regions: tuple[Polygon, ...] = ()
    zoom: float = 1.0
    advised: float | None = None
    """The zoom that the objects' size calls for, where that is not the one in use at first. It replaces that one
    unless the user or the files stated it."""
    estimated_size: float | None = None
    """In pixels, where the zoom follows from it."""
    overlays: tuple[tuple[float, ...], ...] = ()
    """Boxes in the frame's pixels."""

    @property
    def is_off_scale(self) -> bool:
        return self.advised not in (None, self.zoom)

    def notes(self) -> Iterator[str]:
        """Yield what a user should know of it, as the ends of sentences."""
        if self.advised == self.zoom:
            yield f"the objects are not of the size that the model knows, so --scale {self.zoom:g} was used."
        elif self.advised:
            ratio = self.zoom / self.advised
            yield f"the objects look {ratio:.2g} times the size that the model knows. Try --scale {self.advised:g}."
        if self.estimated_size:
            yield f"the objects look about {self.estimated_size:g} px across. Give --size to change that."
        if self.overlays:
            yield "burnt-in text or a scale bar is left out of the examined area."


def parse_regions(regions: str | Sequence[Any]) -> tuple[Polygon, ...]:
    """Read one region or several, as text or numbers: X0,Y0,X1,Y1 is a box, and more X,Y pairs are a polygon."""
    is_one = isinstance(regions, str) or any(isinstance(region, Real) for region in regions)
    return tuple(map(_polygon, [regions] if is_one else regions))


def _polygon(region: Any) -> Polygon:
    try:
        points = np.array(re.split(r"[\s,]+", region.strip()) if isinstance(region, str) else region, float)
        points = points.reshape(-1, 2)
    except (ValueError, TypeError):
        points = np.zeros((0, 2))
    if len(points) < 2 or not np.isfinite(points).all() or not _is_shape(points):
        raise SpecksError(f"--region is X0,Y0,X1,Y1 in pixels, or the X,Y of each corner of a polygon, not {region!r}.")
    if len(points) == 2:
        points = geometry.corners(points.ravel())
    return tuple((x, y) for x, y in points.tolist())


def _is_shape(points: np.ndarray) -> bool:
    """Tell whether two points are a box's corners in order, or more are a polygon that does not cross itself."""
    import shapely

    return bool((points[0] < points[1]).all() if len(points) == 2 else shapely.Polygon(points).is_valid)


def with_scale(pipeline: Pipeline, stated: Stated, views: Sequence[View], setup: Setup) -> Setup:
    """Settle the scale of images of one magnification."""
    card, lit = pipeline.card, [LitField.of(view).view for view in views]
    estimated = (
        size_in(pipeline.detector, lit[:MOST_IMAGES]) if card.any_size and not (stated.size or stated.scale) else None
    )
    if size := stated.size or estimated:
        zoom = median(card.object_sizes.values()) / size / pipeline.scale_of(lit[0])
        return replace(setup, zoom=zoom, estimated_size=estimated)
    # A model from examples scores with its first stage, so its detector alone says nothing of the scale.
    if (card.pixel_size and lit[0].pixel_size) or card.stage_floor or card.any_size:
        return replace(setup, zoom=stated.scale or 1.0)
    advised = better_zoom(pipeline, lit, stated.scale or 1.0)
    return replace(setup, zoom=stated.scale or advised or 1.0, advised=advised)


def with_overlays(views: Sequence[View], setup: Setup) -> Setup:
    """Find the overlays in images of one size."""
    # A black border would move an overlay away from the frame's margin, where it is looked for.
    lit = [LitField(view) if (one := LitField.of(view)).is_round else one for view in views[:SCREENED_IMAGES]]
    if not len(find_overlays(one.view for one in lit)):
        return setup
    boxes = find_overlays(views if lit[0].polygon is None else (LitField.of(view).view for view in views))
    return replace(setup, overlays=tuple(map(tuple, (boxes + np.tile(lit[0].corner, 2)).tolist())))
