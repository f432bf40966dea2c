from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from specks.core.dataset import Dataset, Sample
from specks.core.objects import Objects
from specks.labels.audit import Duplicate, quick_checks
from specks.labels.audit.checks import disagreement
from specks.labels.audit.variation import SIDE, dissimilarities

BOX = (40, 40, 60, 60)
SAME = Duplicate(0, 1, 1, 1, np.eye(2, 3))


def sample(name, boxes=(BOX,), classes=None, **more):
    return Sample(name, Path(name), 200, 100, Objects.of(boxes, classes), **more)


def found(*samples, classes=("egg",), duplicates=()):
    return [(note.kind, note.file) for note in quick_checks(Dataset(samples, classes), duplicates)]


def differs(a, b, pair=SAME):
    return disagreement(Dataset((a, b), ("egg", "cyst")), pair)


def test_a_sound_set_has_no_findings():
    assert found(sample("a", split="train", group="1"), sample("b", split="val", group="2")) == []
    assert found(sample("a", split="train"), sample("b", split="train"), duplicates=[SAME]) == []
    assert found() == []


def test_a_group_or_a_stack_in_two_splits_is_a_leak():
    assert found(sample("a", split="train", group="1"), sample("b", split="val", group="1")) == [("group-leak", "a")]
    assert found(sample("a", split="train"), sample("a", split="test", frame=1)) == [("group-leak", "a")]


def test_copies_in_two_splits_leak_only_if_both_are_used():
    a, b = sample("a", split="train"), sample("b", split="test")
    assert found(a, b, duplicates=[SAME]) == [("duplicate-leak", "a")]
    assert found(replace(a, group="a"), replace(b, group="a"), duplicates=[SAME]) == [("duplicate-leak", "a")]
    assert found(a, replace(b, labelled=False, objects=Objects.of()), duplicates=[SAME]) == []


def test_classes_that_a_split_lacks():
    samples = (sample("a", classes=[0], split="train"), sample("b", classes=[1], split="val"))
    messages = [note.message for note in quick_checks(Dataset(samples, ("egg", "cyst", "worm")))]
    assert [message.split(",")[0] for message in messages] == [
        "'cyst' does not occur in train",
        "'egg' does not occur in val",
        "'worm' is listed as a class",
    ]


def test_a_box_given_twice():
    assert found(sample("a", [BOX, BOX])) == [("repeated-box", "a")]


def test_how_copies_disagree():
    assert differs(sample("a", tag="benign"), sample("b", tag="malignant")) == "'benign' against 'malignant'"
    assert differs(sample("a", classes=[0]), sample("b", classes=[1])) == "'egg' against 'cyst'"
    assert differs(sample("a"), sample("b", [])) == "1 object has no match in the other image"
    assert differs(sample("a"), sample("b", [(42, 41, 61, 63)])) is None
    assert differs(sample("a", []), sample("b", [])) is None


@given(st.integers(-90, 90), st.integers(0, 2**32))
def test_labels_cropped_along_with_the_picture_agree(shift, seed):
    corners = np.random.default_rng(seed).uniform(0, (180, 80), (8, 2))
    boxes = np.hstack([corners, corners + 20])
    moved = boxes + np.array([shift, 0, shift, 0])
    kept = moved[(moved[:, 0] > -10) & (moved[:, 2] < 210)].clip(0, 200)
    pair = replace(SAME, matrix=np.array([[1, 0, shift], [0, 1, 0]]))
    assert differs(sample("a", boxes), sample("b", kept), pair) is None


def test_dissimilarity_runs_from_identical_to_unrelated():
    random = np.random.default_rng(0)
    first, other = random.integers(40, 200, (2, SIDE, SIDE, 3))
    distances = dissimilarities([first, first, first + random.integers(-20, 20, first.shape), other])
    assert np.allclose(distances, distances.T)
    assert distances[0, 1] < 1e-9 < distances[0, 2] < 0.1
    assert 0.45 < distances[0, 3] < 0.55
