import numpy as np
import onnx
import pytest
import torch
from torch import nn

from specks.inference.runtime import open_session
from specks.training.export import write_graph
from specks.training.wide_stem import widen_stem


@pytest.mark.parametrize(
    ("layers", "run"),
    [
        ([(3, 2, 1), (3, 2, 1)], 4),
        ([(4, 4, 0)], 4),
        ([(2, 2, 0), (3, 2, 1), (3, 1, 1)], 4),
        ([(7, 2, 3), (3, 2, 1)], 1),
        ([(3, 2, 1), (3, 1, 1), (3, 2, 1)], 1),
        ([(3, 2, 1)], 1),
    ],
)
def test_a_widened_stem_gives_the_same_maps_and_any_other_is_left_alone(tmp_path, layers, run):
    torch.manual_seed(0)
    units = [(nn.Conv2d(5 if at else 3, 5, *shape), nn.ReLU()) for at, shape in enumerate(layers)]
    network, pixels = nn.Sequential(*(layer for unit in units for layer in unit)), torch.rand(1, 16, 24, 3)
    planes = pixels.permute(0, 3, 1, 2)
    write_graph(network, planes.numpy(), tmp_path / "a.onnx", {"x": {1: "channels", 3: "width"}, "y": {}})
    model = onnx.load(tmp_path / "a.onnx")
    assert widen_stem(model.graph, model.graph.node[0]) == run
    runs = pixels.reshape(1, 16, -1, 3 * run).permute(0, 3, 1, 2).numpy()
    (maps,) = open_session(model.SerializeToString(), 1).run(None, {"x": runs})
    np.testing.assert_allclose(maps, network(planes).detach().numpy(), atol=1e-5)
