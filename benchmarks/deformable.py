"""What deformable convolution costs: in training against torchvision's, and in prediction against plain YOLOv5s.

    python benchmarks/deformable.py [--threads N]

Rivals take turns, and each is given its best time. With one thread that is CPU time, which other programs disturb less.
"""

import argparse
import json
import platform
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torchvision
from torch import Tensor, nn

from specks.core.parallel import core_count
from specks.inference.runtime import OnnxNetwork
from specks.nets.architectures import ARCHITECTURES
from specks.nets.deformable import OFFSET_GAIN, DCNv2, deform_conv
from specks.training.export import export
from specks.training.hardware import keep_freed_memory

RESULTS = Path(__file__).parent / "results" / "deformable.json"
# Batch, channels and side of the three D2C3 stages: for a 640 px image, then for sixteen 192 px crops.
LAYERS = [(1, 32, 160), (1, 64, 80), (1, 128, 40), (16, 32, 48), (16, 64, 24), (16, 128, 12)]
IMAGES = [(640, 640), (512, 640)]
CLASSES = 11


def race(rivals: dict[str, Callable[[], object]], rounds: int, threads: int) -> dict[str, float]:
    clock = time.process_time if threads == 1 else time.perf_counter
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, run in rivals.items():
            start = clock()
            run()
            best[name] = min(best[name], round((clock() - start) * 1000, 1))
    return best


def torchvisions(x: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torchvision.ops.deform_conv2d(x, offsets, weight, bias, padding=1, mask=mask)


def training(batch: int, channels: int, side: int, threads: int) -> dict[str, object]:
    """Forward and backward in float32, each rival in the memory layout that suits it."""
    tensors = [torch.randn(batch, count, side, side) for count in (channels, 72, 36)]
    tensors += [torch.randn(channels, channels, 3, 3), torch.randn(channels)]

    def step(layer: Callable[..., Tensor], layout: torch.memory_format) -> Callable[[], object]:
        inputs = [(each.to(memory_format=layout) if each.ndim == 4 else each).requires_grad_() for each in tensors]
        return lambda: torch.autograd.grad(layer(*inputs).square().sum(), inputs)

    rivals = {
        "torchvision_ms": step(torchvisions, torch.contiguous_format),
        "specks_ms": step(deform_conv, torch.channels_last),
    }
    times = race(rivals, 3, threads)
    ratio = round(times["torchvision_ms"] / times["specks_ms"], 1)
    return {"batch": batch, "channels": channels, "side": side, **times, "speed_up": ratio}


def exported(name: str, folder: Path, threads: int) -> OnnxNetwork:
    """Untrained, but with a trained network's sizes of value: features near 1, and offsets of about a cell."""
    network = ARCHITECTURES[name].network(ARCHITECTURES[name].settings, CLASSES)
    for layer in network.modules():
        if isinstance(layer, DCNv2):
            nn.init.normal_(layer.offsets.weight, std=1 / OFFSET_GAIN / layer.offsets.weight[0].numel() ** 0.5)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network(torch.rand(2, 3, 128, 128))
    export(network, folder / f"{name}.onnx")
    return OnnxNetwork(folder / f"{name}.onnx", CLASSES, threads)


def prediction(graphs: dict[str, OnnxNetwork], height: int, width: int, threads: int) -> dict[str, object]:
    """The graph alone, from pixels to candidate boxes."""
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    times = race({f"{name}_ms": partial(graph, pixels) for name, graph in graphs.items()}, 15, threads)
    return {"height": height, "width": width, **times, "ratio": round(times["dp-yolo_ms"] / times["yolov5s_ms"], 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=core_count())
    threads = parser.parse_args().threads
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        graphs = {name: exported(name, Path(folder), threads) for name in ("yolov5s", "dp-yolo")}
    results = {
        "machine": platform.machine(),
        "threads": threads,
        "versions": [f"torch {torch.__version__}", f"torchvision {torchvision.__version__}", graphs["dp-yolo"].name],
        "prediction": [prediction(graphs, *size, threads) for size in IMAGES],
    }
    keep_freed_memory()  # as training does, and prediction does not
    results["training"] = [training(*layer, threads) for layer in LAYERS]
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(RESULTS.read_text())


if __name__ == "__main__":
    main()
