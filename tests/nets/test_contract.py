"""What every architecture must do."""

import json
from dataclasses import asdict

import pytest
import torch

import specks
from specks import Overrides, Start
from specks.nets.architectures import ARCHITECTURES
from specks.nets.detector import Targets
from specks.training.weights import inherit

every_architecture = pytest.mark.parametrize("arch", ARCHITECTURES)


def build(arch, class_count):
    family = ARCHITECTURES[arch]
    return family.build(json.loads(json.dumps(asdict(family.settings))), class_count)


@every_architecture
def test_shapes_and_losses(arch):
    torch.manual_seed(0)
    network = build(arch, 3)
    maps = network(torch.rand(2, 3, 64, 96))
    boxes, scores = network.decode(maps)
    assert boxes.shape == (2, scores.shape[1], 4) and scores.shape[2] == 3 and 0 <= scores.min() <= scores.max() <= 1

    nothing, none = torch.zeros(2, 1, 4), torch.full((2, 1), -1)
    negatives = network.loss(maps, Targets(nothing, none, nothing))
    assert 0 < negatives < torch.inf
    assert network.loss(maps, Targets(nothing, none, torch.tensor([[[0, 0, 96, 64.0]]] * 2))) == 0

    network.loss(maps, Targets(torch.tensor([[[10, 10, 40, 34.0]]] * 2), none + 2, nothing)).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.slow
@every_architecture
def test_learns_a_few_fields_exports_and_goes_on(arch, fields, tmp_path):
    # ECNN's own trunk is held by the test above. A small one keeps this test short.
    trunk = "resnet10t" if arch == "ecnn" else None
    # lite's steps are cheap, and it is meant to start from a pretrained trunk.
    steps = {"lite": 350, "ecnn": 130}.get(arch, 180)
    plain = ("augment.mosaic=0", "augment.rotation=0", "augment.stretch=0", "augment.zoom=0.15")
    if arch == "ecnn":  # Its run is the shortest, and too short for random weights to learn through the widest camera.
        plain += ("augment.blur=0.8", "augment.contrast=0.5")
    overrides = Overrides(scale=0.5, crop=128, batch=4, trunk=trunk, set=plain)
    model = specks.train(
        fields, tmp_path / "model", arch=arch, steps=steps, overrides=overrides, start=Start(no_pretrained=True)
    )
    assert specks.evaluate(model, fields, split="train").overall.ap50 > 0.8

    plan = json.loads((model.folder / "training.json").read_text())["plan"]
    network = {key: value for key, value in plan["network"].items() if not key.startswith("class_")}
    wider = ARCHITECTURES[arch].build(network, 2)
    inherit(wider, ["new", "oocyst"], model)
    assert wider.eval().decode(wider(torch.rand(1, 3, 64, 64)))[1].shape[2] == 2
