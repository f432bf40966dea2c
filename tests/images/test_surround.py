import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from specks.images import ImageReader, Intensity, find_images, find_lit_field, lit_field

SIZE = 300, 400


def noisy(pixels, spread=2):
    return (pixels + np.random.default_rng(0).normal(0, spread, pixels.shape)).clip(0, 255).astype(np.uint8)


def spotted(background, spot, count=30, radius=8):
    pixels = np.full(SIZE, background, np.float32)
    for centre in np.random.default_rng(1).integers(0, SIZE[::-1], (count, 2)):
        cv2.circle(pixels, centre.tolist(), radius, spot, -1)
    return pixels


def ellipse(centre, axes, degrees=0):
    return cv2.ellipse(np.zeros(SIZE, np.float32), centre, axes, degrees, 0, 360, 1, -1)


def area(polygon):
    return cv2.contourArea(polygon.astype(np.float32))


@pytest.mark.parametrize("black", [0, 18])
@pytest.mark.parametrize(
    "shape",
    [((200, 150), (140, 140)), ((200, 150), (190, 190)), ((120, 170), (170, 140), 30), ((200, 150), (215, 215))],
)
def test_an_eyepiece_field_is_found_whole_or_cut(shape, black):
    mask = ellipse(*shape)
    soft = cv2.GaussianBlur(mask, (0, 0), 1.5)
    pixels = noisy(spotted(200, 40) * soft + black * (1 - soft))
    assert area(find_lit_field(pixels)) == pytest.approx(mask.sum(), rel=0.02)


def test_rulings_and_a_caption_do_not_hide_the_field():
    mask = ellipse((200, 150), (140, 140))
    pixels = noisy(spotted(200, 40) * mask)
    pixels[:, 60::70] = pixels[60::70] = 0
    cv2.putText(pixels, "10:42", (2, 295), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    assert area(find_lit_field(pixels)) == pytest.approx(mask.sum(), rel=0.02)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(*[st.sampled_from([0, 12, 37, 150])] * 4).filter(any), st.sampled_from([(200, 40), (12, 220)]))
def test_a_border_is_found_exactly_round_a_bright_or_dark_field(borders, levels):
    top, bottom, left, right = borders
    polygon = find_lit_field(np.pad(noisy(spotted(*levels)), ((top, bottom), (left, right))))
    assert polygon[[0, 2]].tolist() == [[left, top], [left + 400, top + 300]]


def test_a_border_moves_a_disc_and_no_more():
    pixels = noisy(spotted(200, 40)) * ellipse((200, 150), (190, 190)).astype(np.uint8)
    assert np.array_equal(find_lit_field(np.pad(pixels, 30)), find_lit_field(pixels) + 30)


@pytest.mark.parametrize(
    "pixels",
    [
        noisy(spotted(200, 40)),
        noisy(spotted(6, 220)),
        spotted(0, 220),
        spotted(0, 220, count=150, radius=16),
        np.maximum(spotted(0, 220), 220 * ellipse((200, 150), (90, 90))),
        noisy(220 * np.exp(-(np.hypot(*np.ogrid[-150:150, -200:200]) ** 2) / 25000)),
        noisy(np.linspace(200, -60, 300)[:, None] + np.zeros(SIZE)),
        np.zeros(SIZE),
        np.full(SIZE, np.nan),
        np.ones((1, 1)),
    ],
    ids=["bright", "dark", "clipped", "dense", "one large", "vignetted", "shadow", "black", "nan", "tiny"],
)
def test_other_images_have_no_surround(pixels):
    assert find_lit_field(pixels) is None


@pytest.mark.parametrize("scale", [1, 0.25])
def test_a_jpeg_gives_full_size_pixels_under_any_rule(tmp_path, rule, scale):
    Image.fromarray(np.pad(noisy(spotted(200, 40)), 43)).convert("RGB").save(tmp_path / "x.jpg")
    with ImageReader(intensity=Intensity.parse(rule)).view(tmp_path / "x.jpg") as view:
        assert lit_field(view, scale)[[0, 2]].tolist() == [[43, 43], [443, 343]]


@pytest.mark.parametrize("name", ["yeast", "urine", "bccd", "corpus/nuclei"])
def test_real_fields_lose_their_surround_and_nothing_else(shared_data, name):
    files = find_images([shared_data / name])
    for file in files[:: len(files) // 4]:
        with ImageReader().view(file.path) as view:
            polygon = lit_field(view)
            if name == "yeast":
                assert area(polygon) == pytest.approx((view.read().max(2) > 80).sum(), rel=0.03)
            else:
                assert polygon is None
