import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from specks.images import ImageReader, Intensity, find_field_of_view, find_images
from specks.images.field_of_view import FieldOfView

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
    assert area(find_field_of_view(pixels)) == pytest.approx(mask.sum(), rel=0.02)


def through(mask, surround, softness=1.0, background=200):
    soft = cv2.GaussianBlur(mask, (0, 0), softness)
    return spotted(background, 40, radius=5) * soft + surround * (1 - soft)


def with_glints(pixels):
    for centre in (15, 15), (380, 280), (385, 30):
        cv2.circle(pixels, centre, 12, 255, -1)
    return pixels


IMPERFECT = {
    "flare": lambda mask: through(mask, 85),
    "uneven flare": lambda mask: through(mask, np.linspace(0, 110, SIZE[1])),
    "soft": lambda mask: through(mask, 5, softness=6),
    "glints": lambda mask: through(mask, with_glints(np.zeros(SIZE, np.float32))),
    "white": lambda mask: through(mask, 255, background=225),
    "soft, with flare and glints": lambda mask: through(mask, with_glints(np.full(SIZE, 60, np.float32)), 4),
    "dim": lambda mask: through(mask, 4, background=50),
}


@pytest.mark.parametrize("kind", IMPERFECT)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(150, 250), st.integers(120, 180), st.integers(125, 180), st.floats(0.9, 1), st.integers(0, 180))
def test_an_imperfect_hand_held_eyepiece_is_found(kind, x, y, radius, aspect, degrees):
    mask = ellipse((x, y), (radius, round(radius * aspect)), degrees)
    assert area(find_field_of_view(noisy(IMPERFECT[kind](mask)))) == pytest.approx(mask.sum(), rel=0.03)


@pytest.mark.parametrize("kind", ["flare", "dim"])
@pytest.mark.parametrize("radius", [200, 208, 215])
def test_a_surround_that_shows_only_in_the_corners_is_found(kind, radius):
    mask = ellipse((205, 145), (radius, radius))
    assert area(find_field_of_view(noisy(IMPERFECT[kind](mask)))) == pytest.approx(mask.sum(), rel=0.01)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 12), st.integers(200, 260), st.integers(200, 900))
def test_blocks_of_any_values_hold_no_disc(seed, blocks, height, width):
    values = np.random.default_rng(seed).choice(np.uint8([0, 0, 90, 255]), (blocks, blocks))
    polygon = find_field_of_view(cv2.resize(values, (width, height), interpolation=cv2.INTER_NEAREST))
    assert polygon is None or len(polygon) == 4


@pytest.mark.parametrize("depth", [lambda p: p.astype(np.uint16) * 16, lambda p: p / 255, lambda p: np.dstack([p] * 5)])
def test_the_type_of_the_values_does_not_matter(depth):
    pixels = noisy(through(mask := ellipse((200, 150), (140, 140)), 30))
    assert area(find_field_of_view(depth(pixels))) == pytest.approx(mask.sum(), rel=0.02)


def test_a_transparent_surround_is_left_out(tmp_path):
    mask = ellipse((200, 150), (140, 140))
    Image.fromarray(np.dstack([noisy(spotted(215, 40))] * 3 + [np.uint8(255 * mask)])).save(tmp_path / "x.png")
    with ImageReader().view(tmp_path / "x.png") as view:
        assert area(FieldOfView.of(view).polygon) == pytest.approx(mask.sum(), rel=0.02)


@pytest.mark.parametrize(("table", "agar", "wall"), [(10, 170, 230), (235, 200, 120), (8, 50, 160)])
def test_a_dish_ends_inside_its_wall(table, agar, wall):
    pixels = cv2.circle(np.full((600, 700), table, np.float32), (340, 300), 280, agar, -1)
    for radius in 279, 270, 245:
        cv2.circle(pixels, (340, 300), radius, wall, 2, cv2.LINE_AA)
    radii = np.hypot(*(find_field_of_view(noisy(pixels)) - (340.5, 300.5)).T)
    assert radii.min() > 268 and radii.max() < 276


def test_rulings_and_a_caption_do_not_hide_the_field():
    mask = ellipse((200, 150), (140, 140))
    pixels = noisy(spotted(200, 40) * mask)
    pixels[:, 60::70] = pixels[60::70] = 0
    cv2.putText(pixels, "10:42", (2, 295), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    assert area(find_field_of_view(pixels)) == pytest.approx(mask.sum(), rel=0.02)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(*[st.sampled_from([0, 12, 37, 150])] * 4).filter(any), st.sampled_from([(200, 40), (12, 220)]))
def test_a_border_is_found_exactly_round_a_bright_or_dark_field(borders, levels):
    top, bottom, left, right = borders
    polygon = find_field_of_view(np.pad(noisy(spotted(*levels)), ((top, bottom), (left, right))))
    assert polygon[[0, 2]].tolist() == [[left, top], [left + 400, top + 300]]


def test_a_border_moves_a_disc_and_no_more():
    pixels = noisy(spotted(200, 40)) * ellipse((200, 150), (190, 190)).astype(np.uint8)
    assert np.array_equal(find_field_of_view(np.pad(pixels, 30)), find_field_of_view(pixels) + 30)


def lobed(lobes, depth):
    y, x = np.mgrid[-150:150, -200:200]
    return np.hypot(x, y) < 125 * (1 + depth * np.sin(lobes * np.arctan2(y, x)))


def breast():
    y, x = np.mgrid[-150:150, -80:320]
    return 200 * (1 - np.hypot(x / (190 - y / 3), y / 170)).clip(0) ** 0.4 * (x > 0)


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
        noisy(200 * lobed(5, 0.04) + 5),
        noisy(220 - 130 * lobed(3, 0.05)),
        noisy(220 - 130 * ellipse((200, 150), (85, 85))),
        noisy(cv2.circle(spotted(200, 40), (200, 150), 130, 30, 6)),
        noisy(220 - 150 * (np.hypot(*np.ogrid[-150:150, -200:200]) / 250) ** 4),
        noisy(breast()),
        np.pad(noisy(spotted(200, 40)), 4),
        np.tile(np.uint8([0, 200]).repeat(2000), (200, 9)),
        np.pad(noisy(breast() + 14)[:, 81:], ((0, 0), (60, 60))),
    ],
    ids=[
        "bright",
        "dark",
        "clipped",
        "dense",
        "one large",
        "vignetted",
        "shadow",
        "black",
        "nan",
        "tiny",
        "a bright cell",
        "a dark cell",
        "a round cell",
        "bubble",
        "dark corners",
        "breast",
        "hairline",
        "a long strip",
        "padded film",
    ],
)
def test_other_images_have_no_surround(pixels):
    assert find_field_of_view(pixels) is None


@pytest.mark.parametrize("scale", [1, 0.25])
def test_a_jpeg_gives_full_size_pixels_under_any_rule(tmp_path, rule, scale):
    Image.fromarray(np.pad(noisy(spotted(200, 40)), 43)).convert("RGB").save(tmp_path / "x.jpg")
    with ImageReader(intensity=Intensity.parse(rule)).view(tmp_path / "x.jpg") as view:
        assert FieldOfView.of(view, scale).polygon[[0, 2]].tolist() == [[43, 43], [443, 343]]


@pytest.mark.parametrize("scale", [0.5, 0.25, 0.1])
@pytest.mark.parametrize(
    "pixels", [np.pad(noisy(spotted(200, 40)), 9), noisy(IMPERFECT["white"](ellipse((200, 150), (140, 140))))]
)
def test_the_scale_at_which_a_jpeg_is_read_changes_nothing(tmp_path, pixels, scale):
    Image.fromarray(pixels).save(tmp_path / "x.jpg", quality=95)
    with ImageReader().view(tmp_path / "x.jpg") as view:
        assert FieldOfView.of(view, scale).wkt == FieldOfView.of(view).wkt != ""


@pytest.mark.parametrize("name", ["yeast", "urine", "bccd", "corpus/nuclei"])
def test_real_fields_lose_their_surround_and_nothing_else(shared_data, name):
    files = find_images([shared_data / name])
    for file in files[:: len(files) // 4]:
        with ImageReader().view(file.path) as view:
            polygon = FieldOfView.of(view).polygon
            if name == "yeast":
                assert area(polygon) == pytest.approx((view.read().max(2) > 80).sum(), rel=0.03)
            else:
                assert polygon is None
