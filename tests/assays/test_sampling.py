import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slides import grid

from specks.assays import intervals
from specks.assays.reduction import checked_reduction_limits
from specks.core import geometry
from specks.core.objects import Objects
from specks.sampling import design
from specks.sampling.design import AREAS, POSSIBLE, UNLIKELY
from specks.sampling.estimate import Estimate, from_sample, widened

NONE = np.zeros(0, int)


def checked(random, strata, holds, questions):
    """Estimate the total of `holds` from the first questions about it."""
    lots, asked = random.random(len(strata)), np.zeros(len(strata), bool)
    asked[design.question_order(strata, lots, np.where(strata >= 0, 0.8, 0.1), NONE)[:questions]] = True
    parts = []
    for stratum in np.unique(strata):
        own = strata == stratum
        sample = design.random_sample(lots[own], asked[own], asked[own])
        parts.append(from_sample(holds[own] * asked[own], asked[own], sample, stratum == AREAS))
    return Estimate.total(parts)


def population(random, real, missed, clumping=1e6):
    """600 candidates of the class, 200 of another and 300 faint ones, in 60 areas."""
    sizes = [600, 200, 150, 150]
    misses = random.poisson(random.gamma(clumping, missed / clumping, 60))
    strata = np.repeat([0, 1, POSSIBLE, UNLIKELY, AREAS], [*sizes, 60])
    return strata, np.r_[random.random(1100) < np.repeat(real, sizes), misses].astype(float)


@pytest.mark.parametrize(
    ("real", "missed", "clumping"),
    [
        pytest.param((0.9, 0.05, 0.4, 0.1), 0.2, 1e6, id="fair"),
        pytest.param((0.2, 0.7, 0.5, 0.5), 0.2, 1e6, id="confused"),
        pytest.param((0.9, 0, 0.9, 0.5), 12, 1e6, id="misses half"),
        pytest.param((0.9, 0, 0.9, 0.5), 12, 1, id="misses half in clumps"),
        pytest.param((0.1, 0, 0, 0), 0, 1e6, id="mostly false"),
    ],
)
def test_the_interval_holds_and_is_no_wider_than_the_errors_need(real, missed, clumping):
    random, trials = np.random.default_rng(0), []
    for _ in range(300):
        strata, holds = population(random, real, missed, clumping)
        estimate = checked(random, strata, holds, 100)
        trials.append(np.subtract([estimate.value, *estimate.limits()], holds.sum()))
    errors, lows, highs = np.transpose(trials)
    assert 0.92 <= np.mean((lows <= 0) & (highs >= 0)) <= 0.995
    assert abs(errors.mean()) < 0.2 * errors.std() and np.median(highs - lows) < 1.5 * 3.92 * errors.std()


def slide(random, mean, questions):
    """Check a slide of 20 areas with `mean` eggs on average. The model counts 80%, misses 5%, and invents five."""
    counted, faint, false = random.poisson([0.8 * mean, 0.15 * mean, 5])
    strata = np.repeat([0, 0, POSSIBLE, POSSIBLE, AREAS], [counted, false, faint, 20, 20])
    holds = np.r_[np.repeat([1.0, 0, 1, 0], [counted, false, faint, 20]), random.poisson(0.05 * mean / 20, 20)]
    return checked(random, strata, holds, questions)


@pytest.mark.parametrize("mean", [5, 60, 600])
def test_a_values_interval_covers_the_check_and_the_chance_in_sampling(mean):
    random = np.random.default_rng(0)
    counts = [slide(random, mean, 40) for _ in range(300)]
    lows, highs = np.transpose([widened(one.value, one.limits(), intervals.poisson(one.value)) for one in counts])
    assert np.mean((lows <= mean) & (mean <= highs)) >= 0.92
    assert np.median(highs - lows) < 2 * 3.92 * np.std([one.value for one in counts])


@pytest.mark.slow
@pytest.mark.parametrize("true", [70, 95])
def test_the_reduction_of_checked_counts_is_covered(true):
    random, trials = np.random.default_rng(0), []
    for _ in range(120):
        burdens = random.gamma(0.7, 100 / 0.7, 8)
        counts = [[slide(random, mean, 40) for mean in (one, one * (1 - true / 100))] for one in burdens]
        before, after = np.sum([[one.value for one in pair] for pair in counts], 0)
        trials.append((100 * (1 - after / before), *checked_reduction_limits(counts, np.full((8, 2), 50.0))))
    values, lows, highs = np.transpose(trials)
    assert np.mean((lows <= true) & (true <= highs)) >= 0.88 and np.median(highs - lows) < 2 * 3.29 * values.std()


def test_it_narrows_with_answers_and_ends_exact():
    strata, holds = population(np.random.default_rng(0), (0.9, 0.05, 0.4, 0.1), 0.5)
    limits = [checked(np.random.default_rng(1), strata, holds, n).limits() for n in (3, 30, 100, 300, 900, 1160)]
    widths = [high - low for low, high in limits]
    assert widths == sorted(widths, reverse=True) and limits[-1] == (holds.sum(), holds.sum())


def test_the_allowance_for_what_was_never_seen_does_not_grow_with_the_flock():
    quarter = np.arange(40) < 10
    one = from_sample(np.zeros(40), quarter, quarter, is_area=True)
    assert one.limits() == (0, pytest.approx(1.96**2 * 3, rel=0.05))
    assert Estimate.total([one] * 20).limits() == pytest.approx(one.limits(), rel=0.05)


def test_what_a_person_chose_or_skipped_to_is_no_sample():
    lots, edited = np.arange(10.0), np.isin(np.arange(10), [0, 2, 4, 7])
    answered = np.isin(np.arange(10), [1, 3, 6, 9])
    assert not design.random_sample(lots, np.zeros(10, bool), edited).any()
    assert np.flatnonzero(design.random_sample(lots, answered, answered | edited)).tolist() == [0, 1, 2, 3]


def test_a_small_class_and_the_likeliest_of_an_absent_one_are_shown_whole():
    strata = np.repeat([0, 1, UNLIKELY, AREAS], [3000, 14, 500, 300])
    chosen = 3100 + design.likeliest(np.arange(100) // 50, np.linspace(0.03, 0.1, 100))
    lots = np.random.default_rng(0).random(len(strata))
    first = design.question_order(strata, lots, np.full(len(strata), 0.5), chosen)[:100]
    assert {*range(3000, 3014), *range(3146, 3150), *range(3196, 3200)} <= {*first} and 15 <= (
        strata[first] == AREAS
    ).sum() <= 20


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(0, 140))
def test_areas_tile_the_image(width, height, count):
    areas = design.areas_of((width, height), Objects.of(grid(count)))
    assert geometry.areas(areas).sum() == width * height and geometry.extents(areas).min() > 0
    assert geometry.extents(areas).max() <= 1024


def test_one_object_has_one_candidate():
    boxes = [[1, 1, 11, 11], [50, 50, 60, 60], [52, 50, 62, 60], [57, 50, 67, 60]]
    faint = design.worth_asking(Objects.of(boxes, scores=[0.3, 0.2, 0.1, 0.05]), Objects.of([0, 0, 10, 10]))
    assert faint.scores.tolist() == [0.2, 0.05]
