"""Train and score the bundled generalist.

python benchmarks/generalist.py train DATA_FOLDER WORK    # replaces src/specks/bundled/generalist; run again to resume
python benchmarks/generalist.py score DATA_FOLDER [--tuning]

`score` rewrites its table in docs/benchmarks.md. With --tuning it uses training images, and records nothing.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from held_out import HELD_OUT, labelled
from ledger import Ledger, publish
from scene_pool import SIDE, loosened, pool

from specks.core import geometry
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.core.version import __version__
from specks.images import ImageReader
from specks.images.field_of_view import FieldOfView
from specks.inference import object_size
from specks.inference.outliner import OUTLINER
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.labels import load
from specks.metrics.matching import match
from specks.metrics.scores import score
from specks.metrics.thresholds import Threshold
from specks.model.card import Card, Framing
from specks.model.folder import BUNDLED, GRAPH, WEIGHTS, open_model
from specks.model.record import Record, fingerprints

FOLDER = BUNDLED / "generalist"
STEPS = 6811
SIZE = 28
"""The usual object, in working pixels."""
THRESHOLD = 0.55
LOOSENESS = 1.08
"""People draw a box at least this much wider than the box of an outline."""
SIMULATED = {"scenes": (9000, 0.6), "smears": (250, 0.03), "flotation": (250, 0.02)}
"""The fields of each simulator, and their share of the crops."""
REAL = {
    "corpus/nuclei/train": 0.12,
    "corpus/blood/train": 0.05,
    "corpus/live-dead/train": 0.04,
    "corpus/chamber/train": 0.04,
    "corpus/phase-cells/train": 0.03,
    "corpus/axons/train": 0.01,
    "corpus/live-sperm/train": 0.02,
    "bccd": 0.02,
    "smids": 0.02,
}
MOST_IMAGES = 500
SMIDS_HEAD = 45
"""In pixels. Only the patches that show no sperm are used, as examples of debris."""
CREDIT = (
    "BBBC038 (Broad Institute; CC0); Usiigaci (Tsai et al. 2019; MIT); AxonDeepSeg (Zaimi et al.; MIT); "
    "Cell-Dataset (C. Okerulu; MIT); hemocytometer (counting-stars, Roboflow Universe; CC BY 4.0); "
    "TXL-PBC (Gan and Li; MIT) with images of Acevedo et al. (CC BY 4.0); "
    "VISEM-Tracking (Thambawita et al.; CC BY 4.0); "
    "BCCD (cosmicad, akshaylamba and Shenggan; MIT); SMIDS (Ilhan et al. 2020; CC BY 4.0); specks' simulators"
)
MARROW_NUCLEUS = 28
RANKING_FLOOR = 0.03
READER = ImageReader()


def one_class(sample):
    return replace(sample, objects=sample.objects.with_columns(classes=None))


def usual_size(samples):
    return float(np.median(geometry.sizes(Objects.join([sample.objects for sample in samples]).boxes)))


def real_samples(data, name):
    """Return a set's training images, each with the pixel size that brings its objects to the working size."""
    if name == "smids":
        return [replace(s, pixel_size=SIZE / SMIDS_HEAD) for s in load(data / name).samples if s.tag == "Non-Sperm"]
    samples = [one_class(s) for s in load(data / name).labelled() if s.split in (None, "train")][:MOST_IMAGES]
    usual = usual_size(samples)
    sizes = [usual_size([sample]) if len(sample.objects) >= 5 else usual for sample in samples]
    return [replace(s, pixel_size=min(SIZE / size, 2.5)) for s, size in zip(samples, sizes, strict=True)]


def sources(real, work):
    from specks.training.generalist import ImageSource
    from specks.training.images import TrainingImage, hull_points, load_images

    def simulated(pixels, objects):
        hulls = np.array([hull_points(outline) for outline in objects.outlines]) if len(objects) else None
        return TrainingImage(
            pixels, loosened(objects.boxes, LOOSENESS).clip(0, SIDE), 0 * objects.classes, np.zeros((0, 4)), hulls=hulls
        )

    for name, (count, share) in SIMULATED.items():
        yield ImageSource([simulated(*one) for one in pool(name, count, work)], share, on_objects=0)
    for name, samples in real.items():
        images = load_images(samples, Framing(scale=1, pixel_size=1), READER, SIZE, work, SILENT)
        if any(samples[0].objects.outlines):
            images = [
                replace(one, boxes=geometry.clip(loosened(one.boxes, LOOSENESS), *one.pixels.shape[1::-1]))
                for one in images
            ]
        yield ImageSource(images, REAL[name])


def train(data, work):
    import torch

    from specks.nets.distillation import Teacher
    from specks.training.checkpoint import Checkpoint, save_tensors
    from specks.training.export import export
    from specks.training.fit import Length, fit
    from specks.training.generalist import PLAN, GeneralistTask
    from specks.training.hardware import choose_hardware
    from specks.training.run import write_model

    torch.manual_seed(0)
    for folder in (work, FOLDER):
        folder.mkdir(parents=True, exist_ok=True)
    real, hardware = {name: real_samples(data, name) for name in REAL}, choose_hardware(None, "auto")
    teacher = Teacher(PLAN.network["trunk"])
    task = GeneralistTask(list(sources(real, work)), teacher, hardware)
    network = task.network.detector
    for trunk in (network.trunk, teacher.trunk):
        trunk.load(trunk.fetch(offline=False, progress=SILENT))
    state = fit(task, Length(STEPS), checkpoint=Checkpoint(work / f"generalist-{STEPS}.checkpoint"))
    network.to("cpu", memory_format=torch.contiguous_format)
    save_tensors(network.state_dict(), FOLDER / WEIGHTS)
    export(network, FOLDER / GRAPH, task.batch(0)[0][0].numpy())
    card = Card(
        scale=1,
        specks_version=__version__,
        arch=PLAN.arch,
        classes=("object",),
        detector_classes=("object",),
        any_size=True,
        stages=(OUTLINER,),
        parameters=sum(weight.numel() for weight in network.parameters()),
        stride=network.stride,
        object_sizes={"object": SIZE},
        longest_object=PLAN.crop,
        nms_iou=PLAN.nms_iou,
        thresholds={"object": Threshold(THRESHOLD, True, 0, 0, None)},
        description="Any small objects, found and outlined but not named",
        credit=CREDIT,
        licence="CC BY 4.0",
    )
    record = Record(
        plan=PLAN.model_dump(mode="json"),
        seed=0,
        steps=state.step,
        seconds=round(state.seconds, 1),
        device=hardware.name,
        precision=hardware.precision,
        curve=state.curve,
        images={"train": fingerprints(sample for samples in real.values() for sample in samples)},
    )
    write_model(FOLDER, card, record)
    print(f"{state.step} steps in {state.seconds:.0f} s, loss {state.curve[-1].loss}")


def scored_images(data, name, tuning):
    """Return a set's images as one class, and its objects' usual size, which comes from its training images."""
    train, test = (list(map(one_class, samples)) for samples in labelled(data, name)[:2])
    size = MARROW_NUCLEUS if name == "marrow-points" else usual_size(train)
    return train[:: max(1, len(train) // HELD_OUT[name])] if tuning else test, size


def estimated_size(model, samples):
    with ExitStack() as files:
        chosen = samples[:: max(1, len(samples) // object_size.MOST_IMAGES)][: object_size.MOST_IMAGES]
        views = [FieldOfView.of(files.enter_context(READER.view_sample(sample))).view for sample in chosen]
        return object_size.size_in(Pipeline(model).detector, views) or SIZE


def scores_at(model, samples, size):
    pipeline = Pipeline(model.detector, PipelineOptions(scale=model.card.object_sizes["object"] / size))
    found = [prediction.ranked for prediction in pipeline.run_samples(samples, READER, floor=RANKING_FLOOR)]
    return score(match(samples, found, 1), pipeline.cutoffs)[0]


def benchmark(data, tuning):
    model, ledger, rows = open_model(FOLDER), Ledger("generalist"), []
    for name in HELD_OUT:
        samples, size = scored_images(data, name, tuning)
        estimate = estimated_size(model, samples)
        given, estimated = scores_at(model, samples, size), scores_at(model, samples, estimate)
        result = {"ap50": given.ap50, "precision": given.precision, "recall": given.recall}
        result |= {"ap50_estimated": estimated.ap50}
        rows.append([name, len(samples), f"{size:.0f}", f"{estimate:.0f}", *result.values()])
        if not tuning:
            ledger.record(name, result | {"images": len(samples), "size": size, "estimate": estimate})
    rows.append(["Mean", "", "", "", *np.mean([row[4:] for row in rows], 0)])
    rows = [[*row[:4], *(f"{figure:.3f}" for figure in row[4:])] for row in rows]
    header = ["Set", "Images", "Size, px", "Estimate", "AP50", "Precision", "Recall", "AP50 at the estimate"]
    if tuning:
        print(header, *rows, sep="\n")
    else:
        publish("benchmarks.md", "generalist", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["train", "score"])
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    {"train": train, "score": lambda data: benchmark(data, arguments.tuning)}[arguments.part](*arguments.paths)


if __name__ == "__main__":
    main()
