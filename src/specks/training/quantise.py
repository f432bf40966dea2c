"""An 8-bit copy of `lite`'s exported graph."""

import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

from specks.core.parallel import core_count
from specks.inference.runtime import import_onnxruntime, open_session
from specks.inference.tiling import FILL
from specks.model.folder import GRAPH, INT8_GRAPH
from specks.nets.trunk import Trunk
from specks.training.wide_stem import widen_stem

RESPONDING_SCORE, FEWEST_CELLS = 0.2, 100
"""The graphs are compared on the cells that reach this score. With fewer, a loss of accuracy could pass unseen."""
MOST_DEVIATION = 0.025
"""The root mean square change of those cells' scores."""
EXACT_LAYERS = 3
"""Faint objects are lost mostly to rounding the first layers' weights. Where those learnt, they stay in float32."""
MOST_EXACT_LAYERS = 5
"""Later tries keep all layers up to stride 8 in float32."""
LEVELS = 64
"""Weights have 7 bits, as sums of 8-bit products overflow on processors with only AVX2."""
_CENTRED = "centred"


@torch.no_grad()
def round_frozen_weights(trunk: Trunk, frozen_stride: int) -> None:
    """Give the layers that will not learn their 8-bit weights now, so that the rest learns to work with those."""
    trunk.freeze(frozen_stride)
    for weight in trunk.parameters():
        if weight.ndim == 4 and not weight.requires_grad:
            folded = trunk.deviation if weight.shape[1] == 3 else 1  # see `_reading_bytes`
            step = (weight / folded).abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-20) / LEVELS
            weight.copy_((weight / folded / step).round() * step * folded)


def write_int8(folder: Path, trunk: Trunk, crops: Sequence[np.ndarray], frozen_stride: int) -> bool:
    """Quantise a model's graph by half of `crops`, and keep the copy if it gives the same scores on the other half."""

    def scores(name: str) -> np.ndarray:
        session = open_session(folder / name, core_count())
        return np.concatenate([session.run(["scores"], {"images": crop[None]})[0][0] for crop in crops[1::2]])

    exact = scores(GRAPH)
    if (exact.sum(1) >= RESPONDING_SCORE).sum() < FEWEST_CELLS:
        return False
    for layers, clipped in product((0 if frozen_stride >= 4 else EXACT_LAYERS, MOST_EXACT_LAYERS), (False, True)):
        _quantise(_reading_bytes(onnx.load(folder / GRAPH), trunk), folder / INT8_GRAPH, crops[::2], layers, clipped)
        rounded = scores(INT8_GRAPH)
        responding = np.maximum(exact.sum(1), rounded.sum(1)) >= RESPONDING_SCORE
        if np.sqrt(np.square(rounded - exact)[responding].sum(1).mean()) <= MOST_DEVIATION:
            return True
    (folder / INT8_GRAPH).unlink()
    return False


def _quantise(model: onnx.ModelProto, out: Path, crops: Sequence[np.ndarray], exact_layers: int, clipped: bool) -> None:
    """With `clipped`, a layer's range is that of the usual crop and not of all, which gives finer steps."""
    import_onnxruntime()
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    feeds = ({"images": crop[None]} for crop in crops)

    class Crops(CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    layers = [node.name for node in model.graph.node if node.op_type == "Conv"]
    as_they_are = {_CENTRED: [{"scale": np.array(1, np.float32), "zero_point": np.array(FILL, np.uint8)}]}
    logging.disable(logging.WARNING)  # the quantiser gives advice through the root logger
    try:
        quantize_static(
            model,
            out,
            Crops(),
            op_types_to_quantize=["Conv", "Relu"],
            nodes_to_exclude=[*layers[:exact_layers], *(name for name in layers if "/outputs." in name)],
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": as_they_are, "CalibMovingAverage": clipped},
        )
    finally:
        logging.disable(logging.NOTSET)


def _reading_bytes(model: onnx.ModelProto, trunk: Trunk) -> onnx.ModelProto:
    """Fold the standardisation into the first layer, which then reads the pixels as they are.

    In float32 it would take as long as half the network. The layer's padding becomes `FILL`, not the mean colour.
    """
    graph, tensors = model.graph, {tensor.name: tensor for tensor in model.graph.initializer}
    stem = next(node for node in graph.node if node.op_type == "Conv")
    weight, bias = (to_array(tensors[name]) for name in stem.input[1:])
    weight = weight / trunk.deviation.numpy()
    bias = bias + (weight * (FILL / 255 - trunk.mean.numpy())).sum((1, 2, 3))
    for name, values in zip(stem.input[1:], (weight / 255, bias), strict=True):
        tensors[name].CopyFrom(from_array(values, name))
    stem.input[0] = _CENTRED
    steps = [
        make_node("Reshape", ["images", "runs"], ["rows"]),
        make_node("Transpose", ["rows"], ["planes"], perm=[0, 3, 1, 2]),
        make_node("DequantizeLinear", ["planes", "one", "fill"], [_CENTRED]),
    ]
    runs = np.array([0, 0, -1, 3 * widen_stem(graph, stem)], np.int64)
    new = {"one": np.float32(1), "fill": np.uint8(FILL), "runs": runs}
    for step in reversed(steps):
        graph.node.insert(0, step)
    graph.initializer.extend(from_array(np.asarray(value), name) for name, value in new.items())
    return onnx.utils.Extractor(model).extract_model(["images"], [output.name for output in graph.output])
