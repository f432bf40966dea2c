"""Time prediction beside Ultralytics YOLO26n, in one run, with the models that peers.py left in WORK_FOLDER.

    python benchmarks/speed.py URINE_FOLDER WORK_FOLDER

Takes about ten minutes on a quiet machine, goes on where it stopped, and rewrites the tables of docs/benchmarks.md.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ledger import Ledger, processor, publish, run_specks
from peers import run_peer

from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference import tiling
from specks.inference.detection import RANKING_FLOOR, TiledDetector
from specks.inference.engines import offered_engines, open_network
from specks.inference.fields import Field
from specks.inference.model import open_model
from specks.inference.ood import ImageStatistics
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.inference.tables import Tables
from specks.labels import load
from specks.metrics.matching import match
from specks.metrics.precision import average_precision

FIELDS, COLD_STARTS = 1000, 3
MODEL, PEER = "specks-5", "yolo26n-5"


def copies(data, folder, count):
    folder.mkdir(exist_ok=True)
    images = sorted((data / "images").rglob("*.jpg"))
    for number in range(count):
        shutil.copyfile(images[number % len(images)], folder / f"{number:05}.jpg")
    return folder


def throughput(data, work):
    """specks is timed as a whole command, page included; the peer only after it has loaded and warmed up."""
    fields, model, samples = (
        copies(data, work / "fields", FIELDS),
        open_model(work / MODEL),
        load(data).labelled("test"),
    )
    rows = {}
    for engine in ["default", *offered_engines(model)]:
        option = [] if engine == "default" else ["--runtime", engine]
        cost = run_specks("predict", model.folder, fields, "--out", work / "results", "--overwrite", *option)
        name = json.loads((work / "results" / "run.json").read_text())["runtime"]
        rows[f"specks, {engine}"] = {"ms": 1000 * cost["seconds"] / FIELDS, "peak_mb": cost["peak_mb"], "ran": name}
        if option:
            pipeline = Pipeline(model, PipelineOptions(runtime=engine), 2, 1)
            found = [one.ranked for one in pipeline.run_samples(samples, ImageReader(), RANKING_FLOOR)]
            ap = average_precision(match(samples, list(found), len(model.card.classes)))
            rows[f"specks, {engine}"]["ap50"] = np.nanmean(ap[:, 0])
    for form in ("onnx", "openvino"):
        run_peer(work, "time", work / PEER / "run" / "weights" / "last.pt", form, fields, work / PEER)
        rows[f"YOLO26n, {form}"] = json.loads((work / PEER / "time.json").read_text())
    return rows


def cold_start(data, work):
    image = min((data / "images" / "test").iterdir())
    weights, seconds = work / PEER / "run" / "weights" / "last.pt", {"specks": [], "Ultralytics": []}
    offline = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(work / PEER)}
    command = [work / "peer-env" / "bin" / "yolo", "predict", f"model={weights}", f"source={image}", f"project={work}"]
    for _ in range(COLD_STARTS + 1):  # the first fills the file cache
        seconds["specks"].append(
            run_specks("predict", work / MODEL, image, "--out", work / "one", "--overwrite")["seconds"]
        )
        start = time.perf_counter()
        subprocess.run([*command, "exist_ok=True"], env=offline, check=True, capture_output=True)
        seconds["Ultralytics"].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def stages(data, work):
    """One stream on one core, and the arithmetic that the network does beside that of one large convolution."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from specks.training.weights import load_network

    model = open_model(work / MODEL)
    card, engine, times = model.card, offered_engines(model)[0], []
    network = open_network(model, engine, 1, 1)
    with TemporaryDirectory() as scratch, Tables(Path(scratch), card.classes) as tables:
        for sample in load(data).labelled("test") * 3:
            size, marks = (sample.width, sample.height), [time.perf_counter()]
            (tile,) = tiling.tiles(*size, card.scale, card.longest_object, card.stride)
            with ImageReader(intensity=card.intensity).view(sample.path) as view:
                pixels = view.read(tile.region, tile.size)
            marks.append(time.perf_counter())
            flags = card.ood_check.flags(ImageStatistics().add(pixels))
            marks.append(time.perf_counter())
            output = network(padded := tiling.pad(pixels, card.stride))
            marks.append(time.perf_counter())
            found: Objects = TiledDetector(card, lambda _, output=output: output).find_in_tile(
                tile, pixels, card.cutoffs().min()
            )
            marks.append(time.perf_counter())
            tables.add(Field(sample, flags=flags).with_sample(objects=found))
            times.append(np.diff([*marks, time.perf_counter()]))
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        load_network(model)(torch.zeros(1, 3, *padded.shape[:2]))
    torch.set_num_threads(1)
    maps, kernel, products = torch.ones(1, 256, 64, 64).to_mkldnn(), torch.ones(256, 256, 3, 3).to_mkldnn(), []
    for _ in range(10):
        start = time.perf_counter()
        torch.conv2d(maps, kernel)
        products.append(time.perf_counter() - start)
    names = "Read, decode and resize", "Flags", "Network", "Suppression", "Rows"
    return {
        "ms": dict(zip(names, 1000 * np.median(times, 0), strict=True)),
        "gflop": counter.get_total_flops() / 1e9,
        "peak_gflops": 2 * 62**2 * kernel.numel() / min(products) / 1e9,
        "ran": network.name,
    }


def write_tables(ledger):
    if runs := ledger.get("throughput"):
        peer = min(run["ms"] for name, run in runs.items() if name.startswith("YOLO"))
        rows = [
            [
                name,
                f"{run['ms']:.1f}",
                f"{peer / run['ms']:.1f}",
                f"{run['ap50']:.3f}" if "ap50" in run else "",
                f"{run['peak_mb']:.0f}" if "peak_mb" in run else "",
            ]
            for name, run in runs.items()
        ]
        publish("benchmarks.md", "speed", ["Model and runtime", "ms a field", "Times as fast", "AP50", "Peak MB"], rows)
    if cold := ledger.get("cold start"):
        rows = [[name, f"{s:.2f}", f"{s / cold['Ultralytics']:.2f}"] for name, s in cold.items()]
        publish("benchmarks.md", "cold", ["Command line", "Seconds", "Share"], rows)
    if parts := ledger.get("stages"):
        rate = 1000 * parts["gflop"] / parts["ms"]["Network"]
        note = f"{parts['gflop']:.2f} GFLOP at {rate:.0f} GFLOP/s: {rate / parts['peak_gflops']:.0%} of the core's peak"
        rows = [[name, f"{ms:.2f}", note * (name == "Network")] for name, ms in parts["ms"].items()]
        publish("benchmarks.md", "stages", ["Stage", "ms on one core", parts["ran"]], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments, ledger = parser.parse_args(), Ledger("speed")
    ledger.record("processor", processor())
    for key, measure in {"cold start": cold_start, "throughput": throughput, "stages": stages}.items():
        if key not in ledger:
            ledger.record(key, measure(arguments.data.resolve(), arguments.work.resolve()))
    write_tables(ledger)


if __name__ == "__main__":
    main()
