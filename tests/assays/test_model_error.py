"""What validation measured of a model reaches the interval and the status."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slides import field, model, specimen

from specks.assays import intervals
from specks.assays.methods import assess
from specks.assays.summaries import flocks
from specks.assays.uncertainty import Count
from specks.metrics.errors import ClassErrors

WEAK = model(((50, 50), (20, 0)), variation=(0.1, 0.5))


def counted(fields, counting):
    return assess("faecal", specimen(*fields, factor=1, coverage=1), ["oocyst"], counting)


def accepted(one):
    return one.with_sample(objects=replace(one.objects, confirmed=np.ones(len(one.objects), bool)))


def test_the_interval_narrows_to_the_exact_one_as_images_are_reviewed():
    rows = [counted([field(10, reviewed=at < done) for at in range(10)], WEAK).rows[0] for done in (0, 3, 6, 9, 10)]
    assert rows[0].low < 140 < 200 < rows[0].high and (np.diff([row.high - row.low for row in rows]) < 0).all()
    assert [row.status for row in rows] == ["doubtful"] * 4 + ["ok"] and {row.value for row in rows} == {100}
    assert (rows[-1].low, rows[-1].high) == intervals.poisson(100) and (rows[0].recall, rows[0].validated) == (0.5, 100)


@pytest.mark.parametrize(
    ("confusion", "flags"),
    [
        (((98, 2), (2, 0)), ()),
        (((0, 18), (0, 0)), ("weak-model",)),
        (((3, 0), (0, 0)), ("hardly-validated",)),
        (((0, 0), (0, 0)), ("hardly-validated",)),
        (None, ("not-validated",)),
    ],
)
def test_none_seen_is_ok_only_from_a_model_that_finds_the_class(confusion, flags):
    result = counted([field(0)] * 5, model(confusion))
    assert (result.rows[0].flags, result.status) == (flags, "doubtful" if flags else "ok")
    assert [note.flag for note in result.class_notes] == list(flags)
    assert (result.rows[0].high > 4.5) == bool(flags and confusion) and result.rows[0].expected_false == 0


def test_a_rare_class_does_not_make_a_common_one_doubtful():
    smear = model(((990, 1, 9), (17, 0, 1), (10, 0, 0)), ("red", "infected"))
    result = assess("count", specimen(*[field(100)] * 10), ["red", "infected"], smear)
    assert [row.status for row in result.rows] == ["ok", "ok", "doubtful", "doubtful"] and result.status == "doubtful"
    assert result.rows[-1].unit == "% of objects" and result.rows[-1].high > 1.8


def test_accepted_objects_are_never_false():
    noisy, fields = model(((98, 2), (30, 0)), false_rates={"oocyst": 1.5}), [field(2), *[field(0)] * 9]
    before, after = (counted(own, noisy).rows[0] for own in (fields, list(map(accepted, fields))))
    assert (before.flags, before.low, before.expected_false) == (("may-be-false",), 0, 2)
    assert (after.flags, after.expected_false) == ((), 0) and after.low == pytest.approx(0.242, rel=0.15)


def test_a_study_with_no_finding_says_what_may_have_been_missed():
    row = assess("lesion", specimen(field(0)), ["oocyst"], model(((80, 20), (5, 0)))).rows[0]
    assert row.text == "none seen, up to 2 missed"


def test_a_flocks_mean_carries_the_models_error():
    (flock,) = flocks([counted([field(40)], WEAK) for _ in range(20)])
    assert flock.interval[0] < 40 < 78 < flock.interval[1]


@given(st.lists(st.integers(0, 500), min_size=6, max_size=6), st.floats(0, 1), st.floats(0, 50))
def test_an_interval_is_finite_and_holds_the_exact_one(numbers, correlation, variation):
    hits, misses, false, reviewed, confirmed, unchecked = numbers
    errors = ClassErrors(10, hits + misses, hits + false, hits, hits + false, correlation, variation)
    count = Count(reviewed + confirmed + unchecked, reviewed, unchecked, unchecked / 5, unchecked, 9, 4, errors)
    (low, high), (least, most) = count.limits(), intervals.poisson(count.total)
    assert 0 <= low <= least and most <= high < np.inf
    low, high = count.share_limits(replace(count, total=count.total + 1))
    assert 0 <= low <= count.total / (2 * count.total + 1) <= high <= 1


@pytest.mark.parametrize(("recall", "false", "mean"), [(0.5, 0.2, 60), (0.9, 2, 5), (0.95, 0.05, 400), (0.7, 0.5, 0)])
def test_simulated_models_are_covered(recall, false, mean):
    """Each trial validates a model on 20 images, and counts 10 more."""
    random, covered = np.random.default_rng(0), []
    for _ in range(150):
        hits, alarms = random.binomial(60, recall), random.poisson(20 * false)
        errors = ClassErrors(20, 60, hits + alarms, hits, hits + alarms, 0, 0)
        found = random.poisson(recall * mean + 10 * false)
        low, high = Count(found, 0, found, 0, found, 10, 10, errors).limits()
        covered.append(low <= mean <= high)
    assert np.mean(covered) >= 0.92
