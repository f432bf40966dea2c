import numpy as np
import pytest
from fakes import sample
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from specks.core.objects import Objects
from specks.metrics.matching import match
from specks.metrics.precision import average_precision
from specks.metrics.scores import score

CLASSES = 3


def scene(seed, images=5):
    rng = np.random.default_rng(seed)

    def boxes(count):
        corner = rng.uniform(0, 200, (count, 2))
        return np.hstack(
            [corner, corner + np.exp(rng.uniform(2.3, 5.2, (count, 1))) * rng.uniform(0.8, 1.2, (count, 2))]
        )

    samples, found = [], []
    for image in range(images):
        true = boxes(rng.integers(image == 0, 15))
        classes = rng.integers(CLASSES, size=len(true))
        samples.append(sample(true, classes, ignore=boxes(rng.integers(2)) + 150))
        picks = rng.integers(max(len(true), 1), size=2 * len(true))
        near = true[picks] + rng.normal(0, 0.06, (len(picks), 4)) * (true[picks, 2:3] - true[picks, :1])
        guesses = np.vstack([near, boxes(6) + 100])
        labels = np.concatenate([classes[picks], rng.integers(CLASSES, size=6)])
        found.append(Objects.of(guesses, labels, rng.random(len(guesses)).round(2)))
    return samples, found


def pycocotools_stats(samples, found):
    def entry(image, box, label, **more):
        x, y, width, height = *box[:2], *(box[2:] - box[:2])
        return {
            "image_id": image,
            "category_id": int(label),
            "bbox": [x, y, width, height],
            "area": width * height,
            **more,
        }

    labels = []
    for image, one in enumerate(samples):
        labels += [entry(image, b, c, iscrowd=0) for b, c in zip(one.objects.boxes, one.objects.classes, strict=True)]
        labels += [entry(image, box, label, iscrowd=1) for box in one.ignore for label in range(CLASSES)]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(samples))],
        "categories": [{"id": label} for label in range(CLASSES)],
        "annotations": [label | {"id": number} for number, label in enumerate(labels, 1)],
    }
    truth.createIndex()
    rows = [entry(i, f.boxes[n], f.classes[n], score=f.scores[n]) for i, f in enumerate(found) for n in range(len(f))]
    evaluation = COCOeval(truth, truth.loadRes(rows), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return [None if value < 0 else pytest.approx(value, abs=1e-9) for value in evaluation.stats[:6]]


@given(st.integers(0, 10_000))
def test_ap_equals_pycocotools(seed):
    samples, found = scene(seed)
    s, _ = score(match(samples, found, CLASSES), np.zeros(CLASSES))
    assert [s.ap, s.ap50, s.ap75, s.ap_small, s.ap_medium, s.ap_large] == pycocotools_stats(samples, found)


def test_two_thousand_objects_in_an_image_are_all_scored():
    corners = np.mgrid[:50, :40].reshape(2, -1).T * 20
    boxes = np.hstack([corners, corners + 10])
    overall, _ = score(match([sample(boxes)], [Objects.of(boxes)], 1), np.array([0.5]))
    assert (overall.found, overall.ap, overall.recall) == (2000, 1, 1)


def test_detections_on_points_and_ignore_regions_count_neither_way():
    labelled = sample([[0, 0, 10, 10]], ignore=np.array([[100, 100, 200, 200.0]]), points=np.array([[305, 305.0]]))
    found = Objects.of([[0, 0, 10, 10], [110, 110, 120, 120], [300, 300, 310, 310], [500, 500, 510, 510]])
    overall, _ = score(match([labelled], [found], 1), np.array([0.5]))
    assert (overall.found, overall.precision, overall.recall, overall.count_error) == (2, 0.5, 1, 1)


def test_a_set_of_negatives_has_false_alarms_but_no_ap():
    overall, _ = score(match([sample(), sample()], [Objects.of([[0, 0, 9, 9]]), Objects.of()], 1), np.array([0.5]))
    assert (overall.ap, overall.recall, overall.false_per_empty_image) == (None, None, 0.5)


def test_a_weight_of_two_is_the_image_twice():
    samples, found = scene(1)
    found = [Objects.of(f.boxes, f.classes, np.random.default_rng(i).random(len(f))) for i, f in enumerate(found)]
    weighted = average_precision(match(samples, found, CLASSES), weights=np.array([2, 0, 1, 1, 1.0]))
    repeated = average_precision(match(samples[:1] * 2 + samples[2:], found[:1] * 2 + found[2:], CLASSES))
    np.testing.assert_allclose(weighted, repeated)
