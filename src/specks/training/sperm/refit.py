"""A new classifier behind a sperm model's frozen segmenter and pose network, for cross-validation."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from specks.core.dataset import SPLITS, Dataset
from specks.core.objects import UNCLASSIFIED
from specks.core.output import staged
from specks.core.progress import SILENT, Progress
from specks.evaluation.sperm_labels import class_names
from specks.images import ImageReader
from specks.inference.model import GRAPH, Model, open_model, write_model
from specks.inference.record import fingerprints
from specks.inference.sperm.card import read_sperm_card
from specks.labels import sperm_names as names
from specks.nets.sperm.network import SpermNetwork, build_classifier
from specks.training.fit import Length, fit
from specks.training.hardware import Hardware, choose_hardware
from specks.training.settings import Start
from specks.training.sperm import training_sets
from specks.training.sperm.crops import CropDataset
from specks.training.sperm.examples import SpermExample, read_examples, simulated_examples
from specks.training.sperm.export import read_network, stored_recipe, torch_analyser, write_network
from specks.training.sperm.preset import load_front, outline_crops
from specks.training.sperm.recipe import Recipe
from specks.training.sperm.tasks import ClassTask, PoseTask
from specks.training.weights import load_pretrained

FILLER_FIELDS = 40
"""Simulated fields enough for `training_sets.fillers`."""


def refit_classifier(
    model: Model,
    dataset: Dataset,
    out: Path,
    *,
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    start: Start = Start(),
    reader: ImageReader = ImageReader(),
    recipe: Recipe | None = None,
    progress: Progress = SILENT,
) -> Model:
    """Write a copy of `model` whose classifier has seen the data set's train and val splits, and nothing else.

    By default it takes as many steps as the model's own did. Where the class loss reached the stored encoder, as in
    the paper's recipe, the first phase is run anew.
    """
    card, recipe, hardware = read_sperm_card(model), recipe or stored_recipe(model), choose_hardware(device, "auto")
    start = replace(start, no_pretrained=start.no_pretrained or not card.pretrained)
    sets, reader = dataset.parts().values(), reader.under(model.card.intensity)
    classes = names.classes_of(map(class_names, sets))
    examples = [read_examples(part, SPLITS[:2], reader, recipe.window, progress) for part in sets]
    torch.manual_seed(seed)
    network = _front(model, recipe, examples, start, hardware, progress)
    network.settings, network.classifier = recipe.settings, build_classifier(recipe.settings, len(classes))
    load_pretrained(network.classifier, replace(start, trunk_file=None), progress)
    analyser = torch_analyser(network.to(hardware.device), recipe)
    simulated = simulated_examples(min(recipe.simulated, FILLER_FIELDS), card.seed, recipe.window)
    filling = training_sets.posed(training_sets.fillers([], simulated), analyser)
    named = [training_sets.posed(training_sets.named(part), analyser) for part in examples]
    crops = CropDataset(training_sets.class_entries(named, filling, classes), recipe, hardware.device)
    steps = steps or card.steps["classes"] + card.steps["together"]
    fit(ClassTask("classes", network, crops, recipe, hardware), Length(steps), progress)
    changes = {"classes": classes, "shapes": training_sets.fit_shapes([head for part in named for head in part])}
    card = card.model_copy(update=changes | {"recipe": recipe.model_dump(mode="json")})
    seen = fingerprints(sample for split in SPLITS[:2] for sample in dataset.labelled(split))
    record = {"images": {"train": seen}, "perceptual_hashes": {}, "steps": steps, "curve": (), "seed": seed}
    with staged(out, "model") as folder:
        shutil.copyfile(model.file(GRAPH), folder / GRAPH)
        write_network(network, card, folder, [example.spot for part in named for example in part][:2])
        renamed = model.card.with_classes([*classes, UNCLASSIFIED])
        write_model(folder, renamed, model.read_record().model_copy(update=record))
    return open_model(out)


def _front(
    model: Model,
    recipe: Recipe,
    examples: Sequence[Sequence[SpermExample]],
    start: Start,
    hardware: Hardware,
    progress: Progress,
) -> SpermNetwork:
    """Return a network whose segmenter and pose parts have learnt from no class label."""
    if recipe.settings.class_trunk:
        return read_network(model)
    card, network = read_sperm_card(model), SpermNetwork(recipe.settings, 1)
    load_front(network, start, progress)
    simulated = simulated_examples(recipe.simulated, card.seed, recipe.window)
    crops = outline_crops(examples, simulated, recipe, start, hardware, progress)
    fit(PoseTask("outlines", network, crops, recipe, hardware), Length(card.steps["outlines"]), progress)
    return network
