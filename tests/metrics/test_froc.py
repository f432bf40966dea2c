import math

import numpy as np
import pytest
from fakes import sample
from hypothesis import given
from hypothesis import strategies as st

from specks.core import geometry
from specks.core.objects import Objects
from specks.metrics.froc import RATES, frocs


def scans(seed, decimals):
    rng = np.random.default_rng(seed)
    samples, found = [], []
    for image in range(rng.integers(2, 12)):
        places = rng.uniform(0, 200, (rng.integers(image == 0, 5), 2))
        lesions = geometry.squares(places, rng.uniform(8, 40, (len(places), 1)))
        samples.append(sample(lesions, rng.integers(2, size=len(places)), ignore=np.array([[0, 0, 50, 50.0]])))
        marks = np.vstack([places.repeat(3, 0) + rng.normal(0, 6, (3 * len(places), 2)), rng.uniform(0, 200, (8, 2))])
        scores = rng.random(len(marks)).round(decimals)
        found.append(Objects.of(geometry.squares(marks, 10), rng.integers(2, size=len(marks)), scores))
    return samples, found


def plain_point(samples, found, threshold):
    """LUNA16's rules at one threshold, one mark and one lesion at a time."""
    hit = false = lesions = 0
    for one, objects in zip(samples, found, strict=True):
        marks = [
            ((x0 + x1) / 2, (y0 + y1) / 2, label)
            for (x0, y0, x1, y1), label, score in zip(objects.boxes, objects.classes, objects.scores, strict=True)
            if score >= threshold
        ]
        used = set()
        for (x0, y0, x1, y1), label in zip(one.objects.boxes, one.objects.classes, strict=True):
            on = [
                m for m in marks if m[2] == label and math.dist(m[:2], ((x0 + x1) / 2, (y0 + y1) / 2)) < (x1 - x0) / 2
            ]
            used.update(on)
            hit += bool(on)
            lesions += 1
        false += sum(mark not in used and not (0 <= mark[0] < 50 and 0 <= mark[1] < 50) for mark in marks)
    return false / len(samples), hit / lesions


def plain_sensitivity(points, rate):
    left = max(point for point in points if point[0] <= rate)
    right = min((point for point in points if point[0] > rate), default=None)
    return left[1] if right is None else left[1] + (right[1] - left[1]) * (rate - left[0]) / (right[0] - left[0])


@given(st.integers(0, 10_000), st.sampled_from([1, 2]))
def test_froc_and_cpm_equal_a_plain_second_implementation(seed, decimals):
    samples, found = scans(seed, decimals)
    points = {plain_point(samples, found, score) for score in {2, *np.concatenate([f.scores for f in found])}}
    froc = frocs(samples, found, 2)[-1]
    np.testing.assert_allclose(np.column_stack(froc.curve()), sorted(points))
    expected = [plain_sensitivity(points, rate) for rate in (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)]
    assert froc.sensitivities() == pytest.approx(expected) and froc.cpm() == pytest.approx(sum(expected) / 7)


def test_a_worked_example():
    """Eight scans with a lesion each. Four are marked before any false alarm, and two after the eighth."""
    lesion, elsewhere = [0, 0, 20, 20], [100, 100, 120, 120]
    best = [0.9, 0.9, 0.9, 0.9, 0.3, 0.3, None, None]
    found = [Objects.of([elsewhere, *[lesion] * 2 * bool(s)], None, [0.5, *[s, 0.1] * bool(s)]) for s in best]
    (froc, _) = frocs([sample([lesion])] * 8, found, 1)
    assert froc.sensitivities().tolist() == [0.5] * 3 + [0.75] * 4


def test_a_mark_on_the_rim_misses():
    marks = [Objects.of(geometry.squares(np.array([[10 + reach, 10.0]]), 4)) for reach in (9.99, 10)]
    assert [frocs([sample([[0, 0, 20, 20]])], [found], 1)[0].cpm() for found in marks] == [1, 0]


def test_a_weight_of_two_is_the_scan_twice():
    samples, found = scans(3, 5)
    weights = np.array([2.0, 0] + [1] * (len(samples) - 2))
    twice = frocs(samples[:1] * 2 + samples[2:], found[:1] * 2 + found[2:], 2)[-1]
    np.testing.assert_allclose(frocs(samples, found, 2)[-1].sensitivities(weights), twice.sensitivities())


def test_with_no_lesion_there_is_no_cpm_and_with_no_mark_it_is_zero():
    assert math.isnan(frocs([sample()], [Objects.of([[0, 0, 9, 9]])], 1)[0].cpm())
    assert frocs([sample([[0, 0, 9, 9]])], [Objects.of()], 1)[0].sensitivities().tolist() == [0] * len(RATES)
