import cv2
import numpy as np
import pytest

from specks.images import Intensity, View, open_image
from specks.images.field_of_view import FieldOfView

SIZE = 300, 400


def field_of(pixels, rule="as-is"):
    return FieldOfView.of(View(open_image(pixels), Intensity.parse(rule)))


def noise(level, spread, dtype=np.uint8):
    return np.random.default_rng(0).normal(level, spread, SIZE).clip(0, np.iinfo(dtype).max).astype(dtype)


def dotted(pixels, value, radius):
    return cv2.circle(pixels, (90, 70), radius, value, -1)


BLANK = {
    "black": np.zeros((*SIZE, 3), np.uint8),
    "white": np.full((*SIZE, 3), 255, np.uint8),
    "lamp off": noise(1, 2),
    "hot pixel": dotted(noise(0, 1), 255, 0),
    "overexposed": noise(255, 2),
    "12 bits saturated": np.full(SIZE, 4095, np.uint16),
    "no numbers": np.full(SIZE, np.nan, np.float32),
}
NOT_BLANK = {
    "clean": noise(200, 2),
    "without noise": np.full(SIZE, 230, np.uint8),
    "empty fluorescence": noise(12, 3),
    "empty fluorescence in 16 bits": noise(100, 4, np.uint16),
    "one dim nucleus": dotted(noise(0, 1), 20, 5),
    "one pale cell": dotted(noise(255, 1), 235, 5),
}


@pytest.mark.parametrize("rule", ["as-is", "percentile"])
@pytest.mark.parametrize("name", [*BLANK, *NOT_BLANK])
def test_only_black_and_white_frames_are_blank(name, rule):
    assert field_of((BLANK | NOT_BLANK)[name], rule).is_blank == (name in BLANK)


@pytest.mark.parametrize("rule", ["as-is", "percentile", "flatten", "clahe"])
def test_the_surround_changes_no_pixel_that_a_model_sees(rule):
    disc = cv2.circle(np.zeros(SIZE, np.uint8), (200, 150), 140, 1, -1) > 0
    polygon = field_of(noise(200, 5) * disc).polygon
    beyond = cv2.dilate(disc.view(np.uint8), np.ones((7, 7))) == 0
    black, *others = (
        FieldOfView.inside(View(open_image(pixels), Intensity.parse(rule)), polygon).view.read()
        for pixels in (np.where(beyond, surround, noise(200, 5)) for surround in (0, 255, noise(85, 30)))
    )
    assert all(np.array_equal(black, other) for other in others)
