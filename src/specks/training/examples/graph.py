"""Open up a `lite` detector's graph at its last layer, so that the layer can be refitted and put back."""

from pathlib import Path

import numpy as np

from specks.inference.probe import LinearProbe
from specks.inference.runtime import open_session

_LAST = "/network/outputs.0/Conv"
_FINE = _LAST, "/network/laterals.0/laterals.0.0/Conv"
_COARSE = "/network/laterals.1/laterals.1.0/Conv"
"""The layers whose inputs are a cell's features: the head's own, and the trunk's at strides 8 and 16."""
STRIDE = 8


class OpenedGraph:
    """Gives the features of each cell of a one-class `lite` detector with one head, and the `head` that reads them.

    The head's outputs are the distances to a box's four sides, the objectness logit, and an unused class logit.
    """

    def __init__(self, file: Path, threads: int) -> None:
        from onnx import TensorProto, helper, load_model_from_string, numpy_helper

        self._model = load_model_from_string(file.read_bytes())
        graph = self._model.graph
        nodes = {node.name: node for node in graph.node}
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        self._weights, self._bias = (tensors[name] for name in nodes[_LAST].input[1:])
        width = sum(tensors[nodes[name].input[1]].dims[1] for name in (*_FINE, _COARSE))
        own = numpy_helper.to_array(self._weights)[..., 0, 0].T
        weights = np.pad(own, ((0, width - len(own)), (0, 0)))
        self.head = LinearProbe(weights=weights, bias=numpy_helper.to_array(self._bias))

        graph.initializer.append(numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "doubled"))
        added = [
            helper.make_node("Resize", [nodes[_COARSE].input[0], "", "doubled"], ["coarse"], mode="linear"),
            helper.make_node("Concat", [*(nodes[name].input[0] for name in _FINE), "coarse"], ["features"], axis=1),
        ]
        nodes[_LAST].input[0], place = "features", list(nodes).index(_LAST)
        for node in reversed(added):
            graph.node.insert(place, node)
        tapped = load_model_from_string(self.with_head(self.head))
        del tapped.graph.node[place + len(added) :], tapped.graph.output[:]
        tapped.graph.node.append(helper.make_node("Transpose", ["features"], ["cells"], perm=[0, 2, 3, 1]))
        tapped.graph.output.append(helper.make_tensor_value_info("cells", TensorProto.FLOAT, None))
        self._session = open_session(tapped.SerializeToString(), threads)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Map (H, W, 3) uint8 RGB, with sides that are multiples of 16, to (H / 8, W / 8, D) features."""
        return self._session.run(None, {"images": pixels[None]})[0][0]

    def with_head(self, head: LinearProbe) -> bytes:
        """Return an ordinary detector's graph, whose last layer is `head`."""
        for tensor, values in ((self._weights, head.weights.T[..., None, None]), (self._bias, head.bias)):
            tensor.dims[:], tensor.raw_data = values.shape, values.astype("<f4").tobytes()
        return self._model.SerializeToString()


def cell_centres(rows: int, columns: int) -> np.ndarray:
    """Return the (rows * columns, 2) centres of a grid's cells, in working pixels."""
    return (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) * STRIDE


def decode_boxes(outputs: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Turn the head's outputs into boxes, as the graph does."""
    reach = STRIDE * (3 * np.exp(outputs[:, :4].clip(max=5)) - 1)
    return np.hstack([centres - reach[:, :2], centres + reach[:, 2:]])


def encode_boxes(boxes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the outputs that give these boxes."""
    reach = np.hstack([centres - boxes[:, :2], boxes[:, 2:] - centres])
    return np.log((reach / STRIDE + 1).clip(0.1) / 3)
