"""What is judged from a few images and holds for all of their folder and size: the scale, and burnt-in overlays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from specks.core.errors import SpecksError
from specks.images import View, find_overlays
from specks.images.field_of_view import FieldOfView
from specks.inference.object_size import MOST_IMAGES, size_in
from specks.inference.pipeline import Pipeline
from specks.inference.scale_check import SCREENED_IMAGES, better_zoom
from specks.results.regions import Polygon

SURVEYED_IMAGES = 8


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


def with_scale(pipeline: Pipeline, stated: Stated, views: Sequence[View], setup: Setup) -> Setup:
    """Settle the scale of images of one magnification."""
    card, lit = pipeline.card, [FieldOfView.of(view).view for view in views]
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
    lit = [FieldOfView(view) if (one := FieldOfView.of(view)).is_round else one for view in views[:SCREENED_IMAGES]]
    if not len(find_overlays(one.view for one in lit)):
        return setup
    boxes = find_overlays(views if lit[0].polygon is None else (FieldOfView.of(view).view for view in views))
    return replace(setup, overlays=tuple(map(tuple, (boxes + np.tile(lit[0].corner, 2)).tolist())))
