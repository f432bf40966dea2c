"""Evaluation of models with stages, and cross-validation's driver."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from fakes import SIDE, fake_model, save, squares
from test_evaluate import CORNERS, write_labels

import specks
from specks import SpecksError
from specks.core import geometry
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.core.stored import write_stored
from specks.evaluation.sperm_scoring import SpermScorer
from specks.evaluation.stages import turned
from specks.inference.pipeline import Pipeline
from specks.inference.sperm.spots import Window
from specks.inference.stages import STAGES
from specks.labels import load
from specks.model.card import StageCard
from specks.model.folder import CARD, RECORD, open_model
from specks.model.record import Record, fingerprints
from specks.simulate.smear import smear


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """Two LabelMe fields with outlines and acrosome points, and four crops in class folders."""
    root, count = tmp_path_factory.mktemp("heads"), 0
    for number in range(2):
        field, shapes = smear([7, number], 320, 44), []
        save(root / "fields" / f"{number}.png", field.pixels)
        for ring, cap in zip(field.outlines, field.acrosomes, strict=True):
            shapes.append({"label": "Head", "points": ring.tolist()})
            if cap is not None:
                shapes.append({"label": "Acrosome", "points": [cap.tolist()], "shape_type": "point"})
            if count < 4 and np.abs((centre := Shape.of(ring).centre) - 160).max() < 120:
                count += 1
                folder = root / "crops" / ("01_Normal", "=Tapered")[count % 2]
                save(folder / f"{count}.png", Window(centre, 80).cut(field.pixels, 80))
        (root / "fields" / f"{number}.json").write_text(json.dumps({"shapes": shapes}))
    return root


def record(**images):
    facts = {"plan": {}, "seed": 0, "steps": 1, "seconds": 1, "device": "cpu", "precision": "float32", "curve": ()}
    return Record(**facts, images={split: fingerprints(samples) for split, samples in images.items()})


@pytest.mark.slow
def test_each_data_is_scored_on_what_it_labels_with_intervals_and_a_page(heads, tmp_path, run):
    code, text, _ = run("evaluate", "sperm-heads", heads / "fields", heads / "crops", "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out/evaluation.json").read_text())
    sections = {(one["data"], one["kind"]): one for one in result["sections"]}
    assert code == 0 and "Specificity" in text and "turned and shifted" in text
    assert set(sections) == {
        ("fields", "masks"),
        ("fields", "outlines"),
        *(("crops", kind) for kind in ("classes", "turned", "normal")),
    }
    outlines = sections["fields", "outlines"]
    assert 0 < outlines["polarity_objects"] <= outlines["objects"] <= result["objects"]
    assert min(result["ap50"], outlines["dice"], outlines["box_iou"], outlines["polarity"]) > 0.7
    assert outlines["intervals"]["dice"][0] < outlines["dice"] < outlines["intervals"]["dice"][1]
    assert (sections["crops", "classes"]["objects"], sections["crops", "turned"]["objects"]) == (4, 80)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Outlines: fields", "Normal against abnormal: crops", "FROC"))


@pytest.mark.slow
def test_a_sperm_model_is_compared_with_another(heads, tmp_path):
    result = specks.compare("sperm-heads", "sperm-heads", heads / "fields", out=tmp_path / "out")
    assert result.overall["ap50"].p == result.sections["fields", "outlines"]["dice"].p == 1
    assert "Hausdorff" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_sperm_model_honours_the_runtime(heads):
    with pytest.raises(SpecksError, match="no 8-bit graph"):
        specks.evaluate("sperm-heads", heads / "fields", runtime="onnx-int8")


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_sperm_model_scores_no_image_of_its_record_as_test(split, heads, tmp_path):
    folder = shutil.copytree(open_model("sperm-heads").folder, tmp_path / "model")
    write_stored(folder / RECORD, record(**{split: load(heads / "fields").samples[:1]}))
    result = specks.evaluate(folder, heads / "fields", runtime="onnx")
    assert (result.split, [sample.name for sample in result.samples]) == ("test", ["1.png"])


def test_turned_copies_are_seeded_and_differ():
    pixels = np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)
    assert np.array_equal(turned(pixels, 1), turned(pixels, 1))
    assert len({copy.tobytes() for copy in turned(pixels, 1)}) == 20


def test_coarse_labels_and_what_is_no_head_are_scored(tmp_path):
    for name in ("Abnormal", "Non-Sperm", "Normal_Sperm"):
        save(tmp_path / name / "a.png", squares([]))
    scorer = SpermScorer(Pipeline(open_model("sperm-heads")), load(tmp_path))
    said = [scorer.pipeline.card.classes.index(name) for name in ("normal", "tapered", "normal", *["unclassified"] * 2)]
    found = Objects.of(np.zeros((5, 4)), said, reasons=["", "", "", "no-outline", "unfamiliar-shape"])
    terms = scorer.class_terms(["Normal_Sperm", "Abnormal", "Abnormal", "Non-Sperm", "Normal_Sperm"], found)
    assert terms["classes"].tolist() == [[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 1, 1]]
    assert terms["normal"].tolist() == [[1, 0, 1], [1, 1, 0]]


def open_stage(model, settings, threads):
    """Outline the upper half of each box, and call it `b` in the image's right half."""

    def stage(view, objects, scale):
        rings = [[[(x0, y0), (x1, y0), (x1, (y0 + y1) / 2), (x0, (y0 + y1) / 2)]] for x0, y0, x1, y1 in objects.boxes]
        return objects.with_columns(outlines=rings, classes=geometry.centres(objects.boxes)[:, 0] > 80)

    return stage


def test_any_model_with_stages_gets_sections(tmp_path, monkeypatch):
    monkeypatch.setitem(STAGES, "halves", f"{__name__}:open_stage")
    model = open_model(fake_model(tmp_path / "model"))
    card = model.card.with_classes(("a", "b", "unclassified")).model_copy(
        update={"stages": (StageCard(kind="halves"),)}
    )
    write_stored(model.folder / CARD, card)
    save(tmp_path / "data/0.png", squares(CORNERS[0]))
    ring = np.array([(0, 0), (SIDE, 0), (SIDE, SIDE), (0, SIDE)])
    shapes = [{"label": name, "points": (ring + at).tolist()} for name, at in zip("abb", CORNERS[0], strict=True)]
    (tmp_path / "data/0.json").write_text(json.dumps({"shapes": shapes}))
    masks, outlines, classes = specks.evaluate(model.folder, tmp_path / "data").section_figures()
    assert (outlines["dice"], outlines["polarity"]) == (pytest.approx(2 / 3), None)
    assert (masks["kind"], masks["objects"]) == ("masks", 3)
    assert classes["confusion"] == [[1, 0, 0], [1, 1, 0]]


@pytest.fixture
def trained(monkeypatch):
    """Stand in for training, and list the folds that were trained. The first run is interrupted in its second fold."""
    names = []

    def train(part, out, **_):
        names.append(out.name)
        if len(names) == 2:
            raise KeyboardInterrupt
        write_stored(fake_model(out) / RECORD, record(train=part.labelled("train")))

    monkeypatch.setattr("specks.verbs.train.train", train)
    monkeypatch.setattr("specks.reports.evaluation_page._evaluation_page", lambda *_: None)
    return names


@pytest.fixture
def stopped(trained, tmp_path):
    """The data of a cross-validation that was stopped."""
    for number, corners in enumerate(CORNERS):
        save(tmp_path / "data" / f"{number}.png", squares(corners))
    dataset = load(write_labels(tmp_path / "data", CORNERS))
    with pytest.raises(KeyboardInterrupt):
        specks.cross_validate("lite", dataset, out=tmp_path / "out", folds=2)
    return dataset


def test_a_stopped_cross_validation_keeps_its_finished_folds(stopped, trained, tmp_path):
    result = specks.cross_validate("lite", stopped, out=tmp_path / "out", folds=2)
    assert trained == ["fold-1", "fold-2", "fold-2"] and len(result.samples) == 8
    assert (tmp_path / "out/fold-1" / CARD).exists() and not (tmp_path / "out.folds").exists()


def test_other_data_or_options_do_not_go_on_from_those_folds(stopped, trained, tmp_path):
    first, *rest = stopped.samples
    outlined = first.objects.with_columns(outlines=[[[(0, 0), (5, 0), (5, 5)]]] * 3)
    changed = replace(stopped, samples=(replace(first, objects=outlined), *rest))
    for data, options in ((stopped, {"steps": 3}), (changed, {})):
        with pytest.raises(SpecksError, match="other data or options"):
            specks.cross_validate("lite", data, out=tmp_path / "out", folds=2, **options)
    specks.cross_validate("lite", changed, out=tmp_path / "out", folds=2, overwrite=True)
    assert trained[2:] == ["fold-1", "fold-2"]


def test_a_users_folder_is_never_taken_for_unfinished_folds(stopped, tmp_path):
    save(tmp_path / "other.folds/mine.png", squares([]))
    with pytest.raises(SpecksError, match="Move it"):
        specks.cross_validate("lite", stopped, out=tmp_path / "other", folds=2, overwrite=True)
    assert (tmp_path / "other.folds/mine.png").exists()


def test_folds_of_a_classifier_need_classes(heads):
    with pytest.raises(SpecksError, match="give no head a class"):
        specks.cross_validate("sperm-heads", heads / "fields", folds=2)
