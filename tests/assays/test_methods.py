import math
from dataclasses import replace

import numpy as np
import pytest
from slides import field, grid, model, specimen

from specks import SpecksError
from specks.assays import semen, urine
from specks.assays.lesion import lesions
from specks.assays.methods import assess
from specks.assays.quantities import Quantities
from specks.assays.specimens import ALL_CLASSES, Band, Counting
from specks.assays.summaries import agreements, flocks
from specks.core.dataset import Sample
from specks.results.fields import Field

FAILED = Field.failed("broken.jpg", "cut short")


def faecal(*fields, counting=Counting(), **quantities):
    return assess("faecal", specimen(*fields, **quantities), ["oocyst"], counting)


def test_the_worked_counts_per_gram():
    assert faecal(field(27), factor=50).rows[0].text == "1,350 per gram (890 to 1,964)"
    assert faecal(field(0), factor=50).rows[0].text == "none seen, up to 184 per gram"


@pytest.mark.parametrize(
    ("chamber", "factor"),
    [("McMaster", 50), ("McMaster, one grid", 100), ("modified mcmaster", 25), ("Mini-FLOTAC", 5), ("Kato-Katz", 24)],
)
def test_each_chamber_has_its_factor_and_says_what_it_assumes(chamber, factor):
    result = faecal(field(3), chamber=chamber)
    assert result.rows[0].value == pytest.approx(3 * factor)
    assert result.flags == ("coverage-assumed",) and "no pixel size" in result.notes[0].text
    assert (result.status, faecal(field(3), chamber=chamber, coverage=1).status) == ("doubtful", "ok")
    assert faecal(field(3), chamber=chamber, coverage=2).rows[0].value == pytest.approx(1.5 * factor)


def test_a_factor_is_ok_only_where_coverage_was_measured_or_stated():
    assert faecal(field(12, pixel_size=1), factor=50).status == "doubtful"
    assert faecal(field(12, pixel_size=10), chamber="mcmaster-one-grid").status == "ok"
    half = faecal(field(12, pixel_size=10), chamber="mcmaster", coverage=0.5)
    assert (half.status, half.rows[0].value) == ("ok", pytest.approx(1200))
    with pytest.raises(SpecksError, match="cover 1 mm2"):
        faecal(field(12, pixel_size=1), chamber="mcmaster", coverage=1)


def test_a_chamber_holds_only_if_its_grid_is_covered():
    whole_grid = field(27, pixel_size=10)
    result = faecal(whole_grid, whole_grid, chamber="mcmaster")
    assert result.rows[0].value == pytest.approx(2700) and not result.flags
    with pytest.raises(SpecksError, match=r"ewe: its images cover 100 mm2.*200 mm2"):
        faecal(whole_grid, chamber="mcmaster")
    with pytest.raises(SpecksError, match="cover 1 mm2"):
        faecal(field(27, pixel_size=1), factor=50, faeces_g=4, suspension_ml=60, depth_mm=1.5)


def test_the_imaged_area_gives_the_chambers_own_answer():
    result = faecal(field(27, pixel_size=10), faeces_g=4, suspension_ml=60, depth_mm=1.5)
    assert result.rows[0].value == pytest.approx(2700) and result.area == pytest.approx(100)
    assert faecal(field(1), chamber="mcmaster", faeces_g=2, suspension_ml=60).factor == pytest.approx(100)


@pytest.mark.parametrize(
    ("assay", "pixel_size", "quantities", "asked", "not_asked"),
    [
        ("faecal", None, {}, "--factor", "field_number"),
        ("faecal", None, {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5}, "pixel_size_um", "depth_mm"),
        ("faecal", 1, {"faeces_g": 4, "depth_mm": 1.5}, "suspension_ml", "faeces_g"),
        ("faecal", None, {"chamber": "mcmaster", "faeces_g": 2}, "suspension_ml", "depth_mm"),
        ("faecal", 1, {"chamber": "mini-flotac"}, "depth_mm", "faeces_g"),
        (
            "faecal",
            None,
            {"chamber": "mcmaster", "faeces_g": 4, "suspension_ml": 60, "factor": 25},
            "makes 50",
            "depth",
        ),
        ("faecal", None, {"chamber": "kato-katz", "faeces_g": 4}, "no dilution", "suspension_ml"),
        ("faecal", None, {"factor": 50, "dilution": 10}, "dilution is for --assay count", "field_number"),
        ("count", 1, {"depth_mm": 0.1}, "--dilution", "volume_ul"),
        ("count", None, {"depth_mm": 0.1, "dilution": 1}, "pixel_size_um", "mass_g"),
        ("count", None, {"volume_ul": 1, "dilution": 1, "faeces_g": 1}, "suspension_ml", "depth_mm"),
        ("urine", None, {"field_number": 20}, "pixel_size_um", "depth_mm"),
        ("urine", 1, {"depth_mm": 0.1}, "concentration", "depth_mm"),
        ("urine", 1, {}, "field_number", "pixel_size_um"),
    ],
)
def test_what_is_missing_is_asked_for_by_name(assay, pixel_size, quantities, asked, not_asked):
    with pytest.raises(SpecksError, match=asked) as error:
        assess(assay, specimen(field(3, pixel_size=pixel_size), **quantities), ["cell"])
    assert not_asked not in str(error.value)


@pytest.mark.parametrize(
    "quantities",
    [
        {"factor": 0},
        {"depth_mm": -1},
        {"factor": math.nan},
        {"chamber": "bucket"},
        {"coverage": 100},
        {"dilution": 0.1},
    ],
)
def test_impossible_quantities(quantities):
    with pytest.raises(SpecksError):
        Quantities(**quantities)


def test_a_count_by_area_takes_what_two_edges_cut():
    left, top, right, bottom = [0, 400, 20, 440], [400, 0, 440, 20], [980, 400, 1000, 440], [400, 980, 440, 1000]
    cut = field([left, top, right, bottom, [980, 0, 1000, 20], [500, 500, 540, 540]], pixel_size=1)
    by_area = {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5}
    assert faecal(cut, **by_area).tally.fates[0].tolist() == [0, 0, 1, 1, 1, 0]
    assert faecal(cut, counting=Counting(edges="all"), **by_area).rows[0].count == 6
    assert faecal(cut, factor=50).rows[0].count == 6


def test_a_failed_image_is_never_an_empty_one():
    fixed = faecal(field(5), FAILED, factor=50)
    assert (fixed.status, fixed.rows[0].count, fixed.rows[0].value) == ("incomplete", 5, None)
    by_area = faecal(field(5, pixel_size=10), FAILED, faeces_g=4, suspension_ml=60, depth_mm=1.5)
    assert by_area.status == "incomplete" and by_area.rows[0].value == pytest.approx(500)
    for assay in ("faecal", "urine", "semen", "lesion", "count"):
        result = assess(assay, specimen(FAILED), ["cell"])
        assert (result.status, result.rows[0].count, result.rows[0].text) == ("incomplete", None, "no result")


def test_none_seen_on_useless_images_is_no_negative():
    blurred = field(0, flags=("out-of-focus",))
    useless = faecal(blurred, factor=50)
    assert (useless.status, useless.rows[0].value) == ("doubtful", None) and "out-of-focus" in useless.flags
    assert faecal(blurred, *[field(0)] * 9, factor=50, coverage=1).status == "doubtful"
    positive = faecal(blurred, *[field(2)] * 9, factor=50, coverage=1)
    assert positive.status == "ok" and "out-of-focus" in positive.flags
    assert faecal(blurred, blurred, *[field(2)] * 9, factor=50, coverage=1).status == "doubtful"


def test_a_class_that_the_model_never_saw_has_no_result():
    blind = model(untrained=frozenset({"oocyst"}))
    row = faecal(field(0), counting=blind, factor=50).rows[0]
    assert (row.value, row.flags) == (None, ("not-trained",))
    assert faecal(field(2, reviewed=True), counting=blind, factor=50).rows[0].value == 100


def test_the_expected_false_count():
    noisy = model(false_rates={"oocyst": 0.1})
    row = faecal(field(1, scores=[0.9]), *[field(0)] * 11, counting=noisy, factor=50).rows[0]
    assert row.expected_false == 1
    assert faecal(*[field(0)] * 350, counting=noisy, factor=50).rows[0].expected_false == 0
    row = faecal(field(30, scores=[0.9] * 30), counting=noisy, factor=50).rows[0]
    assert row.expected_false == pytest.approx(3) and not row.flags
    assert faecal(field(1, reviewed=True), counting=noisy, factor=50).rows[0].expected_false == 0
    assert faecal(field(1), factor=50).rows[0].expected_false is None


def test_the_worked_areas_of_a_field():
    assert [round(urine.field_area(number, 40), 3) for number in (20, 22)] == [0.196, 0.238]
    assert urine.field_area(20, 10) == pytest.approx(16 * urine.field_area(20, 40))


def test_urine_by_area_with_the_labs_bands():
    bands = (Band("normal", 2, urine.HPF, "red"), Band("raised", 10, urine.HPF, "red"), Band("few", 1, urine.HPF))
    fields = [field(15, [0] * 9 + [1] * 6, pixel_size=1)] * 2
    slide = specimen(*fields, field_number=20, depth_mm=0.1, concentration=12)
    result = assess("urine", slide, ["red", "white"], Counting(bands=bands))
    rows = {(row.name, row.unit): row for row in result.rows}
    hpf = rows["red", "per HPF"]
    assert hpf.value == pytest.approx(9 * 0.19635, rel=1e-4) and not result.flags
    assert (hpf.band, hpf.bands_spanned, rows["white", "per HPF"].band) == ("normal", ("normal", "raised"), "over 1")
    assert rows["red", "per LPF"].value == pytest.approx(16 * hpf.value) and not rows["red", "per LPF"].band
    assert rows["red", "per uL"].value == pytest.approx(18 / (2 * 0.1 * 12))


def test_urine_gives_the_units_that_it_can_and_names_what_the_rest_need():
    result = assess("urine", specimen(field(4, pixel_size=1), field_number=20), ["red"])
    assert [row.unit for row in result.rows] == ["per HPF", "per LPF"]
    assert result.flags == ("under-10-hpf", "no-volume") and "depth_mm" in result.notes[-1].text


def smear(normal, total, **facts):
    return field(total, [0] * normal + [1] * (total - normal), **facts)


def test_shares_leave_out_what_is_no_verdict_on_a_head():
    heads = field(230, [0] * 20 + [1] * 179 + [2] * 21 + [3] * 10)
    result = assess("semen", specimen(heads), ["Normal_Sperm", "Abnormal_Sperm", "unclassified", "Non-Sperm"])
    assert [row.count for row in result.rows] == [20, 179, 21, 10]
    assert [row.value for row in result.rows] == pytest.approx([2000 / 199, 17900 / 199, None, None])
    assert result.flags == ("under-200",)
    assert not assess("semen", specimen(smear(8, 200)), ["normal", "other"]).flags


@pytest.mark.parametrize(("second", "agree"), [(25, True), (27, False)])
def test_replicates_agree_within_chance(second, agree):
    assert semen.allowed_difference(10, 200, 200) == pytest.approx(1.96 * math.sqrt(2 * 10 * 90 / 200))
    both = specimen(smear(14, 200, replicate="A"), smear(second, 200, replicate="B"))
    result = assess("semen", both, ["normal", "other"])
    assert result.replicates[0].shares == {"A": 7, "B": second / 2}
    assert result.replicates[0].agree == agree == ("replicates-differ" not in result.flags)


def test_lesions_have_a_size_a_place_and_a_chance():
    scan = field([[100, 200, 120, 210], [300, 300, 310, 310]], scores=[0.99, 0.6], pixel_size=700)
    row = assess("lesion", specimen(scan), ["nodule"], model(classes=["nodule"])).rows[0]
    assert row.text == "2 findings" and not row.flags
    first, _ = lesions(scan)
    assert (first.centre, first.diameter, first.unit) == ((110, 205), pytest.approx(10.5), "mm")
    assert next(lesions(field(1))).unit == "px"


def test_a_plain_count_needs_no_quantity():
    (row,) = assess("count", specimen(field(3), field(6)), ["cell"]).rows
    assert (row.value, row.unit, row.status) == (4.5, "per image", "ok")
    rows = assess("count", specimen(field(8, pixel_size=2), depth_mm=0.1, dilution=2), ["cell"]).rows
    assert {row.unit: row.value for row in rows} == pytest.approx({"per mL": 40_000, "per mm2": 2, "per image": 8})


def test_dilutions_that_disagree_are_doubtful():
    plates = replace(
        specimen(field(100), field(40, name="b.png"), volume_ul=100), dilutions={"a.png": 10, "b.png": 100}
    )
    result = assess("count", plates, ["colony"])
    assert (result.status, result.flags) == ("doubtful", ("dilutions-differ",))


def test_points_and_class_folders_are_counted():
    sample = replace(field(2).sample, points=np.array([[999.5, 5.0]]), point_classes=("b",))
    assert Field.of(sample, ["a", "b"]).objects.classes.tolist() == [0, 0, 1]
    assert Field.of(Sample("b/x.png", sample.path, 9, 9, tag="b"), ["a", "b"]).objects.classes.tolist() == [1]
    assert Field.of(replace(sample, labelled=False), ["a", "b"]).failure


def test_the_flock_leaves_out_what_is_incomplete():
    results = [faecal(field(count), factor=50) for count in (0, 2, 25)] + [faecal(field(9), FAILED, factor=50)]
    (flock,) = flocks(results)
    assert (flock.specimens, flock.left_out, flock.positive, flock.median, flock.most) == (3, 1, 2, 100, 1250)
    assert (flock.mean, *flock.interval) == pytest.approx((450, 17.793 * 50 / 3, 39.284 * 50 / 3), rel=1e-4)


def test_bias_and_limits_of_agreement():
    counts = [(10, 12), (20, 19), (30, 34), (5, 4)]
    manual = [replace(specimen(field(grid(own)), factor=50), manual={ALL_CLASSES: by_eye}) for own, by_eye in counts]
    manual.append(replace(specimen(field(1), FAILED, factor=50), manual={ALL_CLASSES: 80}))
    (agreement,) = agreements([assess("faecal", one, ["oocyst"]) for one in manual], ["oocyst"])
    assert (agreement.bias, *agreement.limits) == pytest.approx((-1, -1 - 1.96 * 6**0.5, -1 + 1.96 * 6**0.5))
