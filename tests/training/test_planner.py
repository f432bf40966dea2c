from dataclasses import replace

import numpy as np
import pytest
from fakes import save
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks import Overrides, SpecksError, Start
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.images import ImageReader
from specks.labels import load
from specks.nets.lite import Lite, LiteSettings, fit_strides
from specks.nets.trunk import LARGE_TRUNK
from specks.training.images import TrainingImage
from specks.training.planner import choose_crop, choose_scale, make_plan
from specks.training.sampler import Sampler
from specks.training.weights import load_pretrained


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


def test_the_usual_object_is_enlarged_further_than_a_few_small_ones():
    assert choose_scale(objects([10] * 20)) == 2.4
    assert choose_scale(objects([24] * 20 + [6] * 5)) == 1.6


def test_a_crop_spans_enough_of_the_coarsest_map(plan):
    assert plan().crop == 128 and plan(strides="8,16,32").crop == 256


def test_another_trunk_learns_more_slowly_than_the_default(plan):
    assert plan(trunk="resnet18").optimiser.trunk_share < plan().optimiser.trunk_share == 1
    assert plan(trunk="resnet18", set=("optimiser.trunk_share=1",)).optimiser.trunk_share == 1
    assert plan("yolov5s").optimiser.trunk_share == plan("ecnn").optimiser.trunk_share == 1


def test_large_objects_get_a_head_of_their_own():
    assert fit_strides(LiteSettings(), objects([30] * 20)).heads == 1
    assert fit_strides(LiteSettings(), objects([20, 300] * 10)) == LiteSettings(strides=(8, 16), heads=2)


def test_sparse_pictures_get_more_background_and_tiny_objects_any_angle(fields):
    def planned(side, count, size):
        samples = [replace(s, width=side, height=side, objects=objects([size] * count)) for s in load(fields).samples]
        return make_plan(samples, 1, ImageReader(), arch="lite", recipe="planner", overrides=Overrides(), parent=None)

    usual, sparse, tiny = planned(512, 9, 32), planned(512, 1, 32), planned(256, 9, 7)
    assert sparse.wide_every > usual.wide_every == 0
    assert sparse.on_decoys > usual.on_decoys > 0 and sparse.on_objects < usual.on_objects
    assert sparse.optimiser.settled == usual.optimiser.settled > 0
    assert (tiny.augment.rotation, tiny.augment.rotated, tiny.optimiser.frozen_stride) == (180, 1, 0)
    assert (usual.augment.rotation, usual.augment.rotated, usual.optimiser.frozen_stride) == (180, 0.5, 4)


def test_elongated_objects_are_turned_only_if_traced_and_a_rare_class_gets_hard_negatives(fields):
    rods = Objects.of([[0, 0, 60, 20]] * 61, [0] * 60 + [1])
    samples = [replace(load(fields).samples[0], objects=rods)] * 20
    many, few = (
        make_plan(own, 2, ImageReader(), arch="lite", recipe="planner", overrides=Overrides(), parent=None)
        for own in (samples, samples[:3])
    )
    assert many.augment.rotation == 0 and many.on_decoys > 0
    assert few.augment.rotation == 180 and few.augment.traced and few.scale > many.scale


def planned_for(folder, pictures, boxes, **options):
    samples = [
        Sample(f"{n}.png", save(folder / f"{n}.png", pixels), *pixels.shape[1::-1], Objects.of(boxes))
        for n, pixels in enumerate(pictures)
    ]
    options = {"arch": "lite", "recipe": "planner", "overrides": Overrides(), "parent": None} | options
    return make_plan(samples, 1, ImageReader(), **options)


def test_scans_of_a_body_get_the_trunk_for_lesions_unless_they_are_few(tmp_path):
    scan, box = np.linspace(250, 70, 200).astype(np.uint8)[:, None].repeat(200, 1), [[80, 80, 140, 130]]
    many = planned_for(tmp_path, [scan] * 20, box)
    assert (many.network["trunk"], many.augment.flip, many.augment.rotation) == (LARGE_TRUNK, False, 15)
    assert planned_for(tmp_path, [scan] * 5, box).network["trunk"] != LARGE_TRUNK
    assert planned_for(tmp_path, [scan] * 20, box, start=Start(trunk_file="own")).network["trunk"] != LARGE_TRUNK
    assert planned_for(tmp_path, [scan // 4 + 150] * 20, box).network["trunk"] != LARGE_TRUNK


@pytest.mark.parametrize(("contrast", "rule"), [(8, "flatten"), (60, "as-is")])
def test_faint_small_objects_under_uneven_light_are_flattened_and_get_a_fine_head(tmp_path, contrast, rule):
    pixels = (np.linspace(90, 200, 600)[:, None] * [1.2, 0.8, 0.5])[None].repeat(400, 0).astype(np.uint8)
    boxes = [[x, 100, x + 8, 108] for x in range(30, 570, 30)] + [[200, 200, 280, 280]]
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] -= min(contrast, 45)
    plan = planned_for(tmp_path, [pixels] * 2, boxes)
    assert (plan.intensity.kind, plan.scale, plan.network["strides"]) == (rule, 1, (4, 8, 16))
    assert planned_for(tmp_path, [pixels] * 2, boxes, overrides=Overrides(strides="8,16")).network["heads"] < 3


def test_a_long_budget_gets_the_large_trunk_and_a_gpu_a_larger_batch(tmp_path):
    field, box = np.full((200, 200, 3), (200, 180, 190), np.uint8), [[80, 80, 120, 120]]
    field[80:120, 80:120] = 60
    short, long = (planned_for(tmp_path, [field] * 20, box, steps=steps) for steps in (5000, 50_000))
    assert short.network["trunk"] != long.network["trunk"] == LARGE_TRUNK and long.scale > short.scale
    assert planned_for(tmp_path, [field] * 5, box, steps=50_000).network["trunk"] != LARGE_TRUNK
    assert planned_for(tmp_path, [field] * 20, box, batch_factor=8).batch == 8 * short.batch
    assert planned_for(tmp_path, [field] * 20, box, batch_factor=8, overrides=Overrides(batch=3)).batch == 3


def test_the_trunk_for_lesions_needs_no_download():
    network = Lite(LiteSettings(trunk=LARGE_TRUNK), 1)
    before = next(network.trunk.parameters()).clone()
    load_pretrained(network, Start(offline=True), SILENT)
    assert not next(network.trunk.parameters()).equal(before)


def test_a_few_large_objects_are_shown_whole_in_wide_crops(tmp_path):
    boxes = [[x, 10, x + 28, 38] for x in range(0, 560, 14)] + [[300, 200, 450, 350]] * 2
    pixels = np.full((400, 600, 3), (200, 180, 190), np.uint8)
    plan = planned_for(tmp_path, [pixels] * 3, boxes, overrides=Overrides(crop=128))
    assert plan.on_large == 0
    plan = planned_for(tmp_path, [pixels] * 3, [*boxes, boxes[-1]], overrides=Overrides(crop=128))
    image = TrainingImage(pixels, np.array(boxes, float), np.zeros(len(boxes), int), np.zeros((0, 4)))
    sampler = Sampler([image], plan, 0)
    wide = [sampler.batch(plan.wide_every * n - 1)[1].boxes for n in range(1, 9)]
    assert np.mean([((one[..., 2:] - one[..., :2]).min(2).values > 120).any(1).float().mean() for one in wide]) > 0.35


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


def test_a_recipe_that_does_not_exist_is_refused(tmp_path):
    with pytest.raises(SpecksError, match="planner or paper"):
        specks.train(tmp_path / "data", tmp_path / "model", recipe="best")
