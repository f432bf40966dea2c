"""Classifiers with no pose correction, for the ablation in sperm.py. They see each crop as it lies."""

import math

import numpy as np
import torch
from specks.training.sperm.linear_probe import solve
from torch import nn
from torch.nn import functional

from specks.core.progress import SILENT
from specks.inference.sperm.card import read_sperm_card
from specks.inference.sperm.spots import Window
from specks.labels import sperm_names as names
from specks.nets.sperm.classifier import class_loss
from specks.nets.sperm.network import build_classifier, standardise
from specks.nets.sperm.pose import rotated_roi_align
from specks.nets.trunk import Trunk
from specks.training.fit import Length, fit
from specks.training.hardware import choose_hardware
from specks.training.plan import Optimiser
from specks.training.settings import Start
from specks.training.sperm.crops import restain
from specks.training.sperm.export import stored_recipe
from specks.training.task import Task, network_input
from specks.training.weights import load_pretrained

STORED, SIDE, SHOWN = 128, 64, 0.5625
"""A crop is kept at 128 px. The network sees the middle 72 at 64 px."""
READOUT_ROWS = 1120
WHOLE_NETWORK = Optimiser(kind="adamw", rate=5e-4, warmup=0.05)


class PlainResNet(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.trunk = Trunk("resnet18.tv_in1k", (32,))
        self.output = nn.Linear(512, outputs)

    def forward(self, images):
        return self.output(self.trunk.body(images)[0].mean((2, 3))).float()

    predict = forward


def unaligned(model, examples, classes, seed, *, plain):
    """Train as a fold's classifier is trained, at any angle, and return a function from spots to class indices."""
    torch.manual_seed(seed)
    recipe, hardware, steps = stored_recipe(model), choose_hardware(None, "auto"), read_sperm_card(model).steps
    network = PlainResNet(len(classes) + 1) if plain else build_classifier(recipe.settings, len(classes))
    load_pretrained(network, Start(), SILENT)

    def stored(spots):
        crops = np.stack([Window(s.window.centre, max(s.pixels.shape)).cut(s.pixels, STORED, "reflect") for s in spots])
        return network_input(torch.from_numpy(crops).to(hardware.device))

    crops = stored([example.spot for example in examples])
    allowed = torch.from_numpy(np.array([names.allowed(e.name, classes) for e in examples])).float().to(hardware.device)

    def draw():
        chance = torch.rand(recipe.batch, 6, device=hardware.device)
        chosen, angle = (chance[:, 0] * len(crops)).long().clamp(max=len(crops) - 1), 2 * math.pi * chance[:, 1]
        squares = torch.cat([0.1 * chance[:, 2:4] - 0.05, SHOWN + 0.06 * chance[:, 4:5] - 0.03], 1)
        images = rotated_roi_align(crops[chosen], squares, torch.stack([angle.cos(), angle.sin()], 1), SIDE)
        images = torch.where(chance[:, 5, None, None, None] < 0.5, images, images.flip(2))
        return standardise(restain(images)), allowed[chosen]

    class Unaligned(Task):
        def modules(self):
            network.train().trunk.freeze(self.optimiser.frozen_stride)
            return [network]

        def batch(self, number):
            return draw()

        def loss(self, batch):
            with hardware.autocast():
                return class_loss(network(batch[0]), batch[1], recipe.smoothing).mean()

    optimiser = WHOLE_NETWORK if plain else recipe.classes
    fit(Unaligned("classes", network, optimiser, hardware), Length(steps["classes"] + steps["together"]))
    if not plain:
        with torch.no_grad():
            drawn = [draw() for _ in range(READOUT_ROWS // recipe.batch)]
            rows = torch.cat([network.cells(images) for images, _ in drawn])
        solve(network.readout, rows, torch.cat([labels for _, labels in drawn]))

    @torch.no_grad()
    def classify(spots):
        margin = round(STORED * (1 - SHOWN) / 2)
        middles = stored(spots)[..., margin:-margin, margin:-margin]
        images = standardise(functional.interpolate(middles, size=SIDE, mode="bilinear"))
        return (network.predict(images) + network.predict(images.flip(2)))[:, :-1].argmax(1).tolist()

    return classify
