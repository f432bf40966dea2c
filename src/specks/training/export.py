"""Write networks as ONNX graphs, and check that a graph agrees with torch."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from specks.core.errors import SpecksError
from specks.core.parallel import core_count
from specks.inference.runtime import open_session
from specks.inference.tiling import pad
from specks.nets.deformable import OPSET
from specks.nets.detector import Detector
from specks.training.task import network_input

Axes = Mapping[str, Mapping[int, str]]
"""The input's name and then each output's, with the names of their axes of variable length."""


def write_graph(module: nn.Module, example: np.ndarray, file: Path, axes: Axes, *, fold: bool = True) -> None:
    """Trace a module of one input. Without `fold`, the graph's weights stay exactly the module's."""
    first, *outputs = axes
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but takes a second where the other takes twenty.
        torch.onnx.export(
            module.eval(),
            (torch.from_numpy(example),),
            file,
            dynamo=False,
            opset_version=OPSET,
            do_constant_folding=fold,
            input_names=[first],
            output_names=outputs,
            dynamic_axes=axes,
        )


@torch.no_grad()
def check_graph(module: nn.Module, example: np.ndarray, file: Path, tolerances: Sequence[float]) -> None:
    """Refuse a graph whose first outputs differ from the module's by more than `tolerances` and 1%."""
    session = open_session(file, core_count())
    outputs = session.run(None, {session.get_inputs()[0].name: example})
    for ours, theirs, tolerance in zip(module(torch.from_numpy(example)), outputs, tolerances, strict=False):
        if ours.shape != theirs.shape or not np.allclose(ours.numpy(), theirs, atol=tolerance, rtol=1e-2):
            raise SpecksError("The exported graph does not give the network's results, so no model was written.")


class DetectorGraph(nn.Module):
    """What a detector's graph computes: boxes and scores from uint8 pixels."""

    def __init__(self, network: Detector) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.decode(self.network(network_input(pixels)))


def export(network: Detector, file: Path, image: np.ndarray | None = None) -> None:
    """Write a detector's graph. With an `image`, check it on a part that is neither square nor of the traced size."""
    example = np.zeros((2, 2 * network.stride, 3 * network.stride, 3), np.uint8)
    axes = {"images": {0: "n", 1: "height", 2: "width"}, **{name: {0: "n", 1: "cells"} for name in ("boxes", "scores")}}
    write_graph(DetectorGraph(network), example, file, axes)
    graph = onnx.load(file)
    for output, values in zip(graph.graph.output, DetectorGraph(network)(torch.from_numpy(example)), strict=True):
        output.type.tensor_type.shape.dim[2].dim_value = values.shape[2]  # The tracer leaves both widths open.
    onnx.save(graph, file)
    if image is not None:
        part = np.pad(image[:160, :224], ((0, 160), (0, 224), (0, 0)), "reflect")[:160, :224]
        check_graph(DetectorGraph(network), pad(part, network.stride)[None], file, tolerances=(0.1, 2e-3))
