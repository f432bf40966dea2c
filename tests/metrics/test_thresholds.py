import numpy as np
import pytest
from fakes import sample
from hypothesis import given
from hypothesis import strategies as st

from specks.core.objects import Objects
from specks.metrics.calibration import Calibration, ClassCalibration, fit_calibration, fit_class_calibration
from specks.metrics.matching import match
from specks.metrics.thresholds import choose_thresholds


def row(count, y=0):
    return np.array([[20 * i, y, 20 * i + 10, y + 10] for i in range(count)]).reshape(-1, 4)


def field(hits, false, label=0):
    found = Objects.of(
        np.vstack([row(len(hits)), row(len(false), 50)]), [label] * (len(hits) + len(false)), hits + false
    )
    return sample(row(len(hits)), [label] * len(hits)), found


def thresholds(*fields, classes=1, specimens=()):
    samples, found = zip(*fields, strict=True)
    alike = [sample(one.objects.boxes) for one in samples], [one.with_columns(classes=None) for one in found]
    return choose_thresholds(match(samples, found, classes), match(*alike, 1), specimens)


def test_each_class_gets_its_own_threshold_and_a_rare_one_is_marked():
    first, second, rare = thresholds(
        field([0.9] * 30, [0.7] * 30), field([0.4] * 20, [0.3] * 5, 1), field([0.95] * 19, [], 2), classes=3
    )
    assert 0.7 < first.score <= 0.9 and 0.3 < second.score <= 0.4
    assert [t.pooled for t in (first, second, rare)] == [False, False, True]
    assert rare.validation_objects == 19


def test_a_common_class_has_no_say_in_the_threshold_of_a_rare_one():
    common, rare = thresholds(field([0.9] * 300, [0.7] * 300), field([0.4] * 3, [], 1), classes=2)
    assert common.score > 0.7 and rare.score <= 0.4


def test_one_rare_class_has_no_say_in_the_threshold_of_another():
    debris, faint = thresholds(field([0.9] * 15, [0.65] * 15), field([0.55] * 8, [], 1), classes=2)
    assert debris.score > 0.65 and faint.score <= 0.55


def test_false_alarms_in_one_specimen_do_not_make_up_for_misses_in_another():
    fields = field([0.9] * 100, [0.9] * 40 + [0.6] * 10), field([0.6] * 20, [])
    assert thresholds(*fields)[0].score > 0.6
    assert thresholds(*fields, specimens=[[0], [1]])[0].score == 0.5


def test_one_false_alarm_does_not_move_a_threshold_far():
    assert thresholds(field([0.9] * 5, [0.75]))[0].score == 0.5


def test_a_misnamed_object_is_no_reason_to_raise_a_threshold():
    labelled, found = field([0.6] * 60, [])
    labelled = sample(labelled.objects.boxes, [0, 1] * 30)
    swapped = found.with_columns(classes=[1, 0] * 30)
    assert all(one.score <= 0.6 for one in thresholds((labelled, swapped), classes=2))


def test_an_object_that_surely_exists_passes_any_threshold():
    assert thresholds(field([0.99] * 20, [0.9] * 200))[0].score <= 0.8


def test_class_calibration_recovers_the_temperature_and_no_mix_of_classes_changes_a_name():
    rng, priors = np.random.default_rng(0), np.array([0, -2.0])
    raw = rng.dirichlet([0.5, 0.5], 4000)
    classes = (rng.random(4000) < ClassCalibration.of(priors, 0.6)(raw)[:, 1]).astype(int)
    assert fit_class_calibration(raw, classes, priors).slope == pytest.approx(0.6, abs=0.06)
    one_sided = fit_class_calibration(raw, np.ones(4000, int), priors)
    assert (one_sided(raw).argmax(1) == ClassCalibration.of(priors)(raw).argmax(1)).all()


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
