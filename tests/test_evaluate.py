import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from fakes import SIDE, fake_model, save, squares
from PIL import Image

import specks
from specks import LabelOptions, SpecksError
from specks.core.stored import write_stored
from specks.images.hashing import perceptual_hashes
from specks.labels import load
from specks.metrics.calibration import Calibration
from specks.model.folder import RECORD
from specks.model.record import CurvePoint, Record, fingerprints


@pytest.fixture
def data(tmp_path):
    """Its classes are in another order than the model's. Of three labelled squares one is not there to be found."""
    root = tmp_path / "data"
    for name, drawn, labelled in (("a", [(10, 10), (60, 60)], [(10, 10), (60, 60), (100, 20)]), ("b", [(30, 30)], [])):
        save(root / f"images/test/{name}.png", squares(drawn))
        lines = [f"1 {(x + SIDE / 2) / 160} {(y + SIDE / 2) / 120} {SIDE / 160} {SIDE / 120}\n" for x, y in labelled]
        (root / "labels/test").mkdir(parents=True, exist_ok=True)
        (root / f"labels/test/{name}.txt").write_text("".join(lines))
    (root / "classes.txt").write_text("green\nred\n")
    return root


def test_json_holds_the_figures_and_each_images_count_error(square_model, data, run):
    code, output, _ = run("evaluate", square_model, data, "--json")
    result = json.loads(output)
    assert code == 0 and result["split"] == "test"
    assert result["precision"] == result["recall"] == result["classes"]["red"]["f1"] == pytest.approx(2 / 3)
    assert result["classes"]["green"]["ap"] is None and result["false_per_empty_image"] == 1
    assert [image["error"] for image in result["images"]] == [-1, 1]


def test_errors_cancel_within_a_specimen_but_not_between_specimens(square_model, data):
    def grouped(*groups):
        samples = (replace(sample, group=group) for sample, group in zip(load(data).samples, groups, strict=True))
        return specks.evaluate(square_model, replace(load(data), samples=tuple(samples)))

    apart = grouped("Ann", "Bob")
    assert [(one.labelled, one.found, one.error) for one in apart.specimens] == [(3, 2, 1), (0, 1, 1)]
    assert apart.specimen_count_error == pytest.approx(2 / 3) and "Ann" not in json.dumps(apart.to_json())
    assert grouped("Ann", "Ann").specimen_count_error == 0
    assert grouped("Ann", None).specimen_count_error is None


def test_an_ignored_class_is_not_scored(square_model, data):
    result = specks.evaluate(square_model, data, labels=LabelOptions(ignore=("red",)))
    assert list(result.classes) == ["green"] and result.overall.found == 0


def test_a_missing_split_and_foreign_classes_are_named(square_model, data):
    with pytest.raises(SpecksError, match="no val split"):
        specks.evaluate(square_model, data, split="val")
    with pytest.raises(SpecksError, match="--rename"):
        specks.evaluate(square_model, data, labels=LabelOptions(rename=("red=cell",)))


def write_labels(folder, corners, name="red", scores=None):
    """A table that labels squares: `corners` has a list for each image, which are named from 0."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [f"image,class,x_min,y_min,x_max,y_max{',score' * bool(scores)}"]
    for image, places in enumerate(corners):
        score = f",{scores[image]}" if scores else ""
        rows += [f"{image}.png,{name},{x},{y},{x + SIDE},{y + SIDE}{score}" for x, y in places]
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


CORNERS = [[(10 + 3 * n, 10), (60, 50 + n), (110 - 4 * n, 90)] for n in range(8)]


@pytest.fixture
def eight(tmp_path):
    for number, corners in enumerate(CORNERS):
        save(tmp_path / "eight" / f"{number}.png", squares(corners))
    return write_labels(tmp_path / "eight", CORNERS)


def test_the_page_and_the_json_hold_every_part(square_model, data, tmp_path, run):
    code, output, _ = run("evaluate", square_model, data, "--out", tmp_path / "out")
    assert code == 0 and "95% interval" in output and "CPM" in output
    result = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert result["confusion"]["labelled_by_found"] == [[2, 0, 1], [0, 0, 0], [1, 0, 0]]
    assert result["froc"]["sensitivity"][-1] == pytest.approx(2 / 3, abs=1e-4) and result["bootstrap"]["groups"] == 2
    assert result["intervals"]["precision"] == [0, 1] and len(result["precision_recall"]["red"]) == 101
    assert {"detections": 3, "score": pytest.approx(0.9), "right": 2 / 3} in result["calibration"]["bins"]
    assert result["calibration_error"] > 0.1
    assert [case["box"] for case in result["worst"]["misses"]] == [[100, 20, 115, 35]]
    assert [case["image"] for case in result["worst"]["false_alarms"]] == ["images/test/b.png"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for part in ("Precision and recall", "FROC", "Calibration", "Bland-Altman", "Confusion", "Misses", "False alarms"):
        assert part in page
    assert not re.search(r"\bnan\b|\bNone\b|https?:", re.sub(r"base64,[^\"]+", "", page))
    assert "already exists" in run("evaluate", square_model, data, "--out", tmp_path / "out")[2]


def test_intervals_cost_nothing_until_asked_for(square_model, data):
    result = specks.evaluate(square_model, data)
    assert result.overall.found == 3 and "draws" not in vars(result.boxes)


def test_names_stay_text_and_patients_stay_unnamed(tmp_path):
    name = "<b>x</b>$^"
    for number, corners in enumerate(CORNERS[:4]):
        save(tmp_path / "data" / f"{number}.png", squares(corners[1:]))
    write_labels(tmp_path / "data", CORNERS[:4], name)
    patients = "".join(f"{number}.png,Smith {number // 2},test\n" for number in range(4))
    (tmp_path / "data/splits.csv").write_text(f"image,group,split\n{patients}")
    result = specks.evaluate(fake_model(tmp_path / "m", classes=(name, "b")), tmp_path / "data", out=tmp_path / "out")
    page, figures = (
        path.read_text(encoding="utf-8") for path in sorted((tmp_path / "out").glob("[er]*"), reverse=True)
    )
    assert result.boxes.group_count == 2 and "by patient or specimen" in page
    assert name not in page and "&lt;b&gt;x" in page and "Smith" not in page + figures


def test_negatives_on_which_nothing_is_found_have_a_page(square_model, tmp_path):
    save(tmp_path / "data/images/a.png", squares([]))
    (tmp_path / "data/labels").mkdir()
    (tmp_path / "data/labels/a.txt").touch()
    result = specks.evaluate(square_model, tmp_path / "data", out=tmp_path / "out").to_json()
    assert (result["ap"], result["cpm"], result["calibration_error"], result["false_per_image"]) == (
        None,
        None,
        None,
        0,
    )


def test_an_image_that_fails_is_named_and_is_no_negative(square_model, eight, run):
    (eight / "3.png").write_bytes((eight / "3.png").read_bytes()[:100])
    code, output, messages = run("evaluate", square_model, eight, "--json")
    assert code == 1 and "3.png" in messages and json.loads(output)["recall"] == 1


def test_training_images_are_noticed_also_as_copies_and_so_are_their_patients(eight, tmp_path):
    for number, corners in enumerate(CORNERS):
        pixels = squares(corners)
        noise = np.random.default_rng(number).integers(0, 12, (15, 20), np.uint8).repeat(8, 0).repeat(8, 1)
        save(eight / f"{number}.png", np.maximum(pixels, noise[..., None]))
    rows = "".join(f"{number}.png,{'b' if number in (0, 7) else number},test\n" for number in range(8))
    (eight / "splits.csv").write_text(f"image,group,split\n{rows}")
    trained = load(eight).samples[:2]
    record = Record(
        **{"plan": {}, "seed": 0, "steps": 9, "seconds": 1, "device": "cpu", "precision": "float32"},
        curve=(CurvePoint(step=9, seconds=1, loss=1, validation_loss=2),),
        images={"train": fingerprints(trained)},
        perceptual_hashes={"train": perceptual_hashes(np.asarray(Image.open(one.path)) for one in trained)},
    )
    write_stored(fake_model(tmp_path / "model") / RECORD, record)
    Image.open(eight / "1.png").copy().save(eight / "1.png", compress_level=0)
    result = specks.evaluate(tmp_path / "model", eight, out=tmp_path / "out")
    assert [image.seen and image.seen.same_file for image in result.images] == [True, False] + [None] * 6
    assert "trained on 2 of these 8" in result.warnings[0] and "6 that it never saw" in result.warnings[0]
    assert "same patient or specimen as 1 of" in result.warnings[1]
    assert result.novelty == "These scores are not of new specimens: the model knows 2 of the 7."
    others = replace(load(eight), samples=load(eight).samples[2:7])
    assert specks.evaluate(tmp_path / "model", others).novelty.startswith("These scores are of new specimens")
    assert "<b>Training.</b>" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_two_models_are_compared_in_pairs(square_model, eight, tmp_path, run):
    timid = fake_model(tmp_path / "timid", calibration=Calibration(1, -3))
    code, output, _ = run("evaluate", square_model, eight, "--against", timid, "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert code == 0 and "squares against timid" in output
    assert result["differences"]["recall"]["difference"] == 1 and result["differences"]["recall"]["p"] < 0.02
    assert (result["differences"]["ap50"]["difference"], result["differences"]["ap50"]["p"]) == (0, 1)
    assert {path.name for path in (tmp_path / "out").glob("*.html")} == {"report.html", "first.html", "second.html"}


def test_a_second_set_of_labels_is_scored_on_the_images_that_both_label(eight, tmp_path, run):
    second = write_labels(tmp_path / "second", [corners[1:] for corners in CORNERS[:7]], "Red")
    code, output, messages = run("evaluate", second, eight, "--json", "--out", tmp_path / "out")
    result = json.loads(output)
    assert code == 0 and "no labels for 1 of 8" in messages and list(result["classes"]) == ["red"]
    assert (result["precision"], result["count_bias"], result["ap"], result["froc"]) == (1, -1, None, None)
    assert result["p"]["count_bias"] < 0.05


def test_two_sets_of_labels_are_compared_against_a_third(eight, tmp_path):
    close = write_labels(tmp_path / "close", [[(x + 1, y) for x, y in corners] for corners in CORNERS], "cell")
    loose = write_labels(tmp_path / "loose", [[(x + 3, y) for x, y in corners] for corners in CORNERS])
    result = specks.compare(close, loose, eight, labels=LabelOptions(rename=("cell=red",)), out=tmp_path / "out")
    assert (
        result.overall["mean_iou"].difference == pytest.approx(14 / 16 - 12 / 18)
        and result.overall["mean_iou"].p < 0.02
    )
    assert result.overall["f1"].p == 1 and "ap" not in result.overall


def test_another_tools_scored_boxes_are_compared_with_a_model(square_model, eight, tmp_path):
    other = write_labels(tmp_path / "other", [c[:2] for c in CORNERS], scores=np.linspace(0.2, 0.9, 8).tolist())
    result = specks.compare(square_model, other, eight)
    assert result.overall["ap50"].difference == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{empty}", "{data}"], "neither a model folder"),
        (["{model}", "{data}", "--against", "missing"], "neither a model folder"),
        (["{model}", "{data}", "--split", "dev"], "train, val, test or all"),
        (["{model}", "{data}", "--minutes", "1"], "Add --folds"),
        (["{model}", "{data}", "--folds", "3", "--out", "{out}"], "give an architecture"),
        (["lite", "{data}", "--folds", "3"], "needs --out"),
        (["lite", "{data}", "--folds", "1", "--out", "{out}"], "2 folds or more"),
        (["lite", "{data}", "--folds", "3", "--scale", "2"], "takes no"),
        (["{model}", "{folders}"], "folders' names"),
        (["{model}", "{data}", "--out", "{data}"], "holds the input"),
    ],
)
def test_a_mistake_gets_a_message(arguments, message, square_model, eight, tmp_path, run):
    places = {name: tmp_path / name for name in ("empty", "out", "folders")} | {"model": square_model, "data": eight}
    places["empty"].mkdir()
    for name in ("red", "green"):
        (places["folders"] / name).mkdir(parents=True)
        shutil.copy(eight / "0.png", places["folders"] / name)
    code, _, messages = run("evaluate", *(argument.format(**places) for argument in arguments))
    assert code == 1 and message in messages and not places["out"].exists()


@pytest.mark.slow
def test_folds_score_each_image_once_with_a_model_that_never_saw_it(fields, tmp_path, run):
    out = tmp_path / "folds"
    training = ["--steps", 2, "--no-pretrained", "--set", "batch=2", "--set", "scale=0.4"]
    code, output, _ = run("evaluate", "lite", fields, "--folds", 2, *training, "--out", out, "--json")
    result = json.loads(output)
    assert code == 0 and len({image["image"] for image in result["images"]}) == len(result["images"]) == 10
    assert not any(image["seen"] for image in result["images"]) and [f["images"] for f in result["folds"]] == [5, 5]
    assert "fold-2" in (out / "report.html").read_text(encoding="utf-8")
    assert specks.evaluate(out / "fold-2", fields).to_json()["objects"] == result["folds"][1]["objects"]


def write_dots(folder, shift=0):
    folder.mkdir(exist_ok=True)
    rows = [f"{n}.png,red,{x + SIDE / 2 + shift},{y + SIDE / 2}" for n, places in enumerate(CORNERS) for x, y in places]
    (folder / "boxes.csv").write_text("\n".join(["image,class,x,y", *rows]))
    return folder


def test_dots_are_labels_for_a_model_and_for_a_second_reader(square_model, eight, tmp_path, run):
    write_dots(eight)
    code, output, _ = run("evaluate", square_model, eight, "--min-score", 1, "--out", tmp_path / "out")
    nothing, good = json.loads((tmp_path / "out/evaluation.json").read_text()), specks.evaluate(square_model, eight)
    assert code == 0 and "AP75" not in output
    assert (nothing["objects"], nothing["count_error"], nothing["relative_count_error"]) == (24, 3, 1)
    assert (good.overall.precision, good.overall.recall, good.overall.ap50) == (1, 1, 1)
    assert specks.evaluate(write_dots(tmp_path / "near", 3), eight).overall.recall == 1
    assert specks.evaluate(write_dots(tmp_path / "far", 12), eight).overall.recall == 0
    with pytest.raises(SpecksError, match="share no class"):
        specks.evaluate(square_model, eight, labels=LabelOptions(rename=("red=cell",)))


def test_an_unclassified_object_is_found_but_not_named(square_model, eight, tmp_path):
    other = write_labels(tmp_path / "other", CORNERS)
    (other / "boxes.csv").write_text((other / "boxes.csv").read_text().replace("red", "unclassified", 6))
    figures = specks.compare(square_model, other, eight).second.figures()
    assert (figures["found"], figures["any_class_recall"], figures["named_right"]) == (24, 1, 0.75)
