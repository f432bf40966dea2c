import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import TypeAdapter

from specks.core.errors import SpecksError
from specks.images import Intensity, choose_intensity, open_image


def write(path, pixels):
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(pixels))
    else:
        tifffile.imwrite(path, pixels, byteorder=">" if path.stem == "big" else "<")
    return path


@pytest.mark.parametrize("name", ["x.png", "little.tif", "big.tif"])
@pytest.mark.parametrize("scale", [16, 4095 / 255, 257])
@pytest.mark.parametrize("picture", ["field", "grey"])
def test_a_deep_copy_renders_as_the_eight_bit_picture(tmp_path, request, shown, rule, name, scale, picture):
    pixels = request.getfixturevalue(picture)
    deep = np.rint(pixels * float(scale)).astype(np.uint16)
    path = write(tmp_path / name, deep)
    with open_image(path) as source:
        assert np.array_equal(source.read(), deep)
    difference = shown(path, rule) - shown(write(tmp_path / "8.png", pixels), rule)
    assert np.abs(difference).max() <= (1 if rule == "percentile" else 0)


def test_twelve_bits_offset_by_32768_render_as_the_eight_bit_picture(tmp_path, field, shown):
    assert np.array_equal(shown(write(tmp_path / "x.tif", field.astype(np.uint16) * 16 + 32768)), field)


def test_a_faint_field_in_the_middle_of_sixteen_bits_is_not_taken_as_offset(tmp_path, grey, shown):
    faint = grey // 20 + 129
    assert np.array_equal(shown(write(tmp_path / "x.tif", faint * np.uint16(257)))[..., 0], faint)


@pytest.mark.parametrize(("top", "depth"), [(90, 12), (255, 8), (600, 12), (1023, 10), (4095, 12), (4096, 14)])
def test_depth_comes_from_the_files_brightest_pixel(tmp_path, shown, top, depth):
    pages = np.full((5, 8, 8), 80, np.uint16)
    pages[0, :3, :3] = top
    assert shown(write(tmp_path / "x.tif", pages), frame=4).max() == 80 >> depth - 8


@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize(
    ("hot", "value"),
    [(np.s_[40, 70], 65535), (np.s_[30::9, 50::7], 40000), (np.s_[:, 80], 16383), (np.s_[50:52, 60:62], 65535)],
)
def test_hot_pixels_do_not_darken_the_rest(tmp_path, grey, shown, hot, value, dtype):
    dim, rest = grey.astype(dtype) * 6, np.ones(grey.shape, bool)
    clean = shown(write(tmp_path / "clean.tif", dim))
    dim[hot], rest[hot] = value, False
    assert np.array_equal(shown(write(tmp_path / "hot.tif", dim))[rest], clean[rest])


def test_depth_in_metadata_outranks_the_pixels(tmp_path, grey, shown):
    path = tmp_path / "x.ome.tif"
    tifffile.imwrite(path, grey.astype(np.uint16), metadata={"SignificantBits": 12})
    assert np.array_equal(shown(path)[..., 0], grey >> 4)


@pytest.mark.parametrize(
    ("dtype", "level", "noise"),
    [
        ("u1", 200, 3),
        ("u1", 12, 0.5),
        ("u1", 90, 0),
        ("u2", 300, 12),
        ("u2", 200, 10),
        ("u2", 2500, 300),
        ("u2", 34500, 300),
        ("f4", 0.4, 0.01),
        ("f4", -5, 2),
        ("i2", 0, 9),
    ],
)
def test_an_empty_field_stays_flat(tmp_path, shown, rule, dtype, level, noise):
    pixels = np.random.default_rng(0).normal(level, noise, (200, 200)).astype(dtype)
    picture = shown(write(tmp_path / "x.tif", pixels), rule)
    assert picture.std() < 9
    if dtype == "u1":
        assert abs(picture.mean() - (128 if rule == "flatten" else level)) < 15


@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_a_region_looks_as_it_does_in_the_whole(tmp_path, field, shown, rule, tile):
    tifffile.imwrite(path := tmp_path / "x.tif", field, tile=tile)
    assert np.abs(shown(path, rule, region=(50, 30, 90, 60)) - shown(path, rule)[30:60, 50:90]).max() <= 1


@pytest.mark.parametrize("rule", ["percentile", "equalise", "clahe:4"])
def test_faint_detail_gains_contrast(tmp_path, shown, rule):
    stripes = (120 + 12 * np.sin(np.arange(256) / 5)).astype(np.uint8) * np.ones((256, 1), np.uint8)
    assert shown(write(tmp_path / "x.png", stripes), rule).std() > 1.5 * stripes.std()


def test_flatten_shows_a_faint_spot_alike_in_light_and_in_shade(tmp_path, shown):
    lit = np.linspace(60, 200, 2600).astype(np.uint8) * np.ones((400, 1), np.uint8)
    for x in (500, 2200):
        lit[195:205, x : x + 10] -= 10
    picture = shown(write(tmp_path / "x.png", lit), "flatten:3")[200, :, 0]
    assert np.abs(picture[[505, 2205]] - 98).max() <= 3 and np.abs(picture[600:2150] - 128).max() <= 3


@pytest.mark.parametrize("scale", [1, 255])
def test_floats_render_as_the_eight_bit_picture(tmp_path, grey, shown, scale):
    values = (grey / scale).astype(np.float32)
    values[0, 0], grey[0, 0] = np.nan, 0
    assert np.array_equal(shown(write(tmp_path / "x.tif", values))[..., 0], grey)


@pytest.mark.parametrize("values", [np.full((1, 1), 7, "u1"), np.full((4, 4), np.nan, "f4"), np.zeros((2, 9), "i4")])
def test_degenerate_pictures_render(tmp_path, shown, rule, values):
    picture = shown(write(tmp_path / "x.tif", values), rule)
    assert picture.shape == (*values.shape, 3)
    assert (picture == 128).all() if rule == "flatten" else picture.max() < 20


def test_a_ct_window_applies_to_ct_numbers_alone(tmp_path, grey, shown, write_dicom):
    Image.fromarray(grey).save(windowed := tmp_path / "x.png")
    stored = np.rint(grey / 255 * 1400 + 24).astype(np.uint16)
    tags = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": 40, "WindowWidth": 80}
    ct = write_dicom("ct.dcm", stored, **tags)
    mr = write_dicom("mr.dcm", stored, Modality="MR")
    for path in (windowed, ct):
        assert np.array_equal(shown(path, "window:-1000,400")[..., 0], grey)
    assert np.array_equal(shown(mr, "window:-1000,400"), shown(mr))
    chosen = [str(choose_intensity([tmp_path / "absent.png", path])) for path in (windowed, ct, mr)]
    assert chosen == ["as-is", "window:-1000,400", "percentile:0.5,99.5"]


@given(st.floats(-5000, 5000), st.floats(0.001, 5000))
def test_a_rule_survives_text_and_json(low, width):
    rule, adapter = Intensity("window", (low, low + width)), TypeAdapter(Intensity)
    assert Intensity.parse(str(rule)) == rule == adapter.validate_json(adapter.dump_json(rule))


@pytest.mark.parametrize("text", ["gamma", "window:400,-1000", "window:a,b", "window:nan,1", "percentile:1", "as-is:3"])
def test_a_wrong_rule_is_explained(text):
    with pytest.raises(SpecksError, match="intensity rule"):
        Intensity.parse(text)
