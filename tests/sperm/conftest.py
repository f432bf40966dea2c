import json

import numpy as np
import pytest
from PIL import Image

import specks
from specks.core.measure import Shape
from specks.inference.sperm.spots import Window
from specks.simulate.smear import smear


@pytest.fixture(scope="session")
def head_data(tmp_path_factory):
    """Two sets with different labels: crops in class folders, and LabelMe fields with outlines and acrosome points."""
    root = tmp_path_factory.mktemp("heads")
    (root / "fields").mkdir()
    count = 0
    for number in range(6):
        field, shapes = smear([7, number], 320, 44), []
        Image.fromarray(field.pixels).save(root / "fields" / f"{number}.png")
        for ring, cap in zip(field.outlines, field.acrosomes, strict=True):
            shapes.append({"label": "Head", "points": ring.tolist()})
            if cap is not None:
                shapes.append({"label": "Acrosome", "points": [cap.tolist()], "shape_type": "point"})
            head = Shape.of(ring)
            if count < 12 and np.abs(head.centre - 160).max() < 120:
                count += 1
                folder = root / "crops" / ("01_Normal", "=Tapered<b>")[count % 2]
                folder.mkdir(parents=True, exist_ok=True)
                Image.fromarray(Window(head.centre, 80).cut(field.pixels, 80)).save(folder / f"{count}.png")
        (root / "fields" / f"{number}.json").write_text(json.dumps({"shapes": shapes}))
    return root


@pytest.fixture(scope="session")
def train_small():
    small = ("network.size=48", "window=48", "network.class_side=32", "simulated=2", "detector_fields=4")
    overrides = specks.Overrides(batch=4, crop=64, set=(*small, "detector.batch=2"))
    defaults = {"arch": "sperm-head", "steps": 8, "device": "cpu", "start": specks.Start(no_pretrained=True)}
    return lambda data, out, **options: specks.train(data, out, **(defaults | {"overrides": overrides} | options))


@pytest.fixture(scope="session")
def head_model(head_data, train_small, tmp_path_factory):
    return train_small([head_data / "crops", head_data / "fields"], tmp_path_factory.mktemp("trained") / "model")
