"""LabelMe, Label Studio, CVAT and GeoJSON."""

from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

BOX = (40, 30, 60, 50)


def labelme(*shapes):
    keys = ("label", "shape_type", "points", "group_id")
    return {"shapes": [dict(zip(keys, shape, strict=True)) for shape in shapes], "imageWidth": 100, "imageHeight": 80}


def test_labelme(lab):
    lab.images("a.jpg")
    shapes = [
        ("head", "polygon", [[40, 30], [60, 30], [50, 50]], 7),
        ("tail", "rectangle", [[30, 20], [10, 10]], 7),
        ("egg", "circle", [[80, 60], [83, 64]], None),
        ("dot", "point", [[5, 6]], None),
        ("__ignore__", "rectangle", [[0, 70], [10, 80]], None),
    ]
    lab.json("a.json", labelme(*shapes))
    assert lab.found() == {"a.jpg": [("egg", 75, 55, 85, 65), ("head", *BOX), ("tail", 10, 10, 30, 20)]}
    sample = lab.samples["a.jpg"]
    assert sample.objects.groups.tolist() == [7, 7, -1]
    assert sample.objects.outlines[0][0].tolist() == shapes[0][2]
    assert (sample.points.tolist(), sample.point_classes) == ([[5, 6]], ("dot",))
    assert sample.ignore.tolist() == [[0, 70, 10, 80]]
    assert lab.dataset.classes == ("egg", "head", "tail")


def test_second_set_of_labels_is_used_only_when_chosen(lab):
    lab.images("fields/a.jpg", "fields/b.jpg")
    lab.json("fields/a.json", labelme(("first", "rectangle", [[40, 30], [60, 50]], None)))
    lab.text("fields/b.json", "{")
    for name in "ab":
        lab.json(f"again/{name}.json", labelme(("second", "rectangle", [[40, 30], [60, 50]], None)))
    assert lab.found() == {"fields/a.jpg": [("first", *BOX)], "fields/b.jpg": None}
    assert lab.notes("other-labels")
    assert lab.found(labels_from=Path(lab.root, "again"))["fields/a.jpg"] == [("second", *BOX)]


def test_label_studio(lab):
    lab.images("a b.jpg", "empty.jpg", "skipped.jpg")
    size = {"original_width": 100, "original_height": 80}
    box = {"x": 40, "y": 37.5, "width": 20, "height": 25}
    result = [
        {"id": "1", **size, "value": {**box, "rectanglelabels": ["egg"]}},
        {"id": "2", **size, "value": {**box, "rotation": 90}},
        {"id": "2", **size, "value": {**box, "rotation": 90, "labels": ["turned"]}},
        {"id": "3", **size, "value": {"x": 10, "y": 50, "width": 0.3, "keypointlabels": ["dot"]}},
        {"id": "4", "value": {"choices": ["sharp"]}},
    ]
    tasks = [
        {"data": {"image": "/data/upload/3/0a1b2c3d-a%20b.jpg"}, "annotations": [{"result": result}]},
        {"data": {"field": "/data/local-files/?d=x/empty.jpg"}, "annotations": [{"result": []}]},
        {"data": {"image": "skipped.jpg"}, "annotations": [{"result": [], "was_cancelled": True}]},
    ]
    lab.json("project.json", tasks)
    assert lab.found() == {"a b.jpg": [("egg", *BOX), ("turned", 20, 30, 40, 50)], "empty.jpg": [], "skipped.jpg": None}
    assert lab.samples["a b.jpg"].points.tolist() == [[10, 40]]
    minimal = {"image": "a b.jpg", "annotator": 1, "annotation_id": 1, "label": [{**box, "rectanglelabels": ["egg"]}]}
    lab.json("project.json", [minimal])
    assert lab.found()["a b.jpg"] == [("egg", *BOX)]


def test_cvat(lab):
    lab.images("images/a.jpg", "images/b.jpg")
    lab.text(
        "annotations.xml",
        """<annotations><meta><task><labels><label><name>z</name></label></labels></task></meta>
        <image name="a.jpg" width="100" height="80">
          <box label="box" xtl="40" ytl="30" xbr="60" ybr="50"/><tag label="sharp"/>
          <ellipse label="oval" cx="50" cy="40" rx="20" ry="10" rotation="90"/>
          <polygon label="z" points="40,30;60,30;50,50" group_id="2"/>
          <mask label="paint" rle="5, 15" left="10" top="10" width="5" height="4"/>
          <points label="dot" points="1,2;3,4"/>
        </image><image name="b.jpg" width="100" height="80"/></annotations>""",
    )
    assert lab.found() == {
        "images/a.jpg": [("box", *BOX), ("oval", 40, 20, 60, 60), ("paint", 10, 11, 15, 14), ("z", *BOX)],
        "images/b.jpg": [],
    }
    assert lab.dataset.classes[0] == "z"
    assert len(lab.samples["images/a.jpg"].points) == 2


def test_qupath(lab):
    lab.images("a.ome.tif")
    ring = [[40, 30], [60, 30], [50, 50], [40, 30]]

    def feature(kind, coordinates, named):
        geometry = {"type": kind, "coordinates": coordinates}
        return {"type": "Feature", "geometry": geometry, "properties": {"classification": named}}

    features = [
        feature("Polygon", [ring], {"name": "Tumor", "color": [1, 2, 3]}),
        feature("MultiPolygon", [[ring], [[[0, 0], [9, 0], [0, 9], [0, 0]]]], "Stroma"),
        feature("Polygon", [ring], "Ignore*"),
        feature("MultiPoint", [[1, 2], [3, 4]], None),
    ]
    lab.json("a.geojson", features)
    assert lab.found() == {"a.ome.tif": [("Stroma", 0, 0, 60, 50), ("Tumor", *BOX)]}
    sample = lab.samples["a.ome.tif"]
    assert (len(sample.ignore), len(sample.points), len(sample.objects.outlines[1])) == (1, 2, 2)


def write_labelme(lab, shapes):
    lab.json("a.json", labelme(*((name, kind, points.tolist(), None) for name, kind, points in shapes)))


def write_cvat(lab, shapes):
    def element(name, kind, points):
        if kind == "rectangle":
            return '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(quoteattr(name), *points.ravel())
        listed = ";".join(f"{x},{y}" for x, y in points)
        return f'<{kind.replace("point", "points")} label={quoteattr(name)} points="{listed}"/>'

    body = "".join(element(*shape) for shape in shapes)
    lab.text("all.xml", f'<annotations><image name="a.jpg" width="100" height="80">{body}</image></annotations>')


def write_label_studio(lab, shapes):
    def value(name, kind, points):
        (x, y), *rest = percent = (points / (1, 0.8)).tolist()
        if kind == "polygon":
            return {"points": percent, "polygonlabels": [name]}
        if kind == "point":
            return {"x": x, "y": y, "width": 0.2, "keypointlabels": [name]}
        return {"x": x, "y": y, "width": rest[0][0] - x, "height": rest[0][1] - y, "rectanglelabels": [name]}

    result = [{"original_width": 100, "original_height": 80, "value": value(*shape)} for shape in shapes]
    lab.json("all.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": result}]}])


@st.composite
def drawn_shapes(draw):
    x, y, width, height = (draw(st.integers(low, 400)) / 10 for low in (0, 0, 40, 40))
    corners = np.array([[x, y], [x + width, y + height], [x, y + height]])
    count, kind = draw(st.sampled_from([(1, "point"), (2, "rectangle"), (3, "polygon")]))
    return draw(st.sampled_from(["egg", '<"é"> & 细胞', "01"])), kind, corners[:count]


@pytest.mark.parametrize("write", [write_labelme, write_cvat, write_label_studio])
@given(st.lists(drawn_shapes(), max_size=5))
def test_what_a_labelling_tool_wrote_comes_back(new_lab, write, shapes):
    lab = new_lab()
    lab.images("a.jpg")
    write(lab, shapes)
    (sample,) = lab.load().labelled()
    boxed = [(name, points) for name, kind, points in shapes if kind != "point"]
    assert [lab.dataset.classes[index] for index in sample.objects.classes] == [name for name, _ in boxed]
    for (_, points), box, outline in zip(boxed, sample.objects.boxes, sample.objects.outlines, strict=True):
        assert np.allclose(box, points[:2].ravel())
        assert np.allclose(outline[0], points) if len(points) == 3 else not outline
    assert np.allclose(sample.points, np.reshape([points for _, kind, points in shapes if kind == "point"], (-1, 2)))
