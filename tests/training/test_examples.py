import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline
from specks.labels import LabelOptions, load
from specks.training.examples import learner as learning
from specks.training.examples.graph import decode_boxes, encode_boxes
from specks.training.examples.layers import teaching
from specks.training.examples.learner import Learner, uncertainty
from specks.training.examples.patches import PATCH_OBJECTS, choose_patch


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


def dish(folder, radii, seed=0, pale=0):
    """Write a dish with a dark colony of each radius, on a grid, and then `pale` specks that are no colonies."""
    rng, pixels = np.random.default_rng(seed), np.full((560, 560, 3), (150, 190, 200), np.uint8)
    places = (rng.permutation(np.indices((7, 7)).reshape(2, -1).T) * 76 + 52).tolist()
    for at, (place, radius) in enumerate(zip(places, [*radii, *[9] * pale], strict=False)):
        cv2.circle(pixels, place, radius, (70, 100, 120) if at < len(radii) else (120, 130, 205), -1, cv2.LINE_AA)
    folder.mkdir(exist_ok=True)
    noisy = cv2.GaussianBlur(pixels, (0, 0), 1) + rng.normal(0, 2, pixels.shape)
    cv2.imwrite(str(file := folder / f"{seed}.png"), noisy.clip(0, 255).astype(np.uint8))
    boxes = geometry.squares(np.array(places[: len(radii)]) + 0.5, 2 * np.array(radii)[:, None] + 2)
    return Sample(file.name, file, 560, 560, Objects.of(boxes))


@pytest.mark.slow
def test_the_model_is_the_same_whatever_was_fitted_and_cached_before(learner, samples):
    for count in (1, 3, 2):
        learner.fit(["oocyst"], [shown(samples[0], count)], samples[:3])
        cached = learner.propose(samples[1]).ranked
    (fresh := Learner(ImageReader())).fit(["oocyst"], [shown(samples[0], 2)], samples[:3])
    found = fresh.propose(samples[1]).ranked
    assert len(found) and np.array_equal(found.boxes, cached.boxes) and np.array_equal(found.scores, cached.scores)


@pytest.mark.slow
def test_what_is_unmarked_in_a_finished_part_is_background_and_outside_it_is_not(learner, tmp_path):
    first, second = (dish(tmp_path, [9] * 24, seed, pale=24) for seed in (0, 1))
    part = np.array([[0.0, 0, 320, 320]])
    inside = first.objects[geometry.contains(part, geometry.centres(first.objects.boxes))[0]]
    learner.fit(["colony"], [replace(first, objects=inside, labelled=False, finished=part)])
    for sample in (first, second):
        found = learner.propose(sample, outlines=False).objects
        assert len(found) == 24 and recall(found, sample) == 1


@pytest.mark.slow
@pytest.mark.parametrize("radii", [(5, 26), (7, 30), (6, 22)])
def test_objects_of_two_sizes_are_all_found_from_an_example_of_each(radii, learner, tmp_path):
    first, second = (dish(tmp_path, [*radii] * 2 + [radii[0]] * 24 + [radii[1]] * 6, seed) for seed in (0, 1))
    learner.fit(["colony"], [shown(first, 4)])
    found = learner.propose(second, outlines=False).objects
    assert len(found) == 34 and recall(found, second) == 1


@pytest.mark.slow
@pytest.mark.parametrize("radii", [(5, 26), (7, 30)])
def test_the_generalist_finds_two_sizes_in_one_image(radii, tmp_path):
    sample = dish(tmp_path / "dish", [radii[0]] * 38 + [radii[1]] * 11)
    (field,) = specks.predict("generalist", sample.path.parent, tmp_path / "results").fields()
    assert len(field.objects) == pytest.approx(49, abs=2) and " and " in field.setup.sizes_in_words()


@pytest.mark.slow
def test_a_dot_on_bare_background_is_named_and_left_out(tmp_path):
    sample = dish(tmp_path / "dish", [9] * 30)
    dots = [*geometry.centres(sample.objects.boxes[:7]), (90, 90)]
    rows = "".join(f"{sample.name},colony,{x},{y}\n" for x, y in dots)
    (tmp_path / "dish/dots.csv").write_text(f"image,class,x,y\n{rows}")
    said = []
    model = specks.train(
        tmp_path / "dish", tmp_path / "model", examples=True, progress=SimpleNamespace(say=said.append)
    )
    assert "x=90, y=90 in 0.png" in " ".join(said) and sum("left out" in line for line in said) == 1
    assert len(next(Pipeline(model).run_samples([sample], ImageReader())).objects) == 30


@pytest.mark.slow
def test_patches_hold_about_fifteen_objects_and_move_on_to_other_images(learner, tmp_path):
    truth = [dish(tmp_path, [9] * 49, seed) for seed in (0, 1)]
    marked = [shown(truth[0], 0), shown(truth[1], 1)]
    learner.fit(["colony"], marked[1:], marked)
    first = choose_patch(learner, marked)
    assert first.sample is marked[1] and len(first.predicted) == pytest.approx(PATCH_OBJECTS, abs=7)
    marked[1] = replace(marked[1], finished=first.box[None])
    second = choose_patch(learner, marked[1:])
    assert second is None or not geometry.intersections(first.box[None], second.box[None]).any()
    assert choose_patch(learner, marked).sample is marked[0] and choose_patch(learner, truth) is None


def test_nothing_in_an_ignore_region_teaches_nor_a_box_that_was_drawn_again(samples):
    examples, rejected = (
        Objects.of([[10, 10, 30, 30], [110, 10, 130, 30]]),
        [[11, 11, 33, 33], [50, 50, 70, 70], [120, 50, 140, 70]],
    )
    sample = teaching(
        replace(samples[0], objects=examples, rejected=np.array(rejected), ignore=np.array([[100, 0, 200, 200]]))
    )
    assert sample.objects.boxes.tolist() == [[10, 10, 30, 30]] and sample.rejected.tolist() == [[50, 50, 70, 70]]
