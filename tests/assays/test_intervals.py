import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from slides import field, specimen

from specks.assays import intervals
from specks.assays.methods import assess

TRIALS = 1500


@pytest.mark.parametrize(
    ("count", "low", "high"),
    [
        (0, 0, 3.689),
        (1, 0.025, 5.572),
        (4, 1.090, 10.242),
        (10, 4.795, 18.390),
        (27, 17.793, 39.284),
        (100, 81.364, 121.627),
    ],
)
def test_garwood_table(count, low, high):
    assert intervals.poisson(count) == pytest.approx((low, high), abs=5e-4)


@given(st.integers(1, 500), st.floats(0, 1))
def test_shares_agree_with_scipy(total, share):
    count = round(share * total)
    assert intervals.binomial(count, total) == pytest.approx(stats.binomtest(count, total).proportion_ci(), abs=1e-8)


@given(st.lists(st.integers(0, 300), min_size=1, max_size=8))
def test_equal_weights_give_garwood(counts):
    expected = [7 * end for end in intervals.poisson(sum(counts))]
    assert intervals.weighted_poisson(np.array(counts), np.full(len(counts), 7.0)) == pytest.approx(expected)


def test_exact_coverage_never_falls_under_95():
    counts = np.arange(400)
    ends = np.array([intervals.poisson(count) for count in counts])
    for mean in np.geomspace(0.01, 250, 200):
        assert stats.poisson.pmf(counts, mean) @ ((ends[:, 0] <= mean) & (mean <= ends[:, 1])) >= 0.95
    ends = np.array([intervals.binomial(count, 200) for count in counts[:201]])
    for share in np.linspace(0.001, 0.999, 200):
        assert stats.binom.pmf(counts[:201], 200, share) @ ((ends[:, 0] <= share) & (share <= ends[:, 1])) >= 0.95


def scattered(random, density, side=40):
    """One square millimetre, cut from a slide on which cells lie at random and take no heed of the frame."""
    centres = random.uniform(-side / 2, 1000 + side / 2, (random.poisson(density * (1 + side / 1000) ** 2), 2))
    return field(np.hstack([centres - side / 2, centres + side / 2]).clip(0, 1000), pixel_size=1)


@pytest.mark.parametrize(
    ("assay", "quantities", "density", "truth"),
    [
        ("faecal", {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5}, 0.4, 4000),
        ("faecal", {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5}, 9, 90_000),
        ("urine", {"depth_mm": 0.1, "concentration": 10}, 60, 60),
    ],
)
def test_simulated_slides_are_covered(assay, quantities, density, truth):
    random = np.random.default_rng(0)
    rows = [
        assess(assay, specimen(*(scattered(random, density) for _ in range(3)), **quantities), ["cell"]).rows[0]
        for _ in range(TRIALS)
    ]
    assert np.mean([row.low <= truth <= row.high for row in rows]) >= 0.94
    assert np.mean([row.value for row in rows]) == pytest.approx(truth, rel=0.05 if density < 1 else 0.015)


def test_simulated_smears_are_covered():
    random, boxes = np.random.default_rng(0), np.tile([50, 50, 60, 60], (200, 1))
    smears = (specimen(field(boxes, random.random(200) > 0.08)) for _ in range(TRIALS))
    rows = [assess("semen", smear, ["normal", "abnormal"]).rows[0] for smear in smears]
    assert np.mean([row.low <= 8 <= row.high for row in rows]) >= 0.94


def test_simulated_flocks_are_covered():
    random, means, weights = np.random.default_rng(0), np.array([0.2, 3, 40, 1]), np.array([50, 100, 5, 2000]) / 4
    ends = np.array([intervals.weighted_poisson(random.poisson(means), weights) for _ in range(TRIALS)])
    assert np.mean((ends[:, 0] <= means @ weights) & (means @ weights <= ends[:, 1])) >= 0.94
