"""Clips: reading them, linking their objects, and the motility assay."""

import csv
import gc
import struct

import cv2
import numpy as np
import pytest

import specks
from specks.images import ImageReader, Position
from specks.inference import jobs
from specks.results.tables import Rows, Tables

CODECS = {".avi": "MJPG", ".mp4": "mp4v", ".mov": "mp4v"}


def write_clip(path, frames, rate=20, codec=None):
    frames = list(frames)
    fourcc = cv2.VideoWriter.fourcc(*(codec or CODECS[path.suffix]))
    writer = cv2.VideoWriter(str(path), fourcc, rate, frames[0].shape[1::-1])
    for pixels in frames:
        writer.write(np.ascontiguousarray(pixels[..., ::-1]))
    writer.release()
    return path


def numbered(frames):
    """Frames that show their own number, in red bars."""
    bits = (np.arange(frames)[:, None] >> np.arange(8) & 1).repeat(16, 1)
    return (bits[:, None, :, None].repeat(32, 1) * [200, 0, 0]).astype(np.uint8)


def number_of(pixels):
    return int((pixels[16, 8::16, 0] > 100) @ 2 ** np.arange(8))


def squares(frames):
    """Three red squares, which move 3, 1 and 0 px a frame and turn back every 40 frames."""
    for frame in range(frames):
        pixels = np.zeros((128, 192, 3), np.uint8)
        for top, step in (15, 3), (55, 1), (95, 0):
            left = 20 + step * (40 - abs(frame % 80 - 40))
            pixels[top : top + 15, left : left + 15, 0] = 255
        yield pixels


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def boxes(points):
    centres = np.column_stack([np.real(points), np.imag(points)])
    return np.hstack([centres - 8, centres + 8])


@pytest.mark.parametrize("suffix", CODECS)
def test_a_clip_gives_each_frame_in_any_order_with_its_rate(tmp_path, suffix):
    path = write_clip(tmp_path / f"a{suffix}", numbered(70), rate=25).rename(tmp_path / f"é %03d{suffix.upper()}")
    order = [*range(70), *np.random.default_rng(0).permutation(70).tolist()]
    with ImageReader().open(path) as source:
        assert (source.frames, source.frame_rate, source.position(9)) == (70, 25, Position(0, 0, 9))
        assert [number_of(source.read(frame)) for frame in order] == order


def test_frames_that_the_camera_dropped_keep_the_others_at_their_times(tmp_path):
    content = bytearray(write_clip(tmp_path / "a.avi", numbered(90)).read_bytes())
    at, dropped = content.index(b"movi") + 4, range(30, 60, 2)
    for frame in range(90):  # An AVI holds an empty chunk for each.
        (length,) = struct.unpack_from("<I", content, at + 4)
        if frame in dropped:
            content[at : at + 16] = struct.pack("<4sI4sI", b"00dc", 0, b"JUNK", length - 8)
            struct.pack_into("<I", content, content.rindex(b"idx1") + 8 + 16 * frame + 12, 0)
        at += 8 + length + length % 2
    (tmp_path / "a.avi").write_bytes(content)
    with ImageReader().open(tmp_path / "a.avi") as source:
        assert source.frames == 90
        for frame in np.random.default_rng(0).permutation(90).tolist():
            assert abs(number_of(source.read(frame)) - frame) == (frame in dropped)


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("zeros", [False, True])
def test_a_cut_clip_fails_by_name_and_the_rest_go_on(tmp_path, square_model, suffix, zeros, capfd):
    (folder := tmp_path / "in").mkdir()
    content = write_clip(folder / f"whole{suffix}", squares(40)).read_bytes()
    kept = content[: len(content) * 2 // 3]
    (folder / f"cut{suffix}").write_bytes(kept.ljust(len(content) * zeros, b"\0"))
    results = specks.predict(square_model, folder, tmp_path / "out", outlines=False)
    assert list(results.failed) == [f"cut{suffix}"] and "cut short" in results.failed[f"cut{suffix}"]
    assert [row["image"] for row in results.images()] == [f"cut{suffix}", *[f"whole{suffix}"] * 40]


def test_a_frame_that_cannot_be_decoded_fails_the_whole_clip(tmp_path, square_model, monkeypatch):
    monkeypatch.setattr(jobs, "JOB_PAGES", 2)
    held, write, clip = [], Tables.write, write_clip(tmp_path / "a.avi", squares(100), codec="png ")

    def counting(tables, rows):
        if rows.image["frame"] in ("0", "99"):
            held.append(sum(type(one) is Rows and one.image["image"] == clip.name for one in gc.get_objects()))
        write(tables, rows)

    monkeypatch.setattr(Tables, "write", counting)
    specks.predict(square_model, clip, tmp_path / "out", outlines=False)
    assert len(held) == 2 and 0 < max(held) < 30
