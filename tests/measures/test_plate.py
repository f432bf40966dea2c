from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import specks
from specks.assays.methods import assess
from specks.assays.quantities import Quantities
from specks.assays.specimens import Counting, Specimen
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.results.fields import Field


def series(plates, countable=(25, 250), volume_ul=100, **quantities):
    """Assess plates that are given as (dilution, colonies)."""
    fields = tuple(
        Field(Sample(f"{at}.jpg", Path(f"{at}.jpg"), 99, 99, Objects.of([40, 40, 44, 44] * count)))
        for at, (_, count) in enumerate(plates)
    )
    dilutions = {one.name: dilution for one, (dilution, _) in zip(fields, plates, strict=True) if dilution}
    specimen = Specimen("milk", fields, Quantities(volume_ul=volume_ul, **quantities), dilutions=dilutions)
    return assess("plate", specimen, ["colony"], Counting(countable=countable))


def test_the_countable_plates_give_the_result_and_its_logarithm():
    result = series([(10, 2000), (100, 232), (100, 244), (1000, 33), (1000, 28), (10000, 2)], volume_ul=1000)
    plain, logarithm = result.rows
    assert (plain.count, plain.value, plain.unit, result.status) == (537, 24000, "CFU per mL", "ok")
    assert (logarithm.value, logarithm.unit) == (4.39, "log10 CFU per mL")
    assert "too numerous to count, with over 250: 0.jpg (2,000)" in result.notes[0].text


def test_a_solid_is_counted_per_gram_and_the_range_is_the_labs():
    row = series([(100, 280), (1000, 27)], (30, 300), faeces_g=25, suspension_ml=250).rows[0]
    assert (row.value, row.unit) == (2_800_000, "CFU per gram")


@pytest.mark.parametrize(
    ("plates", "value"),
    [([(10, 900), (100, 400)], 400_000), ([(10, 18), (100, 2)], 1800), ([(10, 270), (100, 20)], 27000), ([(1, 0)], 0)],
)
def test_a_result_from_outside_the_range_is_an_estimate(plates, value):
    result = series(plates)
    assert (result.rows[0].value, result.status, "outside-range" in result.flags) == (value, "doubtful", True)
    assert (result.rows[1].value is None) == (not value)


@pytest.mark.parametrize(("counts", "value"), [((35, 28), 320_000), ((35, 26), 300_000)])
def test_a_half_rounds_to_the_even_digit(counts, value):
    assert series([(1000, count) for count in counts]).rows[0].value == value


def test_dilutions_that_disagree_are_doubtful():
    assert "dilutions-differ" in series([(10, 60), (100, 55)]).flags


@pytest.mark.parametrize(("dilution", "volume"), [(None, 100), (10, None)])
def test_every_plate_needs_its_dilution_and_volume(dilution, volume):
    with pytest.raises(SpecksError, match=r"needs dilution .* and volume_ul"):
        series([(100, 30), (dilution, 200)], volume_ul=volume)


@given(st.integers(25, 250), st.integers(251, 600), st.integers(0, 24))
def test_plates_outside_the_range_change_nothing(countable, crowded, sparse):
    assert series([(10, crowded), (100, countable), (1000, sparse)]).rows == series([(100, countable)]).rows


def test_dishes_that_look_alike_are_separate_plates(tmp_path):
    (data := tmp_path / "milk").mkdir()
    dish = np.where(np.hypot(*np.indices((300, 300)) - 150) < 140, 170, 5).astype(np.uint8)
    lines = ["image,x_min,y_min,x_max,y_max"]
    for name, count in (("a.png", 100), ("b.png", 90)):
        Image.fromarray(dish).save(data / name)
        lines += [
            f"{name},{80 + n % 10 * 14},{80 + n // 10 * 14},{86 + n % 10 * 14},{86 + n // 10 * 14}"
            for n in range(count)
        ]
    (data / "colonies.csv").write_text("\n".join(lines))
    report = specks.report(data, "plate", tmp_path / "out", dilution=1000, volume_ul=100)
    assert (report.results[0].rows[0].value, report.results[0].specimen.fields[0].setup.field_of_view) == (
        950_000,
        "round",
    )
