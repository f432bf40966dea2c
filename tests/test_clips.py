"""Clips: reading them, linking their objects, and the motility assay."""

import csv
import gc
import struct
from itertools import count

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import specks
from specks.assays.analysis import with_layouts
from specks.assays.methods import assess
from specks.assays.motility import SHARES, as_clips
from specks.assays.quantities import Quantities
from specks.assays.specimens import Specimen
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader, Position, video
from specks.inference import jobs
from specks.results.fields import Field
from specks.results.linking import LONGEST_GAP, Linker
from specks.results.tables import FieldRows, Tables
from specks.results.tracks import Motion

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
    monkeypatch.setattr(jobs, "JOB_PAGES", 8)
    content = bytearray(write_clip(tmp_path / "a.avi", squares(40), codec="png ").read_bytes())
    start = content.rindex(b"\x89PNG", 0, len(content) * 2 // 3)
    content[start : start + 100] = bytes(100)
    (tmp_path / "a.avi").write_bytes(content)
    results = specks.predict(square_model, tmp_path / "a.avi", tmp_path / "out", outlines=False)
    assert "cannot be decoded" in results.failed["a.avi"]
    assert not list(results.objects()) and not rows(results.folder / "tracks.csv")


def test_a_clip_past_the_limit_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAMES", 10)
    with pytest.raises(SpecksError, match=r"a\.mp4: 20 frames is over the limit of 10"):
        ImageReader().open(write_clip(tmp_path / "a.mp4", numbered(20)))


def test_an_avi_whose_header_has_no_rate_is_given_none(tmp_path):
    content = bytearray(write_clip(tmp_path / "a.avi", numbered(20)).read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 8, 0)
    struct.pack_into("<I", content, content.index(b"strh") + 32, 0)
    (tmp_path / "a.avi").write_bytes(content)
    with ImageReader().open(tmp_path / "a.avi") as source:
        assert (source.frames, source.frame_rate) == (20, None)


@pytest.mark.parametrize(
    ("kind", "metadata", "rate"),
    [
        ("imagej", {"finterval": 0.04}, 25),
        ("imagej", {"finterval": 2, "tunit": "min"}, 1 / 120),
        ("imagej", {"fps": 7}, None),
        ("ome", {"TimeIncrement": 20, "TimeIncrementUnit": "ms"}, 50),
    ],
)
def test_a_stack_has_the_rate_that_it_states(tmp_path, kind, metadata, rate):
    pixels = np.zeros((5, 16, 16), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, metadata={"axes": "TYX", **metadata}, **{kind: True})
    with ImageReader().open(tmp_path / "a.tif") as source:
        assert source.frame_rate == pytest.approx(rate)


@pytest.mark.slow
@given(st.integers(0, 1000), st.complex_numbers(max_magnitude=12), st.integers(0, LONGEST_GAP))
def test_tracks_hold_through_gaps_drift_and_a_jolt(seed, drift, gap):
    random, linker = np.random.default_rng(seed), Linker(count(1))
    homes = (np.arange(12) % 4 + 1j * (np.arange(12) // 4)) * 300 + random.uniform(0, 60, 12) * (1 + 1j)
    steps = np.where(np.arange(12) < 4, 2 * np.exp(2j * np.pi * random.random(12)), 0)
    for frame in range(50):
        shift = drift * frame + 60 * (frame > 40)
        seen = random.permutation([at for at in range(12) if at not in (0, 11) or not 12 <= frame < 12 + gap])
        seen = seen if frame else np.arange(12)
        assert linker.link(frame, boxes(homes + steps * frame + shift)[seen]).tolist() == (seen + 1).tolist()
    assert complex(*linker.drift) == pytest.approx(shift, abs=0.5)


def test_a_swimmer_keeps_its_track_as_it_passes_over_one_at_rest():
    linker = Linker(count(1))
    assert all(linker.link(frame, boxes([100, 7 * frame + 1j])).tolist() == [1, 2] for frame in range(30))


def test_a_track_ends_after_a_long_gap():
    linker = Linker(count(1))
    assert [linker.link(frame, boxes([0]))[0] for frame in (0, 1, LONGEST_GAP + 3)] == [1, 1, 2]


@given(st.lists(st.complex_numbers(max_magnitude=100), min_size=2, max_size=30))
def test_the_smoothed_path_lies_between_the_straight_line_and_the_actual_path(points):
    motion = Motion(points[0])
    for point in points[1:]:
        motion.add(point)
    vcl, vsl, vap, *_ = motion.velocities(1)
    assert vcl == pytest.approx(abs(np.diff(points)).sum()) and vsl - 1e-9 <= vap <= vcl + 1e-9


def assessed(tmp_path, frames, pixel_size=0.5, **quantities):
    """Assess numbered frames, given as the points of each."""
    fields = tuple(
        Field(Sample(f"{at}", tmp_path / f"{at}", 4000, 4000, Objects.of(boxes(points)), pixel_size=pixel_size))
        for at, points in enumerate(frames)
    )
    (specimen,) = with_layouts([as_clips(Specimen("a", fields, Quantities(**quantities)))], ImageReader())
    return assess("motility", specimen, ["sperm"])


@pytest.mark.parametrize("drift", [0, 0.6 - 0.3j])
@pytest.mark.parametrize("rate", [25, 60])
def test_swimmers_of_known_speed_get_their_grades_and_velocities(tmp_path, drift, rate):
    random, kinds = np.random.default_rng(0), np.repeat(range(4), [16, 8, 4, 12])
    homes = (np.arange(40) % 7 + 1j * (np.arange(40) // 7) + 1 + 1j) * 450
    ways = np.exp(2j * np.pi * random.random(40)) / 0.5

    def points(time):
        travelled = np.array([40 * time, 12 * time, 2 * np.sin(4 * np.pi * time), 0])[kinds]
        jitter = random.normal(0, 0.2, 40) + 1j * random.normal(0, 0.2, 40)
        return (homes + ways * travelled + drift * time * rate + jitter)[random.random(40) > 0.02]

    result = assessed(tmp_path, [points(at / rate) for at in range(3 * rate)], frame_rate=rate, depth_mm=0.02)
    concentration, *grades = result.rows
    assert concentration.value == pytest.approx(0.98 * 40 / (2 * 2 * 0.02) * 1000, rel=0.01)
    assert [row.value for row in grades] == pytest.approx([40, 20, 10, 30], abs=1)
    assert (grades[0].low, grades[0].high) == pytest.approx((24.9, 56.7), abs=1.5)  # 16 of 40, however many frames
    speeds = {grade: values for _, grade, values in result.motility.velocities()}
    assert speeds["rapid progressive"][1:3] == pytest.approx([40, 40], rel=0.03)
    assert speeds["slow progressive"][1:3] == pytest.approx([12, 12], rel=0.05)


def test_swimmers_are_not_taken_for_drift(tmp_path):
    random = np.random.default_rng(0)
    homes, steps = (np.arange(30) % 6 + 1j * (np.arange(30) // 6) + 2 + 2j) * 400, np.exp(7j * random.random(30)) * 2
    result = assessed(tmp_path, [homes + steps * frame for frame in range(100)], frame_rate=50)
    assert next(result.motility.velocities())[2][:3] == pytest.approx([50] * 3, rel=0.02)


@pytest.mark.parametrize(
    ("given", "option"), [({}, "--frame-rate"), ({"frame_rate": 20, "pixel_size": None}, "--pixel-size")]
)
def test_without_a_rate_or_a_pixel_size_there_are_no_speeds(tmp_path, given, option):
    result = assessed(tmp_path, [[100 + 100j + frame] for frame in range(30)], **given)
    (text,) = (note.text for note in result.notes if note.flag == "no-speeds")
    assert text.count("--") == 1 and option in text and result.status == "doubtful"
    assert [row.value for row in result.rows] == [pytest.approx(1), None, None, None, None]
    assert result.motility.tracks[0].row(["sperm"])[5:] == ["", "", "", "1", "1", "1"]


def test_unrelated_images_get_no_grades(tmp_path):
    places = np.random.default_rng(0).uniform(100, 900, (40, 30, 2)) @ [1, 1j]
    result = assessed(tmp_path, places, frame_rate=20)
    assert "no-speeds" in result.flags and not any(row.value for row in result.rows if row.unit in SHARES)


def save_as(kind, folder, frames):
    """Save frames in one of the ways that labs do, and return what `predict` must be told of them."""
    folder.mkdir()
    if kind == "video":
        write_clip(folder / "a.avi", frames, codec="png ")
    elif kind == "files":
        for at, pixels in enumerate(frames):
            Image.fromarray(pixels).save(folder / f"frame{at}.png")
    else:
        metadata = {"axes": f"{kind}YXS", "finterval": 0.05 * (kind == "T")}
        tifffile.imwrite(folder / "a.tif", np.array(list(frames)), imagej=True, metadata=metadata)
    return {} if kind in ("video", "T") else {"frame_rate": 20}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["video", "files", "T", "Z"])
def test_every_kind_of_clip_gives_the_same_tracks_and_report(tmp_path, square_model, monkeypatch, kind):
    monkeypatch.setattr(jobs, "JOB_PAGES", 16)
    options = save_as(kind, tmp_path / "in", squares(41))
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out", pixel_size=0.5, **options)
    tracks = rows(results.folder / "tracks.csv")
    assert ",".join(tracks[0]) == "image,track,class,first_frame,last_frame,vcl,vsl,vap,lin,str,wob"
    assert sorted(float(row["vsl"]) for row in tracks) == pytest.approx([0, 10, 30], abs=0.1)
    assert {(row["first_frame"], row["last_frame"]) for row in tracks} == {("0", "40")}
    assert results.to_pandas().groupby("track").y_min.nunique().to_dict() == {1: 1, 2: 1, 3: 1}
    assert len({row["sha256"] for row in results.images()} - {""}) == (41 if kind == "files" else 1)
    report = specks.report(results, "motility", tmp_path / "report", depth_mm=0.02)
    red = [row.value for row in report.results[0].by_class[0]]
    assert red == pytest.approx([3 / (96 * 64 * 20e-12), 100 / 3, 100 / 3, 0, 100 / 3])
    assert rows(report.folder / "tracks.csv") == tracks and 'alt="Tracks"' in report.page.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_sheet_gives_each_specimen_its_frame_rate(tmp_path, square_model):
    (tmp_path / "in").mkdir()
    for name in "ab":
        save_as("files", tmp_path / "in" / name, squares(41))
    (tmp_path / "sheet.csv").write_text("specimen,Frame rate (fps)\na,20\nb,40\n")
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out", pixel_size=0.5, outlines=False)
    report = specks.report(results, "motility", tmp_path / "report", sheet=tmp_path / "sheet.csv")
    assert [next(one.motility.velocities())[2][1] for one in report.results] == pytest.approx([20, 40], abs=0.1)


@pytest.mark.slow
def test_the_spot_check_covers_the_count_of_a_clip(tmp_path, square_model):
    save_as("video", tmp_path / "in", squares(41))
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out", pixel_size=0.5, outlines=False)
    for question in specks.spot_check(results):  # The person finds that the square at rest is none.
        question.answer(
            {"setup": True, "area": [], "crop": question.guess if question.box[1] < 90 else None}[question.kind]
        )
    row = specks.report(results, "motility", tmp_path / "report", depth_mm=0.02).results[0].rows[0]
    assert row.found == 3 and row.count_low <= 2 <= row.count_high < 3 and row.status == "ok"


@pytest.mark.slow
def test_the_fields_of_a_long_clip_are_never_all_in_memory(tmp_path, square_model, monkeypatch):
    monkeypatch.setattr(jobs, "JOB_PAGES", 2)
    held, write, clip = [], Tables.write, write_clip(tmp_path / "a.avi", squares(100), codec="png ")

    def counting(tables, rows):
        if rows.image["frame"] in ("0", "99"):
            held.append(sum(type(one) is FieldRows and one.image["image"] == clip.name for one in gc.get_objects()))
        write(tables, rows)

    monkeypatch.setattr(Tables, "write", counting)
    specks.predict(square_model, clip, tmp_path / "out", outlines=False)
    assert len(held) == 2 and 0 < max(held) < 30
