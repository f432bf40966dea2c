import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from specks.training.camera import random_camera
from specks.training.plan import PLAIN, Augment


def stained(side=48):
    """A red spot and a blue one, as bright as each other, on grey."""
    pixels = np.full((side, side, 3), 170, np.uint8)
    pixels[4:16, 4:16], pixels[24:36, 24:36] = (160, 100, 110), (100, 118, 170)
    return pixels


@given(st.integers(0, 10_000), st.integers(40, 70))
def test_a_stain_keeps_its_colour_beside_its_background(seed, side):
    seen = random_camera(stained(side), Augment(), np.random.default_rng(seed))
    assert seen.shape == (side, side, 3) and seen.dtype == np.uint8
    red, blue = (seen[at : at + 6, at : at + 6].mean((0, 1)) / seen[2:14, 24:36].mean((0, 1)) for at in (7, 27))
    assert red[0] > red[2] and blue[2] > blue[0]


def test_the_lamp_the_focus_and_the_noise_all_vary():
    rng = np.random.default_rng(0)
    crops = np.array([random_camera(stained(), Augment(), rng) for _ in range(100)], float)
    glass = crops[:, 2:14, 24:36]
    colours, noise = glass.mean((1, 2)), glass.std((1, 2))
    assert np.ptp(colours[:, 1]) > 80 and np.ptp(colours[:, 0] / colours[:, 2]) > 0.3
    assert noise.min() < 1 and noise.max() > 5
    outside, inside = (crops[:, 6:14, x, 1].mean(1) - colours[:, 1] for x in (16, 10))
    assert (outside / inside).min() < -0.1 and (outside / inside).max() > 0.1


@given(st.integers(0, 10_000))
def test_a_dim_object_on_black_stays_visible_beside_a_bright_part(seed):
    pixels = np.full((48, 48, 3), 4, np.uint8)
    pixels[:, 24:], pixels[4:16, 4:16] = 220, 16
    seen = random_camera(pixels, Augment(), np.random.default_rng(seed)).mean(2)
    spot, black = seen[7:13, 7:13], seen[24:44, 2:16]
    assert spot.mean() - black.mean() > max(3, 2 * black.std())


@given(st.integers(0, 10_000))
def test_a_faint_object_on_a_bright_ground_is_not_lost_in_white(seed):
    pixels = np.full((48, 48, 3), 240, np.uint8)
    pixels[:, 32:], pixels[4:16, 4:16] = 120, 215
    seen = random_camera(pixels, Augment(noise=0), np.random.default_rng(seed)).mean(2)
    assert seen[24:44, 2:16].mean() - seen[7:13, 7:13].mean() > 4


def test_a_plain_crop_is_left_as_it_is():
    assert (random_camera(stained(), PLAIN, np.random.default_rng(0)) == stained()).all()
