"""One run from a split data set to a model's folder."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import numpy as np
import torch

from specks.core import geometry
from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.output import checkpoint_path, staged
from specks.core.progress import SILENT, Progress
from specks.core.stored import write_stored
from specks.images import ImageReader
from specks.inference.blank_tiles import blank_tile_limit
from specks.inference.model import CARD, RECORD, Model, open_model
from specks.inference.ood import ImageStatistics, OodCheck
from specks.inference.record import Record, fingerprint, fingerprints, perceptual_hashes
from specks.nets.architectures import architecture
from specks.nets.detector import Detector
from specks.training.checkpoint import Run, load_tensors, read_run
from specks.training.finish import Validation, write_network
from specks.training.hardware import Hardware, choose_hardware, keep_freed_memory
from specks.training.learner import Learner
from specks.training.loop import Clock, Loop
from specks.training.pictures import TrainingImage, load_pictures
from specks.training.plan import Augment, Plan
from specks.training.planner import describe, make_plan, working_objects
from specks.training.sampler import Batch, Sampler
from specks.training.settings import About, Overrides, Start
from specks.training.team import Distributed, joined_team
from specks.training.weights import inherit, load_pretrained, stored_plan

DEFAULT_MINUTES = 5
CALIBRATION_CROPS = 48
LOOKED_AT = 8192
VALIDATION_SHARE = 0.2
"""The most of a time budget that is kept for validation."""


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    out: Path
    arch: str | None = None
    recipe: str = "planner"
    minutes: float | None = None
    steps: int | None = None
    parent: Model | None = None
    resume: bool = False
    seed: int | None = None
    device: str | None = None
    overwrite: bool = False
    overrides: Overrides = Overrides()
    start: Start = Start()
    about: About = About()


def train_detector(dataset: Dataset, reader: ImageReader, request: Request, began: float, progress: Progress) -> Model:
    """`began` is `time.monotonic()` at the start of the command, from which a time budget counts."""
    with joined_team() as team:
        _train(dataset, reader, request, began, team, progress if team.leads else SILENT)
        team.agree(0)  # the others wait here until the model is written
    return open_model(request.out)


def _train(
    dataset: Dataset, reader: ImageReader, request: Request, began: float, team: Distributed, progress: Progress
) -> None:
    train, val = dataset.labelled("train"), dataset.labelled("val")
    if not any(len(sample.objects) for sample in train) or not val:
        raise SpecksError("Training needs labelled objects in train, and at least one labelled image in val.")
    checkpoint = checkpoint_path(request.out)
    run = _resumed(dataset, request) if request.resume else _begun(dataset, reader, request)
    plan, objects = run.plan, working_objects(train, run.plan)
    hardware = choose_hardware(request.device, plan.precision)
    length = f"{run.steps} steps" if run.seconds is None else f"{run.seconds / 60:g} min"
    progress.say(
        "\n".join([f"Plan, for {length} on {hardware.name} in {hardware.precision}:", *describe(plan, objects)])
    )

    keep_freed_memory()
    torch.manual_seed(run.seed)
    network = architecture(plan.arch).build(plan.network, len(run.classes))
    if plan.crop % network.stride:
        raise SpecksError(f"--crop must be a multiple of {network.stride} for this network, not {plan.crop}.")
    learner = Learner(network, plan.optimiser, hardware, team)
    if request.resume:
        progress.say(f"Going on from step {run.step}.")
    elif request.parent:
        inherit(network, run.classes, request.parent)
    else:
        load_pretrained(network, request.start, progress)

    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    usual_size = float(np.median(geometry.sizes(objects.boxes)))
    loaded = load_pictures([*train, *val], plan, reader, usual_size, checkpoint.parent, progress)
    _, pictures = _readable(train, loaded[: len(train)], progress)
    val, held_out = _readable(val, loaded[len(train) :], progress)
    familiar = OodCheck.of(
        [ImageStatistics().add(p.pixels[:LOOKED_AT, :LOOKED_AT], p.tint) for p in [*pictures, *held_out]]
    )
    looks = {
        "train": perceptual_hashes(p.pixels for p in pictures),
        "val": perceptual_hashes(p.pixels for p in held_out),
    }
    glass = blank_tile_limit((picture.pixels, picture.boxes) for picture in pictures[:: 1 + len(pictures) // 200])
    loop = Loop(
        learner,
        Sampler(pictures, plan, run.seed, hardware.sampling_threads),
        _fixed_batches(held_out, plan),
        _epoch_steps(train, plan),
        team,
    )
    if request.resume:
        loop.restore(load_tensors(checkpoint))

    clock = Clock(began - run.spent, _reserve(network, held_out, run, hardware))
    run = loop.train(run, clock, checkpoint, progress)
    if not team.leads:
        return

    trained = learner.average.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    deadline = clock.began + 1.04 * run.seconds if run.seconds else math.inf
    with staged(request.out, "model", overwrite=request.overwrite) as folder:
        card = write_network(trained, run, objects, familiar, folder).model_copy(update={"blank_tile_limit": glass})
        card = Validation(val, reader, deadline, progress).settle(trained, card, folder, _some_crops(pictures, plan))
        write_stored(folder / CARD, card)
        record = Record(
            plan=plan.model_dump(mode="json"),
            seed=run.seed,
            steps=run.step,
            seconds=round(time.monotonic() - clock.began, 1),
            device=hardware.name + f", in each of {team.size} processes" * (team.size > 1),
            precision=hardware.precision,
            curve=run.curve,
            images={split: fingerprints(dataset.labelled(split)) for split in SPLITS},
            perceptual_hashes=looks,
        )
        write_stored(folder / RECORD, record.after(run.parent) if run.parent else record)
    checkpoint.unlink(missing_ok=True)


def _reserve(
    network: Detector, held_out: list[TrainingImage], run: Run, hardware: Hardware
) -> Callable[[float], float]:
    """A rough rule for the seconds that export and validation will take. Validation stops early if it errs."""
    parameters = sum(weight.numel() for weight in network.parameters())
    pixels = sum(picture.pixels.size for picture in held_out) / 3

    def reserve(step_seconds: float) -> float:
        if hardware.device.type == "cpu":  # a pixel costs prediction about a quarter of what it costs training
            each = step_seconds / (run.plan.batch * run.plan.crop**2) / 4
        else:
            each = 1e-10 * math.sqrt(parameters)
        validation = min(1.6 * (pixels * each + 0.02 * len(held_out)), VALIDATION_SHARE * (run.seconds or 0))
        return 3 + parameters / 3e6 + validation

    return reserve


def _begun(dataset: Dataset, reader: ImageReader, request: Request) -> Run:
    parent = stored_plan(request.parent) if request.parent else None
    arch = request.arch or (parent.arch if parent else "lite")
    if parent and arch != parent.arch:
        raise SpecksError(f"--from names a {parent.arch} model, which cannot become {arch}.")
    train = dataset.labelled("train")
    plan = make_plan(
        train,
        len(dataset.classes),
        reader,
        arch=arch,
        recipe=request.recipe,
        overrides=request.overrides,
        parent=parent,
        pretrained=not request.start.no_pretrained,
    )
    steps, minutes = request.steps, request.minutes
    if steps is None and minutes is None:
        steps, minutes = (plan.epochs * _epoch_steps(train, plan), None) if plan.epochs else (None, DEFAULT_MINUTES)
    return Run(
        plan=plan,
        classes=dataset.classes,
        data=_digest(dataset),
        seed=request.seed or 0,
        steps=steps,
        seconds=minutes and 60 * minutes,
        about=request.about,
        parent=request.parent.read_record() if request.parent else None,
    )


def _resumed(dataset: Dataset, request: Request) -> Run:
    run = read_run(checkpoint_path(request.out))
    if run.data != _digest(dataset) or run.classes != dataset.classes:
        raise SpecksError("The images, labels or splits differ from those of the run to resume. Give the same ones.")
    asked = {
        "--steps": (request.steps, run.steps),
        "--minutes": (request.minutes and 60 * request.minutes, run.seconds),
        "--seed": (request.seed, run.seed),
        "--arch": (request.arch, run.plan.arch),
    }
    if changed := [option for option, (now, then) in asked.items() if now not in (None, then)]:
        raise SpecksError(
            f"{changed[0]} differs from the run to resume. Leave it out, or start afresh with --overwrite."
        )
    return run


def _digest(dataset: Dataset) -> str:
    digest = blake2b(digest_size=16)
    for sample in [*dataset.labelled("train"), *dataset.labelled("val")]:
        digest.update(f"{fingerprint(sample)}{sample.split}".encode())
        for table in (sample.objects.boxes, sample.objects.classes, sample.ignore, sample.points):
            digest.update(table.tobytes())
    return digest.hexdigest()


def _epoch_steps(train: list[Sample], plan: Plan) -> int:
    return math.ceil(len(train) / plan.batch)


def _readable(
    samples: list[Sample], loaded: list[TrainingImage | SpecksError], progress: Progress
) -> tuple[list[Sample], list[TrainingImage]]:
    for picture in loaded:
        if isinstance(picture, SpecksError):
            progress.say(f"Left out: {picture}")
    kept = [
        (sample, picture) for sample, picture in zip(samples, loaded, strict=True) if isinstance(picture, TrainingImage)
    ]
    if not kept:
        raise SpecksError(f"No image of {samples[0].split} could be read.")
    return [sample for sample, _ in kept], [picture for _, picture in kept]


def _some_crops(pictures: list[TrainingImage], plan: Plan) -> list[np.ndarray]:
    sampler = Sampler(pictures, plan.model_copy(update={"batch": CALIBRATION_CROPS}), seed=0)
    return list(sampler.batch(0)[0].numpy())


def _fixed_batches(pictures: list[TrainingImage], plan: Plan) -> list[Batch]:
    """The same unaugmented crops each time, for the validation loss. All images, where that decides when to stop."""
    plain = Augment(mirror=False, flip=False, transpose=False, zoom=0, brightness=0, contrast=0, saturation=0, hue=0)
    sampler = Sampler(pictures, plan.model_copy(update={"augment": plain}), seed=0)
    count = min(math.ceil(len(pictures) / plan.batch), 32) if plan.patience else 2
    return [sampler.batch(number) for number in range(count)]
