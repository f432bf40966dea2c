"""Training from what a lab has: one image, dots, outlines, or a rare class."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from fakes import save
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks import Overrides, SpecksError
from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.evaluation.data import prepare_data
from specks.images import ImageReader
from specks.inference.outliner import OutlinerStage
from specks.labels import load
from specks.model.card import Framing
from specks.training.augment import LabelTable, Windows
from specks.training.dots import size_at_dots
from specks.training.images import load_images

QUICK = {"from_model": "simulated-oocysts", "overrides": Overrides(batch=4), "device": "cpu"}


def dotted(sample):
    dots = geometry.centres(sample.objects.boxes)
    return replace(sample, objects=Objects.of(), points=dots, point_classes=("oocyst",) * len(dots))


def discs(path, diameter, contrast):
    y, x = np.mgrid[:400, :400] + 0.5
    dots = np.array([[100.0, 100], [300, 120], [180, 300]])
    inside = sum(np.hypot(x - a, y - b) < diameter / 2 for a, b in dots)
    grey = 128 + contrast * inside + np.random.default_rng(0).normal(0, 4, x.shape)
    return Sample("a", save(path, grey.astype(np.uint8)), 400, 400, points=dots, point_classes=("a",) * 3)


@pytest.mark.slow
@given(st.integers(6, 110), st.sampled_from([-60, 30]))
def test_the_size_of_dotted_objects_is_read_from_the_image(tmp_path_factory, diameter, contrast):
    sample = discs(tmp_path_factory.mktemp("discs") / "a.bmp", diameter, contrast)
    assert 0.9 < size_at_dots([sample], "a", ImageReader()) / diameter < 1.6


def test_a_long_object_that_lies_askew_gets_a_narrow_box_once_turned_level(tmp_path):
    pixels = cv2.ellipse(np.full((200, 200), 200, np.uint8), ((100, 100), (90, 30), 45), 60, -1)
    sample = Sample("a", save(tmp_path / "a.png", pixels), 200, 200, Objects.of([66, 66, 134, 134]))
    (image,) = load_images([sample], Framing(scale=1), ImageReader(), 0, tmp_path, SILENT, OutlinerStage())
    middle, level = np.array([100.0, 100]), np.array([[1, 1], [-1, 1]]) / 2**0.5
    first = np.zeros(1, int)
    window = Windows(1, 200, first, np.array([[0, 0, 200, 200]]), first, level[None], (middle - level @ middle)[None])
    assert geometry.extents(LabelTable([image]).within(window)[0])[0, 0] == pytest.approx([90, 30], abs=8)


def test_dots_on_nothing_are_refused_with_the_way_on(tmp_path):
    sample = replace(discs(tmp_path / "a.png", 20, 0), path=save(tmp_path / "b.png", np.zeros((400, 400), np.uint8)))
    with pytest.raises(SpecksError, match="specks inspect"):
        size_at_dots([sample], "a", ImageReader())


@pytest.mark.parametrize(
    ("count", "groups", "held_out"), [(1, 1, False), (9, 9, False), (10, 1, False), (10, 10, True)]
)
def test_few_images_or_one_specimen_are_all_kept_for_training(fields, count, groups, held_out):
    samples = tuple(replace(s, group=str(i % groups)) for i, s in enumerate(load(fields).samples[:count]))
    dataset = prepare_data(Dataset(samples, ("oocyst",)), specks.LabelOptions(), specks.Progress(), seed=0)
    assert (len(dataset.labelled("train")) < count) == bool(dataset.labelled("val")) == held_out


@pytest.mark.slow
def test_one_image_trains_a_model_that_counts_and_outlines_but_is_not_validated(fields, tmp_path):
    dataset = load(fields)
    one = replace(dataset, samples=(max(dataset.samples, key=lambda sample: len(sample.objects)),))
    model = specks.train(one, tmp_path / "model", steps=4, **QUICK)
    assert model.card.validation is model.card.errors is None
    assert model.read_record().plan["augment"]["traced"]
    results = specks.predict(model, fields, tmp_path / "results")
    assert results.counts["oocyst"] == pytest.approx(sum(len(s.objects) for s in dataset.samples), rel=0.2)
    assert all(row["outline"] for row in results.objects())


@pytest.mark.slow
def test_dots_train_a_counter_that_is_validated_by_distance(fields, tmp_path):
    dataset = load(fields)
    dots = replace(dataset, samples=tuple(map(dotted, dataset.samples)))
    model = specks.train(dots, tmp_path / "model", steps=6, **QUICK)
    true_size = np.median(geometry.sizes(Objects.join([sample.objects for sample in dataset.samples]).boxes))
    assert model.card.object_sizes["oocyst"] / model.card.scale == pytest.approx(true_size, rel=0.4)
    assert model.card.errors.of([0]).recall > 0.7
