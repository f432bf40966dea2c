"""The weights that a run starts from."""

from collections.abc import Sequence
from pathlib import Path

import torch

from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.inference.model import RECORD, WEIGHTS, Model
from specks.nets.architectures import architecture
from specks.nets.detector import Detector
from specks.nets.trunk import Trunk
from specks.training.checkpoint import load_tensors
from specks.training.plan import Plan
from specks.training.settings import Start


def stored_plan(model: Model) -> Plan:
    try:
        return Plan.model_validate(model.read_record().plan)
    except ValueError as error:
        raise SpecksError(f"{model.folder / RECORD} holds a damaged plan.") from error


def load_network(model: Model) -> Detector:
    """A stored model's detector in torch, in evaluation mode."""
    plan = stored_plan(model)
    network = architecture(plan.arch).build(plan.network, len(model.detector.card.classes))
    try:
        network.load_state_dict(load_tensors(model.folder / WEIGHTS))
    except RuntimeError as error:
        raise SpecksError(f"{model.folder / WEIGHTS} does not fit the network that {RECORD} describes.") from error
    return network.eval()


def load_pretrained(network: Detector, start: Start, progress: Progress) -> None:
    trunk = getattr(network, "trunk", None)
    if not isinstance(trunk, Trunk):
        if start.trunk_file:
            raise SpecksError("This architecture has no pretrained trunk, so --trunk-file does not apply.")
    elif start.trunk_file:
        trunk.load(Path(start.trunk_file))
    elif not start.no_pretrained:
        trunk.load(trunk.fetch(offline=start.offline, progress=progress))


@torch.no_grad()
def inherit(network: Detector, classes: Sequence[str], parent: Model) -> None:
    """Take the parent's weights. Classes are matched by name, and a new one keeps its fresh outputs."""
    old = load_network(parent)
    known = {classes.index(name): index for index, name in enumerate(parent.card.classes) if name in classes}
    outputs = {layer for layer, _ in network.class_layers()}
    skipped = tuple(f"{path}." for path, module in network.named_modules() if module in outputs)
    weights, wanted = old.state_dict(), network.state_dict()
    for key, tensor in wanted.items():
        if key not in weights or (weights[key].shape != tensor.shape and not key.startswith(skipped)):
            raise SpecksError(f"The settings change the network of {parent.name} at {key}, so --from cannot use it.")
        if not key.startswith(skipped):
            tensor.copy_(weights[key])
    for (layer, labels), (old_layer, old_labels) in zip(network.class_layers(), old.class_layers(), strict=True):
        for label, old_label in (known | {-1: -1}).items():
            for tensor, old_tensor in zip(layer.parameters(), old_layer.parameters(), strict=True):
                tensor[labels == label] = old_tensor[old_labels == old_label].to(tensor.device)
