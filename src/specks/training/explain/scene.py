"""The tiles of prediction, so that each object is explained in the tile that found it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.images import View
from specks.images.field_of_view import FieldOfView
from specks.inference import tiling
from specks.model.card import Card


@dataclass(frozen=True, eq=False)
class TileDetections:
    """A tile and the detections that it owns."""

    tile: tiling.Tile
    pixels: np.ndarray
    indices: np.ndarray
    """Their places among the scene's objects."""
    boxes: np.ndarray
    """In the tile's working pixels."""
    classes: np.ndarray

    def windows(self, context: int, stride: int) -> list[Self]:
        """Return a window round each detection, on the network's grid, or the whole tile if that is less to run."""
        corners = np.hstack([(self.boxes[:, :2] - context) // stride * stride, self.boxes[:, 2:] + context])
        regions = geometry.clip(corners, *self.tile.size).astype(int)
        if geometry.areas(regions).sum() >= math.prod(self.tile.size):
            return [self]
        windows = []
        for slot, (x0, y0, x1, y1) in enumerate(regions.tolist()):
            tile = replace(self.tile, region=tuple(self.tile.to_image(regions[slot])), size=(x1 - x0, y1 - y0))
            own, pixels = slice(slot, slot + 1), self.pixels[y0:y1, x0:x1]
            boxes = self.boxes[own] - [x0, y0, x0, y0]
            windows.append(type(self)(tile, pixels, self.indices[own], boxes, self.classes[own]))
        return windows


@dataclass(frozen=True, eq=False)
class Scene:
    card: Card
    view: View
    field_of_view: FieldOfView
    factor: float
    objects: Objects

    def parts(self) -> Iterator[TileDetections]:
        """Yield the tiles with their objects, each object once. Tiles that hold none are not read."""
        waiting = np.ones(len(self.objects), bool)
        view, corner = self.card.shown(self.field_of_view.view), np.tile(self.field_of_view.corner, 2).astype(int)
        for own in tiling.tiles(*view.size, self.factor, self.card.longest_object, self.card.stride):
            tile = replace(own, region=tuple((own.region + corner).tolist()))
            boxes = in_tile(tile, self.objects.boxes)
            indices = np.flatnonzero(waiting & tile.owns(boxes))
            if len(indices):
                waiting[indices] = False
                pixels = view.read(own.region, own.size)
                yield TileDetections(tile, pixels, indices, boxes[indices], self.objects.classes[indices])


def in_tile(tile: tiling.Tile, coordinates: np.ndarray) -> np.ndarray:
    """Map points (N, 2) or boxes (N, 4) of the image to the tile's working pixels."""
    corner, end = np.reshape(tile.region, (2, 2))
    return ((coordinates.reshape(-1, 2) - corner) * tile.size / (end - corner)).reshape(coordinates.shape)
