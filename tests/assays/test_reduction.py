from dataclasses import replace

import numpy as np
import pytest
from slides import field, labelled, model, specimen

import specks
from specks import SpecksError
from specks.assays.methods import assess
from specks.assays.reduction import VerdictLimits, reduction_limits, reductions
from specks.assays.specimens import Counting


def reduction(pairs, counting=Counting(), factors=(50, 50), times=("before", "after")):
    specimens = [
        replace(specimen(field(count), factor=factor, coverage=1), subject=str(animal), timepoint=time)
        for animal, pair in enumerate(pairs)
        for time, count, factor in zip(times, pair, factors, strict=True)
    ]
    return reductions([assess("faecal", one, ["oocyst"], counting) for one in specimens])[0]


def test_the_verdict_rests_on_the_interval():
    many, few = reduction([(40, 0)] * 10), reduction([(4, 0)] * 5)
    assert (many.reduction, many.high, many.verdict, few.verdict) == (100, 100, "susceptible", "inconclusive")
    assert many.low == pytest.approx(100 * (2 - 0.05 ** (-1 / 400)))  # exact, for 0 of 400
    assert reduction([(40, 4), (60, 5), (20, 2)] * 4).verdict == "resistant"


def test_a_finer_method_after_treatment():
    one = reduction([(40, 40)] * 10, factors=(50, 5))
    assert one.low < one.reduction == pytest.approx(90) and 90 < one.high < 92


@pytest.mark.parametrize("pairs", [[(140, 0)], [(32, 0)] * 2, [(140, 0)] * 4, [(100, 50)] * 4])
def test_no_verdict_under_five_animals(pairs):
    one = reduction(pairs)
    assert (one.low, one.high, one.verdict, one.status) == (None, None, "inconclusive", "incomplete")
    assert one.reduction == 100 - 100 * pairs[0][1] / pairs[0][0] and "no verdict: that needs 5 animals" in one.text


@pytest.mark.parametrize(
    "times",
    [
        *(("pre-drench", "post-drench"), ("Predrench", "Postdrench"), ("before dosing", "14 d after")),
        *(("0", "14"), ("Day 0", "Day 10"), ("D0", "D14"), ("pre", "day 14")),
    ],
)
def test_time_points_as_people_write_them(times):
    assert reduction([(40, 4)] * 5, times=times).reduction == pytest.approx(90)
    assert reduction([(4, 40)] * 5, times=times[::-1]).reduction == pytest.approx(90)


@pytest.mark.parametrize("times", [("1", "2"), ("2024-05-01", "2024-05-15"), ("spring", "autumn"), ("0", "7", "14")])
def test_time_points_that_do_not_say_when_the_treatment_was(times):
    one = reduction([(40,) * len(times)] * 5, factors=(50,) * len(times), times=times)
    assert one.reduction is None and ", ".join(times) in one.text and "Write before and after" in one.text


def test_no_result_without_eggs_before():
    assert reduction([(0, 1), (0, 0)]).text == "no result: none was seen before treatment"
    with pytest.raises(SpecksError, match="threshold"):
        VerdictLimits(90, 95)


def test_false_alarms_alone_do_not_make_a_flock_resistant():
    pairs = [(40, 2)] * 15
    by_model = reduction(pairs, model(false_rates={"oocyst": 2}))
    assert (reduction(pairs).verdict, by_model.verdict, by_model.status) == ("resistant", "inconclusive", "unchecked")


def counted_with_false_alarms(random, true, rate, animals=10):
    """A flock of 20 eggs an animal. The model's false alarms are Poisson, in validation's 20 images too."""
    false = int(random.poisson(20 * rate))
    pairs = random.poisson([20 + rate, 20 * (1 - true / 100) + rate], (animals, 2)).tolist()
    return reduction(pairs, model(((98, 2), (false, 0)), false_rates={"oocyst": false / 20}))


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.5, 2, 5])
def test_false_alarms_are_taken_from_the_flock_and_not_from_each_animal(rate):
    random = np.random.default_rng(0)
    verdicts = {true: [counted_with_false_alarms(random, true, rate).verdict for _ in range(60)] for true in (100, 70)}
    assert verdicts[100].count("resistant") <= 3 and verdicts[70].count("resistant") >= 54


@pytest.mark.parametrize("true", [70, 90, 99, 100])
def test_clumped_counts_are_covered(true):
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        burdens, responses = random.gamma(0.7, 40 / 0.7, 15), random.gamma(1, 1, 15)
        counts = random.poisson([burdens, burdens * responses * (1 - true / 100)]).T
        low, high = reduction_limits(counts, np.full((15, 2), 50.0))
        covered.append(low <= true <= high)
    assert np.mean(covered) >= 0.88


def test_a_positive_share_beside_each_class_changes_neither_the_flock_nor_the_reduction(tmp_path):
    counts = {f"{time}/{at}/a.png": own for time, own in (("before", [20, 10]), ("after", [2, 5])) for at in range(5)}
    (tmp_path / "sheet.csv").write_text("timepoint,animal\n" + "".join(f"{n[:-6].replace('/', ',')}\n" for n in counts))
    options = {"sheet": tmp_path / "sheet.csv", "factor": 50, "coverage": 1, "positive": "0=100"}
    report = specks.report(labelled(tmp_path / "in", counts, ("egg", "cyst")), "faecal", tmp_path / "out", **options)
    assert [(one.class_name, one.mean) for one in report.flocks[:2]] == [("egg", 1000), ("cyst", 500)]
    assert [one.reduction for one in report.reductions] == pytest.approx([90, 50])
