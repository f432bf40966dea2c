import numpy as np
import pytest
from fakes import sample
from hypothesis import given
from hypothesis import strategies as st

from specks.core.objects import Objects
from specks.metrics.calibration import Calibration, fit_calibration
from specks.metrics.matching import match
from specks.metrics.thresholds import choose_thresholds


def row(count, y=0):
    return np.array([[20 * i, y, 20 * i + 10, y + 10] for i in range(count)]).reshape(-1, 4)


def field(hits, false, label=0):
    found = Objects.of(
        np.vstack([row(len(hits)), row(len(false), 50)]), [label] * (len(hits) + len(false)), hits + false
    )
    return sample(row(len(hits)), [label] * len(hits)), found


def thresholds(*fields, classes=1):
    return choose_thresholds(match(*zip(*fields, strict=True), classes))


def test_each_class_gets_its_own_threshold_and_a_rare_one_the_pooled():
    first, second, rare = thresholds(
        field([0.9] * 30, [0.7] * 30), field([0.4] * 20, [0.3] * 5, 1), field([0.95] * 19, [], 2), classes=3
    )
    assert 0.7 < first.score <= 0.9 and 0.3 < second.score <= 0.4
    assert [t.pooled for t in (first, second, rare)] == [False, False, True]
    assert rare.validation_objects == 19


def test_false_alarms_on_empty_fields_raise_the_threshold():
    hits = [0.9] * 20 + [0.6] * 6
    (among_objects,) = thresholds(field(hits, [0.65] * 4), field([], []))
    (on_empty,) = thresholds(field(hits, []), field([], [0.65] * 4))
    assert among_objects.score <= 0.6 and (among_objects.false_per_field, among_objects.false_per_empty_field) == (2, 0)
    assert on_empty.score > 0.65 and on_empty.false_per_field == 0


def test_with_no_empty_field_its_false_alarms_are_unknown():
    assert thresholds(field([0.9], []))[0].false_per_empty_field is None


def test_calibration_recovers_the_true_chances():
    rng = np.random.default_rng(0)
    raw = rng.uniform(0.05, 0.8, 3000)
    truth = Calibration(2.5, 1.5)
    right = rng.random(3000) < truth(raw)
    labelled, found = field(raw[right].tolist(), raw[~right].tolist())
    assert np.abs(fit_calibration(match([labelled], [found], 1))(raw) - truth(raw)).max() < 0.04


@given(st.floats(0.5, 6), st.floats(-5, 5), st.floats(0.001, 0.999))
def test_calibration_can_be_undone(slope, offset, score):
    calibration = Calibration(slope, offset)
    assert calibration(np.array(calibration.raw(score))) == pytest.approx(score, abs=1e-6)
