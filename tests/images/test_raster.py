import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from specks.core.errors import SpecksError
from specks.images import open_image
from specks.images.orientation import viewer_matrix


@pytest.mark.parametrize("suffix", ["png", "bmp", "ppm", "webp", "jp2", "tif"])
def test_lossless_formats_come_back_whole(tmp_path, field, shown, suffix):
    Image.fromarray(field).save(path := tmp_path / f"虫卵 é.{suffix}", lossless=True)
    assert np.array_equal(shown(path), field)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *((mode, suffix) for mode in ("RGBA", "P", "1", "LA") for suffix in ("png", "tif")),
        *(("P", "gif"), ("CMYK", "jpg"), ("CMYK", "tif"), ("YCbCr", "tif"), ("L", "jpg"), ("L", "pgm"), ("1", "pbm")),
    ],
)
def test_colour_modes_show_as_in_a_viewer(tmp_path, field, shown, mode, suffix):
    image = Image.fromarray(field).convert(mode)
    image.save(path := tmp_path / f"x.{suffix}", **({"quality": 98} if suffix == "jpg" else {}))
    assert np.abs(shown(path) - np.asarray(image.convert("RGB"))).mean() < 1.5


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_transparent_parts_are_white(tmp_path, field, shown, suffix):
    pixels = np.dstack([field, np.full((64, 96), 255, np.uint8)])
    pixels[:10, :, 3] = 0
    Image.fromarray(pixels).save(path := tmp_path / f"x.{suffix}")
    assert (shown(path)[:10] == 255).all()
    assert np.array_equal(shown(path)[10:], field[10:])


def test_content_decides_the_format(tmp_path, field, shown):
    for name in ("x.jpg", "x.png"):
        Image.fromarray(field).save(tmp_path / name, "JPEG")
    assert np.array_equal(shown(tmp_path / "x.png"), shown(tmp_path / "x.jpg"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("dpi", [96, 300])
def test_dpi_is_no_pixel_size(tmp_path, field, suffix, dpi):
    Image.fromarray(field).save(path := tmp_path / f"x.{suffix}", dpi=(dpi, dpi))
    with open_image(path) as source:
        assert source.pixel_size is None


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_and_points_share_the_viewers_frame(tmp_path, shown, suffix, orientation):
    stored = np.zeros((45, 70), np.uint8)
    stored[8:16, 16:32] = 255
    image = Image.fromarray(stored)
    exif = image.getexif()
    exif[0x0112] = orientation
    image.save(path := tmp_path / f"x.{suffix}", exif=exif.tobytes())
    expected = np.asarray(ImageOps.exif_transpose(image))
    with open_image(path) as source:
        assert (source.height, source.width, source.orientation) == (*expected.shape, orientation)
    bright = shown(path)[..., 0] > 127
    assert np.array_equal(bright, expected > 127)
    centre = np.argwhere(bright).mean(0)[::-1] + 0.5
    assert np.allclose(viewer_matrix(orientation, 70, 45)[:2] @ [24, 12, 1], centre)


def test_bytes_after_a_jpeg_are_harmless_and_a_cut_one_fails(tmp_path, field, shown):
    Image.fromarray(field).save(path := tmp_path / "x.jpg")
    data, expected = path.read_bytes(), shown(path)
    path.write_bytes(data + b"camera notes")
    assert np.array_equal(shown(path), expected)
    assert path.read_bytes() == data + b"camera notes"
    thumbnail = b"\xff\xfe\x00\x06\xff\xd8\xff\xd9"
    path.write_bytes(data[:2] + thumbnail + data[2:-200])
    with pytest.raises(SpecksError, match=r"x\.jpg.*cut short"):
        shown(path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "ppm", "webp", "gif", "jp2"])
@pytest.mark.parametrize("kept", [0, 0.003, 0.05, 0.6])
def test_a_cut_file_fails_by_name(tmp_path, field, shown, suffix, kept):
    Image.fromarray(field).save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(SpecksError, match=rf"cut\.{suffix}"):
        shown(path)


@pytest.mark.parametrize(("name", "cause"), [("x.png", "not an image"), ("x.wmv", "does not read .wmv")])
def test_other_files_fail_with_the_cause(tmp_path, name, cause):
    (tmp_path / name).write_text("<html>Not found</html>")
    with pytest.raises(SpecksError, match=cause):
        open_image(tmp_path / name)


def test_too_many_pixels_are_refused_from_the_header(tmp_path, grey):
    Image.fromarray(grey).save(path := tmp_path / "x.png")
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(SpecksError, match="over the limit of 400,000,000"):
        open_image(path)


def test_a_pgm_states_its_depth(tmp_path, grey, shown):
    (path := tmp_path / "x.pgm").write_bytes(b"P5\n96 64\n4095\n" + grey.astype(">u2").tobytes())
    with open_image(path) as source:
        assert np.array_equal(source.read(), grey)
    assert np.array_equal(shown(path)[..., 0], grey >> 4)


def test_a_channel_can_be_chosen(tmp_path, field, shown):
    Image.fromarray(field).save(path := tmp_path / "x.png")
    assert np.array_equal(shown(path, channel=2)[..., 0], field[..., 2])
    with pytest.raises(SpecksError, match=r"x\.png: it has no channel 3\. Choose from 0, 1, 2"):
        open_image(path, channel=3)


def test_a_jpeg_that_lost_its_middle_fails_but_padding_is_harmless(tmp_path, field, shown):
    Image.fromarray(field).save(path := tmp_path / "x.jpg", quality=95)
    data, expected = path.read_bytes(), shown(path)
    path.write_bytes(data[:-2] + bytes(40) + data[-2:])
    assert np.array_equal(shown(path), expected)
    assert shown(path, size=(24, 16)).shape == (16, 24, 3)
    path.write_bytes(data[:-600] + data[-2:])
    with pytest.raises(SpecksError, match=r"x\.jpg.*damaged"):
        shown(path)
