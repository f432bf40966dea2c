import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline
from specks.labels import LabelOptions, load
from specks.training.examples import learner as learning
from specks.training.examples.graph import decode_boxes, encode_boxes
from specks.training.examples.layers import teaching
from specks.training.examples.learner import Learner, uncertainty


@pytest.fixture(scope="module")
def samples(fields):
    return sorted(load(fields).samples, key=lambda sample: -len(sample.objects))


@pytest.fixture(scope="module")
def learner():
    return Learner(ImageReader())


def shown(sample, count, **fields):
    whole = sample.objects[~geometry.cut_sides(sample.objects.boxes, (sample.width, sample.height)).any(1)]
    return replace(sample, objects=whole[:count], labelled=False, **fields)


def recall(found, sample):
    return (geometry.ious(sample.objects.boxes, found.boxes).max(1, initial=0) >= 0.5).mean()


@given(st.tuples(*[st.floats(-6, 200)] * 4))
def test_boxes_survive_the_heads_encoding(reach):
    box, centre = np.array([[50 - reach[0], 60 - reach[1], 50 + reach[2], 60 + reach[3]]]), np.array([[50, 60]])
    assert decode_boxes(encode_boxes(box, centre), centre) == pytest.approx(box)


@given(st.floats(0, 1), st.floats(0, 1))
def test_uncertainty_is_highest_at_even_odds(score, chance):
    doubts = uncertainty(Objects.of(np.ones((2, 4)), scores=[score, 0.5], probabilities=[[chance, 1 - chance]] * 2))
    assert 0 <= doubts[0] <= doubts[1] == 1


@pytest.mark.slow
def test_one_example_finds_its_unlabelled_neighbours(learner, samples):
    learner.fit(["oocyst"], [shown(samples[0], 1)], samples[:3])
    found = learner.propose(samples[0]).objects
    assert recall(found, samples[0]) >= 0.7 and len(found) <= 1.3 * len(samples[0].objects)
    assert all(found.outlines)


def test_a_rejection_lowers_a_score_until_it_is_taken_back(learner, samples):
    def score_of(rejected):
        learner.fit(["oocyst"], [shown(samples[0], 2, rejected=rejected)], samples[:3])
        found = learner.propose(samples[0]).ranked
        return found.scores[geometry.ious(found.boxes, box)[:, 0] > 0.5].max(initial=0)

    box = shown(samples[0], 3).objects.boxes[2:]
    before, rejected, after = map(score_of, (box[:0], box, box[:0]))
    assert rejected < 0.5 < before == pytest.approx(after, abs=0.02)


def test_boxes_are_as_loose_as_the_examples(learner, samples):
    def size_with(margin):
        marked = shown(samples[0], 3)
        boxes = marked.objects.boxes + margin * np.array([-1, -1, 1, 1])
        learner.fit(["oocyst"], [replace(marked, objects=Objects.of(boxes))], samples[:3])
        return np.median(geometry.sizes(learner.propose(samples[1]).objects.boxes))

    assert size_with(3) - size_with(0) == pytest.approx(6, abs=2)


@pytest.mark.slow
def test_the_saved_model_finds_what_the_learner_proposed(samples, tmp_path):
    learner, marked = Learner(ImageReader()), shown(samples[0], 4)
    learner.fit(["a", "b"], [replace(marked, objects=Objects.of(marked.objects.boxes, [0, 1, 0, 1]))], samples[:2])
    live, bare = learner.propose(samples[1]).objects, learner.propose(samples[1], outlines=False).objects
    model = learner.save(tmp_path / "model")
    saved = next(Pipeline(model).run_samples(samples[1:2], ImageReader())).objects
    for other in (bare, saved):
        assert other.boxes == pytest.approx(live.boxes, abs=0.1)
        assert other.probabilities == pytest.approx(live.probabilities, abs=0.02)
    assert len(live) and model.card.errors is None and model.card.validation is None


@pytest.mark.slow
def test_finished_images_validate_the_model(learner, samples, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "CHECKING_OBJECTS", 5)
    finished = samples[3:7]
    learner.fit(["oocyst"], [shown(samples[0], 2), *finished], samples[:3])
    card = learner.save(tmp_path / "model").card
    assert card.errors.images == 4 and card.errors.of([0]).labelled == sum(len(one.objects) for one in finished)
    assert card.errors.of([0]).recall > 0.7


@pytest.mark.slow
def test_dots_teach_without_torch_and_full_training_goes_on(samples, fields, tmp_path):
    (tmp_path / "data").mkdir()
    for sample in samples[:2]:
        shutil.copy(sample.path, tmp_path / "data")
    dots = geometry.centres(shown(samples[0], 5).objects.boxes)
    rows = "".join(f"{samples[0].path.name},oocyst,{x},{y}\n" for x, y in dots)
    (tmp_path / "data/labels.csv").write_text(f"image,class,x,y\n{rows}")
    script = "import sys; sys.modules['torch'] = None; from specks.cli import main; main()"
    command = [sys.executable, "-c", script, "train", "data", "--examples", "--out", "model"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "not validated" in done.stderr
    assert specks.evaluate(tmp_path / "model", fields, split="all").overall.recall > 0.7
    trained = specks.train(fields, tmp_path / "trained", from_model=tmp_path / "model", steps=2)
    assert trained.card.stage_floor is None and not trained.card.renames


def test_no_example_and_options_of_full_training_are_refused(samples, fields, tmp_path):
    (tmp_path / "bare").mkdir()
    shutil.copy(samples[0].path, tmp_path / "bare")
    with pytest.raises(SpecksError, match="specks review"):
        specks.train(tmp_path / "bare", tmp_path / "model", examples=True)
    with pytest.raises(SpecksError, match="without --examples"):
        specks.train(fields, tmp_path / "model", examples=True, minutes=1)
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_one_real_cell_finds_most_of_a_crowded_smear(shared_data):
    smears = load(shared_data / "malaria/train", LabelOptions(one_class="cell")).labelled()[:3]
    learner = Learner(ImageReader())
    learner.fit(["cell"], [shown(smears[0], 1)], smears)
    assert recall(learner.propose(smears[1], outlines=False).objects, smears[1]) > 0.6


def test_nothing_in_an_ignore_region_teaches_nor_a_box_that_was_drawn_again(samples):
    examples, rejected = (
        Objects.of([[10, 10, 30, 30], [110, 10, 130, 30]]),
        [[11, 11, 33, 33], [50, 50, 70, 70], [120, 50, 140, 70]],
    )
    sample = teaching(
        replace(samples[0], objects=examples, rejected=np.array(rejected), ignore=np.array([[100, 0, 200, 200]]))
    )
    assert sample.objects.boxes.tolist() == [[10, 10, 30, 30]] and sample.rejected.tolist() == [[50, 50, 70, 70]]
