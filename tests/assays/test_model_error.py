"""What is said of a model's count before anybody has checked it."""

import numpy as np
import pytest
from slides import field, model, specimen

from specks.assays import intervals
from specks.assays.methods import assess
from specks.assays.summaries import flocks
from specks.sampling.estimate import FEW, held_out_margin


def counted(fields, counting):
    return assess("faecal", specimen(*fields, factor=1, coverage=1), ["oocyst"], counting)


@pytest.mark.parametrize("confusion", [((98, 2), (2, 0)), ((0, 18), (0, 0)), None])
@pytest.mark.parametrize(("count", "text"), [(0, "none seen"), (7, "7 per gram")])
def test_without_held_out_specimens_there_is_no_interval(confusion, count, text):
    result = counted([field(count)], model(confusion))
    (row,) = result.rows
    assert (result.status, result.flags, row.text, row.found) == ("unchecked", ("not-checked",), text, count)
    assert (row.low, row.high, row.count_low, row.count_high) == (None,) * 4
    assert flocks([result] * 3)[0].interval is None


def test_the_interval_narrows_to_the_exact_one_as_images_are_reviewed():
    fields = [[field(10, reviewed=at < done) for at in range(10)] for done in (0, 3, 6, 9, 10)]
    rows = [counted(own, model(margin=0.5)).rows[0] for own in fields]
    assert (rows[0].count_low, rows[0].count_high) == (47, 153) and rows[0].low < 47 and rows[0].high > 153
    assert (np.diff([row.high - row.low for row in rows]) < 0).all() and {row.value for row in rows} == {100}
    assert [row.status for row in rows] == ["unchecked"] * 4 + ["ok"] and (rows[0].recall, rows[0].validated) == (
        0.98,
        100,
    )
    assert (rows[-1].count_low, rows[-1].count_high) == (100, 100)
    assert (rows[-1].low, rows[-1].high) == pytest.approx(intervals.poisson(100))


def test_a_flocks_mean_keeps_the_error_that_its_animals_share():
    (flock,) = flocks([counted([field(40)], model(margin=0.5)) for _ in range(20)])
    assert flock.interval == pytest.approx((17.5, 62.5), abs=0.5)


@pytest.mark.parametrize("density", [1, 10])
def test_simulated_specimens_are_covered_however_dense(density):
    """A model's recall differs between specimens, and debris comes with the images. Nine specimens are held out."""
    random, covered, widths = np.random.default_rng(0), [], []
    for _ in range(400):
        labelled = random.poisson([50] * 9 + [50 * density])
        hits = random.binomial(labelled, random.beta(16, 4, 10))
        found = hits + random.poisson(5, 10)
        margin = held_out_margin(np.c_[labelled, found, hits][:9, None]) * (found[9] + FEW)
        covered.append(abs(found[9] - labelled[9]) <= margin)
        widths.append(2 * margin / labelled[9])
    assert 0.92 <= np.mean(covered) <= 0.995 and np.median(widths) < 1.3
