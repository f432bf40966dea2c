"""A head network as the two graphs of prediction, in torch and in a model's folder."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from specks.core.errors import SpecksError
from specks.core.stored import write_stored
from specks.inference.sperm.analyser import BATCH_PIXELS, OUTPUTS, Analyser
from specks.inference.sperm.card import (
    CLASS_GRAPH,
    FRONT_WEIGHTS,
    HEADS,
    POSE_GRAPH,
    WEIGHTS,
    SpermCard,
    Windowing,
    read_sperm_card,
)
from specks.inference.sperm.spots import Spot
from specks.model.folder import Model
from specks.nets.sperm.network import SpermNetwork, standardise
from specks.training.checkpoint import load_tensors, save_tensors
from specks.training.export import check_graph, write_graph
from specks.training.sperm.recipe import Recipe
from specks.training.task import network_input
from specks.training.weights import load_weights


class SpermGraph(nn.Module):
    """What a graph computes, with the prompt at each window's centre."""

    def __init__(self, network: SpermNetwork, classify: bool) -> None:
        super().__init__()
        self.network, self.classify = network, classify
        self.eval()

    def forward(self, windows: Tensor) -> tuple[Tensor, ...]:
        images = standardise(network_input(windows))
        found = self.network.locate(images, torch.zeros_like(images[:, :2, 0, 0]))
        pose = found.logits[:, 0], found.squares, found.axes * (found.polarity[:, None] / 2).tanh()
        return (*pose, self.network.classify(images, found).log_softmax(1)) if self.classify else pose

    @torch.no_grad()
    def run(self, windows: np.ndarray) -> Sequence[np.ndarray]:
        """This method is an `analyser.Graph`."""
        device = self.network.segmenter.cells.device
        return [output.cpu().numpy() for output in self(torch.from_numpy(windows).to(device))]


def torch_analyser(network: SpermNetwork, windowing: Windowing) -> Analyser:
    """Return an analyser that gives outlines and poses, by running the network in torch."""
    batch_pixels = BATCH_PIXELS * (1 if network.segmenter.cells.is_cpu else 8)
    return Analyser(windowing, SpermGraph(network, False).run, batch_pixels=batch_pixels)


def write_network(network: SpermNetwork, card: SpermCard, folder: Path, spots: Sequence[Spot]) -> None:
    """Write heads.json, the weights in half precision, and both graphs, which are checked on `spots`."""
    windows = np.stack([spot.window.cut(spot.pixels, card.window) for spot in spots])
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    weights = {key: tensor.half() if tensor.ndim > 1 else tensor for key, tensor in network.state_dict().items()}
    network.load_state_dict(weights)
    save_tensors(weights, folder / WEIGHTS)
    for name, classify in ((POSE_GRAPH, False), (CLASS_GRAPH, True)):
        axes = {value: {0: "heads"} for value in ("windows", *OUTPUTS[: 4 if classify else 3])}
        write_graph(SpermGraph(network, classify), windows[:1], folder / name, axes, fold=False)
        _share_weights(folder / name, folder / WEIGHTS)
    # An axis is a matter of rounding for a round blob, and the class follows it. So only the outline is compared.
    check_graph(SpermGraph(network, False), windows, folder / CLASS_GRAPH, tolerances=(2e-2,))
    write_stored(folder / HEADS, card)


def write_front(network: SpermNetwork, folder: Path) -> None:
    """Keep the weights before the classifier that the third phase will change."""
    learning = ((key, weight) for key, weight in network.named_parameters() if weight.requires_grad or ".trunk." in key)
    save_tensors({k: w.detach().half() for k, w in learning if not k.startswith("classifier.")}, folder / FRONT_WEIGHTS)


def read_network(model: Model, *, first_phase: bool = False) -> SpermNetwork:
    """Load a stored model's sperm network in torch. With `first_phase`, only its classifier has seen class labels."""
    network = SpermNetwork(stored_recipe(model).settings, len(read_sperm_card(model).classes))
    load_weights(network, model, WEIGHTS)
    if first_phase and (FRONT_WEIGHTS in model.card.checksums or model.file(FRONT_WEIGHTS).is_file()):
        network.load_state_dict(load_tensors(model.file(FRONT_WEIGHTS)), strict=False)
    return network


def stored_recipe(model: Model) -> Recipe:
    """Read the recipe that a sperm model was trained by."""
    try:
        return Recipe.model_validate(read_sperm_card(model).recipe)
    except ValueError as error:
        raise SpecksError(f"{model.folder / HEADS} holds a damaged recipe.") from error


def _share_weights(graph_file: Path, weights_file: Path) -> None:
    """Point the graph's weights at their bytes in the safetensors file, as ONNX's external data."""
    with weights_file.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        table = json.loads(file.read(start - 8))
    model = onnx.load(graph_file)
    casts = []
    for tensor in model.graph.initializer:
        entry = table.get(tensor.name.removeprefix("network."))
        if entry is None:
            continue
        first, end = entry["data_offsets"]
        onnx.external_data_helper.set_external_data(tensor, weights_file.name, start + first, end - first)
        tensor.ClearField("raw_data")
        if entry["dtype"] == "F16":
            casts.append(onnx.helper.make_node("Cast", [f"{tensor.name}.half"], [tensor.name], to=tensor.data_type))
            tensor.name, tensor.data_type = f"{tensor.name}.half", onnx.TensorProto.FLOAT16
    nodes = [*casts, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    graph_file.write_bytes(model.SerializeToString())
