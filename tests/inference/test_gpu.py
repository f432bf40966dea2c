"""The GPU's path. Where there is no GPU, the CPU is offered to the runtime in its place."""

import time

import numpy as np
import pytest
import torch
from fakes import save, squares

import specks
from specks import SpecksError
from specks.inference import prediction, runtime
from specks.inference.runtime import OnnxGraph, OnnxNetwork
from specks.training.export import write_graph


@pytest.fixture
def batches(monkeypatch):
    """Offer a GPU, and return a list that gains the input's name and the size of each batch on it."""
    if not (runtime.find_spec(runtime._PLUGIN) and runtime.gpu_devices()):
        devices = [one for one in runtime.import_onnxruntime().get_ep_devices() if one.ep_name.startswith("CPU")]
        monkeypatch.setattr(runtime, "gpu_devices", lambda: devices)
        monkeypatch.setattr(runtime, "find_spec", lambda _: True)
    seen, run = [], OnnxGraph.run

    def noting(graph, batch):
        seen.extend((name, len(batch)) for name in graph.inputs if graph._on_gpu)
        return run(graph, batch)

    monkeypatch.setattr(OnnxGraph, "run", noting)
    return seen


def test_it_gives_the_objects_of_float32_on_the_cpu(batches, fields, tmp_path):
    gpu, cpu = (
        specks.predict("simulated-oocysts", fields / "images", tmp_path / name, runtime=name, scale=1, workers=1)
        for name in ("gpu", "onnx")
    )
    np.testing.assert_allclose(gpu.scores, cpu.scores, atol=0.001)
    np.testing.assert_allclose(gpu.boxes, cpu.boxes, atol=0.05)
    assert max(size for name, size in batches if name == "crops") > max(len(one.objects) for one in cpu.fields())


def test_a_resume_that_takes_the_gpu_keeps_no_rows_of_the_cpu(batches, square_model, tmp_path, monkeypatch):
    class Stop(specks.Progress):
        def update(self, task, fraction, detail=""):
            raise KeyboardInterrupt

    image = save(tmp_path / "a.png", squares([(20, 20)]))
    with pytest.raises(KeyboardInterrupt):
        specks.predict(square_model, image, tmp_path / "out", progress=Stop())
    monkeypatch.setattr(prediction, "gpu_is_faster", lambda *_: True)
    assert not batches and len(specks.predict(square_model, image, tmp_path / "out", resume=True)) == 1 and batches


class Means(torch.nn.Module):
    def forward(self, pixels):
        means = pixels.float().mean((1, 2))[:, None]
        return means[..., [0, 1, 2, 0]], means[..., :1]


def test_neighbouring_tiles_of_one_size_go_together(batches, tmp_path):
    axes = {"images": {0: "n", 1: "height", 2: "width"}, "boxes": {0: "n"}, "scores": {0: "n"}}
    write_graph(Means(), np.zeros((2, 8, 8, 3), np.uint8), tmp_path / "means.onnx", axes)
    tiles = [np.full((side, 8, 3), value, np.uint8) for value, side in enumerate((8, 8, 8, 16, 8))]
    outputs = OnnxNetwork(tmp_path / "means.onnx", 1, "gpu").batch(tiles)
    assert [scores.item() for _, scores in outputs] == pytest.approx([0, 1, 2, 3, 4])
    assert [size for _, size in batches] == [3, 1, 1]


@pytest.mark.parametrize(
    ("gpu", "tiles", "cores", "taken"), [(0, 10**6, 2, True), (0, 9, 2, False), (0.004, 10**6, 8, False)]
)
def test_it_is_taken_only_for_a_long_run_that_it_shortens(gpu, tiles, cores, taken, batches, square_model, monkeypatch):
    monkeypatch.setattr(OnnxNetwork, "batch", lambda self, own: [time.sleep(len(own) * gpu if self._on_gpu else 0.01)])
    assert runtime.gpu_is_faster(specks.open_model(square_model), tiles, cores) == taken


def test_without_a_gpu_a_long_run_stays_on_the_cpu_and_asking_for_one_is_refused(square_model, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "gpu_devices", list)
    monkeypatch.setattr(runtime, "find_spec", lambda _: True)
    monkeypatch.setattr(runtime, "GPU_FROM_SECONDS", 0)
    image = save(tmp_path / "a.png", squares([(20, 20)]))
    assert "CPU" in specks.predict(square_model, image, tmp_path / "out").run.runtime
    with pytest.raises(SpecksError, match="No GPU"):
        specks.predict(square_model, image, tmp_path / "asked", runtime="gpu")
