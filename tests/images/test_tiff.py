import tracemalloc

import imagecodecs
import numpy as np
import pytest
import tifffile

from specks.core.errors import SpecksError
from specks.images import Intensity, View, open_image

STACK = np.random.default_rng(0).integers(0, 4096, (5, 2, 32, 48), np.uint16)
"""Planes, channels, rows, columns."""


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("ZCYX", {"ome": True}),
        ("CZYX", {"ome": True, "tile": (16, 16), "compression": "zlib"}),
        ("ZCYX", {"imagej": True}),
        ("ZCYX", {"imagej": True, "truncate": True, "byteorder": ">"}),
    ],
)
def test_channels_and_planes(tmp_path, shown, axes, options):
    path = tmp_path / "x.tif"
    tifffile.imwrite(path, STACK if axes == "ZCYX" else STACK.swapaxes(0, 1), metadata={"axes": axes}, **options)
    with open_image(path) as source:
        assert (source.frames, source.channels, source.is_volume) == (5, 2, True)
        assert np.array_equal(source.read(3), np.dstack(STACK[3]))
    with open_image(path, channel=1, plane=4) as source:
        assert source.frames == 1
        assert np.array_equal(source.read(region=(5, 7, 40, 30)), STACK[4, 1, 7:30, 5:40])
    assert np.array_equal(shown(path), np.dstack([*STACK[0] >> 4, 0 * STACK[0, 0]]))
    with pytest.raises(SpecksError, match=r"x\.tif: it has no plane 5"):
        open_image(path, plane=5)


@pytest.mark.parametrize("metadata", [None, {}])
def test_pages_are_frames_but_a_thumbnail_is_not(tmp_path, metadata):
    with tifffile.TiffWriter(path := tmp_path / "x.tif") as tiff:
        for page in (*STACK[:, 0], STACK[0, 0, :5, :7]):
            tiff.write(page, metadata=metadata)
    with open_image(path) as source:
        assert not source.is_volume
        assert np.array_equal([source.read(frame) for frame in range(source.frames)], STACK[:, 0])


def test_unlike_pages_need_a_choice(tmp_path, field, shown):
    with tifffile.TiffWriter(path := tmp_path / "x.tif") as tiff:
        tiff.write(field)
        tiff.write(field[:50])
    with pytest.raises(SpecksError, match="pages differ"):
        open_image(path)
    assert np.array_equal(shown(path, plane=1), field[:50])


def test_a_cut_stack_is_not_a_shorter_stack(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "x.tif") as tiff:
        for page in STACK[:, 0]:
            tiff.write(page, metadata=None)
    path.write_bytes(path.read_bytes()[:8000])
    with pytest.raises(SpecksError, match=r"x\.tif.*missing"):
        open_image(path)


@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_planar_colour_and_white_zero(tmp_path, field, grey, shown, tile):
    path = tmp_path / "x.tif"
    tifffile.imwrite(path, field.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", tile=tile)
    assert np.array_equal(shown(path), field)
    tifffile.imwrite(path, 255 - grey, photometric="miniswhite", tile=tile)
    assert np.array_equal(shown(path)[..., 0], grey)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}}, 0.25),
        ({"ome": True, "metadata": {"PhysicalSizeX": 80, "PhysicalSizeXUnit": "nm"}}, 0.08),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}}, None),
        ({"ome": True}, None),
        ({"ome": True, "metadata": {f"PhysicalSize{axis}": 1.0 for axis in "XYZ"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 1, "PhysicalSizeY": 1, "PhysicalSizeZ": 1, "axes": "YX"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 1.0, "PhysicalSizeY": 1.0, "PhysicalSizeZ": 2.0}}, 1),
        ({"ome": True, "metadata": {f"PhysicalSize{axis}": 2.0 for axis in "XYZ"}}, 2),
        ({"imagej": True, "resolution": [(2147480000, 107374)] * 2, "metadata": {"unit": "cm"}}, 0.5),
        ({"imagej": True, "resolution": (200, 200), "metadata": {"unit": "cm"}}, 50),
        ({"imagej": True, "resolution": (50800, 50800), "metadata": {"unit": "inch"}}, 0.5),
        ({"imagej": True, "resolution": (72 / 2.54, 72 / 2.54), "metadata": {"unit": "cm"}}, None),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}, 0.25),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": r"\u00B5m"}}, 0.25),
        ({"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}, None),
        ({"resolution": (118, 118), "resolutionunit": "centimeter"}, None),
        ({"description": "Aperio Image Library\n96x64|AppMag = 20|MPP = 0.499", "metadata": None}, 0.499),
    ],
)
def test_pixel_size(tmp_path, grey, options, size):
    tifffile.imwrite(path := tmp_path / "x.tif", grey, **options)
    with open_image(path) as source:
        assert source.pixel_size == pytest.approx(size)


def test_a_huge_slide_is_read_in_little_memory(tmp_path, shown, rule):
    tile = imagecodecs.jpeg_encode(np.full((512, 512, 3), (200, 120, 160), np.uint8))
    tiles = (tile if index == 50 * 98 + 50 else b"" for index in range(98 * 98))
    path = tmp_path / "x.tif"
    tifffile.imwrite(path, tiles, shape=(50_000, 50_000, 3), dtype="u1", tile=(512, 512), compression="jpeg")
    tracemalloc.start()
    picture = shown(path, rule, region=(25_000, 25_000, 26_024, 26_024))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6
    assert picture[:600].min() > (120 if rule == "flatten" else 240)
    assert picture[600:, 600:, 1].max() < 160
    with open_image(path) as source, pytest.raises(SpecksError, match="over the limit"):
        source.read()


def test_the_coarsest_sufficient_level_is_read(tmp_path, shown):
    with tifffile.TiffWriter(path := tmp_path / "x.tif") as tiff:
        for value, side in enumerate((256, 128, 64)):
            tiff.write(np.full((side, side), value, "u1"), tile=(32, 32), subfiletype=value > 0, metadata=None)
    assert [shown(path, size=(side, side)).max() for side in (200, 128, 65, 20)] == [0, 1, 1, 2]


@pytest.mark.parametrize(("stated", "size"), [(0.7, 0.7), (700, 700), (352.7778, None), (264.58, None), (7e-7, None)])
def test_an_absurd_pixel_size_is_unknown(tmp_path, grey, stated, size):
    tifffile.imwrite(tmp_path / "x.ome.tif", grey, metadata={"PhysicalSizeX": stated, "PhysicalSizeY": stated})
    with open_image(tmp_path / "x.ome.tif") as source:
        assert source.pixel_size == size


def test_each_ome_series_is_a_scene_with_its_own_pixel_size(tmp_path, grey):
    with tifffile.TiffWriter(path := tmp_path / "x.ome.tif") as writer:
        writer.write(grey, metadata={"PhysicalSizeX": 0.65})
        writer.write(np.tile(grey, (2, 2, 1, 1)), metadata={"PhysicalSizeX": 0.1625, "axes": "TZYX"})
    with open_image(path) as source:
        assert [View(source, Intensity(), frame).pixel_size for frame in range(5)] == [0.65] + [0.1625] * 4
        assert [source.position(frame) for frame in range(5)] == [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 0, 1), (1, 1, 1)]
    with open_image(path, plane=2) as source:
        assert source.pixel_size == 0.1625


@pytest.mark.parametrize("step", [1, 2])
def test_aperio_jpeg2000_is_converted_to_rgb_once(tmp_path, shown, step):
    glass = np.full((32, 32, 3), (240, 128, 128), np.uint8)
    stream = bytearray(imagecodecs.jpeg2k_encode(glass, codecformat="j2k", mct=False, reversible=True))
    stream[46] = stream[49] = step  # Neutral chroma takes no bytes, so the stream is valid at either resolution.
    layout = {"shape": glass.shape, "dtype": "u1", "tile": (32, 32), "photometric": "rgb", "compression": 33003}
    tifffile.imwrite(tmp_path / "x.svs", iter([bytes(stream)]), **layout)
    assert (shown(tmp_path / "x.svs") == 240).all()


RAMP = np.arange(256)
TABLES = {
    "green": [0 * RAMP, RAMP, 0 * RAMP],
    "inverted": [RAMP[::-1]] * 3,
    "fire": [(3 * RAMP - start).clip(0, 255) for start in (0, 255, 510)],
    "marked ends": [np.r_[0, RAMP[1:]], np.r_[RAMP[:-1], 0], np.r_[255, RAMP[1:-1], 0]],
}


@pytest.mark.parametrize("kind", ["imagej", "ome"])
@pytest.mark.parametrize("table", TABLES)
def test_a_lookup_table_leaves_the_stored_values(tmp_path, grey, table, kind):
    colours = np.uint16(TABLES[table]) * 256
    tifffile.imwrite(path := tmp_path / "x.tif", grey, photometric="palette", colormap=colours, **{kind: True})
    with open_image(path) as source:
        assert np.array_equal(source.read(), grey)
        assert source.inverted == (table == "inverted")


@pytest.mark.parametrize("count", [6, 256])
def test_a_picture_in_indexed_colour_keeps_its_colours(tmp_path, grey, shown, count):
    colours, numbers = np.zeros((3, 256), np.uint16), (grey.astype(int) % count).astype(np.uint8)
    colours[:, :count] = np.random.default_rng(0).integers(0, 256, (3, count))
    tifffile.imwrite(tmp_path / "x.tif", numbers, photometric="palette", colormap=colours * 256, imagej=True)
    assert np.array_equal(shown(tmp_path / "x.tif"), colours.T[numbers])


@pytest.mark.parametrize(
    ("labels", "names"), [(["DAPI", "GFP"], ("DAPI", "GFP")), (["a", "a"], ()), (["c:1/2 - x", "c:2/2 - x"], ())]
)
def test_imagej_names_channels_in_its_slice_labels(tmp_path, labels, names):
    tifffile.imwrite(tmp_path / "x.tif", STACK, imagej=True, metadata={"axes": "ZCYX", "Labels": labels * 5})
    with open_image(tmp_path / "x.tif") as source:
        assert source.channel_names == names
