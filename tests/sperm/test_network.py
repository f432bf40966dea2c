import math

import numpy as np
import pytest
import torch
from transformers.models.sam.configuration_sam import SamConfig
from transformers.models.sam.modeling_sam import SamModel

from specks import SpecksError
from specks.nets.outliner import mask_loss
from specks.nets.sperm.classifier import FlipFusion, class_loss, stain_free
from specks.nets.sperm.network import SpermSettings, standardise
from specks.nets.sperm.pose import DNet, PNet, moments, places, rotated_roi_align
from specks.nets.sperm.segmenter import Segmenter
from specks.training.sperm import sam


def ellipse(degrees, centre=(0.1, -0.2), a=0.5, b=0.25):
    steps, angle = places(128, torch.zeros(1)), math.radians(degrees)
    x, y = steps - centre[0], steps[:, None] - centre[1]
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    return ((along / a) ** 2 + (across / b) ** 2 < 1).float()[None, None]


@pytest.fixture(scope="module")
def random_sam():
    """SAM's own decoder behind an encoder of no depth, with random weights."""
    torch.manual_seed(0)
    vision = {"hidden_size": 16, "num_hidden_layers": 0, "num_attention_heads": 1, "global_attn_indexes": []}
    model = SamModel(SamConfig(vision_config=vision, initializer_range=0.08)).eval()
    torch.nn.init.normal_(model.shared_image_embedding.positional_embedding)
    model.prompt_encoder.shared_embedding = model.shared_image_embedding
    return model


@torch.no_grad()
def test_the_decoder_starts_as_sam(random_sam):
    segmenter = Segmenter("resnet18", (16,), 1024, 4, tune_upscaling=False)
    segmenter.load_sam(random_sam.state_dict().__getitem__)
    embedding, point = torch.randn(1, 256, 64, 64), torch.tensor([[300.0, 700.0]])
    theirs = random_sam(image_embeddings=embedding, input_points=point[None, None], multimask_output=False).pred_masks
    ours = segmenter.decode(embedding, (point + 0.5) / 512 - 1)
    assert theirs.std() > 0.01
    assert torch.allclose(ours, theirs[0], atol=1e-3)
    learning = {name for name, weight in segmenter.named_parameters() if weight.requires_grad}
    assert {name for name in learning if not name.startswith(("trunk", "neck"))} == {
        f"mask_decoder.transformer.layers.{layer}.self_attn.{role}_proj.{half}.weight"
        for layer in (0, 1)
        for role in "qkv"
        for half in ("up", "down")
    }


def test_sam_answers_for_each_tile_of_a_sheet(random_sam):
    tiles = list(np.random.default_rng(0).integers(0, 255, (2, sam.TILE, sam.TILE, 3), np.uint8))
    answers = sam.ask(random_sam, tiles)
    assert [(masks.shape, scores.shape) for masks, scores in answers] == [((3, sam.TILE, sam.TILE), (3,))] * 2


@pytest.mark.parametrize("degrees", [-80, -45, 0, 30, 89])
def test_moments_give_the_centre_axis_and_length(degrees):
    centre, axis, half = moments(ellipse(degrees))
    assert centre[0].tolist() == pytest.approx([0.1, -0.2], abs=0.003)
    assert math.degrees(math.atan2(axis[0, 1], axis[0, 0])) == pytest.approx(degrees, abs=0.5)
    assert half.item() == pytest.approx(0.5, abs=0.005)


def test_an_empty_map_has_a_finite_pose():
    assert all(part.isfinite().all() for part in DNet(16, 4).eval()(torch.zeros(2, 1, 32, 32)))


def test_roi_align_levels_the_head_and_the_opposite_axis_flips_it_both_ways():
    squares, axes = DNet(16, 4).eval()(ellipse(50))
    level = rotated_roi_align(ellipse(50), squares, axes, 128, context=2)
    assert (level - ellipse(0, (0, 0))).abs().mean() < 0.006
    noise = torch.rand(1, 3, 32, 32)
    forward, backward = (rotated_roi_align(noise, squares, way, 16) for way in (axes, -axes))
    assert torch.allclose(backward, forward.flip(2, 3), atol=1e-5)


def test_pnet_reverses_its_answer_with_the_axis():
    pnet, images = PNet(16, 4).eval(), torch.randn(3, 3, 32, 32)
    torch.nn.init.normal_(pnet.layers[-1].weight)
    squares, axes = torch.tensor([[0, 0.1, 0.5]] * 3), torch.tensor([[0.6, 0.8]] * 3)
    assert pnet(images, squares, axes).abs().min() > 1e-4
    assert torch.allclose(pnet(images, squares, axes), -pnet(images, squares, -axes), atol=1e-5)


def test_flip_fusion_brings_each_cell_its_two_mirror_images():
    x = torch.ones(1, 4, 9, 9, requires_grad=True)
    FlipFusion(4).eval()(x)[0, :, 1, 1].sum().backward()
    reach = x.grad[0].abs().sum(0)
    assert min(reach[1, 1], reach[1, 7], reach[7, 1]) > 0
    assert reach[7, 7] == reach[4, 4] == 0


def test_the_classifiers_input_ignores_each_colours_gain_and_offset():
    mask = ellipse(20)
    pixels = 0.7 - 0.4 * mask * torch.tensor([0.7, 1, 0.5]).view(3, 1, 1) + 0.02 * torch.rand(1, 3, 128, 128)
    other = pixels * torch.tensor([1.3, 0.7, 1.1]).view(3, 1, 1) + torch.tensor([-0.1, 0.2, 0]).view(3, 1, 1)
    assert torch.allclose(stain_free(standardise(pixels), mask), stain_free(standardise(other), mask), atol=0.02)


def test_a_coarse_label_is_content_with_any_class_that_it_allows():
    abnormal = torch.tensor([[0.0, 1, 1, 0]] * 3)
    losses = class_loss(12 * torch.eye(4)[:3], abnormal, smoothing=0)
    assert losses[0] > 10 and losses[1:].max() < 1e-3


def test_the_outline_loss_is_least_for_the_true_mask():
    mask = ellipse(0)
    assert mask_loss(20 * mask[0] - 10, mask[0]) < 0.01 < 0.3 < mask_loss(20 * ellipse(60)[0] - 10, mask[0])


@pytest.mark.parametrize("fields", [{"strides": (8, 32)}, {"size": 100}, {"rank": 0}, {"class_trunk": "vgg16"}])
def test_impossible_settings_are_refused(fields):
    with pytest.raises(SpecksError, match=next(iter(fields))):
        SpermSettings(**fields)
