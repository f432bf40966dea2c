"""YOLO, VOC and COCO."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from specks import SpecksError

LINE = "0 0.5 0.5 0.2 0.25\n"
BOX = (40, 30, 60, 50)


def coco(images, annotations, categories):
    return {
        "images": [{"id": index, "file_name": name, "width": 100, "height": 80} for index, name in enumerate(images)],
        "annotations": annotations,
        "categories": [{"id": index, "name": name} for index, name in categories.items()],
    }


def test_empty_label_file_is_a_negative_and_a_missing_one_is_unlabelled(lab):
    lab.images("images/a.jpg", "images/b.jpg", "images/c.jpg")
    lab.text("labels/a.txt", LINE)
    lab.text("labels/b.txt", "")
    assert lab.found() == {"images/a.jpg": [("0", *BOX)], "images/b.jpg": [], "images/c.jpg": None}
    assert lab.found(missing_labels="negative")["images/c.jpg"] == []


def test_class_list_is_not_labels_and_an_index_past_it_names_the_line(lab):
    lab.images("a.jpg", "b.jpg")
    lab.text("classes.txt", "red cell\nwhite cell\n")
    lab.text("a.txt", LINE)
    lab.text("b.txt", LINE + "2 0.5 0.5 0.2 0.2\n")
    assert lab.found(missing_labels="negative") == {"a.jpg": [("red cell", *BOX)], "b.jpg": None}
    (note,) = lab.notes("broken-labels")
    assert note.startswith("b.txt: Line 2")
    assert "classes.txt" in note
    assert "count from 1" in note


@pytest.mark.parametrize("data", [("",), ("one", "two")])
def test_class_lists_in_different_orders_merge_by_name(lab, data):
    for folder, names in (("one", "egg\ncyst"), ("two", "cyst\negg")):
        lab.images(f"{folder}/images/a.jpg")
        lab.text(f"{folder}/labels/a.txt", LINE)
        lab.text(f"{folder}/classes.txt", names)
    assert lab.found(*data) == {"one/images/a.jpg": [("egg", *BOX)], "two/images/a.jpg": [("cyst", *BOX)]}
    assert lab.dataset.classes == ("egg", "cyst")


@pytest.mark.parametrize(
    "text",
    ["\ufeff0 0.5 0.5 0.2 0.25\r\n\r\n", "0\t0,5\t0,5\t0,2\t0,25", "0,0.5,0.5,0.2,0.25", " 0.0  5e-1 .5 0.2 0.25 # x"],
)
def test_yolo_spellings(lab, text):
    lab.images("a.jpg")
    lab.text("a.txt", text)
    lab.text("data.yaml", "names: [no]")
    assert lab.found("data.yaml") == {"a.jpg": [("no", *BOX)]}


@pytest.mark.parametrize(
    ("text", "cause"), [("0 50 40 20 20", "pixels"), ("0 0.5 0.5", "3 values"), ("0 nan 0.5 0.1 0.1", "number")]
)
def test_bad_yolo_line_is_no_negative(lab, text, cause):
    lab.images("a.jpg")
    lab.text("a.txt", text)
    assert lab.found() == {"a.jpg": None}
    assert cause in lab.notes("broken-labels")[0]


def test_yolo_polygon(lab):
    lab.images("a.jpg")
    lab.text("a.txt", "0 0.1 0.1 0.5 0.1 0.1 0.5")
    assert lab.found() == {"a.jpg": [("0", 10, 8, 50, 40)]}
    np.testing.assert_allclose(lab.samples["a.jpg"].objects.outlines[0][0], [[10, 8], [50, 8], [10, 40]])


@pytest.mark.parametrize("labels", ["one/labels", "labels/one", "One"])
def test_label_without_its_image_does_not_take_a_namesake(lab, labels):
    lab.images("one/images/1.jpg", "two/images/2.jpg")
    lab.text(f"{labels}/1.txt", LINE)
    lab.text(f"{labels}/2.txt", LINE)
    assert lab.found() == {"one/images/1.jpg": [("0", *BOX)], "two/images/2.jpg": None}
    assert lab.notes("missing-image")


def test_split_words_and_foreign_paths_choose_among_namesakes(lab):
    lab.images("train2017/1.jpg", "val2017/1.jpg", "p1/2.jpg", "p2/2.jpg", "annotations/overview.jpg")
    box = {"category_id": 1, "bbox": [40, 30, 20, 20]}
    lab.json("annotations/instances_val.json", coco(["1.jpg"], [{"image_id": 0, **box}], {1: "egg"}))
    lab.json("annotations/more.json", coco(["D:\\lab\\P2\\2.png"], [{"image_id": 0, **box}], {1: "egg"}))
    assert [name for name, objects in lab.found().items() if objects] == ["p2/2.jpg", "val2017/1.jpg"]


@pytest.mark.parametrize("layout", ["{kind}/p{n}/1", "p{n}/{kind}/1"])
def test_equal_names_in_many_folders_stay_apart(lab, layout):
    for n in range(12):
        lab.images(layout.format(kind="images", n=n) + ".jpg")
        lab.text(layout.format(kind="labels", n=n) + ".txt", f"{n} 0.5 0.5 0.2 0.25")
    assert lab.found() == {layout.format(kind="images", n=n) + ".jpg": [(str(n), *BOX)] for n in range(12)}


@pytest.mark.parametrize("ids", [(0, 1), (1, 2), (3, 90)])
def test_coco_ids_and_crowds(lab, ids):
    lab.images("images/a.jpg", "images/b.jpg")
    annotations = [
        {"image_id": 0, "category_id": ids[1], "bbox": [40, 30, 20, 20]},
        {"image_id": 0, "category_id": ids[0], "bbox": [0, 0, 30, 30], "iscrowd": 1},
    ]
    lab.json("annotations/val.json", coco(["a.jpg", "b.jpg"], annotations, {ids[1]: "cyst", ids[0]: "egg"}))
    assert lab.found("annotations/val.json") == {"images/a.jpg": [("cyst", *BOX)], "images/b.jpg": []}
    assert lab.dataset.classes == ("egg", "cyst")
    assert lab.samples["images/a.jpg"].ignore.tolist() == [[0, 0, 30, 30]]
    assert lab.samples["images/a.jpg"].split == "val"


def test_coco_run_lengths(lab):
    lab.images("a.jpg")
    pixels = np.zeros((80, 100), np.uint8, order="F")
    pixels[30:50, 40:45] = pixels[35:40, 50:60] = 1
    shape = {"size": [80, 100], "counts": coco_mask.encode(pixels)["counts"].decode()}
    lab.json("x.json", coco(["a.jpg"], [{"image_id": 0, "category_id": 1, "segmentation": shape}], {1: "egg"}))
    assert lab.found() == {"a.jpg": [("egg", *BOX)]}
    assert len(lab.samples["a.jpg"].objects.outlines[0]) == 2


def test_bad_coco_annotation_costs_only_its_image(lab):
    lab.images("a.jpg", "b.jpg")
    annotations = [{"image_id": 0, "category_id": 1}, {"image_id": 1, "category_id": 1, "bbox": [40, 30, 20, 20]}]
    lab.json("x.json", coco(["a.jpg", "b.jpg"], annotations, {1: "egg"}))
    assert lab.found() == {"a.jpg": None, "b.jpg": [("egg", *BOX)]}
    assert "Annotation 1 lacks 'bbox'" in lab.notes("broken-labels")[0]


def test_voc_faults_are_mended_and_reported(lab):
    lab.images("JPEGImages/a.jpg", "JPEGImages/b.jpg")
    boxes = [("egg", 60, 50, 40, 30), ("egg", 5, 5, 5, 5), ("egg", 90, 70, 120, 90)]
    lab.voc("Annotations/a.xml", *boxes, size=(0, 0), filename="b.jpg")
    assert lab.found() == {"JPEGImages/a.jpg": [("egg", *BOX), ("egg", 90, 70, 100, 80)], "JPEGImages/b.jpg": None}
    assert len(lab.notes("empty-box")) == len(lab.notes("clipped-box")) == 1


def test_labels_of_another_size_are_scaled_or_refused(lab):
    lab.images("a.jpg", "b.jpg")
    lab.voc("a.xml", ("egg", 80, 60, 120, 100), size=(200, 160))
    lab.voc("b.xml", ("egg", *BOX), size=(100, 100))
    assert lab.found() == {"a.jpg": [("egg", *BOX)], "b.jpg": None}


def test_recorded_size_tells_the_exif_frame(lab):
    lab.images("stored.jpg", "viewer.jpg", orientation=6)
    lab.voc("stored.xml", ("egg", 0, 0, 20, 10), size=(100, 80))
    lab.voc("viewer.xml", ("egg", 70, 0, 80, 20), size=(80, 100))
    assert lab.found() == {"stored.jpg": [("egg", 70, 0, 80, 20)], "viewer.jpg": [("egg", 70, 0, 80, 20)]}


def test_unknown_exif_frame_leaves_the_image_out_until_a_setting_decides(lab):
    lab.images("a.jpg", "empty.jpg", orientation=6)
    lab.images("b.jpg", orientation=3)
    lab.text("a.txt", "0 0.1 0.0625 0.2 0.125")
    lab.text("empty.txt", "")
    lab.voc("b.xml", ("0", 0, 0, 20, 10))
    assert lab.found() == {"a.jpg": None, "b.jpg": None, "empty.jpg": []}
    assert [note.split(":")[0] for note in lab.notes("exif-frame")] == ["a.jpg", "b.jpg"]
    assert lab.found(exif="stored") == {
        "a.jpg": [("0", 70, 0, 80, 20)],
        "b.jpg": [("0", 80, 70, 100, 80)],
        "empty.jpg": [],
    }
    assert lab.found(exif="viewer")["a.jpg"] == [("0", 0, 0, 16, 12.5)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", "<annotation><object>", "not valid XML"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "entities"),
        ("a.json", '{"shapes": [', "not valid JSON"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.txt", LINE.encode("utf-16"), "UTF-8"),
    ],
    ids=range(5),
)
def test_broken_file_fails_by_name_and_the_rest_go_on(lab, name, content, cause):
    lab.images("a.jpg", "b.jpg")
    lab.text("c.jpg", "not a picture")
    lab.text(name, content)
    lab.text("b.txt", LINE)
    assert lab.found(missing_labels="negative") == {"a.jpg": None, "b.jpg": [("0", *BOX)]}
    assert lab.notes("broken-labels")[0].startswith(name)
    assert cause in lab.notes("broken-labels")[0]
    assert lab.notes("broken-image")[0].startswith("c.jpg")


def test_oversized_file_is_refused_unread(lab):
    lab.images("a.jpg")
    with (lab.root / "huge.json").open("wb") as file:
        file.truncate(600 * 2**20)
    with pytest.raises(SpecksError, match="limit is 512 MB"):
        lab.load("huge.json")


def test_class_options(lab):
    lab.images("a.jpg")
    lab.voc("a.xml", ("a", 0, 0, 10, 10), ("b", 10, 10, 20, 20), ("c", 20, 20, 30, 30), ("d", 30, 30, 40, 40))
    assert lab.found(rename=("a=x", "b=x"), drop=("c",), ignore=("d",)) == {
        "a.jpg": [("x", 0, 0, 10, 10), ("x", 10, 10, 20, 20)]
    }
    assert lab.samples["a.jpg"].ignore.tolist() == [[30, 30, 40, 40]]
    assert lab.load(one_class="cell", drop=("a",)).samples[0].objects.classes.tolist() == [0, 0, 0]
    for options in ({"ignore": ("z",)}, {"drop": ("z",)}, {"rename": ("z=y",)}):
        with pytest.raises(SpecksError, match="The classes are: a, b, c, d"):
            lab.load(**options)


def test_files_of_other_kinds_are_named_and_litter_is_not(lab):
    lab.images("a.jpg")
    for name in ("a.txt", "a.ndpa", "b.ndpa", "README.md", "Thumbs.db", "._a.txt", "@eaDir/a.xml"):
        lab.text(name, "")
    assert lab.found() == {"a.jpg": []}
    assert [(note.file, note.message) for note in lab.dataset.notes] == [
        ("a.ndpa", "Passed over, as specks reads no .ndpa files. So were b.ndpa.")
    ]


@pytest.mark.parametrize(
    ("row", "box"),
    [
        ("0 .5 .5 .2 .2 .45 .45 .55 .55 .5 .58", (40, 32, 60, 48)),
        ("0 .5 .5 .3 .5 .45 .4 .55 .6", (35, 20, 65, 60)),
        ("0 .3 .6 .4 .3 .2 .5 0 0 .4 .7", (10, 36, 50, 60)),
        ("0 .5 .5 .6 .5 .6 .6 .5 .6", (50, 40, 60, 48)),  # The rest are polygons.
        ("0 .1 .1 .8 .1 .8 .9 .1 .9", (10, 8, 80, 72)),
    ],
)
def test_pose_rows_of_two_values_are_told_from_polygons(lab, row, box):
    lab.images("a.jpg")
    lab.text("a.txt", row)
    assert lab.found() == {"a.jpg": [("0", *box)]}
