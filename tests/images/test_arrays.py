import numpy as np
import pytest
import tifffile
from PIL import Image

from specks.core.errors import SpecksError
from specks.images import ImageReader

KINDS = {
    "grey": lambda rgb: rgb[..., 0],
    "reversed": lambda rgb: rgb[::-1, :, ::-1],
    "rgba": lambda rgb: np.dstack([rgb, rgb[..., 0]]),
    "12-bit": lambda rgb: rgb.astype(np.uint16) * 16,
    "big-endian": lambda rgb: (rgb[..., 0] * np.uint16(257)).astype(">u2"),
    "float": lambda rgb: rgb / 255,
    "half": lambda rgb: (rgb[..., 0] / 255).astype(np.float16),
    "int64": lambda rgb: rgb.astype(np.int64),
    "bool": lambda rgb: rgb[..., 0] > 100,
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_array_gives_the_pixels_of_its_file(tmp_path, field, shown, rule, kind):
    array = KINDS[kind](field)
    before = array.copy()
    tifffile.imwrite(tmp_path / "x.tif", array, photometric="rgb" if array.ndim == 3 else "minisblack")
    assert np.array_equal(shown(array, rule), shown(tmp_path / "x.tif", rule))
    assert array.flags.writeable
    assert np.array_equal(array, before)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_a_pillow_image_gives_the_pixels_of_its_file(tmp_path, field, grey, shown, mode):
    deep = {"I;16": grey * np.uint16(16), "F": grey / np.float32(255)}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(np.dstack([field, grey])).convert(mode)
    image.save(path := tmp_path / ("x.tif" if mode in ("CMYK", "F") else "x.png"))
    assert np.array_equal(shown(image), shown(path))


def test_an_opened_photograph_is_turned_as_its_file_is(tmp_path, field, shown):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(field).save(tmp_path / "x.jpg", exif=exif)
    with Image.open(tmp_path / "x.jpg") as image:
        assert np.array_equal(shown(image), shown(tmp_path / "x.jpg"))


def test_the_readers_channel_and_pixel_size_apply(field):
    with ImageReader(channel=2, pixel_size=0.5).view(field) as view:
        assert view.pixel_size == 0.5
        assert np.array_equal(view.read()[..., 0], field[..., 2])


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (np.zeros((3, 64, 64)), "moveaxis"),
        (np.zeros((2, 64, 64, 3)), "one at a time"),
        (np.zeros(9), r"\(9,\)"),
        (np.zeros((0, 9)), "no pixels"),
        (np.zeros((9, 9), complex), "complex128"),
        (np.zeros((9, 9, 4), int), "RGBA"),
        ([[1, 2]], "list.*asarray"),
        (None, "NoneType"),
    ],
)
def test_a_wrong_array_is_told_the_way_on(image, words):
    with pytest.raises(SpecksError, match=words):
        ImageReader().open(image)
