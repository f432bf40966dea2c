from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from slides import grid

from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.errors import ModelErrors, measure_errors


def measured(pairs, classes=("a",)):
    samples = [Sample("", Path(), 200, 200, truth) for truth, _ in pairs]
    return measure_errors(samples, [found for _, found in pairs], classes, np.full(len(classes), 0.5))


def test_misses_false_alarms_and_confusions_are_told_apart():
    truth = Objects.of(grid(4), [0, 0, 0, 1])
    found = Objects.of(grid(5), [0, 1, 0, 1, 1], [0.9, 0.9, 0.2, 0.9, 0.9])
    errors = measured([(truth, found), (Objects.of(), Objects.of())], ("a", "b"))
    assert errors.confusion == ((1, 1, 1), (0, 1, 0), (0, 1, 0)) and errors.images == 2
    first, both = errors.of([0]), errors.of([0, 1])
    assert (first.labelled, first.found, first.hits, both.recall, both.found) == (3, 1, 1, 0.75, 4)
    assert ModelErrors.model_validate_json(errors.model_dump_json()) == errors
    with pytest.raises(ValidationError):
        ModelErrors(**errors.model_dump() | {"specimens": [{"images": 1, "confusion": [[1, 1], [1, 0]]}]})


def test_only_specimens_that_training_did_not_see_are_kept_one_by_one():
    groups = ["seen", "new", "new", "other", None, "5.png"]
    samples = [Sample(f"{at}.png", Path(), 200, 200, Objects.of(grid(3)), group=one) for at, one in enumerate(groups)]
    found = [Objects.of(grid(count)) for count in (3, 1, 3, 7, 3, 3)]
    specimens = measure_errors(samples, found, ["a"], np.array([0.5]), samples[:1]).specimens
    assert [one.confusion for one in specimens] == [((4, 2), (0, 0)), ((3, 0), (4, 0))]
    assert measure_errors(samples, found, ["a"], np.array([0.5])).specimens == ()
    assert measured([(Objects.of(), Objects.of())]).of([0]).recall is None
