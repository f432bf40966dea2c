"""Every interface gives the same objects for an image, whatever its setup."""

import time

import cv2
import numpy as np
import pytest
import tifffile
from fakes import fake_model, save, squares
from hypothesis import given, settings
from hypothesis import strategies as st
from released.figures import reviewing

import specks
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.images import ImageReader, Intensity
from specks.inference.pipeline import Pipeline
from specks.model.card import Framing
from specks.simulate import field
from specks.training.images import load_images

MODEL, SIZE = "simulated-oocysts", (640, 480)
SETUPS = {
    "seed": st.integers(0, 50),
    "factor": st.sampled_from([0.4, 1, 1.9]),
    "surround": st.sampled_from([None, "eyepiece", "border"]),
}


def photograph(seed, factor, surround):
    pixels = field(seed, SIZE, 8)[0]
    if surround == "eyepiece":
        pixels = pixels * cv2.circle(np.zeros(SIZE[::-1], np.uint8), (320, 240), 232, 1, -1)[..., None]
    if surround == "border":
        pixels = cv2.copyMakeBorder(pixels, 30, 10, 50, 0, cv2.BORDER_CONSTANT)
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def in_order(boxes):
    return sorted(np.reshape(boxes, (-1, 4)).tolist())


def near(boxes):
    return [pytest.approx(box, abs=0.011) for box in in_order(boxes)]


def proposed_in_the_app(folder, name):
    with reviewing(folder, model=MODEL) as client:
        while client.get("state").json()["model"] is None:
            time.sleep(0.01)
        image = client.post("proposals", params={"image": name}).raise_for_status().json()
    return [item["box"] for item in image["items"]]


@pytest.mark.slow
@settings(max_examples=6)
@given(**SETUPS)
def test_predict_arrays_evaluate_explain_and_the_app_agree(tmp_path_factory, seed, factor, surround):
    root, pixels = tmp_path_factory.mktemp("one"), photograph(seed, factor, surround)
    image = save(root / "in/a.png", pixels)
    found = specks.predict(MODEL, root / "in", root / "out", export=["coco"], outlines=False)
    assert in_order(specks.open_model(MODEL).predict(pixels).boxes) == near(found.boxes)
    assert in_order(specks.explain(MODEL, image, root / "why", limit=20).objects.boxes) == near(found.boxes)
    assert in_order(proposed_in_the_app(root / "in", "a.png")) == near(found.boxes)
    if len(found):
        labels = specks.LabelOptions(labels_from=root / "out/exports/coco")
        scores = specks.evaluate(MODEL, root / "in", split="all", labels=labels).overall
        assert (scores.precision, scores.recall) == (1, 1)


@pytest.mark.slow
def test_they_agree_on_what_a_folder_shares(tmp_path):
    for number in range(4):
        pixels = cv2.resize(field(number, (320, 240), 2)[0], None, fx=2.5, fy=2.5, interpolation=cv2.INTER_CUBIC)
        cv2.putText(pixels, f"2024-08-08 10:0{number}", (20, 570), 0, 2, (110, 110, 110), 7)
        save(tmp_path / f"in/{number}.png", pixels)
    results = specks.predict(MODEL, tmp_path / "in", tmp_path / "out")
    fields = list(results.fields())
    assert all(one.setup.overlays and one.setup.scale < 0.5 for one in fields) and len(results) > 4
    evaluated = Pipeline(specks.open_model(MODEL)).run_samples([one.sample for one in fields], ImageReader())
    for one, other in zip(fields, evaluated, strict=True):
        assert in_order(other.objects.boxes) == near(one.objects.boxes)
    assert in_order(proposed_in_the_app(tmp_path / "in", "2.png")) == near(fields[2].objects.boxes)


@settings(max_examples=6)
@given(seed=SETUPS["seed"], surround=SETUPS["surround"])
def test_training_sees_the_pixels_that_the_detector_is_given(tmp_path_factory, seed, surround):
    root, shown = tmp_path_factory.mktemp("seen"), []
    pixels, model = photograph(seed, 1, surround), specks.open_model(MODEL)
    card = model.card.model_copy(update={"intensity": Intensity.parse("percentile:0.5,99.5")})
    box = [300, 220, 330, 260]
    sample = Sample("a.png", save(root / "a.png", pixels), *pixels.shape[1::-1], Objects.of([box]))

    def network(tile):
        shown.append(tile)
        return np.zeros((0, 4)), np.zeros((0, 1))

    (ran,) = Pipeline(type(model)(model.folder, card), parts=(network, [])).run_samples([sample], ImageReader())
    framing = Framing(scale=card.scale, intensity=card.intensity)
    (image,) = load_images([sample], framing, ImageReader(), 0, root, SILENT)
    height, width = image.pixels.shape[:2]
    np.testing.assert_array_equal(shown[0][:height, :width], image.pixels)
    corner = np.tile(ran.field_of_view.corner, 2)
    np.testing.assert_allclose(image.boxes[0], (box - corner) * card.scale, atol=0.5)


@pytest.mark.slow
def test_a_model_remembers_the_channel_that_it_was_trained_on(fields, tmp_path):
    labels = specks.LabelOptions(channel=1)
    model = specks.train(fields, tmp_path / "model", steps=1, from_model=MODEL, labels=labels)
    assert model.card.channel == 1
    results = specks.predict(model, fields / "images", tmp_path / "out")
    stated = specks.predict(model, fields / "images", tmp_path / "stated", channel=1)
    assert list(results.objects()) == list(stated.objects()) and "channel 1" in results.page.read_text("utf-8")


@pytest.mark.parametrize(("given", "channels", "taken"), [(None, 2, 1), (0, 2, 0), (None, 1, None), (None, 4, 1)])
def test_its_channel_is_taken_from_any_file_with_several_unless_another_is_stated(tmp_path, given, channels, taken):
    model = specks.open_model(fake_model(tmp_path / "model", channel=1))
    planes = np.random.default_rng(0).integers(20, 200, (channels, 64, 64), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", planes, imagej=True, metadata={"axes": "CYX"})
    assert model.predict(tmp_path / "a.tif", channel=given).field.setup.channel == taken


@pytest.mark.parametrize("model", ["generalist", MODEL])
def test_clean_fields_count_as_area_and_black_or_white_frames_do_not(model, tmp_path):
    random, usual = np.random.default_rng(0), np.median(field(0, (320, 240), 0)[0], (0, 1))
    frames = {"black": np.zeros(3), "white": np.full(3, 255), "clean": usual, "dimmer": usual - 12}
    for name, level in frames.items():
        noise = random.normal(0, 1.5, (240, 320, 1))
        save(tmp_path / f"in/{name}.png", (level + noise).clip(0, 255).astype(np.uint8))
    rows = specks.predict(model, tmp_path / "in", tmp_path / "out").images()
    assert {row["image"]: (row["flags"], row["examined_px2"], row["count"]) for row in rows} == {
        "black.png": ("blank", "0", "0"),
        "white.png": ("blank", "0", "0"),
        "clean.png": ("", "76800", "0"),
        "dimmer.png": ("", "76800", "0"),
    }


def test_candidates_under_the_threshold_are_stored_with_ids_of_their_own(square_model, tmp_path):
    pixels = np.maximum(squares([(10, 10), (60, 10)]), squares([(10, 70)], colour=(90, 0, 0)))
    results = specks.predict(square_model, save(tmp_path / "a.png", pixels), tmp_path / "out")
    (one,) = results.fields()
    assert one.objects.ids.tolist() == [1, 2] and one.faint.ids.tolist() == list(range(3, 3 + len(one.faint)))
    assert one.faint.boxes[0].tolist() == pytest.approx([10, 70, 25, 85], abs=0.5) and one.faint.scores.max() < 0.6
    (stricter,) = results.fields(min_score=0.95)
    assert not len(stricter.objects) and len(stricter.faint) == len(one.faint) + 2
