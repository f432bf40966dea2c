from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fakes import sample
from hypothesis import given
from hypothesis import strategies as st

from specks.core import geometry
from specks.core.objects import Objects
from specks.metrics.agreement import agreement
from specks.metrics.bootstrap import paired_p
from specks.metrics.boxes import BoxMetrics
from specks.metrics.calibration import calibration_error, reliability
from specks.metrics.confusion import confusion_matrix, worst
from specks.metrics.masks import MaskMetrics, match_masks
from specks.metrics.matching import as_dots, holding, is_dot, neighbours
from specks.metrics.paired import differences


def boxes(places, side=10):
    return [[20 * place, 0, 20 * place + side, side] for place in places]


def metrics(pairs, classes=1, groups=None, ranked=True):
    samples = [replace(one, path=Path(f"{n}.png"), group=groups and groups[n]) for n, (one, _) in enumerate(pairs)]
    return BoxMetrics(
        samples, tuple("abc"[:classes]), [f for _, f in pairs], np.full((len(pairs), classes), 0.5), ranked
    )


def finds(hits, of=10):
    return sample(boxes(range(of))), Objects.of(boxes(range(hits)), None, np.linspace(0.9, 0.6, hits))


def test_each_label_and_detection_has_one_cell_of_the_confusion_matrix():
    labels = sample(boxes(range(4)), [0, 0, 1, 1], ignore=np.array([[200, 0, 220, 20.0]]))
    found = Objects.of(boxes([0, 1, 2, 6, 10, 7]), [0, 1, 1, 0, 0, 1], [0.9, 0.8, 0.3, 0.7, 0.9, 0.6])
    cases = metrics([(labels, found)], 2).cases
    assert confusion_matrix(cases, 2).tolist() == [[1, 1, 0], [0, 0, 2], [1, 1, 0]]
    scores = {kind: [case.score for case in listed] for kind, listed in worst(cases, 5).items()}
    assert scores == {"misses": [0, 0.3], "false_alarms": [0.7, 0.6], "wrong_class": [0.8]}


@given(st.integers(0, 10_000))
def test_the_confusion_matrix_adds_up_to_the_scores(seed):
    rng = np.random.default_rng(seed)

    def objects():
        return Objects.of(boxes(rng.uniform(0, 2, 8)), rng.integers(3, size=8), rng.random(8))

    result = metrics(
        [(replace(sample(points=np.array([[30, 5.0]])), objects=objects()), objects()) for _ in range(3)], 3
    )
    matrix = confusion_matrix(result.cases, 3)
    for index, scores in enumerate(result.scores[:-1]):
        assert (matrix[index].sum(), matrix[:, index].sum()) == (scores.objects, scores.found)
        assert matrix[index, index] == round((scores.recall or 0) * scores.objects)


def test_images_of_one_patient_give_no_more_certainty_than_one_of_them():
    patients = [finds(hits) for hits in (2, 4, 5, 7, 9, 10)]
    once = metrics(patients).intervals[-1]["recall"]
    grouped = metrics(patients * 5, groups=list("uvwxyz") * 5).intervals[-1]["recall"]
    ungrouped = metrics(patients * 5).intervals[-1]["recall"]
    assert grouped == pytest.approx(once) and np.ptp(ungrouped) < 0.6 * np.ptp(once)


def test_one_specimen_has_no_intervals():
    assert set(metrics([finds(3), finds(8)], groups=["a", "a"]).intervals[-1].values()) == {None}


def test_the_interval_of_a_mean_is_the_textbook_one():
    hits = np.random.default_rng(0).binomial(10, 0.7, 80)
    reach = 1.96 * hits.std() / 80**0.5
    low, high = metrics([finds(count) for count in hits], ranked=False).intervals[-1]["count_bias"]
    assert (low, high) == pytest.approx((hits.mean() - 10 - reach, hits.mean() - 10 + reach), abs=0.15 * reach)


def test_a_small_steady_gain_shows_in_pairs_though_the_intervals_overlap():
    hits = [1, 8, 3, 6, 2, 9, 4, 7, 5, 1]
    better, worse = metrics([finds(count + 1) for count in hits]), metrics([finds(count) for count in hits])
    found = differences(better, worse)[-1]
    assert better.intervals[-1]["recall"][0] < worse.intervals[-1]["recall"][1]
    assert found["recall"].interval == pytest.approx((0.1, 0.1)) and found["recall"].difference == pytest.approx(0.1)
    assert max(found[name].p for name in ("recall", "ap50", "cpm")) < 0.01
    assert {(one.difference, one.p) for one in differences(worse, worse)[-1].values()} == {(0, 1)}


def test_two_patients_cannot_give_a_small_p_however_many_images_they_have():
    groups = ["a", "b"] * 10
    better, worse = (metrics([finds(hits)] * 20, groups=groups, ranked=False) for hits in (9, 2))
    assert differences(better, worse)[-1]["recall"].p == pytest.approx(0.5, abs=0.05)


def test_the_paired_test_errs_one_time_in_twenty():
    noise = np.random.default_rng(0).normal(size=(25, 2000))
    assert np.mean(np.array(paired_p(noise, range(25))) < 0.05) == pytest.approx(0.05, abs=0.015)


def test_outlines_have_a_dice_and_boxes_a_size_bias():
    def square(side):
        return Objects.of(boxes([0], side), outlines=[[np.array([(0, 0), (side, 0), (side, side), (0, side)], float)]])

    figures = metrics([(replace(sample(), objects=square(10)), square(12))]).figures
    assert (figures["mean_dice"][-1], figures["size_bias"][-1]) == pytest.approx((200 / 244, 2 / 11))


def test_limits_of_agreement_by_image_and_by_specimen():
    result = metrics([finds(hits) for hits in (10, 8, 9, 5)], groups=["a", "a", "b", "b"])
    by_image, by_specimen = result.agreements()[-1], result.agreements(by_group=True)[-1]
    assert by_image.bias == -2 and by_image.limits == pytest.approx((-6.234, 2.234), abs=1e-3)
    assert by_specimen.bias == -4 and by_specimen.limits == pytest.approx((-9.544, 1.544), abs=1e-3)
    assert agreement(np.array([3])).limits is None


def test_calibration_error_is_not_diluted_by_scores_near_zero():
    scores = [0.95] * 5 + [0.25] * 5 + [0.95] * 5 + [0.25] * 15 + [0.002] * 1000
    bins = reliability(metrics([(sample(boxes(range(10))), Objects.of(boxes(range(1030)), None, scores))]).matches)
    assert [(part.detections, part.right) for part in bins] == [(20, 0.25), (10, 0.5)]
    assert calibration_error(bins) == pytest.approx(10 * 0.45 / 30) and calibration_error([]) is None


@given(st.integers(0, 1000))
def test_the_spatial_index_finds_what_a_full_table_finds(seed):
    rng = np.random.default_rng(seed)
    a, b = (np.sort(rng.integers(0, 12, (rng.integers(8), 2, 2)), 1).reshape(-1, 4).astype(float) for _ in range(2))
    table, points = np.zeros((len(a), len(b))), b[:, :2]
    for row, (columns, ious) in neighbours(a, b).items():
        table[row, columns] = ious
    extended = ~is_dot(a)[:, None] & ~is_dot(b)
    assert np.array_equal(table[extended], geometry.ious(a, b)[extended])
    assert np.array_equal(holding(a, points), np.nonzero(geometry.contains(a, points)))


def test_one_right_detection_does_not_make_precision_certain():
    intervals = metrics([finds(1), finds(0), finds(0)]).intervals[-1]
    assert intervals["precision"] == pytest.approx((0.207, 1), abs=1e-3)
    assert intervals["mean_iou"] is None and intervals["false_per_image"] is None


def test_intervals_of_a_high_recall_cover_it_in_small_sets():
    draws = np.random.default_rng(0).binomial(4, 0.93, (40, 4))
    ends = [metrics([finds(hits, 4) for hits in row], ranked=False).intervals[-1]["recall"] for row in draws]
    assert np.mean([low <= 0.93 <= high for low, high in ends]) >= 0.9


def test_each_box_takes_the_nearest_free_dot_inside_its_ellipse():
    dots = as_dots(sample([[4, 4, 6, 6], [7, 4, 9, 6], [29, 0, 30, 1], [60, 0, 62, 2]]))
    result = metrics([(dots, Objects.of([[2, 0, 12, 10], [0, 0, 10, 10], [20, 0, 30, 10]], None, [0.9, 0.8, 0.7]))])
    assert [case.pair for case in result.cases] == [(1, 0), (0, 1), (-1, 2), (2, -1), (3, -1)]
    assert (result.scores[-1].ap, result.scores[-1].mean_iou) == (None, None) and result.scores[-1].ap50 > 0.5
    assert (result.figures["relative_count_error"][-1], result.figures["cpm"][-1]) == (0.25, 0.5)


def test_ap_ranks_a_box_under_every_class_and_counts_take_the_likeliest():
    found = Objects.of(boxes(range(2)), [0, 0], [0.9, 0.9], probabilities=[[0.9, 0.1], [0.6, 0.4]])
    result = metrics([(sample(boxes(range(3)), [0, 1, 0]), found)], 2)
    assert (result.scores[1].ap50, result.scores[1].found, result.scores[0].found) == (1, 0, 2)
    assert result.figures["any_class_recall"] == pytest.approx([1 / 2, 1, 2 / 3])
    assert result.figures["named_right"] == pytest.approx([1, 0, 1 / 2])


def test_masks_are_matched_by_their_own_iou():
    def outlined(places, heights):
        rings = [np.add([(0, 0), (10, 0), (10, h), (0, h)], (20 * x, 0)) for x, h in zip(places, heights, strict=True)]
        return Objects.of(boxes(places), outlines=[[ring] if ring.any(0)[1] else [] for ring in rings])

    labels = replace(sample(), objects=outlined(range(5), [10, 10, 10, 10, 0]))
    result = MaskMetrics([labels], [match_masks(labels, outlined([0, 0, 1, 2, 3, 4], [9, 8, 7, 6, 4, 10]))])
    assert result.details() == {"objects": 4, "hits": 3, "false_positives": 2, "misses": 1}
    assert [value[0] for value in result.figures.values()] == pytest.approx([3 / 6, 2.2 / 3, 0.3])
