"""The sperm preset: three tasks for the paper's network, and a `lite` detector to find the heads."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from safetensors import safe_open

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.evaluation.sperm_labels import class_names
from specks.images import ImageReader, Intensity
from specks.images.hashing import perceptual_hashes
from specks.inference.sperm.card import STAGE_KINDS, SpermCard, Windowing, read_sperm_card
from specks.inference.sperm.morphometry import morphometry_card
from specks.labels import sperm_names as names
from specks.model.card import MOST_ENLARGEMENT, SPERM_HEAD, Card, StageCard
from specks.model.record import Record
from specks.nets.sperm.network import SpermNetwork
from specks.training.detector import train_detector
from specks.training.fit import Length
from specks.training.hardware import Hardware, choose_hardware
from specks.training.run import Training, with_request
from specks.training.settings import About, Overrides, Start
from specks.training.sperm import fields, training_sets
from specks.training.sperm.crops import CropDataset
from specks.training.sperm.examples import SpermExample, read_examples, simulated_examples
from specks.training.sperm.export import read_network, stored_recipe, torch_analyser, write_front, write_network
from specks.training.sperm.recipe import Recipe, choose_recipe
from specks.training.sperm.sam import fetch_sam, load_sam, with_drawn_outlines
from specks.training.sperm.tasks import ClassTask, JointTask, PoseTask, SpermTask
from specks.training.weights import copy_weights, load_pretrained

USUAL_HEAD_UM = 5.0
"""Lets a detector from crops of unknown pixel size still use that of a field. No measurement depends on it."""
FINISH_SECONDS = 20
"""About what the fitting of shapes, the export and its check take."""
_STEP_COSTS = {"outlines": 1, "classes": 1.2, "together": 3, "detector": 0.7}
"""The tasks in order, and the time that a step of each takes on a CPU, beside the first."""


def train_sperm(training: Training, dataset: Dataset, reader: ImageReader) -> tuple[Card, Record]:
    """Train on several DATA, each for the labels that it has. This is a `run.Preset`."""
    request, parent, progress = training.request, training.parent, training.progress
    if training.distributed.size > 1:
        raise SpecksError(f"{SPERM_HEAD} trains in one process. Leave out torchrun.")
    recipe, overrides = choose_recipe(request.recipe, request.overrides, stored_recipe(parent) if parent else None)
    if overrides.intensity or parent:
        reader = reader.under(Intensity.parse(overrides.intensity or str(parent and parent.card.intensity)))
    sets, hardware = dataset.parts().values(), choose_hardware(training.device, "auto")
    classes = names.classes_of(map(class_names, sets))
    examples = [read_examples(part, ["train"], reader, recipe.window, progress) for part in sets]
    progress.say(_describe(recipe, classes, examples, hardware))
    torch.manual_seed(training.seed)
    network = SpermNetwork(recipe.settings, len(classes))
    if parent:
        keys, old_keys = ([names.key(name) for name in own] for own in (classes, read_sperm_card(parent).classes))
        copy_weights(network, keys, read_network(parent, first_phase=True), old_keys, parent.name)
    else:
        training = with_request(training, about=_load_start(network, request.start, request.about, progress))

    def fit(task: SpermTask) -> None:
        steps[task.name] = training.fit(task, _length(training, recipe, task.name, task.epoch_steps)).step

    steps: dict[str, int] = {}
    simulated = simulated_examples(recipe.simulated, training.seed, recipe.window)
    outlined = _outline_crops(examples, simulated, recipe, request.start, hardware, progress)
    fit(pose := PoseTask("outlines", network, outlined, recipe, hardware))
    write_front(network, training.folder)
    analyser = torch_analyser(network, recipe)
    named = [training_sets.posed(training_sets.named(part), analyser) for part in examples]
    filling = training_sets.posed(training_sets.fillers(examples, simulated), analyser)
    classed = CropDataset(training_sets.class_entries(named, filling, classes), recipe, hardware.device)
    fit(naming := ClassTask("classes", network, classed, recipe, hardware))
    fit(JointTask(pose, naming))
    real = [head for part in (*named, filling) for head in part if head.sample and head.is_head]
    heads = real or examples[0]
    shapes = training_sets.fit_shapes([head for part in (*named, filling) for head in part], classes)
    stage_card = SpermCard(
        **{field: getattr(recipe, field) for field in Windowing.model_fields},
        classes=classes,
        shapes=shapes,
        shape_share=recipe.shape_share * bool(shapes.weights),
        recipe=recipe.model_dump(mode="json"),
        pretrained=not request.start.no_pretrained,
        seed=training.seed,
        steps=steps,
    )
    write_network(network, stage_card, training.folder, [head.spot for head in heads[:2]])

    card, record = _train_finder(training, recipe, overrides, dataset, heads, reader)
    crops = (head.spot.pixels for part, own in zip(sets, examples, strict=True) if part.is_crops for head in own)
    hashes = {"train": (*record.perceptual_hashes.get("train", ()), *perceptual_hashes(crops))}
    changes = {
        "arch": SPERM_HEAD,
        "stages": (*(StageCard(kind=kind) for kind in STAGE_KINDS), morphometry_card()),
        "parameters": card.parameters + sum(weight.numel() for weight in network.parameters()),
    }
    return (
        card.with_classes(names.predicted_classes(classes)).model_copy(update=changes),
        record.model_copy(update={"perceptual_hashes": record.perceptual_hashes | hashes}),
    )


def _load_start(network: SpermNetwork, start: Start, about: About, progress: Progress) -> About:
    """Load the ImageNet trunks, and SAM's prompt encoder and decoder. Return `about` with their credits."""
    about = about.built_on(load_pretrained(network.segmenter, start, progress))
    if not start.no_pretrained:
        with safe_open(fetch_sam(start.offline, progress), "pt") as file:
            network.segmenter.load_sam(file.get_tensor)
        about = about.built_on(About(credit="Meta's SAM", licence="Apache-2.0"))
    return about.built_on(load_pretrained(network.classifier, replace(start, trunk_file=None), progress))


def _outline_crops(
    sets: Sequence[Sequence[SpermExample]],
    simulated: Sequence[SpermExample],
    recipe: Recipe,
    start: Start,
    hardware: Hardware,
    progress: Progress,
) -> CropDataset:
    """Gather the first phase's crops: heads outlined in the labels, by SAM and by the simulator."""
    bare = ([e for e in examples if e.outline is None and not e.cut and e.is_head] for examples in sets)
    asked = [] if start.no_pretrained else [e for examples in bare for e in training_sets.some(examples, recipe.drawn)]
    drawn = with_drawn_outlines(asked, lambda: load_sam(fetch_sam(start.offline, progress), hardware.device), progress)
    if asked:
        progress.say(f"SAM outlined {len(drawn)} of {len(asked)} heads. Those outlines are model-labelled.")
    if not (entries := training_sets.outline_entries(sets, drawn, simulated)):
        raise SpecksError("No head has an outline to learn from. Leave --set simulated above 0.")
    return CropDataset(entries, recipe, hardware.device)


def _train_finder(
    training: Training,
    recipe: Recipe,
    overrides: Overrides,
    labelled: Dataset,
    heads: list[SpermExample],
    reader: ImageReader,
) -> tuple[Card, Record]:
    """Train the detector of heads on the data's whole fields, or else on simulated ones with its heads laid in."""
    overrides, changes = replace(overrides, intensity=str(reader.intensity)), dict[str, object]()
    if not (dataset := fields.real_fields(labelled)):
        count, length = recipe.detector_fields, training_sets.usual_length(heads)
        dataset = fields.simulated_fields(training.scratch, heads, count, training.seed, training.progress)
        known = sorted(head.sample.pixel_size for head in heads if head.sample and head.sample.pixel_size)
        changes = {
            "scale": overrides.scale or round(min(fields.USUAL / length, MOST_ENLARGEMENT), 3),
            "pixel_size": known[len(known) // 2] if known else round(USUAL_HEAD_UM / length, 4),
            "intensity": reader.intensity,
        }
        reader, overrides = ImageReader(), replace(overrides, scale=1, intensity="as-is")
    start, steps = replace(training.request.start, trunk_file=None), _length(training, recipe, "detector").steps
    part = with_request(training, arch="lite", recipe="planner", steps=steps, overrides=overrides, start=start)
    trained = train_detector(part, dataset, reader, stages=False)
    assert trained
    return trained[0].model_copy(update=changes), trained[1]


def _length(training: Training, recipe: Recipe, task: str, epoch_steps: int = 0) -> Length:
    """Return a task's share of --steps, or of what is left of --minutes."""
    usual, request = recipe.steps, training.request
    if request.steps:
        return Length(math.ceil(usual[task] * request.steps / sum(usual.values())))
    if not request.minutes:
        return Length((recipe.epochs or 0) * epoch_steps or usual[task])
    costs = [usual[name] * cost for name, cost in _STEP_COSTS.items()][list(_STEP_COSTS).index(task) :]
    left = 60 * request.minutes - training.spent() - FINISH_SECONDS
    return Length(seconds=max(left * costs[0] / sum(costs), 1))


def _describe(recipe: Recipe, classes: Sequence[str], sets: list[list[SpermExample]], hardware: Hardware) -> str:
    heads = [example for examples in sets for example in examples if example.is_head]
    if not heads:
        raise SpecksError("Training needs labelled heads in train. 'specks inspect' shows what was read.")
    outlined, pointed, named = (sum(getattr(e, f) is not None for e in heads) for f in ("outline", "acrosome", "name"))
    network = ", ".join(f"{key} {value}" for key, value in recipe.network.items())
    return (
        f"Plan, on {hardware}:\n"
        f"  heads      {len(heads)}: {outlined} with an outline, {pointed} with an acrosome, {named} with a class\n"
        f"  classes    {', '.join(classes)}\n"
        f"  network    {SPERM_HEAD}: {network}"
    )
