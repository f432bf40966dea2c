import cv2
import numpy as np
import pytest

from specks.inference.familiarity import BLANK, OUT_OF_FOCUS, UNFAMILIAR, Familiar, Look
from specks.simulate import field


def picture(seed, count=None):
    return field(seed, (320, 256), count)[0]


@pytest.fixture(scope="module")
def flags():
    familiar = Familiar.of([Look().add(picture(seed)) for seed in range(20)])
    return lambda pixels: familiar.flags(Look().add(np.ascontiguousarray(pixels)))


def test_new_fields_pass_also_with_no_objects(flags):
    assert not any(flags(picture(seed, count)) for seed in range(50, 55) for count in (0, 4))


def test_useless_images_are_flagged_by_cause(flags):
    noise = np.random.default_rng(0).normal(210, 2, (256, 320, 3)).astype(np.uint8)
    assert flags(noise) == (BLANK,)
    assert OUT_OF_FOCUS in flags(cv2.GaussianBlur(picture(50), (0, 0), 6))
    assert flags(picture(50)[..., ::-1]) == (UNFAMILIAR,)


def test_a_single_pixel_has_traits(flags):
    assert flags(np.zeros((1, 1, 3), np.uint8)) == (BLANK,)
