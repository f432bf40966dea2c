import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from fakes import dice, save

import specks
from specks import SpecksError
from specks.core.geometry import axis_frame
from specks.core.measure import Shape
from specks.core.output import checkpoint_path
from specks.inference.sperm.analyser import open_analyser
from specks.inference.sperm.card import WEIGHTS, SpermCard, read_sperm_card
from specks.labels import sperm_names as names
from specks.nets.sperm.network import SpermNetwork
from specks.nets.sperm.pose import moments
from specks.training import checkpoint
from specks.training.fit import Length, fit
from specks.training.hardware import choose_hardware
from specks.training.sperm import sam, tasks, training_sets
from specks.training.sperm.crops import CropDataset
from specks.training.sperm.examples import simulated_examples
from specks.training.sperm.export import SpermGraph, read_network, write_network
from specks.training.sperm.recipe import PAPER, Recipe

pytestmark = pytest.mark.slow
CLASSES = ("01_Normal", "=Tapered<b>")


@pytest.fixture(scope="module")
def simulated():
    return [example for example in simulated_examples(4, 0, 96) if not example.cut]


@pytest.fixture(scope="module")
def heads(simulated):
    return [example for example in simulated if example.is_head]


def test_a_drawn_batch_agrees_with_its_labels(heads):
    torch.manual_seed(0)
    long = [e for e in heads if e.acrosome is not None and (m := Shape.of(e.outline)).length > 1.4 * m.width]
    batch = CropDataset(training_sets.outline_entries([], [], long), Recipe(), torch.device("cpu")).draw(48, 0.5, 0)
    centres, axes, halves = moments(batch.masks)
    assert (centres - batch.squares[:, :2]).norm(dim=1).median() < 0.05
    assert (halves / batch.squares[:, 2]).median() == pytest.approx(1, abs=0.06)
    assert (axes * batch.axes).sum(1).abs().min() > 0.95
    assert (batch.acrosomes * batch.axes).sum(1).min() > 0.5

    def at(maps, places):
        return torch.nn.functional.grid_sample(maps, places[:, None, None], align_corners=False).mean((1, 2, 3))

    assert at(batch.masks, batch.points).quantile(0.05) > 0.6
    front, back = (at(batch.images, batch.squares[:, :2] + s * batch.squares[:, 2:] * batch.axes) for s in (0.6, -0.6))
    assert (front > back).float().mean() > 0.9


def test_the_stain_gives_polarity_where_no_acrosome_is_marked(heads):
    pairs = [(training_sets.paler_end(e.spot.pixels, e.outline), e.acrosome) for e in heads if e.acrosome is not None]
    agreed = [guess @ true > 0 for guess, true in pairs if guess is not None]
    assert all(agreed) and len(agreed) > 0.7 * len(pairs)


def test_sams_outline_loses_its_tail_and_is_cached(heads, tmp_path, monkeypatch):
    y, x = np.mgrid[: sam.TILE, : sam.TILE] - sam.TILE / 2
    with_tail = ((x / 35) ** 2 + (y / 22) ** 2 < 1) | ((x > 0) & (np.abs(y) < 4))
    answer = np.array([np.ones_like(with_tail), with_tail, x**2 + y**2 < 200]), np.array([0.9, 0.8, 0.7])
    assert Shape.of(sam.head_among(*answer)).length == pytest.approx(70, abs=3)
    monkeypatch.setattr(sam, "cached_assets_path", lambda *_: tmp_path)
    monkeypatch.setattr(sam, "ask", lambda _, tiles: [answer] * len(tiles))
    first = sam.with_drawn_outlines(heads[:2], lambda: None, specks.Progress())
    again = sam.with_drawn_outlines(heads[:2], pytest.fail, specks.Progress())
    assert len(first) == 2 and np.array_equal(first[1].outline, again[1].outline)


def test_the_paper_sized_network_takes_a_step_of_each_phase_and_exports(heads, tmp_path):
    torch.manual_seed(0)
    recipe, hardware = PAPER.model_copy(update={"batch": 1}), choose_hardware("cpu", "float32")
    network = SpermNetwork(recipe.settings, 1)
    bank = CropDataset(training_sets.class_entries([], heads[:2], [names.HEAD]), recipe, hardware.device)
    shapes = []
    network.classifier.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[1:]))
    watched = {
        "encoder": network.segmenter.neck.projections[0].weight,
        "lora": network.get_parameter("segmenter.mask_decoder.transformer.layers.0.self_attn.v_proj.up.weight"),
        "decoder": network.segmenter.mask_decoder.upscale_conv1.weight,
        "dnet": network.dnet.layers[-1].weight,
        "classifier": network.classifier.output.weight,
    }
    pose, classes = (
        tasks.PoseTask("outlines", network, bank, recipe, hardware),
        tasks.ClassTask("classes", network, bank, recipe, hardware),
    )
    for task, learning in (
        (pose, {"encoder", "lora", "dnet"}),
        (classes, {"classifier"}),
        (tasks.JointTask(pose, classes), {"encoder", "lora", "dnet", "classifier"}),
    ):
        before = {name: weight.clone() for name, weight in watched.items()}
        fit(task, Length(1))
        assert {name for name, weight in watched.items() if not torch.equal(weight, before[name])} == learning
    assert shapes == [(256, 64, 64)] * 2
    fitted = training_sets.fit_shapes(heads)
    card = SpermCard(window=recipe.window, classes=(names.HEAD,), shapes=fitted, recipe={})
    write_network(network, card, tmp_path, [heads[0].spot])  # which fails unless the graph agrees with torch
    assert (tmp_path / "classes.onnx").stat().st_size < (tmp_path / WEIGHTS).stat().st_size / 10


def test_the_default_network_exports(heads, tmp_path):
    recipe = Recipe()
    card = SpermCard(classes=CLASSES, shapes=training_sets.fit_shapes(heads), recipe={})
    write_network(SpermNetwork(recipe.settings, 2), card, tmp_path, [heads[0].spot])
    windows = np.zeros((3, recipe.window, recipe.window, 3), np.uint8)
    assert open_analyser(tmp_path, card, 1).class_graph(windows)[3].shape == (3, 3)


def test_one_command_trains_on_sets_with_different_labels(head_model):
    card = json.loads((head_model.folder / "model.json").read_text())
    assert (card["arch"], card["classes"]) == ("sperm-head", [*CLASSES, "other_abnormal", "unclassified"])
    assert set(read_sperm_card(head_model).steps) == {"outlines", "classes", "together"}
    assert not checkpoint_path(head_model.folder).exists()


def test_the_class_loss_reaches_the_segmenter_whose_first_phase_is_kept_for_folds(head_model, heads):
    network, hardware = read_network(head_model), choose_hardware("cpu", "float32")
    batch = CropDataset(training_sets.outline_entries([], [], heads), Recipe(window=48), hardware.device).draw(2)
    network.classify(batch.images, network.locate(batch.images, batch.points))[:, 0].sum().backward()
    name = "segmenter.neck.projections.0.weight"
    assert all(network.get_parameter(one).grad.any() for one in (name, "dnet.layers.7.weight"))
    assert not torch.equal(network.get_parameter(name), read_network(head_model, first_phase=True).get_parameter(name))


def test_the_graph_gives_torchs_answers_for_any_number_of_heads(head_model, heads):
    card = read_sperm_card(head_model)
    windows = np.stack([example.spot.window.cut(example.spot.pixels, card.window) for example in heads[:3]])
    expected = SpermGraph(read_network(head_model), classify=True).run(windows)
    for ours, theirs in zip(open_analyser(head_model.folder, card, 1).class_graph(windows), expected, strict=True):
        assert ours == pytest.approx(theirs, abs=5e-3)


def test_a_killed_run_resumes_to_the_same_weights(head_model, head_data, train_small, tmp_path, monkeypatch):
    class Kill(specks.Progress):
        def update(self, task, fraction, detail=""):
            if task == "Training outlines" and fraction == 1:
                raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "CHECKPOINT_SECONDS", 0)
    data, out = [head_data / "crops", head_data / "fields"], tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        train_small(data, out, progress=Kill())
    assert not out.exists()
    with pytest.raises(SpecksError, match="--resume"):
        train_small(data, out)
    with pytest.raises(SpecksError, match="differ"):
        train_small(data[:1], out, resume=True)
    monkeypatch.undo()
    resumed = specks.train(data, out, resume=True, device="cpu")
    assert (resumed.folder / WEIGHTS).read_bytes() == (head_model.folder / WEIGHTS).read_bytes()


def test_crops_alone_go_on_from_a_model_and_get_a_detector(head_model, head_data, train_small, tmp_path):
    labels = specks.LabelOptions(rename=("=Tapered<b>=round",))
    model = train_small(head_data / "crops", tmp_path / "model", arch=None, from_model=head_model, labels=labels)
    assert model.card.classes == ("01_Normal", "round", "other_abnormal", "unclassified")
    assert model.detector.card.classes == ("head",)
    frozen = "segmenter.mask_decoder.iou_token.weight"
    parent, child = (read_network(m).get_parameter(frozen) for m in (head_model, model))
    assert torch.equal(parent, child)
    older, newer = (one.read_record().images for one in (head_model, model))
    assert set(older["train"]) <= set(newer["train"]) and set(older["val"]) <= set(newer["val"])


def test_predict_needs_no_torch_and_keeps_names_as_text(head_model, head_data, tmp_path):
    script = "import sys, specks; specks.predict(*sys.argv[1:], centred=True); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, head_model.folder, head_data / "crops", tmp_path / "out"], check=True)
    header, *rows = (tmp_path / "out" / "objects.csv").read_text().splitlines()
    assert ",p_01_Normal,p_=Tapered<b>,p_other_abnormal," in header
    assert len(rows) == len(list((head_data / "crops").rglob("*.png")))
    assert "=Tapered<b>" not in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("file", "content"), [("heads.json", b"{}"), (WEIGHTS, b"short"), ("classes.onnx", b"not a graph")]
)
def test_a_damaged_model_is_refused_by_name(head_model, head_data, tmp_path, file, content):
    folder = shutil.copytree(head_model.folder, tmp_path / "model")
    (folder / file).write_bytes(content)
    with pytest.raises(SpecksError, match=r"heads\.json|heads\.safetensors|classes\.onnx"):
        specks.predict(folder, head_data / "crops", tmp_path / "out", centred=True)


def test_training_learns_outlines_and_classes(train_small, tmp_path):
    def crops(seed):
        """Dark ovals at any angle, round or slender by class."""
        rng, turn = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 48, endpoint=False)
        for number in range(24):
            name, width = (("round", 18), ("slender", 10))[number % 2]
            angle = rng.uniform(0, 2 * np.pi)
            ring = 40 + np.column_stack([22 * np.cos(turn), width * np.sin(turn)]) @ axis_frame(
                np.array([np.cos(angle), np.sin(angle)])
            )
            pixels = cv2.fillPoly(
                np.full((80, 80, 3), 210, np.uint8), [(ring - 0.5).round().astype(np.int32)], (90, 60, 140)
            )
            save(
                tmp_path / str(seed) / name / f"{number}.png", (pixels + rng.normal(0, 4, (80, 80, 1))).astype(np.uint8)
            )
            yield f"{name}/{number}.png", (name, ring)

    _, new = dict(crops(0)), dict(crops(1))
    steps = ("steps.outlines=100", "steps.classes=40", "steps.together=2", "steps.detector=1")
    small = ("network.size=48", "window=48", "network.class_side=32", "simulated=8", "detector_fields=4")
    overrides = specks.Overrides(batch=8, crop=64, set=(*small, *steps, "detector.batch=2"))
    model = train_small(tmp_path / "0", tmp_path / "model", steps=None, overrides=overrides)
    rows = list(specks.predict(model, tmp_path / "1", tmp_path / "out", centred=True).objects())
    outlines = [np.array(row["outline"].split(), float).reshape(-1, 2) for row in rows]
    assert np.mean([dice(own, new[row["image"]][1]) for row, own in zip(rows, outlines, strict=True)]) > 0.85
    assert np.mean([row["class"] == new[row["image"]][0] for row in rows]) > 0.9
