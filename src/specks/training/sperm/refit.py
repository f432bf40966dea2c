"""Train a sperm model's classifier anew behind its segmenter and pose network, for cross-validation."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import torch

from specks.core.dataset import SPLITS, Dataset
from specks.core.errors import SpecksError
from specks.core.output import staged
from specks.core.progress import SILENT, Progress
from specks.evaluation.sperm_labels import class_names
from specks.images import ImageReader
from specks.inference.sperm.card import FRONT_WEIGHTS, read_sperm_card
from specks.labels import sperm_names as names
from specks.model.folder import GRAPH, WEIGHTS, Model, open_model, write_model
from specks.model.record import fingerprints
from specks.nets.sperm.network import build_classifier
from specks.training.fit import Length, fit
from specks.training.hardware import choose_hardware
from specks.training.settings import Start
from specks.training.sperm import training_sets
from specks.training.sperm.crops import CropDataset
from specks.training.sperm.examples import read_examples, simulated_examples
from specks.training.sperm.export import read_network, stored_recipe, torch_analyser, write_network
from specks.training.sperm.recipe import Recipe
from specks.training.sperm.tasks import ClassTask, JointTask, PoseTask
from specks.training.weights import load_network, load_pretrained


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
    phases: dict[str, int] | None = None,
    progress: Progress = SILENT,
) -> Model:
    """Write a copy of `model` whose classifier has seen the data set's train and val splits, and nothing else.

    The second and third phases start from the first phase's weights, and take as many steps as the model's own did,
    or `phases`. `steps` is their total instead. In the third, the first phase's outlines stand in for labels.
    """
    card, recipe, hardware = read_sperm_card(model), recipe or stored_recipe(model), choose_hardware(device, "auto")
    if not recipe.settings.class_trunk and not model.file(FRONT_WEIGHTS).is_file():
        raise SpecksError(f"The encoder of {model.name} has learnt from class labels. Train it anew to use --folds.")
    phases = phases or {name: card.steps[name] for name in ("classes", "together")}
    phases = {
        name: math.ceil(count * (steps or sum(phases.values())) / sum(phases.values()))
        for name, count in phases.items()
    }
    start = replace(start, no_pretrained=start.no_pretrained or not card.pretrained)
    sets, reader = dataset.parts().values(), reader.under(model.card.intensity)
    classes = names.classes_of(map(class_names, sets))
    examples = [read_examples(part, SPLITS[:2], reader, recipe.window, progress) for part in sets]
    torch.manual_seed(seed)
    network = read_network(model, first_phase=True)
    network.settings, network.classifier = recipe.settings, build_classifier(recipe.settings, len(classes))
    load_pretrained(network.classifier, replace(start, trunk_file=None), progress)
    analyser = torch_analyser(network.to(hardware.device), recipe)
    simulated = simulated_examples(recipe.simulated, card.seed, recipe.window)
    filling = training_sets.posed(training_sets.fillers([], simulated), analyser)
    named = [training_sets.posed(training_sets.named(part), analyser) for part in examples]
    crops = CropDataset(training_sets.class_entries(named, filling, classes), recipe, hardware.device)
    fit(naming := ClassTask("classes", network, crops, recipe, hardware), Length(phases["classes"]), progress)
    if phases["together"]:
        outlined = CropDataset(training_sets.outline_entries(named, [], simulated), recipe, hardware.device)
        joint = JointTask(PoseTask("outlines", network, outlined, recipe, hardware), naming)
        fit(joint, Length(phases["together"]), progress)
    shapes = training_sets.fit_shapes([head for part in named for head in part], classes)
    changes = {"classes": classes, "shapes": shapes, "shape_share": recipe.shape_share * bool(shapes.weights)}
    card = card.model_copy(update=changes | {"recipe": recipe.model_dump(mode="json"), "steps": card.steps | phases})
    seen = fingerprints(sample for split in SPLITS[:2] for sample in dataset.labelled(split))
    record = {
        "images": {"train": seen},
        "perceptual_hashes": {},
        "steps": sum(phases.values()),
        "curve": (),
        "seed": seed,
    }
    with staged(out, "model") as folder:
        for name in (GRAPH, WEIGHTS):
            shutil.copyfile(model.file(name), folder / name)
        write_network(network, card, folder, [example.spot for part in named for example in part][:2])
        parameters = sum(weight.numel() for part in (load_network(model), network) for weight in part.parameters())
        renamed = model.card.with_classes(names.predicted_classes(classes))
        renamed = renamed.model_copy(update={"parameters": parameters})
        write_model(folder, renamed, model.read_record().model_copy(update=record))
    return open_model(out)
