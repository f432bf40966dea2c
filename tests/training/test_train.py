import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import specks
from specks import Overrides, SpecksError, Start
from specks.inference.runtime import OnnxNetwork
from specks.labels import load
from specks.model.folder import GRAPH, RECORD, WEIGHTS, open_model
from specks.nets.lite import Lite, LiteSettings
from specks.simulate import field, write_fields
from specks.training import checkpoint, fit, hard_negatives, images, run, validation, weights
from specks.training.checkpoint import load_tensors
from specks.training.export import DetectorGraph, check_graph
from specks.training.hardware import choose_hardware
from specks.training.plan import Optimiser
from specks.training.task import Task
from specks.training.weights import load_network

pytestmark = pytest.mark.slow
SMALL = Overrides(crop=64, batch=4)


def train(data, out, **options):
    return specks.train(
        data, out, **({"start": Start(no_pretrained=True), "overrides": SMALL, "device": "cpu"} | options)
    )


def stored(model):
    return (model.folder / WEIGHTS).read_bytes()


class KillAt(specks.Progress):
    def __init__(self, fraction):
        self.fraction = fraction

    def update(self, task, fraction, detail=""):
        if task == "Training" and fraction >= self.fraction:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def model(fields, tmp_path_factory):
    return train(fields, tmp_path_factory.mktemp("trained") / "model", steps=8)


def test_the_folder_holds_a_card_a_graph_and_weights(model):
    card = json.loads((model.folder / "model.json").read_text())
    assert (card["format_version"], card["arch"], card["classes"]) == (3, "lite", ["oocyst"])
    assert card["parameters"] == sum(weight.numel() for weight in load_network(model).parameters())
    assert 0 < card["thresholds"]["oocyst"]["validation_objects"] < 20
    assert [path.name for path in model.folder.parent.iterdir()] == ["model"]


def test_steps_with_a_seed_repeat_exactly_also_from_disk(model, fields, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MEMORY_BYTES", 0)
    assert stored(train(fields, tmp_path / "same", steps=8)) == stored(model)
    assert stored(train(fields, tmp_path / "other", steps=8, seed=1)) != stored(model)


@pytest.mark.parametrize("killed_at", [0.5, 0.8])
def test_a_killed_run_resumes_to_the_same_weights(model, fields, tmp_path, monkeypatch, killed_at):
    monkeypatch.setattr(checkpoint, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "CHECKPOINT_SHARE", np.inf)
    out = tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        train(fields, out, steps=8, progress=KillAt(killed_at))
    assert not out.exists()
    with pytest.raises(SpecksError, match="--resume"):
        train(fields, out, steps=8)
    with pytest.raises(SpecksError, match="--steps differs"):
        train(fields, out, steps=9, resume=True)
    changed = shutil.copytree(fields, tmp_path / "changed")
    (changed / "labels/field-001.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(SpecksError, match="labels or splits differ"):
        train(changed, out, resume=True)
    resumed = specks.train(fields, out, resume=True, device="cpu")
    assert stored(resumed) == stored(model)
    assert resumed.card.model_dump(exclude={"checksums"}) == model.card.model_dump(exclude={"checksums"})


@pytest.mark.parametrize("killed_at", [0.5, 0.9])
def test_hard_negatives_and_settled_statistics_survive_a_resume(fields, tmp_path, monkeypatch, killed_at):
    monkeypatch.setattr(checkpoint, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "CHECKPOINT_SHARE", np.inf)
    monkeypatch.setattr(hard_negatives, "_FLOOR", 0.001)
    overrides = replace(SMALL, set=("on_decoys=0.9", "wide_every=5", "optimiser.settled=0.3"))
    whole = train(fields, tmp_path / "whole", steps=20, overrides=overrides)
    with pytest.raises(KeyboardInterrupt):
        train(fields, tmp_path / "model", steps=20, overrides=overrides, progress=KillAt(killed_at))
    saved = load_tensors(tmp_path / "model.checkpoint/detector.safetensors")
    assert saved["buffers/hard_negatives"].any()
    assert saved["network/towers.0.1.num_batches_tracked"] == min(20 * killed_at, 14)
    assert stored(specks.train(fields, tmp_path / "model", resume=True, device="cpu")) == stored(whole)


def test_a_resumed_run_remembers_the_images_of_its_parent(model, tmp_path):
    others, out = tmp_path / "others", tmp_path / "model"
    write_fields(others, 6, seed=99)
    with pytest.raises(KeyboardInterrupt):
        train(others, out, steps=4, from_model=model, progress=KillAt(0.5))
    child = specks.train(others, out, resume=True, device="cpu")
    older, newer = (set(json.loads((m.folder / RECORD).read_text())["images"]["train"]) for m in (model, child))
    assert older < newer


def test_minutes_leave_room_for_export_on_a_clock_that_only_steps_move(fields, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    class Tick(specks.Progress):
        def update(self, task, *_):
            clock.now += 2 * (task == "Training")

    for module in (fit, run, checkpoint, validation, specks.verbs.train):
        monkeypatch.setattr(module, "time", clock)
    record = json.loads((train(fields, tmp_path / "model", minutes=1, progress=Tick()).folder / RECORD).read_text())
    assert 40 < record["seconds"] <= 60 and record["steps"] > 20


@pytest.mark.parametrize(("first_step", "steps"), [(1, 20), (15, 10), (100, 10)])
def test_slow_first_steps_do_not_take_the_whole_budget(first_step, steps, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    class Timed(Task):
        def batch(self, number):
            clock.now += 1 if number else first_step

        def loss(self, batch):
            return self.network(torch.ones(1)).square().sum()

    monkeypatch.setattr(fit, "time", clock)
    task = Timed("line", torch.nn.Linear(1, 1), Optimiser(), choose_hardware("cpu", "float32"))
    assert fit.fit(task, fit.Length(seconds=20, least=8)).step == steps


def test_from_keeps_what_is_known_and_adds_a_class(model, fields, tmp_path):
    data = shutil.copytree(fields, tmp_path / "data")
    (data / "classes.txt").write_text("bubble\noocyst\n")
    for file in (data / "labels").iterdir():
        file.write_text("".join(f"1{line[1:]}\n" for line in file.read_text().splitlines()) + "0 0.2 0.2 0.1 0.1\n")
    still = Overrides(crop=64, batch=4, set=("optimiser.rate=0.000000001",))
    child = train(data, tmp_path / "child", steps=1, from_model=model.folder, overrides=still)
    old, new = load_network(model), load_network(child)
    assert child.card.classes == ("bubble", "oocyst")
    torch.testing.assert_close(new.outputs[0].weight[[0, 1, 2, 3, 4, 6]], old.outputs[0].weight)
    torch.testing.assert_close(next(new.trunk.parameters()), next(old.trunk.parameters()))


def test_a_pickle_in_a_strangers_model_never_runs(model, fields, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    stranger = shutil.copytree(model.folder, tmp_path / "stranger")
    for name in (WEIGHTS, GRAPH):
        (stranger / name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(SpecksError, match=f"{GRAPH} is damaged"):
        specks.predict(stranger, fields, tmp_path / "out")
    card = json.loads((stranger / "model.json").read_text())
    (stranger / "model.json").write_text(json.dumps(card | {"checksums": {}}))
    with pytest.raises(SpecksError, match="cannot be read"):
        train(fields, tmp_path / "out", steps=1, from_model=stranger)
    with pytest.raises(SpecksError, match="cannot be loaded"):
        specks.predict(stranger, fields, tmp_path / "out")
    assert not (tmp_path / "sprung").exists()


def test_a_non_square_image_gives_the_same_boxes_through_torch_and_onnx(model):
    pixels, _ = field(5, (352, 128))
    network, graph = load_network(model), OnnxNetwork(model.folder / GRAPH, 1, 1)
    for ours, theirs in zip(DetectorGraph(network)(torch.from_numpy(pixels[None])), graph(pixels), strict=True):
        np.testing.assert_allclose(ours[0].detach(), theirs, atol=1e-3, rtol=1e-3)
    network.outputs[0].bias.data += 1
    with pytest.raises(SpecksError, match="exported graph"):
        check_graph(DetectorGraph(network), pixels[None], model.folder / GRAPH, (0.1, 2e-3))


def test_evaluate_keeps_to_images_that_the_model_was_not_trained_on(fields, tmp_path):
    model = train(fields, tmp_path / "model", steps=3, overrides=replace(SMALL, set=("holdout=1",)))
    held_out = specks.evaluate(model, fields)
    assert held_out.split == "val" and 0 < len(held_out.images) < 5
    assert "was trained on" in specks.evaluate(model, fields, split="all").warnings[0]


def test_an_existing_model_is_not_replaced_unasked(model, fields):
    with pytest.raises(SpecksError, match="--overwrite"):
        train(fields, model.folder, steps=1)


@pytest.mark.parametrize("offline", [True, False])
def test_a_trunk_that_cannot_be_had_names_the_remedy(fields, tmp_path, monkeypatch, offline):
    asked = []

    def download(*arguments):
        asked.append(arguments)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(SpecksError, match="--trunk-file"):
        train(fields, tmp_path / "model", steps=1, start=Start(offline=offline, imagenet=True))
    assert bool(asked) != offline


@pytest.mark.parametrize("settings", [{}, {"heads": 2}, {"strides": (4, 8, 16), "heads": 3}])
def test_lite_starts_from_the_generalist_and_downloads_nothing(monkeypatch, settings):
    monkeypatch.delattr("specks.nets.trunk.Trunk.fetch")
    network, general = Lite(LiteSettings(**settings), 3).eval(), load_network(open_model("generalist"))
    weights.load_pretrained(network, Start(), specks.Progress())
    pixels = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(network.trunk(pixels)[-1], general.trunk(pixels)[-1])
    assert torch.allclose(network(pixels)[0][:, :5].sum(), general(pixels)[0][:, :5].sum()) != ("strides" in settings)


def test_a_trunk_loads_from_a_local_file_and_a_wrong_file_is_refused(model, tmp_path):
    from specks.training.checkpoint import save_tensors

    network, file = load_network(model), tmp_path / "trunk.safetensors"
    save_tensors({key: torch.ones_like(value) for key, value in network.trunk.body.state_dict().items()}, file)
    weights.load_pretrained(network, Start(trunk_file=str(file)), specks.Progress())
    assert next(network.trunk.parameters()).eq(1).all()
    with pytest.raises(SpecksError, match="does not hold"):
        network.trunk.load(model.folder / WEIGHTS)


def test_patience_stops_a_run_that_has_stalled(fields, tmp_path, monkeypatch):
    losses = iter([3, 1, 2, 2, 2])
    monkeypatch.setattr("specks.training.detector.DetectorTask.validation_loss", lambda *_: next(losses))
    patient = Overrides(crop=64, batch=4, set=("epochs=50", "patience=2"))
    record = json.loads((train(fields, tmp_path / "model", overrides=patient).folder / RECORD).read_text())
    assert [point["validation_loss"] for point in record["curve"]] == [3, 1, 2, 2]


def test_a_run_does_not_resume_once_its_outlines_have_changed(fields, tmp_path):
    dataset = load(fields)

    def outlined(inset):
        def ring(x0, y0, x1, y1):
            return [[[x0, y0], [x1, y0], [x1, y1], [x0 + inset, y1]]]

        objects = (s.objects.with_columns(outlines=[ring(*box) for box in s.objects.boxes]) for s in dataset.samples)
        return replace(
            dataset, samples=tuple(replace(s, objects=o) for s, o in zip(dataset.samples, objects, strict=True))
        )

    with pytest.raises(KeyboardInterrupt):
        train(outlined(0), tmp_path / "model", steps=4, progress=KillAt(0.5))
    with pytest.raises(SpecksError, match="labels or splits differ"):
        train(outlined(5), tmp_path / "model", resume=True)


def test_the_default_recipe_with_its_augmentation_learns(fields, tmp_path):
    model = specks.train(fields, tmp_path / "model", steps=150, start=Start(no_pretrained=True), device="cpu")
    assert model.read_record().plan["augment"]["mosaic"] > 0
    write_fields(tmp_path / "new", 6, seed=77, size=(384, 320))
    assert specks.evaluate(model, tmp_path / "new", split="all").overall.ap50 > 0.8
