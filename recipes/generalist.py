"""Train the bundled generalist.

    python -m recipes.generalist DATA_FOLDER LARGER_SETS WORK

It goes on from the weights in src/specks/bundled/generalist, and replaces them with the mean of those and its own. The
mean keeps what a run forgets, such as plain rings. The bundled weights come from several such runs. If it is stopped,
the same command goes on from the checkpoint in WORK.

ConvNeXt Atto as the trunk takes twice as long to predict, and three times as long to fine-tune. After 1,500 steps of
each trunk, it led by 0.04 AP50 at a given size, and by 0.01 after five examples, so the small trunk is kept.
"""

import argparse
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from recipes.distillation import Teacher
from recipes.generalist_task import PLAN, GeneralistTask, ImageSource
from recipes.scene_pool import SIDE, loosened, pool
from specks.core import geometry
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.core.version import __version__
from specks.images import ImageReader
from specks.inference.outliner import OUTLINER
from specks.labels import load
from specks.metrics.thresholds import Threshold
from specks.model.card import Card, Framing
from specks.model.folder import BUNDLED, GRAPH, WEIGHTS, open_model, write_model
from specks.model.record import Record, fingerprints
from specks.training.checkpoint import Checkpoint, save_tensors
from specks.training.export import export
from specks.training.fit import Length, fit
from specks.training.hardware import choose_hardware
from specks.training.images import TrainingImage, hull_points, load_images
from specks.training.weights import load_weights

FOLDER = BUNDLED / "generalist"
STEPS = 5000
SIZE = 28
"""The usual object, in working pixels."""
THRESHOLD = 0.55
LOOSENESS = 1.08
"""People draw a box at least this much wider than the box of an outline."""
SIMULATED = {"scenes": (10000, 0.61), "smears": (250, 0.015), "flotation": (250, 0.015)}
"""The fields of each simulator, and their share of the crops."""
REAL = {
    "corpus/nuclei/train": 0.11,
    "particles/train": 0.08,
    "corpus/blood/train": 0.03,
    "corpus/live-dead/train": 0.03,
    "corpus/chamber/train": 0.03,
    "corpus/phase-cells/train": 0.03,
    "corpus/axons/train": 0.01,
    "corpus/live-sperm/train": 0.01,
    "bccd": 0.015,
    "smids-all": 0.015,
}
COLOURED_REPEATS = 4
"""In a set that is mostly grey, each coloured image is drawn this many times as often."""
MOST_IMAGES = 500
SMIDS_HEAD = 45
"""In pixels. Only the patches that show no sperm are used, as examples of debris."""
CREDIT = (
    "BBBC038 (Broad Institute; CC0); Usiigaci (Tsai et al. 2019; MIT); AxonDeepSeg (Zaimi et al.; MIT); "
    "Cell-Dataset (C. Okerulu; MIT); hemocytometer (counting-stars, Roboflow Universe; CC BY 4.0); "
    "TXL-PBC (Gan and Li; MIT) with images of Acevedo et al. (CC BY 4.0); "
    "VISEM-Tracking (Thambawita et al.; CC BY 4.0); "
    "EMPS (Yildirim and Cole 2021; MIT); "
    "BCCD (cosmicad, akshaylamba and Shenggan; MIT); SMIDS (Ilhan et al. 2020; CC BY 4.0); specks' simulators"
)
READER = ImageReader()


def one_class(sample):
    return replace(sample, objects=sample.objects.with_columns(classes=None))


def usual_size(samples):
    return float(np.median(geometry.sizes(Objects.join([sample.objects for sample in samples]).boxes)))


def real_samples(folders, name):
    """Return a set's training images, each with the pixel size that brings its objects to the working size."""
    dataset = load(next(folder / name for folder in folders if (folder / name).is_dir()))
    if name == "smids-all":
        return [replace(s, pixel_size=SIZE / SMIDS_HEAD) for s in dataset.samples if s.tag == "Non-Sperm"][:MOST_IMAGES]
    samples = [one_class(s) for s in dataset.labelled() if s.split in (None, "train")][:MOST_IMAGES]
    if name == "particles/train":  # Each has its own magnification, and one of a few particles would fill no crop.
        samples = [s for s in samples if len(s.objects) >= 5 and 4 * usual_size([s]) < min(s.width, s.height)]
    usual = usual_size(samples)
    sizes = [usual_size([sample]) if len(sample.objects) >= 5 else usual for sample in samples]
    return [replace(s, pixel_size=min(SIZE / size, 2.5)) for s, size in zip(samples, sizes, strict=True)]


def sources(real, work):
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
        coloured = [one for one in images if np.ptp(one.pixels.mean((0, 1))) > 5]
        yield ImageSource(images + coloured * (COLOURED_REPEATS - 1) * (2 * len(coloured) < len(images)), REAL[name])


def train(data, larger, work):
    torch.manual_seed(0)
    for folder in (work, FOLDER):
        folder.mkdir(parents=True, exist_ok=True)
    real, hardware = {name: real_samples((data, larger), name) for name in REAL}, choose_hardware(None, "auto")
    teacher = Teacher(PLAN.network["trunk"])
    task = GeneralistTask(list(sources(real, work)), teacher, hardware)
    network = task.network.detector
    teacher.trunk.load(teacher.trunk.fetch(offline=False, progress=SILENT))
    load_weights(network, open_model(FOLDER), WEIGHTS)
    start = deepcopy(network.state_dict())
    state = fit(task, Length(STEPS), checkpoint=Checkpoint(work / f"generalist-{STEPS}.checkpoint"))
    network.load_state_dict({key: (start[key] + own) / 2 for key, own in network.state_dict().items()})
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("larger", type=Path)
    parser.add_argument("work", type=Path)
    train(**vars(parser.parse_args()))
