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
def test_a_glint_does_not_change_what_a_model_sees(rule):
    disc = cv2.circle(np.zeros(SIZE, np.uint8), (200, 150), 140, 1, -1) > 0
    beyond = cv2.dilate(disc.view(np.uint8), np.ones((7, 7))) == 0
    plain = np.where(disc, noise(200, 5), 60)
    glinting = np.where(beyond, cv2.circle(plain.copy(), (75, 25), 12, 255, -1), plain)
    first, second = (field_of(pixels, rule).view.read() for pixels in (plain, glinting))
    # The fitted rim may move by a fraction of a pixel.
    for part in np.s_[:30, :30], np.s_[50:-50, 50:-50]:
        np.testing.assert_allclose(first[part], second[part], atol=1)


@pytest.mark.parametrize("surround", [0, 85, 255])
def test_any_surround_is_shown_as_black(surround):
    disc = cv2.circle(np.zeros(SIZE, np.uint8), (200, 150), 140, 1, -1) > 0
    shown = field_of(np.where(disc, noise(200, 5), surround)).view.read()
    assert not shown[:30, :30].any() and shown[50:-50, 50:-50].min() > 150
