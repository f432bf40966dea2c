"""Each folder and image size is counted at the scale that its objects call for, unless something states it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from fakes import save, squares

import specks
from specks.model.ood import ImageStatistics, OodCheck
from specks.simulate import field

GRID = [(x, y) for x in (10, 50, 90, 130) for y in (10, 50, 90)]


def test_one_folder_at_another_magnification_is_rescaled_alone(square_model, tmp_path):
    for name, zoom in {"usual/a": 1, "high/a": 2, "usual/export": 4}.items():
        save(tmp_path / f"in/{name}.png", squares(GRID, zoom=zoom))
    save(tmp_path / "in/none/a.png", squares([]))
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out")
    rows = [(row["count"], row["scale"], row["flags"]) for row in results.images()]
    assert rows == [("12", "0.5", ""), ("0", "1", ""), ("12", "1", ""), ("12", "0.25", "")]
    assert any("high/a.png" in warning and "--scale 0.5 was used" in warning for warning in results.run.warnings)


def test_a_stated_scale_is_kept_and_flagged_if_it_looks_wrong(square_model, tmp_path):
    image = save(tmp_path / "a.png", squares(GRID, zoom=2))
    wrong = specks.predict(square_model, image, tmp_path / "wrong", scale=1)
    assert [(row["scale"], row["flags"]) for row in wrong.images()] == [("1", "scale")]
    assert "Try --scale 0.5" in wrong.run.warnings[0]
    for name, option in {"scale": 0.5, "size": 30}.items():
        right = specks.predict(square_model, image, tmp_path / name, **{name: option})
        assert right.counts["red"] == len(GRID) and not right.run.warnings


def test_a_damaged_file_does_not_cost_the_others_their_scale(square_model, tmp_path):
    save(tmp_path / "in/a.png", squares(GRID, zoom=2))
    whole = save(tmp_path / "in/b.png", cv2.randu(squares([], zoom=2), 0, 255))
    whole.write_bytes(whole.read_bytes()[:20000])
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out")
    assert results.counts["red"] == len(GRID) and list(results.failed) == ["b.png"]


@pytest.mark.parametrize(
    ("usual", "seen", "flagged"), [(1, 1.1, False), (1.2, 1.1, False), (0.6, 1.1, True), (0.6, 1.7, False)]
)
def test_an_image_whose_objects_have_a_size_that_training_never_saw_is_flagged(square_model, usual, seen, flagged):
    model, pixels = specks.open_model(square_model), squares(GRID)
    sizes = {name: usual * size for name, size in model.card.object_sizes.items()}
    check = OodCheck.of([ImageStatistics().add(pixels)], [np.ones(4), np.full(4, seen), np.full(3, 9)])
    model = replace(model, card=model.card.model_copy(update={"ood_check": check, "object_sizes": sizes}))
    assert ("unlike-training" in model.predict(pixels, scale=1).flags) == flagged


@pytest.mark.slow
def test_a_trained_model_counts_low_power_fields_and_camera_files(tmp_path):
    pixels = field(1, (640, 480), 6)[0]
    for name, factor in {"low": 0.4, "camera": 6.3}.items():
        save(tmp_path / f"in/{name}.jpg", cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC))
    results = specks.predict("simulated-oocysts", tmp_path / "in", tmp_path / "out")
    assert [row["count"] for row in results.images()] == ["6", "6"]


def test_the_generalist_takes_the_size_that_it_sees_or_is_given():
    model, pixels = specks.open_model("generalist"), cv2.resize(field(1, (256, 192), 4)[0], None, fx=2, fy=2)
    given = model.predict(pixels, size=72)
    assert len(given) >= 4 and model.predict(pixels).scale == pytest.approx(given.scale, rel=0.3)
