"""The detector's task, and its training from a split data set to a graph, weights and a card."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.progress import Progress
from specks.core.version import __version__
from specks.images import ImageReader
from specks.images.hashing import perceptual_hashes
from specks.inference.blank_tiles import blank_tile_limit
from specks.inference.outliner import OUTLINER, OutlinerStage
from specks.inference.runtime import import_onnxruntime
from specks.inference.tiling import pad
from specks.metrics.calibration import ClassCalibration
from specks.metrics.matching import as_dots
from specks.metrics.thresholds import Threshold
from specks.model.card import Card, Framing
from specks.model.folder import GRAPH, WEIGHTS, Model
from specks.model.ood import OodCheck
from specks.model.record import Record, fingerprints
from specks.nets.architectures import architecture
from specks.nets.detector import Detector, send
from specks.nets.lite import Lite
from specks.training.checkpoint import save_tensors
from specks.training.dots import size_at_dots, with_squares
from specks.training.export import export
from specks.training.fit import Length
from specks.training.hardware import Hardware, choose_hardware
from specks.training.images import TrainingImage, load_images
from specks.training.outliner import fit_outliner
from specks.training.plan import PLAIN, Plan
from specks.training.planner import describe, make_plan, working_objects
from specks.training.quantise import round_frozen_weights, write_int8
from specks.training.run import Training
from specks.training.sampler import Batch, Sampler
from specks.training.second_look import FEWEST_STEPS, SecondLook
from specks.training.task import HoldoutTask, network_input
from specks.training.validation import Validation, for_calibration
from specks.training.weights import inherit, load_pretrained, stored_plan

DEFAULT_MINUTES = 5
CALIBRATION_CROPS = 32
VALIDATION_SHARE = 0.2
"""The most of a time budget that is kept for validation."""
OUTLINER_SHARE, MOST_OUTLINER_STEPS = 0.15, 2000
CLASSIFIER_SHARE, MOST_CLASSIFIER_SECONDS, CLASSIFIER_STEPS = 0.27, 240, 0.4
"""The crop classifier's share of a time budget, and its steps for each of the detector's."""
LEAST_SHARE = 0.3
"""The share of a time budget that the detector's steps get, however slow the start was."""


class DetectorTask(HoldoutTask):
    """Learn boxes and classes from augmented crops."""

    network: Detector
    average: Detector
    tested: Detector

    def __init__(
        self, network: Detector, plan: Plan, hardware: Hardware, sampler: Sampler, held_out: Sequence[TrainingImage]
    ) -> None:
        class_count = 1 + max(int(labels.max()) for _, labels in network.class_layers())
        holdout = plan.holdout if sampler.waiting else 1
        super().__init__("detector", network, plan.optimiser, hardware, holdout, class_count)
        self.outputs |= {weight for layer, _ in network.class_layers() for weight in layer.parameters()}
        self.patience, self.epoch_steps = plan.patience, math.ceil(len(sampler.images) / plan.batch)
        self._sampler, self._plan = sampler, plan
        # The same unaugmented crops each time: of all images, where their loss decides when to stop.
        plain = Sampler(held_out, plan.model_copy(update={"augment": PLAIN}), seed=0)
        count = min(math.ceil(len(held_out) / plan.batch), 32) if plan.patience else 2
        self._held_out = [plain.batch(number) for number in range(count)]
        if sampler.hard_negatives:
            self.buffers["hard_negatives"] = torch.from_numpy(sampler.hard_negatives.table)

    def batch(self, number: int) -> Batch:
        return self._sampler.batch(number)

    def loss(self, batch: Batch) -> Tensor:
        self.note_drawn(batch[1].classes)
        return self._loss(self.network, batch)

    def rejoin(self) -> None:
        self._sampler.rejoin()

    def before_step(self, step: int, done: float) -> None:
        super().before_step(step, done)
        self._sampler.camera = done < self._plan.augment.camera_until
        if self._sampler.hard_negatives:
            self._sampler.hard_negatives.search(self._detect, step, done)
        if done >= 1 - self.optimiser.settled:
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.training = False

    @torch.no_grad()
    def validation_loss(self) -> float | None:
        if self.rejoined:
            return None
        return sum(float(self._loss(self.average, batch)) for batch in self._held_out) / len(self._held_out)

    @torch.no_grad()
    def _detect(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        padded = torch.from_numpy(pad(pixels, self.average.stride))[None]
        boxes, scores = self.average.decode(self._maps(self.average, padded))
        return boxes[0].cpu().numpy(), scores[0].cpu().numpy()

    def _maps(self, network: Detector, pixels: Tensor) -> list[Tensor]:
        with self.hardware.autocast():
            maps = network(network_input(send(pixels, self.hardware.device)))
        return [output.float() for output in maps]

    def _loss(self, network: Detector, batch: Batch) -> Tensor:
        return network.loss(self._maps(network, batch[0]), batch[1].to(self.hardware.device))


def train_detector(
    training: Training, dataset: Dataset, reader: ImageReader, *, stages: bool = True
) -> tuple[Card, Record] | None:
    """Plan, train, export and validate a detector and its stages. This is a `run.Preset`.

    A preset that names and outlines objects in its own way passes `stages=False`.
    """
    request, parent, progress = training.request, training.parent, training.progress
    if request.arch == "dp-yolo" and tuple(map(int, import_onnxruntime().__version__.split(".")[:2])) < (1, 25):
        raise SpecksError("dp-yolo needs ONNX Runtime 1.25 or later. Upgrade it, or choose another --arch.")
    if dotted := dataset.is_points:
        dataset = _with_squares(dataset, reader, progress)
    train, val = dataset.labelled("train"), dataset.labelled("val")
    if not any(len(sample.objects) for sample in train):
        raise SpecksError("Training needs labelled objects in train. To label bare images, run 'specks review'.")
    steps, seconds = request.steps, 60 * (request.minutes or DEFAULT_MINUTES)
    hardware = choose_hardware(training.device, "auto")
    plan = make_plan(
        [*train, *val] if dataset.borrowed_val and request.recipe != "paper" else train,
        len(dataset.classes),
        reader,
        arch=request.arch or "lite",
        recipe=request.recipe,
        overrides=request.overrides,
        parent=stored_plan(parent) if parent else None,
        start=request.start,
        dotted=dotted,
        steps=steps or seconds * hardware.steps_a_second,
        batch_factor=hardware.batch_factor,
    )
    if plan.epochs and not (steps or request.minutes):
        steps = plan.epochs * math.ceil(len(train) / plan.batch)
    borrowed = dataset.borrowed_val and plan.holdout < 1 and not plan.patience
    hardware = choose_hardware(training.device, plan.precision)
    objects = working_objects([*train, *val] if borrowed else train, plan)
    length = f"{steps} steps" if steps else f"{seconds / 60:.3g} min"
    progress.say("\n".join([f"Plan, for {length} on {hardware}:", *describe(plan, objects)]))
    if borrowed:
        progress.say(f"Errors are measured on val after {plan.holdout:.0%} of the run. The rest learns from val too.")

    torch.manual_seed(training.seed)
    network = architecture(plan.arch).build(plan.network, len(dataset.classes))
    if plan.crop % network.stride:
        raise SpecksError(f"--crop must be a multiple of {network.stride} for this network, not {plan.crop}.")
    usual_size = float(np.median(geometry.sizes(objects.boxes)))
    tracer = OutlinerStage() if plan.augment.traced else None
    loaded = load_images([*train, *val], plan, reader, usual_size, training.scratch, progress, tracer)
    val, held_out = _readable(val, loaded[len(train) :], progress)
    train, images = _readable(train, loaded[: len(train)], progress)
    waiting = held_out if borrowed else []
    fits = sum(one.pixels.nbytes for one in [*images, *waiting]) < hardware.spare_bytes
    sampler = Sampler([*images, *waiting], plan, training.seed, len(waiting), hardware.device if fits else None)
    task = DetectorTask(network, plan, hardware, sampler, held_out or images)
    start = inherit(network, dataset.classes, parent) if parent else load_pretrained(network, request.start, progress)
    if isinstance(network, Lite):
        round_frozen_weights(network.trunk, plan.optimiser.frozen_stride)
    card = _draft_card(task, plan, dataset.classes, objects, images, held_out)
    card = card.model_copy(update=asdict(request.about.built_on(start)) | {"channel": reader.channel})
    if stages:
        share = Length(steps and min(steps // 2 + 1, MOST_OUTLINER_STEPS), OUTLINER_SHARE * seconds)
        learnt, checked = ([*train, *val], []) if borrowed else (train, val)
        if scores := fit_outliner(training, learnt, checked, reader.under(plan.intensity), hardware, share):
            split = "val" if checked else "train"
            progress.say(f"Outlines in {split}: mask IoU {scores.fitted:.3f} once fitted, {scores.general:.3f} before.")
    looks_again = stages and bool(val) and len(dataset.classes) > 1 and request.recipe != "paper"
    naming = looks_again * min(CLASSIFIER_SHARE * seconds, MOST_CLASSIFIER_SECONDS)
    passes = [*held_out, *images[: len(for_calibration(train))] * (2 if borrowed else looks_again or not val)]
    reserve = _reserve(card, passes, plan, seconds, hardware)
    state = training.fit(task, Length(steps, seconds - training.spent() - naming, reserve, LEAST_SHARE * seconds))
    if not training.distributed.is_main:
        return None

    crops = list(Sampler(images, plan.model_copy(update={"batch": 2 * CALIBRATION_CROPS}), seed=0).batch(0)[0].numpy())
    deadline = math.inf if steps else training.began + 1.04 * seconds
    validation = Validation(
        train, list(map(as_dots, val)) if dotted else val, task.rejoined, reader, deadline, progress
    )
    look = None
    if looks_again and state.step >= FEWEST_STEPS:
        share = Length(steps and round(CLASSIFIER_STEPS * steps), naming, lambda step_seconds: 50 * step_seconds)
        look = SecondLook(training, plan, hardware, reader.under(plan.intensity), state.step, share)
    card = _finish(task, plan, Model(training.folder, card), validation, crops, look)
    if stages:
        card = card.model_copy(update={"stages": (*card.stages, OUTLINER)})
    processes, late = training.distributed.size, held_out if task.rejoined else []
    return card, Record(
        plan=plan.model_dump(mode="json"),
        seed=training.seed,
        steps=state.step,
        device=hardware.name + (f", in each of {processes} processes" if processes > 1 else ""),
        precision=hardware.precision,
        curve=state.curve,
        images={"train": fingerprints(val if task.rejoined else ())},
        perceptual_hashes={
            split: perceptual_hashes(one.whole for one in own)
            for split, own in (("train", [*images, *late]), ("val", held_out))
        },
    )


def _finish(
    task: DetectorTask,
    plan: Plan,
    model: Model,
    validation: Validation,
    crops: list[np.ndarray],
    look: SecondLook | None,
) -> Card:
    """Write the weights and graphs, and return the card with its thresholds and errors. `crops` check the graphs."""
    network, folder, card = task.network, model.folder, model.card
    for one in (network, task.tested):
        one.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    save_tensors(network.state_dict(), folder / WEIGHTS)
    export(network, folder / GRAPH, crops[0])
    if isinstance(network, Lite) and not write_int8(folder, network.trunk, crops, plan.optimiser.frozen_stride):
        validation.progress.say("An 8-bit copy could not be shown to give the same scores, so float32 will be used.")
    train, val = (
        Objects.join([sample.objects for sample in own]).counts(len(card.classes))
        for own in (validation.train, validation.val)
    )
    if validation.val:
        priors = task.prior_offsets(train, tested=True)
        with TemporaryDirectory(dir=folder) as scratch:
            tested = Model(Path(scratch) if task.rejoined else folder, card)
            if task.rejoined:
                export(task.tested, tested.folder / GRAPH)
            card = validation.measure(tested, priors, look)
    if task.rejoined or not validation.val:
        card = validation.calibrate(Model(folder, card), task.prior_offsets(train + val))
    return card


def _with_squares(dataset: Dataset, reader: ImageReader, progress: Progress) -> Dataset:
    train = dataset.labelled("train")
    marked = {name for sample in train for name in sample.point_classes}
    sizes = {name: size_at_dots(train, name, reader) for name in dataset.classes if name in marked}
    progress.say(f"Labels are dots. Objects look this wide: {', '.join(f'{k} {v:.0f} px' for k, v in sizes.items())}.")
    return with_squares(dataset, sizes)


def _draft_card(
    task: DetectorTask,
    plan: Plan,
    classes: tuple[str, ...],
    objects: Objects,
    images: list[TrainingImage],
    held_out: list[TrainingImage],
) -> Card:
    """Return the card with no thresholds yet. `objects` are the labels in working pixels."""
    sizes, longest = geometry.sizes(objects.boxes), np.quantile(geometry.extents(objects.boxes).max(1), 0.998)
    card = Card(
        **{field: getattr(plan, field) for field in Framing.model_fields},
        specks_version=__version__,
        arch=plan.arch,
        classes=classes,
        detector_classes=classes,
        parameters=sum(weight.numel() for weight in task.network.parameters()),
        stride=task.network.stride,
        object_sizes={
            classes[label]: round(float(np.median(sizes[objects.classes == label])), 2)
            for label in np.unique(objects.classes)
        },
        longest_object=math.ceil(min(1.25 * longest, plan.crop)),
        nms_iou=plan.nms_iou,
        blank_tile_limit=blank_tile_limit((one.pixels, one.boxes) for one in images[:: 1 + len(images) // 200]),
        class_calibration=ClassCalibration((0,) * len(classes)),
        thresholds=dict.fromkeys(classes, Threshold(0, True, 0, 0, None)),
    )
    statistics = [one.statistics for one in [*images, *held_out] if one.statistics]
    ratios = [card.size_ratios(one.boxes, one.classes) for one in images]
    return card.model_copy(update={"ood_check": OodCheck.of(statistics, ratios)})


def _reserve(
    card: Card, passes: list[TrainingImage], plan: Plan, seconds: float, hardware: Hardware
) -> Callable[[float], float]:
    """Return a rough rule for the seconds that export and predicting `passes` take. Those stop early if it errs."""
    pixels = sum(image.pixels.size for image in passes) / 3

    def reserve(step_seconds: float) -> float:
        if hardware.device.type == "cpu":  # a pixel costs prediction about a quarter of what it costs training
            each, export_seconds = step_seconds / (plan.batch * plan.crop**2) / 4, min(max(30 * step_seconds, 1), 3)
        else:
            each, export_seconds = 1e-10 * math.sqrt(card.parameters), 3
        validation = min(1.6 * (pixels * each + 0.01 * len(passes)), VALIDATION_SHARE * seconds)
        return export_seconds + card.parameters / 3e6 + validation

    return reserve


def _readable(
    samples: list[Sample], loaded: list[TrainingImage | SpecksError], progress: Progress
) -> tuple[list[Sample], list[TrainingImage]]:
    for image in loaded:
        if isinstance(image, SpecksError):
            progress.say(f"Left out: {image}")
    kept = [(sample, image) for sample, image in zip(samples, loaded, strict=True) if isinstance(image, TrainingImage)]
    if samples and not kept:
        raise SpecksError(f"No image of {samples[0].split} could be read.")
    return [sample for sample, _ in kept], [image for _, image in kept]
