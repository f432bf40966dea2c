"""Simulated fields for training the outliner and the generalist. They are rendered once and kept in a work folder."""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from recipes.scenes import scene
from specks.core import geometry
from specks.core.objects import Objects
from specks.core.parallel import core_count
from specks.simulate.flotation import field
from specks.simulate.smear import smear

SIDE = 160
CHUNK = 250


def outlined(rings):
    return Objects.of([geometry.bounds(ring) for ring in rings], outlines=[[ring] for ring in rings])


def loosened(boxes, factor):
    return boxes + np.tile(geometry.extents(boxes), 2) * (factor - 1) / 2 * (-1, -1, 1, 1)


def _smear(number):
    drawn = smear([0, number], SIDE, 20 + number % 24)
    return drawn.pixels, outlined([ring.clip(0, SIDE) for ring in drawn.outlines])


SIMULATORS = {
    "scenes": lambda number: scene([0, number], (SIDE, SIDE)),
    "hooks": lambda number: scene([2, number], (SIDE, SIDE), families=("hook", "hook", "hook", "spindle", "branched")),
    "smears": _smear,
    "flotation": lambda number: field([0, number], (SIDE, SIDE), number % 4),
}


def _chunk(name, work, start):
    """Return the file of a chunk of fields, which is rendered unless it is there."""
    file = work / f"{name}-{start}.npz"
    if not file.exists():
        pixels, objects = zip(*map(SIMULATORS[name], range(start, start + CHUNK)), strict=True)
        unfinished = file.with_suffix(".partial.npz")
        np.savez(unfinished, pixels=pixels, objects=json.dumps([one.to_lists() for one in objects]).encode())
        unfinished.replace(file)
    return file


def pool(name, count, work):
    """Yield the pixels and objects of `count` fields, in whole chunks."""
    with ProcessPoolExecutor(core_count()) as workers:
        for stored in map(np.load, workers.map(partial(_chunk, name, work), range(0, count, CHUNK))):
            objects = (Objects.of(**one) for one in json.loads(stored["objects"].item()))
            yield from zip(stored["pixels"], objects, strict=True)
