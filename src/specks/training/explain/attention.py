"""From each detection's Grad-CAM to its window, the map of the whole image, and their shares in labelled regions."""

import cv2
import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.geometry import working_size
from specks.core.progress import SILENT, Progress
from specks.inference.tiling import Tile
from specks.nets.detector import Detector
from specks.results.explanation import Attention, Focus, Share
from specks.training.explain.gradcam import grad_cams, with_peak_one
from specks.training.explain.scene import Scene, in_tile

WINDOW_BOXES, SMALLEST_WINDOW = 4, 96
"""A window's side is this many times its box's longer side, and at least this many working pixels."""
OVERVIEW_SIDE, KEPT_SIDE = 760, 192
"""The most pixels along a side of the whole image's map, and of a window's."""
OUTSIDE, INSIDE, UNCOUNTED = range(3)


def attend(network: Detector, scene: Scene, labels: Sample | None, progress: Progress = SILENT) -> Attention:
    """Return each detection's Grad-CAM and the whole image's map, with their shares on `labels`."""
    shrink = min(scene.factor, OVERVIEW_SIDE / max(scene.view.size))
    overview = np.zeros(working_size(*scene.view.size, shrink)[::-1], np.float32)
    focuses: dict[int, Focus] = {}
    total = np.zeros((2, 2))
    for part in scene.parts():
        regions = None if labels is None else _labelled_regions(part.tile, labels)
        highest = np.zeros(part.pixels.shape[:2], np.float32)
        heats = grad_cams(network, part.pixels, part.boxes, part.classes)
        for index, box, heat in zip(part.indices.tolist(), part.boxes, heats, strict=True):
            focuses[index] = _focus(part.tile, box, heat, regions)
            np.maximum(highest, heat, out=highest)
            progress.update("Grad-CAM", len(focuses) / len(scene.objects))
        if regions is not None:
            core = _cells(np.array(part.tile.core), highest)
            total += _tally(highest[core], regions[core])
        place = overview[_cells(np.array(part.tile.region) * shrink, overview)]
        np.maximum(place, cv2.resize(highest, place.shape[::-1], interpolation=cv2.INTER_AREA), out=place)
    in_labels = _share(total) if labels is not None and focuses else None
    return Attention([focuses[index] for index in sorted(focuses)], with_peak_one(overview), in_labels)


def _focus(tile: Tile, box: np.ndarray, heat: np.ndarray, regions: np.ndarray | None) -> Focus:
    sides = np.minimum(round(max(WINDOW_BOXES * geometry.extents(box).max(), SMALLEST_WINDOW)), tile.size)
    corner = (geometry.centres(box) - sides / 2).round().clip(0, tile.size - sides)
    window = np.concatenate([corner, corner + sides])
    cells = _cells(window, heat)
    heat = with_peak_one(heat[cells])
    own = np.full(heat.shape, OUTSIDE, np.uint8)
    own[_cells(box - np.tile(corner, 2), own)] = INSIDE
    x0, y0, x1, y1 = (round(edge) for edge in tile.to_image(window).tolist())
    kept = working_size(sides[0], sides[1], min(1, KEPT_SIDE / sides.max()))
    return Focus(
        window=(x0, y0, x1, y1),
        heat=with_peak_one(cv2.resize(heat, kept, interpolation=cv2.INTER_AREA)),
        in_box=_share(_tally(heat, own)),
        in_labels=None if regions is None else _share(_tally(heat, regions[cells])),
    )


def _labelled_regions(tile: Tile, labels: Sample) -> np.ndarray:
    """Mark each working pixel INSIDE (a label's outline, or else its box), UNCOUNTED (an ignore region) or OUTSIDE."""
    regions = np.full(tile.size[::-1], OUTSIDE, np.uint8)

    def touching(boxes: np.ndarray) -> np.ndarray:
        return geometry.intersections(np.array([tile.region]), boxes)[0] > 0

    for box in in_tile(tile, labels.ignore[touching(labels.ignore)]):
        regions[_cells(box, regions)] = UNCOUNTED
    objects = labels.objects[touching(labels.objects.boxes)]
    for box, pieces in zip(in_tile(tile, objects.boxes), objects.outlines, strict=True):
        if not pieces:
            regions[_cells(box, regions)] = INSIDE
        for piece in pieces:  # OpenCV counts from the first pixel's centre
            cv2.fillPoly(regions, [(in_tile(tile, piece) - 0.5).round().astype(np.int32)], (INSIDE,))
    return regions


def _cells(box: np.ndarray, grid: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns of `grid` under a box: at least one of each."""
    size = np.array(grid.shape[::-1])
    low = box[:2].clip(0, size - 1).round().astype(int)
    high = box[2:].clip(low + 1, size).round().astype(int)
    return slice(low[1], high[1]), slice(low[0], high[0])


def _tally(heat: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Sum heat and area, each outside and inside the regions."""
    return np.array([np.bincount(regions.ravel(), weights, 3)[:UNCOUNTED] for weights in (heat.ravel(), None)])


def _share(tally: np.ndarray) -> Share:
    heat, area = tally.tolist()
    return Share(round(heat[INSIDE] / sum(heat), 4) if sum(heat) else None, round(area[INSIDE] / (sum(area) or 1), 4))
