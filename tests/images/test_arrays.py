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


@pytest.mark.parametrize("saved", [None, {}, {"tile": (32, 32)}, {"planarconfig": "separate"}, {"metadata": None}])
@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_a_fourth_stain_is_a_channel_and_not_opacity(tmp_path, dtype, saved):
    stains = image = np.random.default_rng(0).integers(90, 2000, (64, 96, 4)).astype(dtype)
    stains[5, 5, 3] = 65535
    if saved is not None:
        planes = stains.transpose(2, 0, 1) if "planarconfig" in saved else stains
        tifffile.imwrite(image := tmp_path / "x.tif", planes, photometric="rgb", **saved)
    with ImageReader().open(image) as source:
        assert source.channels == 4
        assert np.array_equal(source.read(), stains)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 4095), ("u2", 65535), ("i8", 255), ("f4", 1)])
def test_opacity_is_known_at_any_depth(tmp_path, field, dtype, white):
    pixels = np.dstack([field / 255 * white, np.full(field.shape[:2], white)]).astype(dtype)
    pixels[:10, :, 3] = 0
    tifffile.imwrite(tmp_path / "x.tif", pixels, photometric="rgb")
    for image in (pixels, tmp_path / "x.tif"):
        with ImageReader().open(image) as source:
            assert (source.read()[:10] == white).all()
            assert np.array_equal(source.read()[10:], pixels[10:, :, :3])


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
        ([[1, 2]], "list.*asarray"),
        (None, "NoneType"),
    ],
)
def test_a_wrong_array_is_told_the_way_on(image, words):
    with pytest.raises(SpecksError, match=words):
        ImageReader().open(image)
