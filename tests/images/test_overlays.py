import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont, ImageOps

from specks.images import ImageReader, find_overlays


def field(seed, background=(205, 200, 180), cell=(40, 30, 20), cells=25):
    image = Image.new("RGB", (480, 360), background)
    for x, y in np.random.default_rng(seed).integers(0, (480, 360), (cells, 2)):
        ImageDraw.Draw(image).ellipse((x, y, x + 14, y + 18), outline=cell, width=3)
    return image


def overlays(folder, images):
    def views():
        for index, image in enumerate(images):
            image.save(folder / f"{index}.jpg", quality=90)
            with ImageReader().view(folder / f"{index}.jpg") as view:
                yield view

    return find_overlays(views())


def covers(boxes, box):
    return ((boxes[:, :2] <= box[:2]) & (boxes[:, 2:] >= box[2:])).all(1).any()


def stamp(images, ink, corner=(8, 8)):
    """Draw a running clock and a scale bar on each image, and return their boxes."""
    drawn = [(330, 300, 410, 304)]
    for index, image in enumerate(images):
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(20)
        for place, text in ((corner, f"2024-03-11 10:{index * 17 % 60:02}"), ((340, 274), "50 um")):
            draw.text(place, text, ink, font)
            drawn.append(draw.textbbox(place, text, font))
        draw.rectangle(drawn[0], ink)
    return drawn


def check(boxes, drawn):
    assert all(covers(boxes, box) for box in drawn)
    assert np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).sum() < 0.09 * 480 * 360


@pytest.mark.parametrize("cells", [0, 25])
@pytest.mark.parametrize(
    ("background", "ink"),
    [
        ("tan", "black"),
        ("tan", "white"),
        ("black", "yellow"),
        ("wheat", "grey"),
        ("wheat", "saddlebrown"),
        ("silver", "green"),
        ("#969696", "lime"),
    ],
)
def test_changing_stamps_and_scale_bars_are_covered(tmp_path, background, ink, cells):
    images = [field(seed, background, cells=cells) for seed in range(4)]
    drawn = stamp(images, ink)
    check(overlays(tmp_path, images), drawn)


@pytest.mark.parametrize("count", [3, 4, 8])
def test_blank_frames_and_the_number_of_fields_do_not_matter(tmp_path, count):
    drawn = stamp(images := [field(seed) for seed in range(count)], "grey")
    check(overlays(tmp_path, [Image.new("RGB", (480, 360)), *images]), drawn)


def test_a_border_only_moves_the_boxes(tmp_path):
    drawn = stamp(images := [field(seed) for seed in range(4)], "grey")
    check(overlays(tmp_path, [ImageOps.expand(image, 40) for image in images]) - 40, drawn)


def through_an_eyepiece(image):
    ImageDraw.Draw(disc := Image.new("L", image.size)).ellipse((10, -50, 470, 410), 255)
    return Image.composite(image, Image.new("RGB", image.size), disc)


def ruled(image):
    draw = ImageDraw.Draw(image)
    for place in 50, 56, 62, 160, 260:
        draw.line((0, place, 480, place), "white", 2)
        draw.line((place, 0, place, 360), "white", 2)
    return image


def dusty(image):
    for x, y in (100, 200), (300, 120), (420, 40):
        ImageDraw.Draw(image).ellipse((x, y, x + 4, y + 4), "dimgrey")
    return image


@pytest.mark.parametrize("cells", [0, 25])
@pytest.mark.parametrize("fixture", [through_an_eyepiece, ruled, dusty])
def test_rims_rulings_and_dust_are_not_masked_and_hide_no_stamp(tmp_path, fixture, cells):
    images = [fixture(field(seed, cells=cells)) for seed in range(4)]
    assert not len(overlays(tmp_path, images))
    drawn = stamp(images, "navy", (80, 90))
    check(overlays(tmp_path, images), drawn)


@pytest.mark.parametrize("cells", [2, 25, 300])
@pytest.mark.parametrize("seed", range(3))
def test_frames_of_one_field_mask_nothing(tmp_path, seed, cells):
    still = field(seed, cells=cells)
    swimming = [ImageChops.darker(still, field(10 + frame, cells=cells)) for frame in range(4)]
    planes = [still.filter(ImageFilter.GaussianBlur(blur)) for blur in (0, 0.5, 1, 2)]
    for frames in [still] * 3, swimming, planes:
        assert not len(overlays(tmp_path, frames))


def test_two_fields_are_no_evidence(tmp_path):
    stamp(images := [field(0), field(1)], "black")
    assert overlays(tmp_path, images).shape == overlays(tmp_path, []).shape == (0, 4)
