"""The crop classifier that `train` adds to a detector of several classes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fakes import SIDE, fake_card, save, squares

from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.images import ImageReader
from specks.inference.crop_classifier import CLASSIFIER, CROP_CLASSIFIER, CropClassifierStage
from specks.model.folder import Model
from specks.training.fit import Length
from specks.training.hardware import choose_hardware
from specks.training.plan import Augment, Plan
from specks.training.second_look import SecondLook

pytestmark = pytest.mark.slow
RED, LIME, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
CORNERS = [(10 + 25 * across, 20) for across in range(6)]
BOXES = np.array([(x, y, x + SIDE, y + SIDE) for x, y in CORNERS], float)


def field(path, colours, classes):
    """Six squares, of which the first four are labelled."""
    pixels = sum(squares([corner], colour=colour) for corner, colour in zip(CORNERS, colours, strict=True))
    return Sample(path.name, save(path, pixels), 160, 120, Objects.of(BOXES[:4], classes))


def guessed(right, scores):
    chances = np.where(np.eye(2)[[0, 0, 1, 1, 0, 0]], right, 1 - right)
    return Objects.of(BOXES, chances.argmax(1), scores, probabilities=chances)


def add(folder, train, val, found, *, rejoined=False):
    training = SimpleNamespace(folder=folder, progress=SILENT, seed=0, checkpoint=lambda name: None)
    plan = Plan(arch="lite", network={}, scale=1, crop=128, batch=2, augment=Augment(camera=0))
    look = SecondLook(training, plan, choose_hardware("cpu", "auto"), ImageReader(), 100, Length(60))
    return look.add(fake_card(), [train], ([train], [found]), ([val], [found]), rejoined=rejoined)


@pytest.mark.parametrize("rejoined", [False, True])
def test_it_mends_the_names_and_rejects_the_false_alarms(tmp_path, rejoined):
    train = field(tmp_path / "a.png", [RED, RED, LIME, LIME, BLUE, BLUE], [0, 0, 1, 1])
    found = guessed(0.45, [0.55] * 6)
    card, (looked,) = add(tmp_path, train, replace(train, name="b.png"), found, rejoined=rejoined)
    assert card.stages == (CROP_CLASSIFIER,)
    with ImageReader().view_sample(train) as view:
        stored = CropClassifierStage.open(Model(tmp_path, card), {}, 1)(view, found, 1)
    for objects in (looked, stored):
        counted = objects[objects.scores >= 0.5]
        assert sorted(zip(counted.boxes[:, 0], counted.classes, strict=True)) == [(10, 0), (35, 0), (60, 1), (85, 1)]


def test_it_stays_where_held_out_images_favour_the_detector_only_a_little(tmp_path, monkeypatch):
    train, losses = field(tmp_path / "a.png", [RED, RED, LIME, LIME, BLUE, BLUE], [0, 0, 1, 1]), iter([100, 110])
    monkeypatch.setattr("specks.training.second_look._log_loss", lambda sample, found: next(losses))
    card, _ = add(tmp_path, train, replace(train, name="b.png"), guessed(0.8, [0.8] * 6))
    assert card.stages == (CROP_CLASSIFIER,)


@pytest.mark.parametrize("rejoined", [False, True])
def test_it_is_left_out_where_held_out_images_contradict_it(tmp_path, rejoined):
    train = field(tmp_path / "a.png", [RED, RED, LIME, LIME, BLUE, BLUE], [0, 0, 1, 1])
    val = field(tmp_path / "b.png", [LIME, LIME, RED, RED, BLUE, BLUE], [0, 0, 1, 1])
    assert add(tmp_path, train, val, guessed(0.8, [0.8] * 4 + [0.1] * 2), rejoined=rejoined) is None
    assert not (tmp_path / CLASSIFIER).exists()
