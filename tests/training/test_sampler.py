from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specks.core import geometry
from specks.nets.lite import Lite, LiteSettings
from specks.training.images import TrainingImage, hull_points
from specks.training.plan import Augment, Plan
from specks.training.sampler import Sampler
from specks.training.task import network_input


def image():
    """One red ellipse and one green ignore region on black."""
    pixels = np.zeros((100, 128, 3), np.uint8)
    cv2.ellipse(pixels, (40, 50), (18, 10), 0, 0, 360, (255, 0, 0), -1)
    pixels[20:40, 90:120, 1] = 255
    return TrainingImage(pixels, np.array([[22, 40, 59, 61.0]]), np.array([0]), np.array([[90, 20, 120, 40.0]]))


def covered(boxes, side, margin):
    points = np.mgrid[:side, :side][::-1].reshape(2, -1).T + 0.5
    real = boxes[geometry.areas(boxes) > 0]
    return geometry.contains(real + np.array([-1, -1, 1, 1]) * margin, points).any(0).reshape(side, side)


@pytest.mark.parametrize("long_side", [None, 128])
@given(seed=st.integers(0, 10_000), rotation=st.sampled_from([0, 180]), mosaic=st.sampled_from([0, 1]))
def test_labels_follow_the_pixels(long_side, seed, rotation, mosaic):
    augment = Augment(rotation=rotation, mosaic=mosaic, elastic=0.3, shift=0.1, camera=0)
    plan = Plan(arch="lite", network={}, scale=1, long_side=long_side, crop=128, batch=2, augment=augment)
    pixels, targets = Sampler([image()], plan, seed).batch(0)
    for crop, boxes, ignore in zip(pixels.numpy(), targets.boxes.numpy(), targets.ignore.numpy(), strict=True):
        red, green = crop[..., 0] > 200, crop[..., 1] > 200
        assert not (red & ~covered(np.vstack([boxes, ignore]), 128, 6)).any()
        assert not (green & ~covered(ignore, 128, 6)).any()
        for x0, y0, x1, y1 in geometry.clip(boxes[geometry.areas(boxes) > 0], 128, 128).round().astype(int):
            assert red[y0:y1, x0:x1].mean() > 0.45


@pytest.mark.parametrize("long_side", [None, 128])
@given(seed=st.integers(0, 10_000), camera=st.sampled_from([0, 1]), wide_every=st.sampled_from([0, 1]))
def test_crops_that_a_device_cuts_are_the_hosts(long_side, seed, camera, wide_every):
    texture = np.random.default_rng(seed).integers(60, 200, (12, 9, 3), np.uint8)
    other = replace(image(), pixels=cv2.resize(texture, (90, 120), interpolation=cv2.INTER_CUBIC))
    augment = Augment(rotation=180, mosaic=0.5, camera=camera, noise=0)
    plan = Plan(
        arch="lite", network={}, scale=1, long_side=long_side, crop=64, batch=4, augment=augment, wide_every=wide_every
    )
    host, device = (Sampler([image(), other], plan, seed, device=on).batch(0) for on in (None, torch.device("cpu")))
    assert (host[0].float() - device[0]).abs().mean((1, 2, 3)).max() < 2
    assert host[1].boxes.equal(device[1].boxes)


def test_a_step_on_a_device_never_asks_it_for_a_value():
    """Tensors on torch's `meta` device have no values, so anything that would make a GPU wait fails on it."""
    meta = torch.device("meta")
    plan = Plan(arch="lite", network={}, scale=1, crop=64, batch=4, augment=Augment(mosaic=0.5))
    pixels, targets = Sampler([image()], plan, 0, device=meta).batch(0)
    network = Lite(LiteSettings(), 2).to(meta)
    network.loss(network(network_input(pixels)), targets.to(meta)).backward()
    assert pixels.is_meta and all(weight.grad is not None for weight in network.parameters())


@given(seed=st.integers(0, 10_000))
def test_a_turned_box_hugs_the_outline(seed):
    sliver = np.array([[40, 44], [44, 40], [88, 84], [84, 88]])  # diagonal, so its box is mostly empty
    pixels = cv2.fillPoly(np.zeros((128, 128, 3), np.uint8), [sliver], (255, 0, 0))
    box = np.array([[40, 40, 89, 89.0]])
    one = TrainingImage(pixels, box, np.array([0]), np.zeros((0, 4)), hulls=hull_points([sliver])[None])
    augment = Augment(rotation=180, stretch=0.2, camera=0)
    plan = Plan(arch="lite", network={}, scale=1, crop=192, batch=2, on_objects=1, augment=augment)
    crops, targets = Sampler([one], plan, seed).batch(0)
    for crop, boxes in zip(crops.numpy(), targets.boxes.numpy(), strict=True):
        y, x = np.nonzero(crop[..., 0] > 200)
        assert boxes[0] == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=2.5)


@pytest.mark.parametrize("outline", [[], [np.array([[3, 1], [3, 9.0]])]])
def test_an_object_with_no_area_in_its_outline_turns_as_an_ellipse(outline):
    assert np.hypot(*hull_points(outline)) == pytest.approx(1)


def test_a_rare_class_is_drawn_more_than_its_share():
    def alone(label):
        return TrainingImage(
            np.zeros((64, 64, 3), np.uint8), np.array([[20, 20, 40, 40.0]]), np.array([label]), np.zeros((0, 4))
        )

    plan = Plan(
        arch="lite", network={}, scale=1, crop=64, batch=500, on_objects=1, balance=0.5, augment=Augment(mosaic=0)
    )
    _, targets = Sampler([alone(0)] * 81 + [alone(1)], plan, 0).batch(0)
    assert targets.classes.float().mean() == pytest.approx(0.1, abs=0.04)
