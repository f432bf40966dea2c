"""The weights that a head network starts from."""

from pathlib import Path

import torch
from safetensors import safe_open

from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.inference.model import Model
from specks.inference.sperm.card import read_sperm_card
from specks.labels import sperm_names as names
from specks.nets.sperm.classifier import Classifier
from specks.nets.sperm.network import SpermNetwork
from specks.nets.sperm.segmenter import Segmenter
from specks.training.settings import Start
from specks.training.sperm.export import read_network
from specks.training.sperm.sam import fetch_sam


def start_segmenter(segmenter: Segmenter, start: Start, progress: Progress) -> None:
    trunk = segmenter.trunk
    if start.trunk_file:
        trunk.load(Path(start.trunk_file))
    elif not start.no_pretrained:
        trunk.load(trunk.fetch(offline=start.offline, progress=progress))
    if not start.no_pretrained:
        with safe_open(fetch_sam(start.offline, progress), "pt") as file:
            segmenter.load_sam(file.get_tensor)


def start_classifier(classifier: Classifier, start: Start, progress: Progress) -> None:
    if classifier.trunk and not start.no_pretrained:
        classifier.trunk.load(classifier.trunk.fetch(offline=start.offline, progress=progress))


@torch.no_grad()
def inherit(network: SpermNetwork, classes: tuple[str, ...], parent: Model) -> None:
    """Take the parent's weights. Classes are matched by name, and a new one keeps its fresh output."""
    card = read_sperm_card(parent)
    old = read_network(parent.folder, card)
    if old.settings != network.settings:
        raise SpecksError(f"The settings change the network of {parent.name}, so --from cannot use it.")
    rows = {names.key(name): row for row, name in enumerate([*card.classes, names.NOT_A_HEAD])}
    for row, name in enumerate([*classes, names.NOT_A_HEAD]):
        if names.key(name) in rows:
            for new, before in zip(*(net.classifier.output.parameters() for net in (network, old)), strict=True):
                new[row] = before[rows[names.key(name)]]
    old.classifier.output, old.classifier.readout = network.classifier.output, network.classifier.readout
    network.load_state_dict(old.state_dict())
