"""A detector whose right answers are known, as a real ONNX model folder.

It sees 15 px squares: red ones are the first class and green ones the second, on black.
"""

from pathlib import Path

import numpy as np
import shapely
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.stored import write_stored
from specks.images import ImageReader
from specks.metrics.thresholds import Threshold
from specks.model.card import Card
from specks.model.folder import CARD, GRAPH
from specks.nets.detector import cell_centres
from specks.results.folder import RUN, Results, RunRecord
from specks.results.tables import Tables
from specks.training.export import export

SIDE = 15


class SquareFinder(nn.Module):
    stride = 8

    def forward(self, images):
        def filled(side):
            across = functional.avg_pool2d(images[:, :2] - images[:, 2:], (1, side), 1, (0, side // 2))
            return functional.avg_pool2d(across, (side, 1), 1, (side // 2, 0)) * side**2

        inner = filled(SIDE)
        return [((inner - 4 * (filled(SIDE + 2) - inner).clamp(min=0)) / SIDE**2).clamp(0, 1) * 0.9]

    def decode(self, maps):
        centres = cell_centres(maps[0], 1)
        return torch.cat([centres - SIDE / 2, centres + SIDE / 2], 1).expand(maps[0].shape[0], -1, -1), maps[0].flatten(
            2
        ).transpose(1, 2)


def fake_card(classes=("red", "green"), **fields):
    defaults = {"scale": 1, "stride": 8, "longest_object": 20, "nms_iou": 0.3, "parameters": 0}
    return Card(
        specks_version="test",
        arch="squares",
        classes=classes,
        detector_classes=classes,
        object_sizes=dict.fromkeys(classes, SIDE),
        thresholds=dict.fromkeys(classes, Threshold(0.6, False, 20, 0, None)),
        **(defaults | fields),
    )


def fake_model(folder, **fields):
    folder.mkdir(parents=True)
    export(SquareFinder(), folder / GRAPH)
    write_stored(folder / CARD, fake_card(**fields))
    return folder


def fake_results(folder, fields, classes, **record):
    """Write fields as a results folder, with no page."""
    with Tables(folder, classes) as tables:
        for field in fields:
            tables.add(field)
    facts = {"specks_version": "test", "created": "", "model_name": "eggs", "inputs": [str(folder)], "runtime": ""}
    facts |= {"model": fake_card(classes), "reader": ImageReader(), "scale": 1, "min_score": None, "seconds": 0}
    facts |= {"images": len({field.name for field in fields}), "failed": tables.failed, "findings": tables.findings}
    facts |= {"counts": dict(zip(classes, tables.counts.tolist(), strict=True)), "warnings": ()}
    run = RunRecord(**facts | record, checksums=tables.checksums)
    write_stored(folder / RUN, run)
    return Results(folder, run)


def squares(corners, size=(160, 120), colour=(255, 0, 0), zoom=1):
    pixels = np.zeros((size[1] * zoom, size[0] * zoom, 3), np.uint8)
    for x, y in corners:
        pixels[y * zoom : (y + SIDE) * zoom, x * zoom : (x + SIDE) * zoom] = colour
    return pixels


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def sample(boxes=(), classes=None, **fields):
    return Sample("a.png", Path("a.png"), 1000, 1000, Objects.of(boxes, classes), **fields)


def dice(a, b):
    """Return the Dice coefficient of two polygons."""
    first, second = (shapely.make_valid(shapely.Polygon(ring)) for ring in (a, b))
    return 2 * first.intersection(second).area / max(first.area + second.area, 1e-12)
