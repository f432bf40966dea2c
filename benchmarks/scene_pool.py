"""Simulated fields for training the outliner and the generalist. They are rendered once and kept in a work folder."""

import json

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.simulate.flotation import field
from specks.simulate.scenes import scene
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


def pool(name, count, work):
    """Yield the pixels and objects of `count` fields, in whole chunks."""
    for start in range(0, count, CHUNK):
        file = work / f"{name}-{start}.npz"
        if not file.exists():
            pixels, objects = zip(*map(SIMULATORS[name], range(start, start + CHUNK)), strict=True)
            np.savez(
                work / "partial.npz", pixels=pixels, objects=json.dumps([one.to_lists() for one in objects]).encode()
            )
            (work / "partial.npz").replace(file)
        stored = np.load(file)
        yield from zip(
            stored["pixels"], (Objects.of(**one) for one in json.loads(stored["objects"].item())), strict=True
        )
