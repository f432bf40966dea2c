"""The public sets load as they lie, with their publishers' counts."""

from collections import Counter

import pytest

from specks.labels import LabelOptions, load

CIRCLES = {"columns": "image=1,class=3,x=5,y=6,radius=7", "origin": "bottom-left"}


@pytest.mark.parametrize(
    ("name", "options", "images", "objects"),
    [
        ("urine", {"exif": "stored"}, {"train": 239, "val": 40, "test": 40}, 4697),
        ("bccd", {}, {"train": 205, "val": 87, "test": 36}, 4406 - 2),  # Two boxes have no area.
        ("eggs", {}, {"train": 61, "val": 15, "test": 19}, 58),
        ("parasite-eggs-sample", {}, {None: 2}, 3),
        pytest.param("busi", {}, {"train": 543, "val": 83, "test": 154}, 665, marks=pytest.mark.slow),
        pytest.param("idrid", {}, {"train": 54, "test": 27}, 16802, marks=pytest.mark.slow),
        ("ct-nodules", {}, {"train": 170, "val": 21, "test": 45}, 259),
        ("mias", CIRCLES, {None: 216 - 4}, 119),  # Four abnormalities have no position.
        ("nih-chest", {}, {None: 12}, 12),
        ("hushem", {}, {"train": 176, "test": 40}, 0),
        ("smids", {}, {None: 750}, 0),
        ("sperm-seg", {}, {"train": 220, "val": 64}, 11253),
        ("marrow-points", {}, {"train": 33, "test": 11}, 0),
        ("yeast", {}, {"train": 26, "test": 9}, 3516),
    ],
)
def test_counts(shared_data, name, options, images, objects):
    dataset = load(shared_data / name, LabelOptions(**options))
    assert Counter(sample.split for sample in dataset.labelled()) == images
    assert sum(len(sample.objects) for sample in dataset.labelled()) == objects
    assert not [note for note in dataset.notes if note.level == "error"]
