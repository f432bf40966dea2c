import json
import shutil

import cv2
import numpy as np
import pytest
from fakes import SIDE, save, squares
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference import crop_encoder
from specks.inference.crop_classifier import CLASSIFIER, CropClassifier
from specks.inference.crop_encoder import ORIENTATIONS, CropEncoder
from specks.inference.probe import LinearProbe, fit_probe, log_softmax
from specks.training import classifier

COLOURS = {"lime": (0, 255, 0), "ruby": (255, 0, 0)}


def found(results):
    return sorted((row["image"], row["class"]) for row in results.objects())


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("crops"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        for number in range(6):
            pixels = cv2.add(squares([(2, 2)], (19, 19), colour), rng.integers(0, 6, (19, 19, 3), np.uint8))
            save(folder / ("val" if number < 2 else "train") / name / f"{name}-{number}.png", pixels)
    return folder


@pytest.fixture(scope="module")
def few_crops():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classifier, "FOLDER_CROPS", 48)
        yield


@pytest.fixture(scope="module")
def namer(crops, few_crops, tmp_path_factory):
    return specks.train(crops, tmp_path_factory.mktemp("models") / "namer")


@given(st.floats(0.05, 0.95), st.floats(-3, 3))
def test_a_probe_with_nothing_to_go_on_gives_the_priors_whatever_its_offset(share, offset):
    targets = np.tile([share, 1 - share], (50, 1))
    probe = fit_probe(np.ones((50, 3), np.float32), targets, 1, offsets=np.array([offset, 0]))
    assert np.exp(log_softmax(probe(np.ones((1, 3))) + np.array([offset, 0])))[0, 0] == pytest.approx(share, abs=0.02)


def test_a_crop_is_centred_on_its_box_in_every_orientation(tmp_path):
    encoder, box = CropEncoder(), [40, 30, 40 + SIDE, 30 + SIDE]
    with ImageReader().view(save(tmp_path / "a.png", squares([(40, 30)], zoom=12))) as view:
        cut = encoder.cut(view, 12.0 * np.array([box] * 8), ORIENTATIONS)[..., 0] / 255
        assert encoder(view, np.array([[-9.0, -9, 0, 0], [5, 5, 5, 5]])).shape == (2, encoder.width)
    assert len({matrix.tobytes() for matrix in ORIENTATIONS}) == 8
    assert cut.mean((1, 2)) == pytest.approx(crop_encoder.MARGIN**-2, abs=0.01)
    assert cut.sum(1) @ np.arange(96) / cut.sum((1, 2)) == pytest.approx(47.5, abs=0.2)


def test_class_folders_make_a_classifier_that_needs_no_bundled_network(namer, crops, tmp_path, monkeypatch):
    monkeypatch.setattr(crop_encoder, "BUNDLED_ENCODER", tmp_path / "gone.onnx")
    results = specks.predict(namer, crops / "val", tmp_path / "out", centred=True)
    assert [name for _, name in found(results)] == ["lime", "lime", "ruby", "ruby"]
    assert namer.card.errors.of([0]).recall == 1
    with pytest.raises(SpecksError, match="--centred"):
        specks.predict(namer, crops / "val", tmp_path / "fields")


def test_it_names_what_another_model_finds(crops, few_crops, square_model, tmp_path):
    finder = shutil.copytree(square_model, tmp_path / "finder")
    record = {"plan": {}, "seed": 0, "steps": 0, "device": "", "precision": "", "curve": []}
    (finder / "training.json").write_text(json.dumps(record))
    model = specks.train(crops, tmp_path / "model", from_model=finder)
    for name, colour in COLOURS.items():
        save(tmp_path / "fields" / f"{name}.png", squares([(20, 20), (90, 60)], colour=colour))
    results = specks.predict(model, tmp_path / "fields", tmp_path / "out")
    assert found(results) == [("lime.png", "lime")] * 2 + [("ruby.png", "ruby")] * 2
    assert model.card.errors is None


@pytest.mark.parametrize("damage", [{"bias": [0]}, {"bias": [None, {}]}, {"weights": [[0, 0]]}, {"weights": [[0], []]}])
def test_a_damaged_probe_is_refused(namer, crops, tmp_path, damage):
    folder = shutil.copytree(namer.folder, tmp_path / "model")
    (folder / "model.json").write_text(namer.card.model_copy(update={"checksums": {}}).model_dump_json())
    content = json.loads((folder / CLASSIFIER).read_text())
    (folder / CLASSIFIER).write_text(json.dumps(content | {"probe": content["probe"] | damage}))
    with pytest.raises(SpecksError, match=CLASSIFIER):
        specks.predict(folder, crops / "val", tmp_path / "out", centred=True)


def test_a_second_look_averages_the_odds_of_what_is_unsure_and_leaves_the_rest():
    probe = LinearProbe(weights=np.eye(3), bias=np.zeros(3))
    stage = CropClassifier(probe=probe, detector_weight=0.5, sure=(0.8, 0.99), floor=0.2)
    chances = [[0.95, 0.05], [0.05, 0.95], [0.9, 0.1], [0.5, 0.5]]
    objects = Objects.of(np.ones((4, 4)), [0, 1, 0, 0], [0.9, 0.9, 0.5, 0.1], probabilities=chances)
    assert stage.unsure(objects).tolist() == [False, True, True, False]
    named = stage.rename(objects, np.log([[0.005, 0.095, 0.9], [0.009, 0.891, 0.1]]))
    assert named.scores == pytest.approx([0.9, 0.5, 0.75, 0.1]) and named.classes.tolist() == [0, 1, 1, 0]
    assert named.probabilities == pytest.approx(np.array([*chances[:2], [0.232, 0.768], chances[3]]), abs=1e-3)


def test_objects_that_the_detector_is_sure_of_are_left_alone():
    stage = CropClassifier(probe=LinearProbe(weights=[[0, 0]], bias=[0, 9]), detector_weight=1, sure=0.9)
    objects = Objects.of(np.ones((2, 4)), probabilities=[[0.95, 0.05], [0.8, 0.2]])
    named = stage.rename(objects, np.zeros((1, 1)))
    assert named.classes.tolist() == [0, 1]
    assert named.probabilities[0].tolist() == [0.95, 0.05]


def test_among_rare_classes_the_probe_only_shares_out_their_chance():
    probe = LinearProbe(weights=np.zeros((1, 3)), bias=np.array([9.0, 0, 0.5]))
    classifier = CropClassifier(probe=probe, detector_weight=0.1, among=(1, 2))
    objects = Objects.of(np.ones((2, 4)), [0, 1], probabilities=[[0.5, 0.3, 0.2], [0.4, 0.5, 0.1]])
    named = classifier.rename(objects, np.zeros((1, 1)))
    assert named.classes.tolist() == [0, 2] and named.probabilities[:, 0].tolist() == [0.5, 0.4]
    assert named.probabilities.sum(1) == pytest.approx(1)
