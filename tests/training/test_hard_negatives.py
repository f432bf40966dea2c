import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from specks.training.hard_negatives import SEARCH_EVERY, HardNegatives
from specks.training.images import TrainingImage
from specks.training.plan import Augment, Plan
from specks.training.sampler import Sampler

LABELLED, IGNORED, FALSE_ALARM = (60, 60), (200, 90), (330, 250)


def image():
    """Three spots: an object, an ignore region, and a red one that has no label."""
    pixels = np.zeros((400, 500, 3), np.uint8)
    for (x, y), channel in ((LABELLED, 1), (IGNORED, 1), (FALSE_ALARM, 0)):
        pixels[y - 5 : y + 5, x - 5 : x + 5, channel] = 255
    boxes = np.array([[x - 5, y - 5, x + 5, y + 5] for x, y in (LABELLED, IGNORED)], float)
    return TrainingImage(pixels, boxes[:1], np.array([0]), boxes[1:])


def every_spot(pixels):
    bright = np.pad(pixels.max(2) > 0, ((1, 0), (1, 0)))
    y, x = np.nonzero(bright[1:, 1:] & ~bright[:-1, 1:] & ~bright[1:, :-1])
    return np.column_stack([x, y, x + 10, y + 10]).astype(float), np.full((len(x), 1), 0.9)


def plan(**fields):
    return Plan(arch="lite", network={}, scale=1, crop=128, batch=8, augment=Augment(zoom=0, camera=0), **fields)


@given(st.integers(0, 1000))
@example(308)
def test_only_false_alarms_become_hard_negatives_whichever_part_is_searched(number):
    hard_negatives = HardNegatives([image()], batch_pixels=50_000)
    hard_negatives.search(every_spot, number * SEARCH_EVERY, 0.5)
    assert hard_negatives.table[hard_negatives.table[..., 2] > 0].tolist() == [[*FALSE_ALARM, 0.9]]


def test_crops_show_a_hard_negative_until_the_network_stops_finding_it():
    sampler = Sampler([image()], plan(on_decoys=1, on_objects=1), seed=0)

    def red_crops():
        return int((sampler.batch(0)[0][..., 0].amax((1, 2)) > 128).sum())

    assert red_crops() == 0
    sampler.hard_negatives.search(every_spot, 0, 0.5)
    assert red_crops() == 8
    sampler.hard_negatives.search(lambda _: (np.zeros((0, 4)), np.zeros((0, 1))), 0, 0.5)
    assert red_crops() == 0


def test_a_wide_step_has_as_many_pixels_in_fewer_crops():
    sampler = Sampler([image()], plan(wide_every=3), seed=0)
    assert [sampler.batch(number)[0].shape[:2] for number in range(4)] == [(8, 128), (8, 128), (2, 256), (8, 128)]


@given(st.sampled_from([0, 1]))
def test_beside_a_rare_class_only_what_is_taken_for_it_is_a_hard_negative(taken_for):
    crowded = TrainingImage(image().pixels, np.repeat(image().boxes, 61, 0), np.r_[[0] * 60, 1], image().ignore)
    hard_negatives = HardNegatives([crowded], batch_pixels=100_000)
    hard_negatives.search(lambda pixels: (every_spot(pixels)[0], np.eye(2)[[taken_for] * 3] * 0.9), 0, 0.5)
    assert (hard_negatives.table[..., 2] > 0).sum() == taken_for
