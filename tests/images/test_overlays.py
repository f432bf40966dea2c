import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from specks.images import ImageReader, find_overlays


def field(seed, background=(205, 200, 180), cell=(40, 30, 20)):
    image = Image.new("RGB", (480, 360), background)
    for x, y in np.random.default_rng(seed).integers(0, (480, 360), (25, 2)):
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


@pytest.mark.parametrize(
    ("background", "ink"), [("tan", "black"), ("tan", "white"), ("silver", "red"), ("black", "yellow")]
)
def test_changing_stamps_and_scale_bars_are_covered(tmp_path, background, ink):
    images, drawn = [field(seed, background) for seed in range(4)], [(380, 340, 460, 345)]
    for index, image in enumerate(images):
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(16 + 4 * index)
        for place, text in (((8, 8), f"2024-03-1{index} 10:{index * 17:02}"), ((385, 305), "50 um")):
            draw.text(place, text, ink, font)
            drawn.append(draw.textbbox(place, text, font))
        draw.rectangle(drawn[0], ink)
    boxes = overlays(tmp_path, images)
    assert all(covers(boxes, box) for box in drawn)
    assert np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).sum() < 0.12 * 480 * 360


def test_objects_that_stand_still_are_not_overlays(tmp_path):
    assert not len(overlays(tmp_path, [field(0)] * 4))
    assert not len(overlays(tmp_path, [field(0, "black", "white")] * 3 + [field(1, "black", "white")]))
    assert not len(overlays(tmp_path, []))


@pytest.mark.parametrize(("place", "count"), [((8, 8), 1), ((170, 40), 0)])
def test_one_field_gives_only_what_is_in_a_corner(tmp_path, place, count):
    ImageDraw.Draw(image := field(0)).text(place, "2024-03-10", "black", ImageFont.load_default(20))
    assert len(overlays(tmp_path, [image])) == count
