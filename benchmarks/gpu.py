"""Check the GPU path, with no network and no outside data.

    python benchmarks/gpu.py [--device cuda|mps|cpu] [--steps N] [--only NAME...]

Each architecture, with its stages, trains on simulated smears, exports and predicts. It passes if its first loss on the
device is the CPU's, and if the trained network gives on the device what its exported graph gives on the CPU. Last come
the crops a second on which `lite` trains, on the device and on two cores. For what half a minute there learns, run
`accuracy.py --minutes 0.5`, and for the speed of prediction, `speed.py --only gpu`.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

import specks
from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.inference.runtime import open_session
from specks.model.card import SPERM_HEAD
from specks.model.folder import GRAPH
from specks.nets.architectures import ARCHITECTURES
from specks.simulate.smear import smear
from specks.training.export import DetectorGraph
from specks.training.weights import load_network

SIDE, HEAD = 320, 44
LOSS_TOLERANCE, SCORE_TOLERANCE, BOX_TOLERANCE = 0.02, 0.01, 0.5
TIMED_STEPS = 300
SMALL_SPERM = ("simulated=8", "detector_fields=12")


def simulate(folder):
    """Write outlined fields of two classes, and class folders of their heads."""
    samples = []
    for number in range(12):
        field, path = smear([1, number], SIDE, HEAD), folder / f"{number}.png"
        picture, shapes = Image.fromarray(field.pixels), list(map(Shape.of, field.outlines))
        picture.save(path)
        slender = [int(shape.length > 1.5 * shape.width) for shape in shapes]
        boxes = [geometry.bounds(ring) for ring in field.outlines]
        objects = Objects.of(boxes, slender, outlines=[[ring] for ring in field.outlines])
        samples.append(Sample(path.name, path, SIDE, SIDE, objects))
        for index, (shape, label) in enumerate(zip(shapes, slender, strict=True)):
            (folder / "crops" / str(label)).mkdir(parents=True, exist_ok=True)
            crop = picture.crop(geometry.squares(shape.centre, 2 * HEAD).tolist())
            crop.save(folder / "crops" / str(label) / f"{number}-{index}.png")
    return Dataset(tuple(samples), ("round", "slender"))


def check(arch, fields, work, device, steps):
    def train(name, device, steps, *settings):
        data, settings = (work / "crops", SMALL_SPERM) if arch == SPERM_HEAD else (fields, settings)
        options = {"start": specks.Start(no_pretrained=True), "overrides": specks.Overrides(set=settings)}
        return specks.train(data, work / f"{arch}-{name}", arch=arch, steps=steps, device=device, **options)

    gaps = {}
    if arch != SPERM_HEAD:  # its detector is `lite`, and its first batches depend on its stages' training
        alike = "precision=float32", "batch=4"
        here, there = (train(name, on, 1, *alike) for name, on in (("cpu", "cpu"), ("device", device)))
        losses = [model.read_record().curve[0].loss for model in (here, there)]
        gaps["loss"] = abs(losses[1] / losses[0] - 1) / LOSS_TOLERANCE
    model = train("model", device, steps)
    found = specks.predict(model, fields.samples[0].path, work / f"{arch}-results").counts
    pixels = np.array(Image.open(fields.samples[0].path))[None]
    # TF32 rounds products to ten bits, which moves a box by more than a fault in the export would.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        boxes, scores = DetectorGraph(load_network(model)).to(device)(torch.from_numpy(pixels).to(device))
    graph_boxes, graph_scores = open_session(model.file(GRAPH), 1).run(["boxes", "scores"], {"images": pixels})
    gaps["boxes"] = np.abs(boxes.cpu().numpy() - graph_boxes).max() / BOX_TOLERANCE
    gaps["scores"] = np.abs(scores.cpu().numpy() - graph_scores).max() / SCORE_TOLERANCE
    stages = ", ".join(stage.kind for stage in model.card.stages)
    print(f"{arch} ({stages}): found {sum(found.values())} of {len(fields.samples[0].objects)}; gaps over tolerance:")
    print("  " + ", ".join(f"{name} {gap:.3f}" for name, gap in gaps.items()), flush=True)
    return all(gap <= 1 for gap in gaps.values())


def crops_a_second(fields, out, device):
    """Time the detector's steps after the first point of its curve, by which the device has warmed up."""
    record = specks.train(fields, out, steps=TIMED_STEPS, device=device).read_record()
    first, last = record.curve[0], record.curve[-1]
    return record.plan["batch"] * (last.step - first.step) / (last.seconds - first.seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--only", nargs="*", default=[*ARCHITECTURES, SPERM_HEAD])
    arguments, began = parser.parse_args(), time.monotonic()
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        fields = simulate(work)
        failed = [arch for arch in arguments.only if not check(arch, fields, work, arguments.device, arguments.steps)]
        there = crops_a_second(fields, work / "timed-there", arguments.device)
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        torch.set_num_threads(2)
        here = crops_a_second(fields, work / "timed-here", "cpu")
    print(f"lite trains on {there:.0f} crops a second, which is {there / here:.1f} times as many as on two cores.")
    print(f"{time.monotonic() - began:.0f} s")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
