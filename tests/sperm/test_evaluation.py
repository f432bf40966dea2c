import pytest

import specks


@pytest.mark.slow
def test_cross_validation_tests_each_head_once(head_model, head_data):
    classes, *_ = specks.cross_validate(head_model, head_data / "crops", folds=2).section_figures()
    assert (len(classes["folds"]), classes["objects"]) == (2, len(list((head_data / "crops").rglob("*.png"))))


@pytest.mark.slow
def test_neither_val_images_nor_a_parents_images_are_scored_as_test(head_model, head_data, train_small, tmp_path):
    child = train_small(head_data / "crops", tmp_path / "child", arch=None, from_model=head_model)
    for model in (head_model, child):
        result = specks.evaluate(model, head_data / "fields")
        assert result.split == "val" and "had its thresholds chosen on" in result.warnings[0]
