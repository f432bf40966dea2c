import json

import pytest
from fakes import SIDE, save, squares

import specks
from specks import LabelOptions, SpecksError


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


def test_an_ignored_class_is_not_scored(square_model, data):
    result = specks.evaluate(square_model, data, labels=LabelOptions(ignore=("red",)))
    assert list(result.classes) == ["green"] and result.overall.found == 0


def test_a_missing_split_and_foreign_classes_are_named(square_model, data):
    with pytest.raises(SpecksError, match="no val split"):
        specks.evaluate(square_model, data, split="val")
    with pytest.raises(SpecksError, match="--rename"):
        specks.evaluate(square_model, data, labels=LabelOptions(rename=("red=cell",)))
