import csv

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from measures.cells import PITCH, cells, three_stains
from PIL import Image

import specks
from specks.assays.positive import propose_threshold
from specks.core.errors import SpecksError
from specks.labels import LabelOptions

RADII = [8] * 5 + [11] * 4 + [14] * 3
HALVES = [f"top=0,0,{5 * PITCH},{1.5 * PITCH}", f"=bottom=0,{1.5 * PITCH},{5 * PITCH},{4 * PITCH}"]


def rows_of(file):
    with file.open(encoding="utf-8-sig") as lines:
        return list(csv.DictReader(lines))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Twelve nuclei of three sizes in two regions. The first two have a marker."""
    folder = tmp_path_factory.mktemp("cells")
    stains = np.array([cells([180] * 12, RADII), cells([130] * 2 + [10] * 10, RADII)])
    tifffile.imwrite(folder / "a.ome.tif", stains, metadata={"axes": "CYX", "Channel": {"Name": ["DNA", "Ki67"]}})
    return specks.predict("generalist", folder / "a.ome.tif", folder / "r", channel="DNA", size=22, region=HALVES)


def test_regions_have_names_and_their_own_counts(results, tmp_path):
    assert results.to_pandas().region.value_counts().to_dict() == {"top": 4, "=bottom": 8}
    report = specks.report(results, "count", tmp_path / "out", pixel_size=2)
    rows = [row for row in rows_of(report.folder / "regions.csv") if row["unit"] == "per mm2"]
    assert [(row["region"], row["count"]) for row in rows] == [("'=bottom", "8"), ("top", "4")]
    assert float(rows[1]["value"]) == pytest.approx(4 / (5 * 1.5 * (PITCH * 0.002) ** 2))


def test_the_smaller_of_two_regions_has_what_they_share():
    regions = ["all=0,0,999,999", f"corner=0,0,{2.5 * PITCH},{1.5 * PITCH}"]
    found = specks.open_model("generalist").predict(cells([180] * 12), size=22, region=regions)
    assert found.to_pandas().region.value_counts().to_dict() == {"all": 10, "corner": 2}


@pytest.mark.parametrize(
    ("keep", "count"),
    [
        (["area_px2=300,"], 7),
        (["length_um=38,50"], 4),
        (["mean_intensity_ki67=60,"], 2),
        (["circularity=0.9,", "area_px2=,300"], 5),
        (["ratio=2,"], 0),
    ],
)
def test_filters_decide_what_counts(results, tmp_path, keep, count):
    report = specks.report(results, "count", tmp_path / "out", keep=keep, pixel_size=2)
    assert report.results[0].rows[0].count == count
    assert [row["fate"] for row in rows_of(report.folder / "counted.csv")].count("counted") == count


def test_sizes_fall_into_the_labs_classes(results, tmp_path):
    report = specks.report(results, "count", tmp_path / "out", size_classes="length_px=19,25")
    rows = [(row["from"], row["to"], row["count"]) for row in rows_of(report.folder / "sizes.csv")]
    assert rows == [("0", "19", "5"), ("19", "25", "4"), ("25", "", "3")]
    assert 'class="histogram"' in report.page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "area=1,2"}, "no measure called area. Choose from .*mean_intensity_Ki67"),
        ({"keep": "area_um2=1,2"}, "needs a pixel size"),
        ({"keep": "area_px2=20"}, "a low and a high limit"),
        ({"keep": "area_px2=20,10"}, "rising numbers"),
        ({"size_classes": "10,20"}, "rising numbers"),
        ({"positive": "GFP"}, r"no channel GFP. Choose from 0 \(DNA\), 1 \(Ki67\)"),
        ({"positive": "Ki67=1,5"}, "more than one threshold"),
        ({"countable": "300,30"}, "the fewest and the most"),
    ],
)
def test_bad_options_are_refused_with_their_cause(results, tmp_path, options, message):
    with pytest.raises(SpecksError, match=message):
        specks.report(results, "count", tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("option", "share"), [("Ki67=60", 100 / 6), ("1", 100 / 6), ("Ki67=0", 100), ("DNA", None)])
def test_a_threshold_is_given_or_proposed_or_else_there_is_no_share(results, tmp_path, option, share):
    result = specks.report(results, "count", tmp_path / "out", positive=option).results[0]
    assert (result.rows[-1].unit, result.rows[-1].value) == ("% positive", share and pytest.approx(share))
    assert ("threshold-proposed" in result.flags, "no-threshold" in result.flags) == (option == "1", share is None)


@given(st.integers(5, 95), st.floats(8, 30), st.integers(0, 99))
def test_a_proposed_threshold_finds_any_share_and_leaves_one_population_whole(percent, brighter, seed):
    values = np.random.default_rng(seed).lognormal(5, 0.3, 400)
    assert propose_threshold(values) is None
    values[: 4 * percent] *= brighter
    assert 100 * np.mean(values > propose_threshold(values)) == pytest.approx(percent, abs=1)


@pytest.mark.slow
def test_wells_with_5_to_95_percent_of_positive_cells(tmp_path):
    random, shares = np.random.default_rng(0), [5, 25, 50, 75, 95]
    for share in shares:
        (well := tmp_path / "plate" / f"well{share}").mkdir(parents=True)
        marker = random.permutation(random.lognormal(5, 0.3, 100) * np.where(np.arange(100) < share, 8, 1))
        radii = random.uniform(8, 13, 100)
        for mark, levels in (("w1", random.lognormal(7.5, 0.2, 100)), ("w2", marker)):
            tifffile.imwrite(well / f"s1_{mark}.tif", cells(levels + 100, radii, 10, 100, dtype=np.uint16))
    found = specks.predict("generalist", tmp_path / "plate", tmp_path / "results", channel="w1")
    report = specks.report(found, "count", tmp_path / "out", positive="w2")
    assert [one.rows[-1].value for one in report.results] == pytest.approx(shares, abs=3)


@pytest.mark.slow
def test_filters_regions_and_shares_follow_the_spot_check(tmp_path):
    """The draw depends on the processor's rounding of the boxes, so each count is held to the answers that it got."""
    radii = np.tile([9, 9, 13], 48)
    tifffile.imwrite(tmp_path / "a.tif", cells([180] * 144, radii, 12))
    halves = [f"left=0,0,{4.5 * PITCH},999", f"right={4.5 * PITCH},0,999,999"]
    found = specks.predict("generalist", tmp_path / "a.tif", tmp_path / "r", size=22, region=halves)
    centres = (np.array([(n % 12, n // 12) for n in range(144)]) + 1) * PITCH
    answers = []
    for question in specks.spot_check(found.folder, questions=60):
        middle = np.reshape(question.box, (2, 2)).mean(0)
        # The person holds that the top three rows are not cells.
        is_cell = np.hypot(*(centres - middle).T).min() < 4 and middle[1] > 3.5 * PITCH
        is_counted = question.kind == "crop" and question.guess and is_cell
        question.answer({"setup": True, "area": [], "crop": "object" if is_counted else None}[question.kind])
        if question.kind == "crop" and question.guess:
            answers.append((question.box[2] - question.box[0] > 23, bool(is_counted)))
    is_large, is_confirmed = np.transpose(answers)

    def report(**options):
        return specks.report(found, "count", tmp_path / "out", overwrite=True, **options)

    whole = report(positive="0=50", size_classes="area_px2=400")
    count = whole.results[0].rows[0].count
    assert len(found) == 144 and count == round(144 * is_confirmed.mean())
    assert whole.results[0].rows[0].count_low < count < whole.results[0].rows[0].count_high < 144
    assert whole.results[0].rows[-1].count == count
    for table in ("regions.csv", "sizes.csv"):
        assert sum(float(row["count"]) for row in rows_of(whole.folder / table)) == pytest.approx(count)
    assert report(keep="area_px2=1,").results[0].rows[0].count == count
    large = report(keep="area_px2=400,").results[0].rows[0]
    assert large.count == round(48 * is_confirmed[is_large].mean())
    assert is_confirmed[is_large].sum() <= large.count_low < large.count_high and large.count <= large.count_high


def test_masks_are_measured_in_full_as_regionprops_does(tmp_path):
    skimage = pytest.importorskip("skimage.measure")
    (data := tmp_path / "data").mkdir()
    mask = skimage.label(cells([180] * 12, RADII, hole=4) > 90).astype(np.uint16)
    for number, plane in enumerate(three_stains(), 1):
        Image.fromarray(plane).save(data / f"a_w{number}.png")
    Image.fromarray(mask).save(data / "a_w1_masks.png")
    made = specks.report(data, "count", tmp_path / "out", positive="w3", labels=LabelOptions(channel_files="w1,w2,w3"))
    rows, expected = rows_of(made.folder / "counted.csv"), skimage.regionprops(mask, np.dstack(three_stains()))
    columns = ["area_px2", "mean_intensity_w1", "mean_intensity_w2", "mean_intensity_w3"]
    assert [row.value for row in made.results[0].rows] == [12, 25]
    assert np.allclose(
        [[float(row[c]) for c in columns] for row in rows], [[p.area, *p.intensity_mean] for p in expected]
    )
    assert [float(row["perimeter_px"]) for row in rows] == pytest.approx([p.perimeter for p in expected], rel=0.05)


@pytest.mark.slow
def test_every_box_is_outlined_and_an_image_without_labels_fails_by_name(tmp_path, run):
    (data := tmp_path / "data").mkdir()
    for name in ("a.png", "b.png"):
        Image.fromarray(cells([180] * 225, columns=15)).save(data / name)
    corners = [((n % 15 + 1) * PITCH - 11, (n // 15 + 1) * PITCH - 11) for n in range(225)]
    lines = [f"a.png,{x},{y},{x + 23},{y + 23}" for x, y in corners]
    (data / "boxes.csv").write_text("\n".join(["image,x_min,y_min,x_max,y_max", *lines]))
    code, _, said = run("report", data, "--assay", "count", "--measure", "--out", tmp_path / "out")
    assert (code, "b.png" in said) == (1, True)
    areas = [float(row["area_px2"]) for row in rows_of(tmp_path / "out" / "counted.csv")]
    assert areas == pytest.approx([np.pi * 11**2] * 225, rel=0.08)
