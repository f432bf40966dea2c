"""Rewrite a graph's first layers to read a run of pixels as one pixel of many channels.

The results stay the same. In 8 bits, ONNX Runtime takes five times as long over a layer with three input channels.
"""

from itertools import product

import numpy as np
from onnx import GraphProto, NodeProto
from onnx.numpy_helper import from_array, to_array

RUN = 4


def widen_stem(graph: GraphProto, stem: NodeProto) -> int:
    """Rewrite the layers from `stem` up to a stride of `RUN`, if they allow it. Return the pixels in a run."""
    layers, run = {}, RUN
    node: NodeProto | None = stem
    while run > 1:
        if node and node.op_type == "Conv" and (stride := _stride_within(node, run)):
            layers[run], run = node, run // stride
        elif not (node and node.op_type == "Relu"):
            return 1
        readers = [other for other in graph.node if node.output[0] in other.input]
        node = readers[0] if len(readers) == 1 else None
    for run, layer in layers.items():
        _widen(graph, layer, run)
    return RUN


def _stride_within(layer: NodeProto, run: int) -> int | None:
    """Return a dense layer's stride, if it divides a run and no output reads past the end of its own run."""
    shape = {attribute.name: attribute.ints or attribute.i for attribute in layer.attribute}
    stride, reach = shape["strides"][1], shape["kernel_shape"][1] - shape["pads"][1]
    is_dense = shape["group"] == 1 and shape["dilations"][1] == 1
    return stride if is_dense and stride > 1 and not run % stride and reach == stride >= shape["pads"][1] else None


def _widen(graph: GraphProto, layer: NodeProto, run: int) -> None:
    shape = {attribute.name: attribute.ints for attribute in layer.attribute}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    weight, bias = (to_array(tensors[name]) for name in layer.input[1:])
    (outputs, inputs, rows, columns), stride, pad = weight.shape, shape["strides"][1], shape["pads"][1]
    before = min(pad, 1)
    wide = np.zeros((run // stride, outputs, run, inputs, rows, before + 1), np.float32)
    for place, column in product(range(run // stride), range(columns)):
        step, pixel = divmod(place * stride - pad + column, run)
        wide[place, :, pixel, :, :, before + step] = weight[..., column]
    wide = wide.reshape(-1, run * inputs, rows, before + 1)
    for name, values in zip(layer.input[1:], (wide, np.tile(bias, run // stride)), strict=True):
        tensors[name].CopyFrom(from_array(values, name))
    shape["kernel_shape"][1], shape["strides"][1], shape["pads"][1], shape["pads"][3] = before + 1, 1, before, 0
