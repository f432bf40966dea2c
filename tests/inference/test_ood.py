import pickle

import cv2
import numpy as np
import pytest

from specks.images import ImageReader, Intensity
from specks.model.ood import OUT_OF_FOCUS, UNFAMILIAR, ImageStatistics, OodCheck
from specks.simulate import field


def picture(seed, count=None):
    return field(seed, (320, 256), count)[0]


@pytest.fixture(scope="module")
def flags():
    familiar = OodCheck.of([ImageStatistics().add(picture(seed)) for seed in range(20)])
    return lambda pixels: familiar.flags(ImageStatistics().add(np.ascontiguousarray(pixels)))


def test_new_fields_pass_also_with_no_objects(flags):
    assert not any(flags(picture(seed, count)) for seed in range(50, 55) for count in (0, 4))


def test_a_rightly_lit_field_without_even_debris_passes(flags):
    usual = np.median(picture(50), (0, 1))
    assert flags((usual + np.random.default_rng(0).normal(0, 2, (256, 320, 1))).astype(np.uint8)) == ()


def test_useless_images_are_flagged_by_cause(flags):
    noise = np.random.default_rng(0).normal(210, 2, (256, 320, 3)).astype(np.uint8)
    assert flags(noise * np.array([1, 1, 0], np.uint8)) == (UNFAMILIAR,)
    assert OUT_OF_FOCUS in flags(cv2.GaussianBlur(picture(50), (0, 0), 6))
    assert flags(picture(50)[..., ::-1]) == (UNFAMILIAR,)


def test_another_stain_is_flagged_though_the_rule_flattens_it_away(tmp_path):
    def look(pixels):
        cv2.imwrite(path := tmp_path / "field.png", pixels)
        with ImageReader(intensity=Intensity("flatten")).view(path) as view:
            return ImageStatistics().add(view.read(), view.tint)

    familiar = OodCheck.of([look(picture(seed)) for seed in range(20)])
    assert familiar.flags(look(picture(50))) == ()
    assert familiar.flags(look(cv2.subtract(picture(50), (60, 0, 0, 0)))) == (UNFAMILIAR,)


def sediment(seed, cells, blur=0.7, light=180):
    """Sharp rings on a clean, noisy background."""
    rng = np.random.default_rng(seed)
    pixels = np.full((320, 400, 3), light + rng.uniform(-10, 10), np.float32)
    for x, y in rng.integers(40, 280, (cells, 2)).tolist():
        cv2.circle(pixels, (x, y), 14, (0.4 * light,) * 3, 2)
    return (cv2.GaussianBlur(pixels, (0, 0), blur) + rng.normal(0, 2, (320, 400, 1))).clip(0, 255).astype(np.uint8)


def test_a_clean_negative_passes_though_training_had_none_and_a_dark_or_blurred_one_does_not():
    familiar = OodCheck.of([ImageStatistics().add(sediment(seed, 3 + seed)) for seed in range(8)])
    shown = sediment(20, 0), sediment(21, 1), sediment(22, 0, light=20), sediment(23, 0, light=300), sediment(24, 5, 6)
    assert [familiar.flags(ImageStatistics().add(pixels)) for pixels in shown] == [
        (),
        (),
        (UNFAMILIAR,),
        (UNFAMILIAR,),
        (OUT_OF_FOCUS,),
    ]


def test_a_slide_is_judged_by_all_its_tiles_in_bounded_memory():
    look, tiles = ImageStatistics(), [np.full((1024, 1024, 3), grey, np.uint8) for grey in (50, 200)]
    for number in range(150):
        look.add(tiles[number >= 65])
    assert look.features()["brightness"] == pytest.approx(200) and len(pickle.dumps(look)) < 1_500_000


def test_a_model_with_no_ranges_flags_nothing():
    assert OodCheck({}).flags(ImageStatistics().add(picture(0))) == ()


def test_a_single_pixel_has_traits(flags):
    assert flags(np.zeros((1, 1, 3), np.uint8)) == (UNFAMILIAR,)
