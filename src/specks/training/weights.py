"""The weights that a run starts from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.model import migration
from specks.model.card import Card
from specks.model.folder import BUNDLED, RECORD, WEIGHTS, Model, open_model
from specks.nets.architectures import architecture
from specks.nets.detector import Detector
from specks.nets.lite import Lite
from specks.nets.trunk import LARGE_TRUNK, Trunk
from specks.training.checkpoint import load_tensors
from specks.training.plan import Plan
from specks.training.settings import About, Start

GENERALIST = "generalist"
BUNDLED_TRUNK = BUNDLED / "trunks" / f"{LARGE_TRUNK}.safetensors"
"""Its ImageNet weights up to stride 16, so that no choice of the planner's downloads anything."""
Module = TypeVar("Module", bound=nn.Module)


def stored_plan(model: Model) -> Plan:
    """Read the plan that a model's detector was trained by."""
    try:
        return Plan.model_validate(model.read_record().plan)
    except ValueError as error:
        raise SpecksError(f"{model.folder / RECORD} holds a damaged plan.") from error


def load_network(model: Model) -> Detector:
    """Load a stored model's detector in torch, in evaluation mode."""
    plan = stored_plan(model)
    return load_weights(architecture(plan.arch).build(plan.network, len(model.card.detector_classes)), model, WEIGHTS)


def load_weights(network: Module, model: Model, name: str) -> Module:
    """Load one of a model's files of weights, and return the network in evaluation mode."""
    try:
        network.load_state_dict(migration.weights(load_tensors(model.file(name))))
    except RuntimeError as error:
        raise SpecksError(f"{model.folder / name} does not fit the network that the model describes.") from error
    return network.eval()


def load_pretrained(network: nn.Module, start: Start, progress: Progress) -> About | Card:
    """Give the network the first weights that `start` asks for: by default the generalist's, or else ImageNet's.

    Return what holds the credit and the licence of those weights.
    """
    trunk = getattr(network, "trunk", None)
    if not isinstance(trunk, Trunk):
        if start.trunk_file:
            raise SpecksError("This architecture has no pretrained trunk, so --trunk-file does not apply.")
    elif start.trunk_file:
        trunk.load(Path(start.trunk_file))
    elif not start.no_pretrained:
        if isinstance(network, Lite) and not start.imagenet and _start_from(model := open_model(GENERALIST), network):
            return model.card
        bundled = trunk.name == LARGE_TRUNK and trunk.stride <= 16
        trunk.load(BUNDLED_TRUNK if bundled else trunk.fetch(offline=start.offline, progress=progress))
        terms = (trunk.body.pretrained_cfg.get("license") or "").replace("apache", "Apache")
        return About(credit=f"timm's {trunk.name}", licence=terms)
    return About()


@torch.no_grad()
def _start_from(generalist: Model, network: Lite) -> bool:
    """Give `lite` the generalist's weights, as far as its settings allow. Return whether the trunk got them."""
    old: Any = load_network(generalist)
    if network.settings.trunk != old.settings.trunk or network.stride > old.stride:
        return False
    network.trunk.load_state_dict(old.trunk.state_dict(), strict=False)
    if all(getattr(network.settings, key) == getattr(old.settings, key) for key in ("strides", "width", "context")):
        for part in ("laterals", "context"):
            getattr(network, part).load_state_dict(getattr(old, part).state_dict())
        network.towers[0].load_state_dict(old.towers[0].state_dict())
        layer, labels = network.class_layers()[0]
        for tensor, old_tensor in zip(layer.parameters(), old.outputs[0].parameters(), strict=True):
            tensor[labels < 0] = old_tensor[:-1].to(tensor.device)
    return True


def inherit(network: Detector, classes: Sequence[str], parent: Model) -> Card:
    """Give a detector its parent's weights, and return the card that holds their credit and licence."""
    copy_weights(network, classes, load_network(parent), parent.card.detector_classes, parent.name)
    return parent.card


@torch.no_grad()
def copy_weights(network: Any, classes: Sequence[str], old: Any, old_classes: Sequence[str], name: str) -> None:
    """Copy between networks that have `class_layers`. Classes match by name, and a new one keeps its fresh outputs."""
    known = {classes.index(label): index for index, label in enumerate(old_classes) if label in classes}
    outputs = {layer for layer, _ in network.class_layers()}
    skipped = tuple(f"{path}." for path, module in network.named_modules() if module in outputs)
    weights = old.state_dict()
    for key, tensor in network.state_dict().items():
        if key not in weights or (weights[key].shape != tensor.shape and not key.startswith(skipped)):
            raise SpecksError(f"The settings change the network of {name} at {key}, so --from cannot use it.")
        if not key.startswith(skipped):
            tensor.copy_(weights[key])
    for (layer, labels), (old_layer, old_labels) in zip(network.class_layers(), old.class_layers(), strict=True):
        for label, old_label in (known | {-1: -1}).items():
            for tensor, old_tensor in zip(layer.parameters(), old_layer.parameters(), strict=True):
                tensor[labels == label] = old_tensor[old_labels == old_label].to(tensor.device)
