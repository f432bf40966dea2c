"""How a specimen's images relate, and what else a result takes from its setup."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from fakes import save
from hypothesis import given, settings
from hypothesis import strategies as st
from slides import field, specimen

import specks
from specks import LabelOptions, SpecksError, simulate
from specks.assays.analysis import with_layouts
from specks.assays.methods import assess
from specks.core import geometry
from specks.images import ImageReader, Position
from specks.results.setup import Setup

SIZE = WIDTH, HEIGHT = 320, 240
BY_AREA = {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5}
BY_FACTOR = {"factor": 50, "coverage": 1}


def texture(seed, size=SIZE):
    return 170 + 60 * cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(size[::-1]), (0, 0), 1.5)


def places(seed, count, size=SIZE):
    """Centres that keep clear of each other and of the frame."""
    cells = np.mgrid[20 : size[0] - 15 : 28, 20 : size[1] - 15 : 28].reshape(2, -1).T
    return np.random.default_rng(seed).permutation(cells)[:count]


def painted(background, centres):
    pixels = background.copy()
    for centre in np.round(centres).astype(int).tolist():
        cv2.circle(pixels, centre, 7, 70, -1)
    return cv2.GaussianBlur(pixels, (0, 0), 0.7)


def exposed(pixels, seed):
    return (pixels + np.random.default_rng(seed).normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


def shot(pixels, centres, number, side=14, **facts):
    """A field with noise of its own, and with the objects that it shows."""
    size = pixels.shape[::-1]
    boxes = geometry.clip(geometry.squares(np.reshape(centres, (-1, 2)), side), *size)
    jpeg = cv2.imencode(".jpg", exposed(pixels, number))[1].tobytes()
    boxes = boxes[geometry.areas(boxes) > 0]
    return field(boxes, size=size, pixel_size=1, name=f"{number}.png", thumbnail_jpeg=jpeg, **facts)


def frames(count, still, moving, step=None):
    """The centres in each frame: some stay, and the rest jump, or else creep by `step` px."""
    every = places(0, 80)
    for time in range(count):
        others = np.random.default_rng(time).permutation(every[still:])[:moving]
        yield np.vstack([every[:still], others if step is None else every[still : still + moving] + step * time])


def clip(*how, **more):
    return [shot(painted(texture(0), one), one, at) for at, one in enumerate(frames(*how, **more))]


def assessed(fields, assay="faecal", **quantities):
    return assess(assay, with_layouts([specimen(*fields, **quantities)], ImageReader())[0], ["cell"])


def figures(result):
    row = result.rows[0]
    return pytest.approx((row.count, row.value, row.low, row.high), rel=0.01)


def stored(images, folder, model="simulated-oocysts", **options):
    for name, pixels in images.items():
        save(folder / "images" / name, pixels)
    return specks.predict(model, folder / "images", folder / "results", **options)


@pytest.mark.parametrize("quantities", [BY_AREA, BY_FACTOR])
@pytest.mark.parametrize("how", [(5, 2, 4), (5, 8, 4), (20, 11, 1), (2, 6, 9), (14, 4, 5, 0.8)])
def test_time_points_give_the_mean_of_a_frame_with_the_interval_of_one_field(how, quantities):
    fields = clip(*how)
    result, one = assessed(fields, **quantities), assessed(fields[:1], **quantities).rows[0]
    assert (one.count, one.value, one.low, one.high) == figures(result)
    assert (result.status, result.specimen.layout.kind, result.flags) == (
        "unchecked",
        "time",
        ("layout-inferred", "time-points"),
    )
    assert assessed(fields, layout="time", **quantities).status == "ok"


@settings(max_examples=20, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=2, max_size=8), st.sampled_from(["stated", "file", "predict"]))
def test_known_time_points_need_no_pixels(counts, source):
    fields = [field(count, name=f"{at}.png", sha256=str(at)) for at, count in enumerate(counts)]
    if source == "file":
        fields = [
            replace(one.with_sample(path=fields[0].sample.path, frame=at), position=Position(0, 0, at))
            for at, one in enumerate(fields)
        ]
    elif source == "predict":
        fields = [replace(one, setup=Setup(layout="time")) for one in fields]
    result = assessed(fields, layout="time" if source == "stated" else None, **BY_FACTOR)
    assert result.rows[0].value == pytest.approx(50 * np.mean(counts))
    assert result.specimen.layout.source == source.replace("predict", "stated")


def test_a_files_scenes_add_up_its_planes_count_once_and_its_times_are_averaged():
    counts = {(0, 0): 4, (0, 1): 6, (1, 0): 10, (1, 1): 10}
    fields = [
        field(count - z, position=Position(scene, z, time), thumbnail_jpeg=b"", sha256=f"{scene}{z}{time}")
        for (scene, time), count in counts.items()
        for z in range(2)
    ]
    assert assessed(fields, **BY_FACTOR).rows[0].count == 15


def test_where_every_object_moves_only_a_result_by_area_is_given():
    fields = clip(4, 0, 5)
    unsettled, by_area = assessed(fields, **BY_FACTOR), assessed(fields, **BY_AREA)
    assert (unsettled.rows[0].value, unsettled.factor, unsettled.status) == (None, None, "doubtful")
    assert all(
        words in unsettled.notes[0].text for words in ("separate", "time points", "--layout fields", "--layout time")
    )
    assert by_area.status == "ok" and by_area.rows[0].value == pytest.approx(
        assessed(fields[:1], **BY_AREA).rows[0].value
    )
    assert [assessed(fields, layout=one, **BY_FACTOR).rows[0].value for one in ("fields", "time")] == [1000, 250]


def test_a_files_planes_whose_objects_move_have_two_readings():
    path = field().sample.path
    fields = [replace(one.with_sample(path=path), position=Position(0, z)) for z, one in enumerate(clip(4, 5, 4))]
    assert assessed(fields, **BY_AREA).flags[0] == "layout-unsettled"
    assert assessed(fields, layout="time", **BY_FACTOR).rows[0].value == 450


@pytest.mark.parametrize("counts", [(0, 0, 0, 6), (0, 1, 0, 1), (5, 5, 5, 5)])
def test_sparse_fields_with_the_same_dust_are_separate(counts):
    dust = np.full(SIZE[::-1], 180.0)
    for centre in (places(99, 10) + 14).tolist():
        cv2.circle(dust, centre, 3, 120, -1)
    every = np.split(places(1, 20), np.cumsum(counts))
    result = assessed([shot(painted(dust, every[at]), every[at], at) for at in range(4)], **BY_AREA)
    assert (result.rows[0].count, result.area, result.status) == (sum(counts), pytest.approx(4 * 0.32 * 0.24), "ok")


def raster(overlap, columns=3, rows=2, **facts):
    """Tiles of one slide, their corners, and the slide as one field."""
    step = np.round(np.multiply(SIZE, 1 - overlap)).astype(int)
    size = tuple((SIZE + step * (columns - 1, rows - 1)).tolist())
    centres = places(2, 150, size)
    slide = painted(texture(1, size), centres)
    corners = [step * (x, y) for y in range(rows) for x in range(columns)]
    tiles = [shot(slide[y : y + HEIGHT, x : x + WIDTH], centres - (x, y), at) for at, (x, y) in enumerate(corners)]
    return tiles, corners, field(geometry.squares(centres, 14), size=size, pixel_size=1)


@pytest.mark.parametrize("overlap", [0.03, 0.05, 0.08])
def test_stated_tiles_are_placed_by_a_thin_strip(overlap):
    tiles, _, whole = raster(overlap)
    result, one = assessed(tiles, layout="tiles", **BY_AREA), assessed([whole], **BY_AREA).rows[0]
    assert (one.count, one.value, one.low, one.high) == figures(result) and result.status == "ok"


@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_stage_positions_place_tiles_whichever_way_the_stage_runs(signs):
    tiles, corners, whole = raster(0.06)
    fields = [
        replace(one.with_sample(path=whole.sample.path, frame=at), stage=tuple(corner * signs + 900.0))
        for at, (one, corner) in enumerate(zip(tiles, corners, strict=True))
    ]
    result, one = assessed(fields, **BY_AREA), assessed([whole], **BY_AREA).rows[0]
    assert (one.count, one.value, one.low, one.high) == figures(result)
    assert (result.specimen.layout.kind, result.specimen.layout.source) == ("tiles", "file")


@pytest.mark.parametrize(("degrees", "zoom"), [(0, 1.6), (40, 1.5), (200, 2)])
def test_an_enlarged_repeat_adds_nothing(degrees, zoom):
    centres = places(3, 40)
    pixels, matrix = painted(texture(2), centres), cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), degrees, zoom)
    closer = shot(
        cv2.warpAffine(pixels, matrix, SIZE, borderMode=1), centres @ matrix[:, :2].T + matrix[:, 2], 1, 14 * zoom
    )
    result = assessed([closer, shot(pixels, centres, 0)], layout="tiles", **BY_AREA)
    assert (result.rows[0].count, result.area) == (40, pytest.approx(0.32 * 0.24, rel=0.02))


@pytest.mark.parametrize("layout", ["tiles", "focus", "time"])
def test_a_stated_layout_that_cannot_be_applied_gives_no_value(layout):
    fields = [shot(texture(5), [(50, 50)], 0), shot(texture(6, (300, 200)), [], 1)]
    result = assessed(fields, layout=layout, **BY_AREA)
    assert (result.rows[0].value, result.status) == (None, "doubtful") and "--layout fields" in result.notes[0].text


def test_stated_planes_count_what_any_of_them_shows():
    fields = [
        field(np.reshape(boxes, (-1, 4)), sha256=str(at), name=f"{at}.png")
        for at, boxes in enumerate([[10, 10, 30, 30], [11, 10, 31, 30, 60, 60, 80, 80], []])
    ]
    assert assessed(fields, layout="focus", **BY_FACTOR).rows[0].value == 100


@pytest.mark.parametrize(("finished", "value"), [((False, False), None), ((True, False), None), ((False, True), 350)])
def test_a_doubt_of_the_setup_withholds_the_value_until_its_image_is_finished(finished, value):
    fields = [field(3, reviewed=finished[0]), field(4, reviewed=finished[1], setup=Setup(other_scale=0.5))]
    result = assess("faecal", specimen(*fields, **BY_FACTOR), ["cell"])
    assert result.rows[0].value == value and (value or "--scale 0.5" in result.notes[0].text)


@pytest.mark.parametrize(
    "halved",
    [
        lambda one: one.within([[(0, 0), (500, 0), (500, 1000), (0, 1000)]]),
        lambda one: one.within([[(0, 0), (1000, 0), (0, 1000)]]),
        lambda one: one.within([[(0, 0), (1000, 0), (1000, 500), (0, 500)]]),
        lambda one: one.with_sample(ignore=np.array([[500, 0, 1000, 1000]])),
    ],
)
def test_the_volume_shrinks_with_the_examined_area(halved):
    fields = [halved(field(4)), field(4)]
    assert assess("count", specimen(*fields, volume_ul=0.1, dilution=1), ["a"]).rows[0].value == pytest.approx(
        8000 / 0.15
    )
    for quantities in (BY_FACTOR, {"chamber": "mcmaster", "coverage": 1}):
        assert assess("faecal", specimen(*fields, **quantities), ["a"]).rows[0].value == pytest.approx(400 / 0.75)


def test_a_region_round_the_whole_grid_keeps_its_volume():
    grid = field(4, pixel_size=20).within([[(0, 0), (500, 0), (500, 1000), (0, 1000)]])
    assert assess("faecal", specimen(grid, chamber="mcmaster"), ["a"]).rows[0].value == 200


@pytest.mark.parametrize("level", [120, 200, 235])
def test_clean_fields_count_as_area_and_black_or_white_frames_do_not(level, tmp_path):
    images = {"a.png": simulate.field(1, SIZE, count=4)[0]}
    images |= {f"clean{at}.png": exposed(np.full((HEIGHT, WIDTH, 3), level), at) for at in range(2)}
    images |= {f"{shade}.png": np.full((HEIGHT, WIDTH, 3), shade, np.uint8) for shade in (0, 255)}
    (result,) = specks.report(stored(images, tmp_path), "faecal", tmp_path / "out", pixel_size=0.7, **BY_AREA).results
    assert result.area == pytest.approx(3 * 0.32 * 0.24 * 0.49)


@pytest.mark.slow
@pytest.mark.parametrize("remedy", ["moved", "deleted", "retaken"])
def test_the_advice_on_a_poor_image_works(remedy, tmp_path):
    good = [simulate.field(seed, SIZE, count=8)[0] for seed in (1, 2, 3)]
    results = stored({"a.png": good[0], "b.png": good[1], "c.png": good[2] * 0}, tmp_path)
    (before,) = specks.report(results, "faecal", tmp_path / "before", **BY_FACTOR).results
    assert before.status == "doubtful" and "again with --overwrite" in str(before.notes)
    poor = tmp_path / "images/c.png"
    {"moved": lambda: shutil.move(poor, tmp_path), "deleted": poor.unlink, "retaken": lambda: save(poor, good[2])}[
        remedy
    ]()
    (after,) = specks.report(stored({}, tmp_path, overwrite=True), "faecal", tmp_path / "after", **BY_FACTOR).results
    assert (after.status, after.flags) == ("unchecked", ("not-checked",))


@pytest.mark.parametrize("assay", ["count", "faecal", "lesion"])
def test_scored_labels_are_a_models_predictions(assay, tmp_path):
    results = stored({"a.png": simulate.field(1, SIZE, count=6)[0]}, tmp_path, export=["coco"])
    labels = LabelOptions(
        labels_from=next(one for one in results.folder.rglob("*.json") if "categories" in one.read_text())
    )
    report = specks.report(tmp_path / "images", assay, tmp_path / "out", labels=labels, **BY_FACTOR)
    assert report.results[0].status == "unchecked" and report.results[0].rows[0].high is None
    assert "Counted from labels" not in report.page.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["files", "pages", "TYXS"])
def test_a_clip_from_its_files_to_the_page(form, tmp_path):
    scene, objects = simulate.field(7, (480, 360), count=6)
    x0, y0, x1, y1 = objects.boxes[~geometry.cut_sides(objects.boxes, (480, 360)).any(1)][0].astype(int) + np.array(
        [-2, -2, 2, 2]
    )
    pages = np.array([np.pad(scene, ((0, 80), (0, 0), (0, 0)), constant_values=int(np.median(scene)))] * 4)
    for time, page in enumerate(pages):
        page[370 : 370 + y1 - y0, 20 + 100 * time :][:, : x1 - x0] = scene[y0:y1, x0:x1]
    if form != "files":
        (tmp_path / "images").mkdir()
        axes = {"imagej": True, "metadata": {"axes": form}} if form == "TYXS" else {"metadata": None}
        tifffile.imwrite(tmp_path / "images/clip.tif", pages, photometric="rgb", **axes)
    results = stored({f"{at}.png": page for at, page in enumerate(pages) if form == "files"}, tmp_path)
    report = specks.report(results, "faecal", tmp_path / "out", **BY_FACTOR)
    assert report.results[0].rows[0].value == pytest.approx(50 * results.counts["oocyst"] / 4)
    facts = {
        one["name"]: one for one in json.loads((tmp_path / "out/report.json").read_text())["specimens"][0]["setup"]
    }
    assert facts.keys() >= {"Scale", "Examined area", "Channels"}
    assert facts["Layout"]["source"] == ("file" if form == "TYXS" else "inferred")
    assert "time points of one field" in report.page.read_text(encoding="utf-8")
    (tmp_path / "sheet.csv").write_text("specimen,images,Layout\ns,*,Fields\n")
    for at, stated in enumerate([{"keep_repeats": True}, {"layout": "fields"}, {"sheet": tmp_path / "sheet.csv"}]):
        (result,) = specks.report(results, "faecal", tmp_path / str(at), **BY_FACTOR, **stated).results
        assert result.rows[0].count == results.counts["oocyst"]
    with pytest.raises(SpecksError, match="Keep one"):
        specks.report(results, "count", tmp_path / "both", keep_repeats=True, layout="time")


@pytest.mark.slow
def test_live_sperm_are_one_field_over_time(shared_data, tmp_path):
    chamber = {"pixel_size": 0.5, "depth_mm": 0.02, "dilution": 1}
    (result,) = specks.report(shared_data / "corpus/live-sperm", "count", tmp_path / "out", **chamber).results
    assert result.rows[0].value == pytest.approx(23e6, rel=0.03) and result.specimen.layout.kind == "time"


@pytest.mark.parametrize("stated", [None, "fields", "tiles", "focus", "time"])
@pytest.mark.parametrize("shift", [0, 60])
def test_no_layout_acts_on_crops_and_their_repeats_are_flagged(stated, shift, tmp_path):
    wide = texture(0, (WIDTH + shift, HEIGHT))
    crops = {"oval/1": wide[:, :WIDTH], "oval/2": wide[:, shift:], "round/3": texture(1), "round/4": texture(2)}
    for seed, (name, pixels) in enumerate(crops.items()):
        save(tmp_path / "in" / f"{name}.png", exposed(pixels, seed))
    (result,) = specks.report(
        tmp_path / "in", "count", tmp_path / "out", layout=stated, pixel_size=shift or None
    ).results
    assert [(row.count, row.value) for row in result.rows if row.unit == "per image"] == [(2, 0.5)] * 2
    repeats = [note.text[:13] for note in result.notes if note.flag == "repeated-crop"]
    assert repeats == ([] if stated == "fields" else ["2 of 4 images"])
