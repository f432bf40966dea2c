"""Errors are measured on images that neither the weights nor the thresholds have seen, and then all are learnt."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks import LabelOptions, Overrides
from specks.core.dataset import Dataset, Sample
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.evaluation.data import mostly_in_val, prepare_data
from specks.labels import load
from specks.model.folder import open_model
from specks.model.record import fingerprints
from specks.training import validation
from specks.training.hardware import choose_hardware
from specks.training.images import TrainingImage
from specks.training.plan import PLAIN, Optimiser, Plan
from specks.training.sampler import Sampler
from specks.training.task import MOST_RARITY, HoldoutTask

QUICK = {"from_model": "simulated-oocysts", "steps": 5, "device": "cpu", "overrides": Overrides(batch=2)}


class Said(specks.Progress):
    text = ""

    def say(self, message):
        self.text += message + "\n"


@pytest.fixture
def specimens(fields):
    dataset = load(fields)
    samples = (replace(s, name=f"ewe{n // 2}/{n}.png", group=f"secret{n // 2}") for n, s in enumerate(dataset.samples))
    return replace(dataset, samples=tuple(samples))


@pytest.fixture
def calibrated_on(monkeypatch):
    """The names of the images of each choice of thresholds."""
    calls, choose = [], validation._with_thresholds

    def noted(card, samples, raw):
        calls.append({sample.name for sample in samples})
        return choose(card, samples, raw)

    monkeypatch.setattr(validation, "_with_thresholds", noted)
    return calls


@given(st.integers(0, 1000))
def test_no_test_split_is_made_and_most_of_a_class_stays_in_train(seed):
    def image(number):
        classes = [0] + [1] * {0: 50, 1: 2}.get(number // 5, 0)
        objects = Objects.of([[0, 0, 9, 9]] * len(classes), classes)
        return Sample(f"{number}.png", Path(f"{number}.png"), 64, 64, objects, group=str(number // 5))

    dataset = prepare_data(Dataset(tuple(map(image, range(60))), ("a", "b")), LabelOptions(), SILENT, seed=seed)
    assert dataset.borrowed_val and {sample.split for sample in dataset.samples} == {"train", "val"}
    assert not mostly_in_val(dataset)


@pytest.mark.parametrize(("known", "validated"), [(0, True), (10, True), (25, False), (30, False)])
def test_no_specimen_that_the_starting_model_knows_goes_to_val(tmp_path, known, validated):
    def image(number):
        (path := tmp_path / f"{number}.png").write_text(str(number))
        return Sample(path.name, path, 64, 64, Objects.of([0, 0, 9, 9]), group=str(number // 5))

    samples = tuple(map(image, range(30)))
    learnt = fingerprints(samples[:known:5])
    for seed in range(5):
        val = prepare_data(Dataset(samples, ("a",)), LabelOptions(), SILENT, seed=seed, learnt=learnt).labelled("val")
        assert bool(val) == validated and all(5 * int(sample.group) >= known for sample in val)


@pytest.mark.parametrize("holdout", [0.5, 0.75])
def test_waiting_images_are_never_drawn_until_they_rejoin_and_then_catch_up(holdout):
    def image(grey):
        return TrainingImage(
            np.full((200, 200, 3), grey, np.uint8), np.array([[90, 90, 110, 110.0]]), np.array([0]), np.zeros((0, 4))
        )

    plan = Plan(arch="lite", network={}, scale=1, crop=32, batch=300, augment=PLAIN, holdout=holdout, on_objects=0.9)
    sampler = Sampler([image(grey) for grey in (0, 0, 0, 255)], plan, 0, waiting=1)
    assert (sampler.batch(0)[0] < 255).all()
    sampler.rejoin()
    weight = 1 / (1 - holdout)
    assert (sampler.batch(1)[0][:, 16, 16, 0] == 255).float().mean() == pytest.approx(weight / (3 + weight), abs=0.1)


def test_the_true_shares_are_put_back_but_a_very_rare_class_is_not_lost():
    class Even(HoldoutTask):
        batch = loss = rejoin = None

    task = Even("even", torch.nn.Linear(1, 1), Optimiser(), choose_hardware("cpu", "auto"), 1, 3)
    task.note_drawn(torch.tensor([0, 1, 2, -1] * 100))
    offsets = task.prior_offsets(np.array([9999, 4999, 9]))
    assert offsets[0] - offsets[1:] == pytest.approx([np.log(2), MOST_RARITY])


@pytest.mark.slow
def test_held_out_specimens_are_named_measured_and_then_learnt(specimens, tmp_path, calibrated_on):
    model = specks.train(specimens, tmp_path / "model", progress=(said := Said()), **QUICK)
    record, parent = model.read_record(), open_model("simulated-oocysts").read_record()
    held = [s for s in specimens.samples if fingerprints([s])[0] in record.images["val"]]
    assert len(held) == model.card.errors.images == 2
    assert f"new to the model: {held[0].name[:4]}." in said.text and "count error" in said.text
    assert "secret" not in said.text
    assert set(record.images["train"]) - set(parent.images["train"]) == set(fingerprints(specimens.samples))
    for_errors, final = calibrated_on
    assert for_errors.isdisjoint(s.name for s in held) and len(final) == 10
    result = specks.evaluate(model, specimens)
    assert "trained on 10 of these 10" in result.warnings[0] and "not of new specimens" in result.novelty


@pytest.mark.slow
def test_a_given_val_is_never_learnt_and_each_half_is_counted_by_the_others_thresholds(
    specimens, tmp_path, calibrated_on
):
    samples = [replace(s, split="val" if n < 4 else "train") for n, s in enumerate(specimens.samples)]
    model = specks.train(replace(specimens, samples=tuple(samples)), tmp_path / "model", **QUICK)
    assert set(fingerprints(samples[:4])).isdisjoint(model.read_record().images["train"])
    whole, first, second = calibrated_on
    assert first | second == whole == {s.name for s in samples[:4]}
    assert [len({name[:4] for name in half}) for half in (first, second)] == [1, 1]
