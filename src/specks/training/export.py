"""Write a detector as an ONNX graph from pixels to boxes and scores, and check that it agrees with torch."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from specks.core.errors import SpecksError
from specks.inference.runtime import Network
from specks.inference.tiling import pad
from specks.nets.deformable_export import OPSET, for_export
from specks.nets.detector import Detector
from specks.training.learner import network_input

SCORE_TOLERANCE, BOX_TOLERANCE = 2e-3, 0.1


class Exported(nn.Module):
    """What the graph computes, in torch."""

    def __init__(self, network: Detector) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = self.network.decode(self.network(network_input(pixels)))
        return boxes.reshape(1, -1, 4), scores.reshape(1, -1, int(scores.shape[2]))  # the graph then states both widths

    @torch.no_grad()
    def candidates(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This method is an `inference.runtime.Network`."""
        boxes, scores = self(torch.from_numpy(pixels[None]))
        return boxes[0].numpy(), scores[0].numpy()


def export(network: Detector, file: Path) -> None:
    example = torch.zeros(1, 2 * network.stride, 3 * network.stride, 3, dtype=torch.uint8)
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes a second where the other takes twenty.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            for_export(Exported(network)).eval(),
            (example,),
            file,
            dynamo=False,
            opset_version=OPSET,
            input_names=["images"],
            output_names=["boxes", "scores"],
            dynamic_axes={"images": {1: "height", 2: "width"}, "boxes": {1: "cells"}, "scores": {1: "cells"}},
        )


def check_export(network: Detector, graph: Network, picture: np.ndarray) -> None:
    """Compare both on part of a real picture, not square and not of the size that was traced."""
    pixels = pad(np.pad(picture[:160, :224], ((0, 160), (0, 224), (0, 0)), "reflect")[:160, :224], network.stride)
    (boxes, scores), (onnx_boxes, onnx_scores) = Exported(network).candidates(pixels), graph(pixels)
    if not (
        boxes.shape == onnx_boxes.shape
        and np.allclose(scores, onnx_scores, atol=SCORE_TOLERANCE)
        and np.allclose(boxes, onnx_boxes, atol=BOX_TOLERANCE, rtol=1e-2)
    ):
        raise SpecksError("The exported graph does not give the network's results, so no model was written.")
