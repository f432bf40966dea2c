"""VIA, ASAP, Aperio and Cellpose, and what QuPath, Label Studio and YOLO write beyond plain shapes."""

import csv
import io
import json

import numpy as np
import pytest
import tifffile

import specks
from specks.core import geometry

REGIONS = [
    ({"name": "rect", "x": 10, "y": 20, "width": 30, "height": 10}, "egg"),
    ({"name": "ellipse", "cx": 50, "cy": 40, "rx": 20, "ry": 5, "theta": np.pi / 2}, "cyst"),
    ({"name": "polygon", "all_points_x": [1, 9, 1], "all_points_y": [2, 2, 9]}, "worm"),
]


def via_files():
    regions = [{"shape_attributes": s, "region_attributes": {"note": "x", "type": name}} for s, name in REGIONS]
    second = {"a.jpg1": {"filename": "a.jpg", "regions": regions}, "b.jpg1": {"filename": "b.jpg", "regions": []}}
    first = {key: image | {"regions": dict(enumerate(image["regions"]))} for key, image in second.items()}
    table = io.StringIO()
    table.write("filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes\n")
    rows = [["a.jpg", 1, "{}", 3, index, *map(json.dumps, region.values())] for index, region in enumerate(regions)]
    csv.writer(table).writerows([*rows, ["b.jpg", 1, "{}", 0, 0, "{}", "{}"]])
    documents = {"one.json": first, "two.json": second, "project.json": {"_via_img_metadata": second}}
    return {name: json.dumps(content) for name, content in documents.items()} | {"via.csv": table.getvalue()}


@pytest.mark.parametrize("name", via_files())
def test_via(lab, name):
    lab.images("a.jpg", "b.jpg")
    lab.text(name, via_files()[name])
    expected = [("cyst", 45, 20, 55, 60), ("egg", 10, 20, 40, 30), ("worm", 1, 2, 9, 9)]
    assert lab.found() == {"a.jpg": expected, "b.jpg": None}
    assert lab.found(missing_labels="negative")["b.jpg"] == []


def test_asap(lab):
    def shape(kind, group, *points):
        listed = [f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(points)]
        return (
            f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>{"".join(listed)}</Coordinates></Annotation>'
        )

    lab.images("a.jpg")
    shapes = [
        shape("Polygon", "egg", (10, 10), ("30,5", 10), (10, 40)),
        shape("Rectangle", "None", (50, 20), (70, 20), (70, 30), (50, 30)),
        shape("PointSet", "cell", (5, 6), (7, 8)),
        shape("Measurement", "None", (0, 0), (90, 70)),
    ]
    lab.text("a.xml", f"<ASAP_Annotations><Annotations>{''.join(shapes)}</Annotations></ASAP_Annotations>")
    assert lab.found() == {"a.jpg": [("egg", 10, 10, 30.5, 40), ("object", 50, 20, 70, 30)]}
    assert (lab.samples["a.jpg"].points.tolist(), len(lab.notes("unread-shapes"))) == ([[5, 6], [7, 8]], 1)


def test_aperio(lab):
    def region(kind, *points, more=""):
        listed = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
        return f'<Region Id="1" Type="{kind}" {more}><Vertices>{listed}</Vertices></Region>'

    lab.images("a.jpg")
    named = region(0, (10, 10), (30, 10), (10, 40)) + region(0, (12, 12), (15, 12), (12, 15), more='NegativeROA="1"')
    unnamed = region(2, (50, 20), (70, 30), more='Text="cyst"') + region(4, (0, 0), (90, 70)) + region(5, (5, 6))
    layers = f'<Annotation Id="1" Name="egg"><Regions>{named}</Regions></Annotation>'
    layers += f'<Annotation Id="2" Name=""><Regions>{unnamed}</Regions></Annotation>'
    lab.text("a.xml", f'<Annotations MicronsPerPixel="0.25">{layers}</Annotations>')
    assert lab.found() == {"a.jpg": [("cyst", 50, 20, 70, 30), ("egg", 10, 10, 30, 40)]}
    assert lab.samples["a.jpg"].point_classes == ("Layer 2",)


def test_a_cellpose_pickle_is_refused_with_what_to_export(lab):
    lab.images("a.jpg", "b.jpg")
    lab.text("a_seg.npy", "never opened")
    lab.text("b_seg.npy", "never opened")
    lab.mask("b_cp_masks.png", (10, 10, 30, 30, 1), (30, 10, 50, 30, 2))
    assert lab.found() == {"a.jpg": None, "b.jpg": [("object", 10, 10, 30, 30), ("object", 30, 10, 50, 30)]}
    (note,) = lab.notes("broken-labels")
    assert note.startswith("a_seg.npy: ")
    with pytest.raises(specks.SpecksError, match="Save masks as PNG"):
        lab.load("a_seg.npy")


def feature(x0, y0, x1, y1, name=None, kind="annotation", **geometry):
    ring = [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]
    properties = {"objectType": kind} | ({"classification": {"name": name}} if name else {})
    return {"geometry": {"type": "Polygon", "coordinates": [ring], **geometry}, "properties": properties}


@pytest.mark.parametrize(
    ("parent", "kind"), [(None, "detection"), ("Tumor", "cell"), ("Region*", "annotation"), (None, "annotation")]
)
def test_a_qupath_parent_bounds_what_was_labelled(lab, parent, kind):
    lab.images("a.jpg")
    artefact = feature(30, 30, 40, 40, "Artefact*")
    lab.json("a.geojson", [feature(0, 0, 60, 50, parent), feature(10, 10, 20, 20, "egg", kind), artefact])
    assert lab.found() == {"a.jpg": [("egg", 10, 10, 20, 20)]}
    assert geometry.areas(lab.samples["a.jpg"].ignore).sum() == 100 * 80 - 60 * 50 + 10 * 10


def test_a_qupath_plane_has_both_z_and_t(lab):
    lab.json("a.geojson", [feature(10, 10, 20, 20, plane={"c": -1, "z": 2, "t": 1})])
    tifffile.imwrite(lab.root / "a.tif", np.zeros((2, 3, 80, 100), np.uint8), imagej=True, metadata={"axes": "TZYX"})
    assert [sample.frame for sample in lab.load().labelled()] == [5]


RECTANGLE = {"x": 10, "y": 10, "width": 20, "height": 20}


def test_label_studio_gives_the_last_of_two_annotations(lab):
    lab.images("a.jpg")
    task = {"image": "/data/upload/1/0a1b2c3d-a.jpg", "annotator": 1}
    rows = [
        task | {"annotation_id": n, "label": [RECTANGLE | {"x": 10 * n, "rectanglelabels": ["egg"]}]} for n in (2, 1)
    ]
    lab.json("export.json", rows)
    assert lab.found() == {"a.jpg": [("egg", 20, 8, 40, 24)]}


def test_label_studio_choices_and_uploaded_names(lab):
    lab.images("field (2).jpg")
    result = [{"id": "r", "value": RECTANGLE}, {"id": "r", "value": RECTANGLE | {"choices": ["Eimeria"]}}]
    task = {"data": {"image": "/data/upload/1/0a1b2c3d-field_2.jpg"}, "annotations": [{"result": result}]}
    lab.json("export.json", [task])
    assert lab.found() == {"field (2).jpg": [("Eimeria", 10, 8, 30, 24)]}


@pytest.mark.parametrize("points", ["0.5 0.48 2 0.5 0.53 2", "0.5 0.48 1", "0.5 0.48 0.52 0.53"])
def test_yolo_pose_rows_are_boxes(lab, points):
    lab.images("a.jpg")
    lab.text("a.txt", f"0 0.5 0.5 0.1 0.1 {points}")
    assert lab.found() == {"a.jpg": [("0", 45, 36, 55, 44)]}


def test_yolo_gets_one_kind_of_row(lab, tmp_path):
    lab.images("a.jpg")
    triangle = {"label": "egg", "points": [(10, 10), (30, 10), (10, 40)]}
    lab.json(
        "a.json", {"shapes": [triangle, {"label": "egg", "points": [(50, 20), (70, 30)], "shape_type": "rectangle"}]}
    )
    specks.convert(lab.root, "yolo", tmp_path / "out")
    assert [len(line.split()) for line in (tmp_path / "out/labels/a.txt").read_text().splitlines()] == [7, 9]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"shapes": [], "flags": {"positive": true}}'),
        ("cvat.xml", '<annotations><image name="a.jpg"><tag label="positive"/></image></annotations>'),
        ("min.json", '[{"image": "a.jpg", "annotator": 1, "annotation_id": 1, "choice": "positive"}]'),
        ("all.json", '[{"data": {"image": "a.jpg"}, "annotations": [{"result": [{"value": {"choices": ["yes"]}}]}]}]'),
        ("classes.csv", "image,label\na.jpg,positive"),
        ("counts.csv", "image,count\na.jpg,12"),
    ],
)
def test_labels_of_whole_images_make_no_negatives_and_name_the_way_on(lab, name, text):
    lab.images("a.jpg")
    lab.text(name, text)
    assert lab.found() == {"a.jpg": None}
    assert any("whole images" in note.message and "specks review" in note.message for note in lab.dataset.notes)
