"""Train the bundled outliner on simulated and public outlines.

    python -m recipes.outliner DATA_FOLDER WORK

It replaces src/specks/bundled/outliner. If it is stopped, the same command goes on from the checkpoints in WORK.
"""

import argparse
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from recipes.scene_pool import pool
from specks.images import ImageReader
from specks.inference.outliner import GENERAL
from specks.labels import load
from specks.training.checkpoint import Checkpoint
from specks.training.fit import Length, fit
from specks.training.hardware import choose_hardware
from specks.training.outliner import BATCH, CLICKS, STRAYS, TURNED, OutlinerTask, OutlineSource, write_outliner
from specks.training.outliner_batches import OutlinedObject, draw_crops, read_outlined
from specks.training.plan import Optimiser

SIMULATED = {"scenes": 4000, "smears": 250, "hooks": 750}
SHARES = {"scenes": 0.62, "smears": 0.06, "nuclei": 0.2, "phase-cells": 0.09, "axons": 0.03}
ROUNDS = (
    {"steps": 9000, "rate": 6e-3, "strays_from": 6500, "shares": SHARES},
    {"steps": 3200, "rate": 3e-3, "strays_from": 0, "shares": SHARES | {"hooks": 0.2}},
)
"""The second adds shapes that leave the middle of their box empty."""
HELD_OUT = 10
"""Every tenth training image of the corpus is for validation."""


class GeneralOutlinerTask(OutlinerTask):
    """Learn from several sources, each for its share of a batch, under any hue and polarity."""

    def __init__(self, sources, shares, rate, strays_from, seed):
        """Wrong prompts begin at the step `strays_from`, as they teach nothing until the masks are good."""
        super().__init__(sources[0], Optimiser(rate=rate, schedule="linear"), choose_hardware(None, "auto"), seed)
        self._sources, self._shares, self._strays_from = sources, np.array(shares) / sum(shares), strays_from

    def batch(self, number):
        rng = np.random.default_rng([self.seed, number])
        counts = zip(self._sources, rng.multinomial(BATCH, self._shares), strict=True)
        chosen = [one for source, count in counts for one in source.draw(rng, count)]
        crops, masks = draw_crops(chosen, rng, CLICKS, TURNED, STRAYS if number >= self._strays_from else 0)
        recolour(crops, rng)
        return torch.from_numpy(crops), torch.from_numpy(masks)


def recolour(crops: np.ndarray, rng: np.random.Generator) -> None:
    """Change the crops' colours in place. Any hue and polarity can come out."""
    count = len(crops)
    matrices = np.tile(np.eye(4, 5), (count, 1, 1))
    mixes = np.eye(3) + rng.normal(0, 0.2, (count, 3, 3))
    mixes = np.where(rng.random((count, 1, 1)) < 0.5, mixes[:, rng.permutation(3)], mixes)
    mixes = np.where(rng.random((count, 1, 1)) < 0.1, mixes.mean(1, keepdims=True), mixes)
    signs = np.where(rng.random((count, 1, 1)) < 0.2, -1, 1)
    matrices[:, :3, :3] = mixes * signs * rng.uniform(0.7, 1.05, (count, 1, 1))
    # The network centres each crop, so the offset only keeps the values in range.
    means = crops[:, ::5, ::5, :3].mean((1, 2))[..., None]
    matrices[:, :3, 4:] = 128 + 0.6 * signs * (means.mean(1, keepdims=True) - 128) - matrices[:, :3, :3] @ means
    for crop, matrix in zip(crops, matrices, strict=True):
        crop[:] = cv2.transform(crop, matrix)


@cache
def loaded(folder):
    return load(folder)


def corpus(data, name, validation):
    samples = loaded(data / "corpus" / name / "train").labelled()
    return [sample for index, sample in enumerate(samples) if (index % HELD_OUT == 0) == validation]


def training_images(data, work):
    def simulated(pixels, objects):
        return [OutlinedObject(pixels, outline[0].astype(np.float32)) for outline in objects.outlines]

    images = {name: [simulated(*one) for one in pool(name, count, work)] for name, count in SIMULATED.items()}
    real = [name for name in SHARES if name not in images]
    return images | {name: list(read_outlined(corpus(data, name, False), ImageReader())) for name in real}


def train(data, work):
    torch.manual_seed(0)
    for folder in (work, GENERAL):
        folder.mkdir(parents=True, exist_ok=True)
    images, weights = training_images(data, work), None
    for number, one in enumerate(ROUNDS):
        sources = [OutlineSource(images[name]) for name in one["shares"]]
        task = GeneralOutlinerTask(sources, list(one["shares"].values()), one["rate"], one["strays_from"], number)
        task.network.load_state_dict(weights or task.network.state_dict())
        state = fit(task, Length(one["steps"]), checkpoint=Checkpoint(work / f"outliner-{number}.checkpoint"))
        weights = task.network.state_dict()
        print(f"{state.step} steps in {state.seconds:.0f} s, loss {state.curve[-1].loss}")
    write_outliner(task.network, GENERAL, task.batch(0)[0].numpy())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    train(**vars(parser.parse_args()))
