import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specks.inference.probe import log_softmax
from specks.training.examples.discriminant import fit_discriminant


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12), st.integers(0, 100))
def test_examples_get_their_own_class_and_a_class_with_none_gets_no_chance(labels, seed):
    rng, classes = np.random.default_rng(seed), np.array(labels)
    features = rng.normal(size=(5, 30))[classes] + rng.normal(0, 0.1, (len(classes), 30))
    chances = np.exp(log_softmax(fit_discriminant(features, classes, 5)(features)))
    assert chances.argmax(1).tolist() == labels
    assert chances[:, np.unique(classes)].sum(1) == pytest.approx(1)


def test_what_varies_within_the_classes_is_discounted():
    rng, classes = np.random.default_rng(0), np.arange(400) % 2
    features = rng.normal(0, 0.05, (400, 40)) + rng.normal(0, 1, (400, 1))  # such as the light of each field
    features[:, 0] += classes
    named = fit_discriminant(features[:10], classes[:10], 2)(features[10:]).argmax(1)
    assert (named == classes[10:]).mean() > 0.95


def test_the_same_crop_under_two_classes_gives_even_chances():
    probe = fit_discriminant(np.ones((2, 6)), np.arange(2), 2)
    assert probe(np.ones((1, 6))).tolist() == [[0, 0]]
