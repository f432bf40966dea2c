"""Make the crop classifier's frozen network. It replaces src/specks/bundled/crop-encoder/classifier.onnx.

    python -m recipes.crop_encoder

The weights are timm's, trained on ImageNet-1k and published under Apache-2.0. Nothing is trained here.

ConvNeXt Atto names crops no better, in over twice the time (benchmarks/crop_encoder.py).
"""

from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from specks.inference.crop_encoder import BUNDLED_ENCODER
from specks.training.export import write_graph
from specks.training.task import network_input

NETWORK = "mobilenetv4_conv_small.e2400_r224_in1k"
SIDE = 96
WINDOW = 0.2
"""Maps are pooled under a Gaussian of this share of the crop, so that neighbours count for little."""


class PooledFeatures(nn.Module):
    """The last four stages of a timm network, each pooled round the centre."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.body = timm.create_model(name, pretrained=True, features_only=True, out_indices=(-4, -3, -2, -1))
        self.mean, self.deviation = (torch.tensor(self.body.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
        self.windows = []
        for stride, channels in zip(self.body.feature_info.reduction(), self.body.feature_info.channels(), strict=True):
            line = (-(((torch.arange(SIDE // stride) + 0.5) * stride / SIDE - 0.5) ** 2) / 2 / WINDOW**2).softmax(0)
            self.windows.append(torch.outer(line, line).repeat(channels, 1, 1, 1))

    def forward(self, crops: Tensor) -> Tensor:
        maps = zip(self.body((network_input(crops) - self.mean) / self.deviation), self.windows, strict=True)
        # As a product of matrices, pooling would take a quarter of the runtime's time.
        pooled = torch.cat([nn.functional.conv2d(one, window, groups=len(window)) for one, window in maps], 1)
        return pooled.reshape(-1, sum(self.body.feature_info.channels()))  # the graph then states its width


def write_encoder(name: str, file: Path) -> None:
    """Export a network with its weights stored as float16. The runtime widens them as it loads."""
    file.parent.mkdir(exist_ok=True)
    axes = {"crops": {0: "objects"}, "features": {0: "objects"}}
    write_graph(PooledFeatures(name), np.zeros((2, SIDE, SIDE, 3), np.uint8), file, axes)
    model = onnx.load(file)
    for tensor in model.graph.initializer:
        if (values := numpy_helper.to_array(tensor)).dtype == np.float32 and values.size > 2048:
            widen = helper.make_node("Cast", [f"{tensor.name}.half"], [tensor.name], to=onnx.TensorProto.FLOAT)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), widen.input[0]))
            model.graph.node.insert(0, widen)
    model.doc_string = f"timm/{name} (Apache-2.0), without its classifier"
    onnx.save(model, file)


if __name__ == "__main__":
    write_encoder(NETWORK, BUNDLED_ENCODER)
