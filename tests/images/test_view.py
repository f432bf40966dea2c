import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from specks.images import Intensity, View, open_image, view


@pytest.fixture(scope="module", params=["x.jpg", "x.png", "pyramid.tif"])
def spot(request, tmp_path_factory):
    """A blob centred at (200, 120) in a picture whose sides no level divides."""
    y, x = np.mgrid[:301, :403] + 0.5
    image = Image.fromarray((250 * np.exp(-((x - 200) ** 2 + (y - 120) ** 2) / 500)).astype(np.uint8))
    path = tmp_path_factory.mktemp("spot") / request.param
    if path.suffix != ".tif":
        image.save(path, quality=98)
        return path
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.asarray(image), tile=(32, 32), subifds=2)
        for size in ((201, 150), (100, 75)):
            tiff.write(np.asarray(image.resize(size)), tile=(32, 32), subfiletype=1)
    return path


@given(st.integers(-50, 130), st.integers(-50, 50), st.floats(0.1, 1.7), st.booleans())
def test_resizing_moves_nothing(spot, shown, x0, y0, scale, whole):
    region = (0, 0, 403, 301) if whole else (x0, y0, x0 + 333, y0 + 251)
    extent = np.subtract(region[2:], region[:2])
    size = np.rint(extent * scale).astype(int)
    weights = shown(spot, region=region, size=tuple(size))[..., 0]
    assert weights.shape == tuple(size[::-1])
    centre = [np.average(axis + 0.5, weights=weights) for axis in np.indices(weights.shape)[::-1]]
    assert np.allclose(region[:2] + centre * extent / size, (200, 120), atol=0.3)


@pytest.mark.parametrize("side", [100, 70, 23])
def test_shrinking_averages(tmp_path, shown, side):
    Image.fromarray(np.indices((200, 200)).sum(0) % 2 == 0).save(path := tmp_path / "x.png")
    assert np.abs(shown(path, size=(side, side)) - 127.5).max() < 16


def test_outside_the_picture_is_black(tmp_path, field, shown):
    Image.fromarray(field).save(path := tmp_path / "x.png")
    assert np.array_equal(shown(path, region=(-4, -2, 100, 70)), np.pad(field, ((2, 6), (4, 4), (0, 0))))
    assert not shown(path, region=(200, 0, 210, 10)).any()


def test_regions_share_one_decode_and_belong_to_the_caller(tmp_path, field, monkeypatch):
    Image.fromarray(field).save(path := tmp_path / "x.jpg")
    with open_image(path) as source:
        picture = View(source, Intensity())
        first = picture.read()
        expected = first.copy()
        first[:] = 0
        monkeypatch.setattr(source, "_decode", None)
        assert np.array_equal(picture.read((0, 0, 96, 8)), expected[:8])
        assert picture.read((0, 0, 64, 64), (16, 16)).any()


def test_a_slide_is_shrunk_block_by_block(tmp_path, field, shown, monkeypatch):
    tifffile.imwrite(path := tmp_path / "x.tif", field, tile=(16, 16))
    at_once = shown(path, size=(24, 16))
    monkeypatch.setattr(view, "PIXELS_AT_ONCE", 200)
    assert np.array_equal(shown(path, size=(24, 16)), at_once)
