"""Train the papers' detectors, their ablations and `lite` on public data, and score each on its test split.

    python benchmarks/papers.py DATA_FOLDER WORK_FOLDER [--jobs N] [--only PATTERN] [--stage train|time]

Goes on where it stopped, and rewrites the tables of docs/benchmarks.md. Training uses a GPU if there is one, where
--jobs runs several at once. Times are always those of ONNX Runtime on the CPU, so take that stage on a quiet machine.
"""

import argparse
import json
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from ledger import Ledger, ap_intervals, processor, publish, resample, with_interval

import specks
from specks import LabelOptions
from specks.core import geometry
from specks.core.geometry import working_size
from specks.core.parallel import core_count
from specks.images import ImageReader
from specks.inference.nms import nms_with_voting
from specks.inference.runtime import OnnxNetwork
from specks.inference.tiling import pad
from specks.labels import load
from specks.labels.splits import folds, with_splits
from specks.metrics.bootstrap import interval
from specks.metrics.matching import Matches
from specks.metrics.precision import average_precision
from specks.metrics.scores import outcome_counts
from specks.model.folder import GRAPH, open_model

CIRCLES = "image=1,class=3,x=5,y=6,radius=7"
SETS = {
    "urine": ("urine", LabelOptions(exif="stored")),
    "eggs": ("eggs", LabelOptions()),
    "busi": ("busi", LabelOptions(one_class="lesion")),
    "ct-nodules": ("ct-nodules", LabelOptions()),
    "idrid": ("idrid", LabelOptions(drop=("OD",))),
    "mias": ("mias", LabelOptions(one_class="lesion", origin="bottom-left", columns=CIRCLES, group_every=2)),
}
STEPS = {"urine": 500, "eggs": 200, "lesions": 600, "ecnn": 300, "folds": 1200}
FOLDS, MINUTES = 3, 10
KNOWN_PATIENT = "LIDC-IDRI-0001"
"""Left out of ct-nodules, since nodule.py looks for this patient's nodule."""
FUNDUS = ("intensity=flatten", "scale=1", "crop=128")
FINE_FUNDUS = (*FUNDUS, "network.strides=4,8,16", "network.heads=3", "network.width=48")


def reduced(side):
    """A paper's recipe on smaller images, which a CPU can run to its end."""
    return f"long_side={side}", f"crop={side}"


@dataclass(frozen=True)
class Run:
    table: str
    data: str
    name: str
    arch: str
    settings: tuple[str, ...] = ()
    seed: int = 0
    pretrained: bool = True

    @property
    def key(self):
        return f"{self.table}/{self.data}/{self.name}"


NODULES = Run("default", "ct-nodules", "lite", "lite")
RUNS = [
    *(Run("urine", "urine", f"yolov5s, seed {seed}", "yolov5s", seed=seed) for seed in range(3)),
    Run("urine", "urine", "yolov5s + CoT", "yolo-ga", ("network.nam=false",)),
    Run("urine", "urine", "yolov5s + NAM", "yolo-ga", ("network.cot=false",)),
    Run("urine", "urine", "yolo-ga", "yolo-ga"),
    Run("urine", "urine", "yolov5s + PSA", "yolov5s", ("network.psa_radius=1",)),
    Run("urine", "urine", "yolov5s + deformable backbone", "dp-yolo", ("network.psa_radius=null",)),
    Run("urine", "urine", "dp-yolo", "dp-yolo"),
    Run("urine", "urine", "lite", "lite"),
    Run("urine", "urine", "lite from random weights", "lite", pretrained=False),
    *(Run("eggs", "eggs", arch, arch) for arch in ("yolov5s", "yolo-ga", "lite")),
    Run("lesions", "busi", "ecnn", "ecnn"),
    Run("lesions", "busi", "lite", "lite"),
    Run("lesions", "ct-nodules", "ecnn", "ecnn"),
    Run("lesions", "ct-nodules", "lite", "lite"),
    Run("lesions", "idrid", "ecnn", "ecnn", FUNDUS),
    Run("lesions", "idrid", "lite", "lite", FINE_FUNDUS),
    Run("lesions", "mias", "ecnn", "ecnn", ("scale=0.4",)),
    Run("lesions", "mias", "lite", "lite", ("scale=0.4",)),
    *(Run("default", name, "lite", "lite") for name in ("busi", "ct-nodules", "mias")),  # bundle.py has idrid
    *(Run("folds", name, "lite", "lite") for name in ("busi", "ct-nodules", "idrid")),
    *(
        Run("ecnn", "ct-nodules", name, "ecnn", ("scale=1.1", *(f"network.{part}=false" for part in parts)))
        for name, *parts in (
            ["ecnn"],
            ["without dilation", "dilation"],
            ["without SE", "se"],
            ["without spatial attention", "spatial_attention"],
            ["without fusion", "fusion"],
        )
    ),
    Run("ecnn", "ct-nodules", "yolov5s", "yolov5s", ("scale=1.1", "batch=8")),
    Run("paper", "eggs", "yolo-ga", "yolo-ga", reduced(192)),
    Run("paper", "eggs", "its baseline", "yolo-ga", (*reduced(192), "network.cot=false", "network.nam=false")),
    Run("paper", "eggs", "dp-yolo", "dp-yolo", reduced(128)),
    Run("paper", "eggs", "ecnn", "ecnn", reduced(128)),
]


def trained(run, data, work):
    """Yields each fold's data set and model folder, training what WORK_FOLDER lacks."""
    path, options = SETS[run.data]
    dataset = load(data / path, options)
    if run.data == "ct-nodules":
        dataset = replace(dataset, samples=tuple(s for s in dataset.samples if s.group != KNOWN_PATIENT))
    parts = [with_splits(dataset, test=True)]
    if run.table == "folds":
        dataset = replace(parts[0], samples=tuple(s for s in parts[0].samples if s.split != "test"))
    if run.table in ("eggs", "folds"):
        parts = folds(dataset, FOLDS)
    for number, part in enumerate(parts):
        out = work / re.sub(r"\W+", "-", f"{run.key}-{number}")
        if not out.exists():
            specks.train(
                part,
                out,
                arch=run.arch,
                recipe="paper" if run.table == "paper" else "planner",
                steps=STEPS.get(run.table),
                minutes=MINUTES if run.table == "default" else None,
                seed=run.seed,
                resume=out.with_name(f"{out.name}.checkpoint").exists(),
                overrides=specks.Overrides(set=run.settings),
                start=specks.Start(no_pretrained=not run.pretrained),
            )
        yield part, out


def train_and_score(run, data, work):
    models = list(trained(run, data, work))
    evaluations, out = [specks.evaluate(out, part, split="test") for part, out in models], models[0][1]
    record, card = (json.loads((out / name).read_text()) for name in ("training.json", "model.json"))
    sample = evaluations[0].samples[0]
    factor = open_model(out).card.factor(sample.width, sample.height, None)
    return pooled(evaluations) | {
        **{key: record[key] for key in ("steps", "device", "seconds")},
        "parameters": card["parameters"],
        "classes": len(card["classes"]),
        "network": record["plan"]["network"],
        "working_size": working_size(sample.width, sample.height, factor),
        "score_shift": score_shift(open_model(out), evaluations[0].samples) if run.table == "urine" else None,
    }


def score_shift(model, samples):
    """How far scores in the left third of a field move when a blank field shares its tile: the mean and the most."""
    card, shifts = model.card, []
    graph = OnnxNetwork(model.folder / GRAPH, len(card.classes), 1)
    for sample in samples[:12]:
        with ImageReader(intensity=card.intensity).view(sample.path) as view:
            alone = pad(view.read(size=working_size(sample.width, sample.height, card.scale)), card.stride)
        blank = np.broadcast_to(np.median(alone, (0, 1)).astype(np.uint8), alone.shape)
        first, second = (
            nms_with_voting(*graph(pixels), card.nms_iou, 0.02) for pixels in (alone, np.hstack([alone, blank]))
        )
        first = first[(first.boxes[:, 2] < alone.shape[1] / 3) & (card.calibration(first.scores) > 0.25)]
        same = geometry.ious(first.boxes, second.boxes) > 0.5
        shifts += np.abs(
            card.calibration(first.scores) - (same * card.calibration(second.scores)).max(1, initial=0)
        ).tolist()
    return [np.mean(shifts or [0]), np.max(shifts or [0])]


def pooled(evaluations):
    """The folds' test images as one set, each at its own model's thresholds."""
    parts = [evaluation.boxes.ranking for evaluation in evaluations]
    columns = {field.name: np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Matches)}
    firsts = np.cumsum([0, *(len(part.truth) for part in parts)])
    columns["images"] = np.concatenate([part.images + first for part, first in zip(parts, firsts, strict=False)])
    order = np.argsort(-columns["scores"], kind="stable")
    matches = Matches(**{name: column if name == "truth" else column[order] for name, column in columns.items()})
    counts = [outcome_counts(e.matches, np.array(list(e.thresholds.values()))) for e in evaluations]
    hits, false = np.concatenate(counts, 1).sum(2)
    true = matches.true_counts.sum(1)

    def f1(weights):
        return [2 * (weights @ hits) / max(weights @ (hits + false + true), 1)]

    groups = [sample.group or sample.name for evaluation in evaluations for sample in evaluation.samples]
    ap = average_precision(matches)
    overlap = sum((e.overall.mean_iou or 0) * found.sum() for e, (found, _) in zip(evaluations, counts, strict=True))
    return {
        "ap": np.nanmean(ap),
        "ap50": np.nanmean(ap[:, 0]),
        "f1": f1(np.ones(len(true)))[0],
        "mean_iou": overlap / max(hits.sum(), 1),
        "false_per_image": false.mean(),
        "empty": [int(false[true == 0].sum()), int((true == 0).sum())],
        "intervals": ap_intervals(matches, groups) | {"f1": interval(resample(f1, groups)[:, 0])},
    }


def cost(run, result, work):
    """Of the network alone on one whole image at its working scale. Neither figure depends on the weights."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from specks.nets.architectures import architecture
    from specks.training.export import export

    network = architecture(run.arch).build(result["network"], result["classes"]).eval()
    pixels = pad(np.zeros((*result["working_size"][::-1], 3), np.uint8), network.stride)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 128, 128))
    export(network, work / "timed.onnx")
    graph, seconds = OnnxNetwork(work / "timed.onnx", result["classes"], core_count()), []
    while len(seconds) < 2 or sum(seconds) < 3:
        start = time.perf_counter()
        graph(pixels)
        seconds.append(time.perf_counter() - start)
    gflops = counter.get_total_flops() / 128**2 * pixels.size / 3 / 1e9
    return {"gflops": gflops, "ms": 1000 * min(seconds), "processor": processor()}


def write_tables(ledger):
    columns = {
        "Parameters, M": lambda r: f"{r['parameters'] / 1e6:.2f}",
        "GFLOPs": lambda r: f"{r['gflops']:.1f}" if "ms" in r else "",
        "ms": lambda r: f"{r['ms']:.0f}" if "ms" in r else "",
        "Steps": lambda r: r["steps"],
        "Minutes": lambda r: f"{r['seconds'] / 60:.1f}",
        "AP50": lambda r: with_interval(r, "ap50"),
        "AP": lambda r: with_interval(r, "ap"),
        "F1": lambda r: with_interval(r, "f1"),
        "Mean IoU": lambda r: f"{r['mean_iou']:.2f}" if r["mean_iou"] else "",
        "False per image": lambda r: f"{r['false_per_image']:.2f}",
        "Score shift, mean and most": lambda r: "{:.3f}, {:.2f}".format(*r["score_shift"]),
        "False on empty fields": lambda r: "{} in {}".format(*r["empty"]),
    }
    usual = ["Parameters, M", "GFLOPs", "ms", "Minutes", "AP50", "AP"]
    lesion = [*usual, "F1", "Mean IoU", "False per image"]
    tables = {
        "urine": [*(title for title in usual if title != "Minutes"), "Score shift, mean and most"],
        "eggs": [*usual, "False on empty fields"],
        "lesions": lesion,
        "ecnn": lesion,
        "default": ["Steps", *lesion[4:]],
        "folds": ["Minutes", *lesion[4:]],
        "paper": ["Steps", "Minutes", "AP50", "AP", "False on empty fields"],
    }
    for table, titles in tables.items():
        runs = [run for run in RUNS if run.table == table]
        several = len({run.data for run in runs}) > 1
        rows = [
            [*[run.data] * several, run.name, *(columns[title](ledger[run.key]) for title in titles)]
            for run in runs
            if run.key in ledger
        ]
        if rows:
            publish("benchmarks.md", table, [*["Set"] * several, "Network", *titles], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression for keys such as urine/urine/lite")
    parser.add_argument("--stage", choices=["train", "time"])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    ledger, runs = Ledger("papers"), [run for run in RUNS if re.search(arguments.only, run.key)]
    if arguments.stage != "time":
        due = [run for run in runs if run.key not in ledger]
        with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            jobs = {pool.submit(train_and_score, run, arguments.data, arguments.work): run for run in due}
            for job in as_completed(jobs):
                if job.exception():
                    print(f"{jobs[job].key} failed: {job.exception()!r}", flush=True)
                else:
                    ledger.record(jobs[job].key, job.result())
    if arguments.stage != "train":
        for run in runs:
            if run.table in ("urine", "eggs", "lesions", "ecnn") and "ms" not in ledger.get(run.key, ["ms"]):
                ledger.record(run.key, ledger[run.key] | cost(run, ledger[run.key], arguments.work))
    write_tables(ledger)


if __name__ == "__main__":
    main()
