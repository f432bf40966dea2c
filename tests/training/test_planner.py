from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specks import Overrides, SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.labels import load
from specks.nets.lite import LiteSettings, fit_strides
from specks.training.planner import choose_crop, choose_scale, make_plan


def objects(sizes, classes=None):
    return Objects.of([[0, 0, size, size] for size in sizes], classes)


@pytest.fixture(scope="module")
def plan(fields):
    samples = load(fields).samples

    def plan(arch="lite", recipe="planner", **overrides):
        return make_plan(
            samples, 1, ImageReader(), arch=arch, recipe=recipe, overrides=Overrides(**overrides), parent=None
        )

    return plan


@given(st.floats(8, 400), st.floats(8, 400), st.integers(10, 200))
def test_any_mix_from_8_to_400_px_stays_visible_and_fits_a_crop(first, second, count):
    sizes, classes = np.array([first] * count + [second] * 10), [0] * count + [1] * 10
    working = sizes * choose_scale(objects(sizes, classes))
    assert working.min() >= 7.9 and working.max() <= choose_crop(objects(working, classes))


def test_a_crop_spans_enough_of_the_coarsest_map(plan):
    assert plan().crop == 128 and plan(strides="8,16,32").crop == 256


def test_another_trunk_learns_more_slowly_than_the_default(plan):
    assert plan(trunk="resnet18").optimiser.trunk_share < plan().optimiser.trunk_share == 1
    assert plan(trunk="resnet18", set=("optimiser.trunk_share=1",)).optimiser.trunk_share == 1
    assert plan("yolov5s").optimiser.trunk_share == plan("ecnn").optimiser.trunk_share == 1


def test_large_objects_get_a_head_of_their_own():
    assert fit_strides(LiteSettings(), objects([30] * 20)).heads == 1
    assert fit_strides(LiteSettings(), objects([20, 300] * 10)) == LiteSettings(strides=(8, 16), heads=2)


def test_sparse_or_vast_pictures_get_more_background_and_tiny_objects_any_angle(fields):
    def planned(side, count, size):
        samples = [replace(s, width=side, height=side, objects=objects([size] * count)) for s in load(fields).samples]
        return make_plan(samples, 1, ImageReader(), arch="lite", recipe="planner", overrides=Overrides(), parent=None)

    usual, sparse, vast, tiny = planned(512, 9, 32), planned(512, 1, 32), planned(2000, 99, 32), planned(256, 9, 10)
    assert (usual.on_decoys, usual.wide_every, usual.optimiser.settled) == (0, 0, 0)
    assert sparse.wide_every and sparse.on_decoys > vast.on_decoys > 0 and sparse.on_objects < usual.on_objects
    assert sparse.optimiser.settled == vast.optimiser.settled > 0
    assert (tiny.augment.rotation, tiny.augment.rotated, tiny.optimiser.frozen_stride) == (180, 1, 0)
    assert (usual.augment.rotation, usual.augment.rotated, usual.optimiser.frozen_stride) == (180, 0.5, 4)


def test_elongated_objects_are_not_turned_and_a_rare_class_gets_hard_negatives(fields):
    rods = Objects.of([[0, 0, 60, 20]] * 61, [0] * 60 + [1])
    samples = [replace(sample, objects=rods) for sample in load(fields).samples]
    plan = make_plan(samples, 2, ImageReader(), arch="lite", recipe="planner", overrides=Overrides(), parent=None)
    assert plan.augment.rotation == 0 and plan.on_decoys > 0


def test_every_choice_can_be_overridden(plan):
    chosen = plan(scale=2, batch=3, strides="4,8,16", intensity="clahe", set=("augment.hue=0", "optimiser.rate=1e-3"))
    assert (chosen.scale, chosen.batch, chosen.network["strides"]) == (2, 3, (4, 8, 16))
    assert (chosen.intensity.kind, chosen.augment.hue, chosen.optimiser.rate) == ("clahe", 0, 0.001)
    assert chosen.crop > plan().crop


@pytest.mark.parametrize("setting", ["colour=1", "augment.hue=9", "network.nam=true", "crop", "network.width=wide"])
def test_a_bad_setting_is_refused(plan, setting):
    with pytest.raises(SpecksError, match="setting"):
        plan(set=(setting,))


def test_paper_recipes_give_the_papers_settings(plan):
    ga, dp, ecnn = (plan(arch, "paper") for arch in ("yolo-ga", "dp-yolo", "ecnn"))
    assert (ga.crop, ga.batch, ga.epochs, ga.optimiser.kind, ga.optimiser.rate) == (640, 16, 100, "adam", 0.001)
    assert (dp.crop, dp.batch, dp.epochs, dp.optimiser.kind, dp.augment.mosaic) == (640, 64, 300, "sgd", 1)
    assert (ecnn.long_side, ecnn.patience, ecnn.nms_iou, ecnn.augment.rotation) == (512, 10, 0.4, 20)
    assert plan("yolo-ga", set=("network.nam=false",)).network["nam"] is False
    with pytest.raises(SpecksError, match="no paper"):
        plan("lite", "paper")
