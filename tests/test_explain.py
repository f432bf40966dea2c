import json
import re
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
from fakes import fake_card, save, squares
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import specks
from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.stored import write_stored
from specks.images import ImageReader
from specks.images.field_of_view import FieldOfView
from specks.model.folder import CARD, GRAPH, open_model
from specks.nets.architectures import ARCHITECTURES
from specks.nets.detector import cell_centres
from specks.training import weights
from specks.training.explain.attention import attend
from specks.training.explain.gradcam import grad_cams
from specks.training.explain.scene import Scene
from specks.training.explain.spread import dropout_passes, flip_passes
from specks.training.export import DetectorGraph, export
from specks.training.plan import Augment, Plan


class Patches(nn.Module):
    """Its two features are the red and the green of each cell, and each class's score reads one of them."""

    stride = 8

    def __init__(self, dropout=0.0):
        super().__init__()
        self.features, self.dropout = nn.AvgPool2d(8), nn.Dropout(dropout)
        self.eval()

    def forward(self, images):
        return [4 * self.dropout(self.features(images[:, :2] - images[:, 2:])) - 3]

    def decode(self, maps):
        centres = cell_centres(maps[0], 8)
        boxes = torch.cat([centres - 8, centres + 8], 1).expand(maps[0].shape[0], -1, -1)
        return boxes, maps[0].flatten(2).transpose(1, 2).sigmoid()

    def head_inputs(self):
        return [self.features]


def patches(red=(), green=(), size=(160, 120)):
    """Each patch fills the cell whose corner is given."""
    pixels = np.zeros((*size[::-1], 3), np.uint8)
    for channel, corners in enumerate([red, green]):
        for x, y in corners:
            pixels[y : y + 8, x : x + 8, channel] = 255
    return pixels


def flips(network, pixels, augment):
    @torch.no_grad()
    def run(padded):
        return [output[0].numpy() for output in DetectorGraph(network)(torch.from_numpy(padded)[None])]

    return flip_passes(run, network.stride, pixels, augment)


def boxes_of(corners):
    return geometry.squares(np.array(corners) + 4.0, 16)


@pytest.fixture
def patch_model(tmp_path, monkeypatch):
    def make(dropout=0.0, **fields):
        folder = tmp_path / "patches"
        folder.mkdir()
        export(Patches(), folder / GRAPH)
        write_stored(folder / CARD, fake_card(**fields))
        monkeypatch.setattr(weights, "load_network", lambda _: Patches(dropout))
        plan = Plan(arch="patches", network={}, scale=1, crop=64, batch=2)
        monkeypatch.setattr(weights, "stored_plan", lambda _: plan)
        return folder

    return make


def test_grad_cam_by_hand():
    pixels = patches(red=[(16, 16), (80, 16)], green=[(48, 48)])
    pixels[16:24, 80:88, 0] = 51
    red, green = grad_cams(Patches(), pixels, boxes_of([(16, 16), (48, 48)]), np.array([0, 1]))
    # Only its own colour has a gradient, so each map is that feature, less its mean of 1.2 / 300 cells.
    assert [red[20, 20], red[20, 84], red[52, 52]] == pytest.approx([1, (0.2 - 0.004) / (1 - 0.004), 0])
    assert [green[20, 20], green[52, 52]] == pytest.approx([0, 1])


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_gives_maps_and_varied_passes(arch):
    torch.manual_seed(0)
    family = ARCHITECTURES[arch]
    network = family.build({"trunk": "test_resnet"} if arch == "ecnn" else vars(family.settings), 2)
    with torch.no_grad():  # real batch statistics, or the signal of a random network dies away
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
        network(torch.rand(2, 3, 64, 96))
    network.eval()
    pixels = np.random.default_rng(0).integers(0, 256, (40, 70, 3), np.uint8)
    (heat,) = grad_cams(network, pixels, np.array([[10.0, 5, 40, 35]]), np.array([1]))
    assert heat.shape == (40, 70) and heat.min() >= 0 and heat.max() == 1 and heat.mean() < 0.9
    assert not any(module._forward_hooks for module in network.modules())
    passes = dropout_passes(network, pixels) if arch == "ecnn" else flips(network, pixels, Augment())
    (_, first), (_, second) = next(passes), next(passes)
    assert not np.array_equal(first, second)


@given(st.integers(0, 60), st.integers(0, 30), st.booleans(), st.booleans(), st.booleans())
def test_flipped_boxes_come_back_to_their_object(x, y, mirror, flip, transpose):
    pixels = squares([(x, y)], size=(75, 45))
    for boxes, scores in flips(Patches(), pixels, Augment(mirror=mirror, flip=flip, transpose=transpose)):
        assert np.abs(geometry.centres(boxes[scores[:, 0].argmax()]) - [x + 7.5, y + 7.5]).max() <= 3.5


def test_dropout_repeats_and_leaves_the_random_state_alone():
    state, network, pixels = torch.get_rng_state(), Patches(0.5), patches(red=[(8, 8)])
    first, second = ([scores.max() for _, scores in dropout_passes(network, pixels)] for _ in range(2))
    assert first == second and len(set(first)) == 2
    assert torch.equal(state, torch.get_rng_state())


def test_the_share_on_labels_by_hand(tmp_path):
    corners = [(16, 16), (80, 16), (120, 80)]
    image = save(tmp_path / "a.png", patches(red=corners))
    one, two, three = boxes_of(corners)

    def share(objects, ignore=()):
        with ImageReader().view(image) as view:
            labels = Sample("a", image, 160, 120, objects, ignore=np.reshape(ignore, (-1, 4)))
            result = attend(
                Patches(), Scene(fake_card(), view, FieldOfView(view), 1, Objects.of(one)), labels
            ).in_labels
        return result.attention, result.chance

    assert share(Objects.of(one)) == pytest.approx((1 / 3, 256 / 19200), abs=1e-4)
    assert share(Objects.of([one, two]), ignore=three) == pytest.approx((1, 512 / 18944), abs=1e-4)
    left_half = np.array([[12.5, 12.5], [19.5, 12.5], [19.5, 27.5], [12.5, 27.5]])
    assert share(Objects.of(one, outlines=[[left_half]])) == pytest.approx((1 / 6, 128 / 19200), abs=1e-4)
    assert share(Objects.of()) == (0, 0)


def test_the_command_writes_a_page_and_json(run, patch_model, tmp_path):
    model = patch_model(classes=("<b>red</b>", "green"))
    image = save(tmp_path / "data" / "images" / "a.png", patches(red=[(16, 16)], green=[(80, 56)]))
    (tmp_path / "data" / "labels").mkdir()
    (tmp_path / "data" / "labels" / "a.txt").write_text(f"0 {20 / 160} {20 / 120} 0.1 {16 / 120}\n")
    code, printed, said = run("explain", model, image, "--out", tmp_path / "out", "--data", tmp_path / "data")
    assert code == 0 and "50.0% of the attention" in printed and "2 of 2" in said

    result = json.loads((tmp_path / "out" / "explanation.json").read_text())
    red, green = result["detections"]
    assert (red["class"], red["box"], red["window"]) == ("<b>red</b>", [12, 12, 28, 28], [0, 0, 96, 96])
    assert red["in_box"] == red["in_labels"] == {"attention": 1, "chance": round(1 / 36, 4)}
    assert green["in_labels"]["attention"] == 0
    assert result["spread_method"] == "flips"
    assert red["spread"]["scores"][0] == pytest.approx(red["score"], abs=1e-4)
    assert 1 <= red["spread"]["reached"] < 8 and red["spread"]["score_deviation"] > 0
    page = (tmp_path / "out" / "explanation.html").read_text()
    assert "&lt;b&gt;red" in page and "<b>red" not in page and "Grad-CAM as a surface" in page
    assert not re.search(r"https?:", page)
    assert run("explain", model, image, "--out", tmp_path / "out")[0] == 1


def test_a_large_image_is_explained_tile_by_tile_in_its_own_pixels(patch_model, tmp_path):
    corners = [(16, 16), (952, 40), (2000, 56)]  # the second lies where two tiles meet
    pixels = patches(red=corners, size=(2100, 100)).repeat(2, 0).repeat(2, 1)
    result = specks.explain(patch_model(dropout=0.3, scale=0.5), save(tmp_path / "a.png", pixels), tmp_path / "out")
    assert sorted(result.objects.boxes.round().tolist()) == (2 * boxes_of(corners)).tolist()
    assert result.method == "dropout" and max(result.attention.heat.shape) == 760
    for box, focus, spread in zip(result.objects.boxes, result.attention.focuses, result.spreads, strict=True):
        assert geometry.intersections(box[None], np.array([focus.window]))[0, 0] == pytest.approx(32 * 32)
        assert focus.in_box.attention == 1
        assert result.attention.heat[:, round(geometry.centres(box)[0] * 760 / 4200)].max() > 0.5
        assert 0 < spread.reached < 20 and max(spread.box_deviation) < 16


def test_passes_over_windows_place_boxes_as_passes_over_the_tile_do(patch_model, tmp_path):
    model = open_model(patch_model(scale=0.5))
    image = save(tmp_path / "a.png", patches(red=[(16, 16), (600, 304)], size=(800, 500)).repeat(2, 0).repeat(2, 1))
    lite = replace(model, card=model.card.model_copy(update={"arch": "lite"}))
    windows, tiles = (specks.explain(one, image, tmp_path / one.card.arch).spreads for one in (lite, model))
    for window, tile in zip(windows, tiles, strict=True):
        assert window.scores[0] == tile.scores[0] > 0.5 and 0 < max(window.box_deviation) < 8


def test_a_limit_keeps_the_best_and_the_weakest(patch_model, tmp_path):
    pixels = patches()
    for step in range(5):
        pixels[8:16, 32 * step : 32 * step + 8, 0] = 255 - 5 * step
    result = specks.explain(patch_model(), save(tmp_path / "a.png", pixels), tmp_path / "out", limit=3)
    assert result.found == 5 and (result.objects.boxes[:, 2] // 32).tolist() == [0, 2, 4]


def test_an_empty_plane_says_so(patch_model, tmp_path):
    model, stack = patch_model(), tmp_path / "stack.tif"
    tifffile.imwrite(stack, np.stack([patches(red=[(8, 8)]), patches()]), photometric="rgb")
    with pytest.raises(specks.SpecksError, match="2 planes"):
        specks.explain(model, stack, tmp_path / "out")
    result = specks.explain(model, stack, tmp_path / "out", labels=specks.LabelOptions(plane=1))
    assert result.to_json()["detections"] == []
    assert "nothing to explain" in (tmp_path / "out" / "explanation.html").read_text()


def test_mistakes_get_a_message(run, square_model, fields, tmp_path):
    image = save(tmp_path / "a.png", patches())
    for arguments, cause in [
        ([fields], "one image"),
        ([image, "--limit", 0], "--limit"),
        ([image, "--data", fields], "no labels for"),
        ([image], "training.json"),
    ]:
        code, _, said = run("explain", square_model, *arguments, "--out", tmp_path / "out")
        assert code == 1 and cause in said
    assert not (tmp_path / "out").exists()
