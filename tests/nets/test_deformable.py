import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import deform_conv2d

from specks.nets.deformable import OFFSET_GAIN, OPSET, DCNv2, DCNv3, deform_conv, deform_sum, sample_taps


def inputs(batch, groups, per_group, height, width, spread):
    channels = groups * per_group
    return [
        tensor.requires_grad_()
        for tensor in (
            torch.randn(batch, channels, height, width),
            torch.randn(batch, groups * 18, height, width) * spread,
            torch.rand(batch, groups * 9, height, width),
            torch.randn(5, channels, 3, 3),
            torch.randn(5),
        )
    ]


def assert_same_with_gradients(ours, theirs, tensors):
    upstream = torch.randn_like(theirs)
    results = [(output, *torch.autograd.grad(output, tensors, upstream)) for output in (ours, theirs)]
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


shapes = st.tuples(*(st.integers(1, top) for top in (3, 4, 8, 7, 7)), st.sampled_from([0.3, 2, 50]))


@given(shapes, st.sampled_from([torch.contiguous_format, torch.channels_last]))
def test_outputs_and_gradients_are_torchvisions(shape, layout):
    x, offsets, mask, weight, bias = tensors = inputs(*shape)
    ours = deform_conv(*(tensor.to(memory_format=layout) for tensor in tensors[:4]), bias)
    assert_same_with_gradients(ours, deform_conv2d(x, offsets, weight, bias, padding=1, mask=mask), tensors)


@given(shapes)
def test_the_sum_is_a_depthwise_convolution_with_ones(shape):
    x, offsets, mask = tensors = inputs(*shape)[:3]
    theirs = deform_conv2d(x, offsets, torch.ones(x.shape[1], 1, 3, 3), padding=1, mask=mask)
    assert_same_with_gradients(deform_sum(x, offsets, mask), theirs, tensors)


def test_dcnv2_starts_as_a_plain_convolution_at_half_strength():
    layer, x = DCNv2(8, 3), torch.randn(2, 8, 5, 6)
    torch.testing.assert_close(layer(x), torch.conv2d(x / 2, layer.kernel.weight, layer.kernel.bias, padding=1))


def test_dcnv2_takes_its_offsets_from_a_guide():
    layer, x = DCNv2(4, 4), torch.randn(1, 4, 5, 6)
    plain = layer(x)
    torch.nn.init.normal_(layer.offsets.weight)
    torch.testing.assert_close(layer(x, torch.zeros_like(x)), plain)
    assert not torch.allclose(layer(x), plain, atol=0.01)


def test_dcnv3_by_hand():
    layer = DCNv3(2, groups=2)
    for projection, factor in ((layer.values, 2), (layer.output, 3)):
        projection.weight.data = factor * torch.eye(2).view(2, 2, 1, 1)
        projection.bias.data.zero_()
    # The first group attends to its middle tap alone, half a cell to the right. The second stays an even mean.
    layer.logits.bias.data[4] = 50
    layer.offsets.bias.data[4 * 2 + 1] = 0.5 / OFFSET_GAIN
    output = layer(torch.tensor([[1.0, 2, 4], [3, 6, 9]]).view(1, 2, 1, 3))
    assert output.flatten().tolist() == pytest.approx([6 * value for value in (1.5, 3, 2, 1, 2, 15 / 9)])


def test_positions_stay_exact_under_autocast():
    x, offsets, mask, weight, bias = inputs(1, 2, 4, 2, 600, 0.5)
    wanted = deform_conv(x, offsets, mask, weight, bias)
    with torch.autocast("cpu", torch.bfloat16):
        output = deform_conv(x.bfloat16(), offsets.bfloat16(), mask.bfloat16(), weight, bias)
    assert (output - wanted).norm() < 0.02 * wanted.norm()


@pytest.mark.parametrize("offset", [math.nan, math.inf, -1e30])
def test_a_diverged_offset_spoils_only_its_own_tap(offset):
    x, offsets, mask = inputs(1, 1, 2, 3, 3, 1)[:3]
    offsets.data[0, :2, 1, 1] = offset
    taps = sample_taps(x, offsets, mask)
    taps.sum().backward()
    assert (~taps.isfinite()).sum() <= 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.filterwarnings("ignore:Constant folding")
def test_onnx_gives_torchs_numbers_at_other_sizes(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    network = torch.nn.Sequential(DCNv2(8, 16), torch.nn.BatchNorm2d(16), DCNv3(16, groups=2)).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    file = tmp_path / "layers.onnx"
    torch.onnx.export(
        network,
        (torch.zeros(1, 8, 4, 6),),
        file,
        dynamo=False,
        opset_version=OPSET,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch", 2: "height", 3: "width"}},
    )
    assert b"DeformConv" in file.read_bytes()
    session = onnxruntime.InferenceSession(file)
    for x in (torch.randn(2, 8, 19, 7), torch.randn(1, 8, 1, 1)):
        (output,) = session.run(None, {"x": x.numpy()})
        torch.testing.assert_close(torch.from_numpy(output), network(x), atol=1e-3, rtol=1e-3)
