import json

import cv2
import numpy as np
import pytest
import shapely
from fakes import save

import specks
from specks import SpecksError
from specks.app.outlines import split
from specks.core import geometry
from specks.labels import load

BOX = {"id": "p1", "label": "red", "box": [100, 5, 115, 20]}
LEFT = {"id": "p2", "label": "", "box": [0, 0, 80, 120]}


def counts(client):
    return [row["count"] for row in client.read("images")["images"]]


def test_a_click_gives_an_outline_that_is_saved_with_the_label(serve, tmp_path):
    pixels = np.full((120, 160, 3), 200, np.uint8)
    cv2.ellipse(pixels, (60, 50), (20, 14), 0, 0, 360, (90, 70, 60), -1)
    client = serve(save(tmp_path / "in" / "a.png", cv2.GaussianBlur(pixels, (3, 3), 0)).parent)
    for question in ({"point": [62, 48]}, {"box": [38, 33, 82, 66]}):
        found = client.post("outline", params={"image": "a.png"}, json=question).raise_for_status().json()
        assert geometry.ious(np.array([found["box"]]), np.array([[40, 36, 81, 65]])) > 0.8
    client.post("classes", json={"name": "egg"})
    client.change("a.png", found | {"id": "p1", "label": "egg"}, done=True).raise_for_status()
    client.change("a.png", {"id": "p1", "label": "egg", "box": found["box"]})
    assert load(tmp_path / "in").samples[0].objects.outlines[0][0].ravel().tolist() == found["drawn"][0]
    assert client.post("outline", params={"image": "a.png"}, json={"point": [900, 9]}).status_code == 422


def test_a_line_splits_an_object_even_if_it_stops_short():
    halves = split((0, 0, 30, 10), ((0, 0, 30, 0, 30, 10, 0, 10),), (20, 1, 20, 9))
    assert [half.box for half in halves] == [(0, 0, 20, 10), (20, 0, 30, 10)] and all(half.drawn for half in halves)
    assert [half.drawn for half in split((0, 0, 30, 10), (), (20, -5, 20, 15))] == [(), ()]
    with pytest.raises(SpecksError, match="right across"):
        split((0, 0, 30, 10), (), (50, 0, 50, 10))


def test_outside_a_labelled_part_nothing_is_background(labelled, serve):
    client = serve(labelled)
    client.change("c.png", LEFT | {"kind": "part"}, BOX | {"box": [20, 20, 35, 35]}, done=True).raise_for_status()
    sample = load(labelled).samples[2]
    assert sample.labelled and len(sample.objects) == 1 and sample.ignore.tolist() == [[80, 0, 160, 120]]


def test_a_shared_region_limits_every_count_and_its_end_reopens_what_was_finished_in_it(labelled, square_model, serve):
    client = serve(labelled, square_model)
    client.change("b.png", LEFT | {"kind": "region"})
    client.put("region", params={"image": "b.png"}).raise_for_status()
    assert counts(client) == [2, 2, 1] and client.read("gallery")["counts"]["red"] == 1
    client.change("a.png", done=True).raise_for_status()
    assert load(labelled).samples[0].ignore.tolist() == [[80, 0, 160, 120]]
    client.delete("region")
    assert counts(client) == [3, 2, 1] and not client.read("image", image="a.png")["done"]


@pytest.mark.parametrize("line", [(0, 0, 30, 10), (0, 10, 30, 0), (5, -2, 25, 12), (2, 0, 15, 8, 28, 0)])
def test_a_box_that_is_split_on_a_slant_gives_an_outline_for_each_part(line):
    parts = [shapely.Polygon(np.reshape(part.drawn, (-1, 2))) for part in split((0, 0, 30, 10), (), line)]
    assert len(parts) == 2 and sum(part.area for part in parts) == pytest.approx(300, abs=1)
    assert parts[0].intersection(parts[1]).area < 1


def test_ignore_regions_are_written_as_crowds_with_a_segmentation(labelled, serve, tmp_path):
    serve(labelled).change("a.png", LEFT | {"kind": "ignore", "box": [100, 0, 160, 50]}).raise_for_status()
    specks.convert(labelled, "coco", tmp_path / "coco")
    marks = json.loads((tmp_path / "coco/annotations/instances.json").read_bytes())["annotations"]
    (crowd,) = (mark for mark in marks if mark["iscrowd"])
    assert crowd["segmentation"] == [[100, 0, 160, 0, 160, 50, 100, 50]] and crowd["area"] == 3000
    assert load(tmp_path / "coco").samples[0].ignore.tolist() == [[100, 0, 160, 50]]


@pytest.mark.parametrize("target", ["coco", "yolo", "geojson"])
def test_convert_keeps_the_labels_outside_a_region_and_the_count_stays_that_of_the_region(
    target, labelled, serve, tmp_path
):
    serve(labelled).change("a.png", LEFT | {"kind": "region", "box": [0, 0, 50, 120]}).raise_for_status()
    specks.convert(labelled, target, tmp_path / "converted")
    assert [len(one.objects) for one in load(tmp_path / "converted").labelled()] == [2, 2]
    for folder in (labelled, tmp_path / "converted"):
        field = specks.report(folder, "count", tmp_path / "report", overwrite=True).results[0].specimen.read[0]
        assert (len(field.objects), field.examined_px2) == (1, 50 * 120)
