"""The spot check's routes."""

import base64

import cv2
import numpy as np
import pytest
from fakes import squares

import specks
from specks.app import pixels


def draw(client, **query):
    return client.post("check/questions", params=query).raise_for_status().json()


def answer(client, check, answers, **query):
    return client.post("check/answers", params={"specimen": check["row"]["name"], **query}, json={"answers": answers})


def as_the_model_says(check):
    pages = check["pages"]
    return {
        q["id"]: {"setup": True, "area": []}.get(page["kind"], q["guess"]) for page in pages for q in page["questions"]
    }


def test_a_bad_answer_is_refused_by_name_and_earlier_ones_last_through_an_edit(results, serve):
    client = serve(results)
    check = draw(client)
    first, second, *_ = check["pages"][1]["questions"]
    assert answer(client, check, {first["id"]: None}).json()["answered"] == 1
    for bad, named in (({second["id"]: "blue"}, "blue"), ({"nobody": "red"}, "nobody"), ({second["id"]: True}, "True")):
        refusal = answer(client, check, {first["id"]: "red"} | bad)
        assert refusal.status_code == 422 and named in refusal.json()["detail"]
    signature = client.post("check/signature", params={"specimen": "bare"}, json={"name": "A"})
    assert "cannot be signed" in signature.json()["detail"]

    client.change("c.png", {"id": "p1", "label": "green", "box": [100, 10, 120, 30]}).raise_for_status()
    rest = as_the_model_says(check)
    del rest[first["id"]]
    assert answer(client, check, rest).json()["done"] and not draw(client)["pages"]
    result = client.read("specimen", image="a.png", assay="count")
    assert {(line["label"], line["found"], line["count"]) for line in result["lines"]} == {
        ("red", 6, 5),
        ("green", 0, 1),
    }


def test_a_page_reads_each_image_once_and_shows_each_object(results, serve, monkeypatch):
    client = serve(results)
    windows = [question["window"] for question in draw(client)["pages"][1]["questions"] if question["guess"]]
    opened, view = [], pixels.View
    monkeypatch.setattr(pixels, "_OPEN_FILES", 1)
    monkeypatch.setattr(pixels, "View", lambda source, *how: opened.append(source.path.name) or view(source, *how))
    turned = [window | {"turn": 90} for window in windows]
    for url in client.post("check/pictures", json={"windows": windows + turned}).raise_for_status().json():
        picture = cv2.imdecode(np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), cv2.IMREAD_COLOR)
        assert picture[len(picture) // 2, len(picture) // 2, 2] > 240 and picture[1, 1].max() < 20
    assert opened == ["a.png", "b.png", "c.png"]
    for box in ([5, 5, 5, 9], [0, 0, 10**9, 10]):
        assert client.post("check/pictures", json={"windows": [windows[0] | {"box": box}]}).status_code == 422


def test_a_lesion_is_asked_about_once_in_a_slice_that_shows_it(square_model, tmp_path, serve):
    sitk = pytest.importorskip("SimpleITK")
    slices = np.stack([squares([(30, 40)] * (2 <= z <= 4) + [(100, 80)] * (z == 6)) for z in range(7)])
    sitk.WriteImage(sitk.GetImageFromArray(slices, isVector=True), tmp_path / "scan.mha")
    client = serve(specks.predict(square_model, tmp_path / "scan.mha", tmp_path / "out").folder)
    assert client.read("state")["assay"] == "lesion"
    check = draw(client, assay="lesion")
    crops = {q["window"]["frame"]: q["id"] for page in check["pages"] for q in page["questions"] if q["guess"]}
    assert len(crops) == 2 and 2 <= min(crops) <= 4
    answer(client, check, as_the_model_says(check) | {crops[6]: None}, assay="lesion").raise_for_status()
    result = client.read("specimen", image="scan.mha", assay="lesion")
    assert (result["lines"][0]["count"], result["status"]) == (1, "ok")


def test_with_no_counts_there_is_nothing_to_check(labelled, serve):
    client = serve(labelled)
    assert "nothing to check" in client.post("check/questions").json()["detail"]


def test_a_model_must_count_every_image_before_it_is_checked(bare, square_model, serve):
    assert "Count all" in serve(bare, square_model).post("check/questions").json()["detail"]


def test_specimens_that_a_sheet_splits_out_of_one_folder_are_checked_and_signed(results, connect, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("specimen,images,factor\newe,a.png,50\nbare,b.png,\n")
    with specks.review(results, sheet=sheet, browser=False) as review:
        client = connect(review.url)
        assert [row["name"] for row in client.read("check")] == ["ewe", "bare"]
        assert "The sheet gives" in client.enter("a.png", "faecal", "factor", 10).json()["detail"]
        assert "in no specimen" in client.get("specimen", params={"image": "c.png"}).json()["detail"]
        client.enter("b.png", "faecal", "factor", 20).raise_for_status()
        for name in ("ewe", "bare"):
            check = draw(client, specimen=name)
            answer(client, check, as_the_model_says(check)).raise_for_status()
            client.post("check/signature", params={"specimen": name}, json={"name": "Kim"}).raise_for_status()
        panel = client.read("specimen", image="b.png", assay="faecal")
        assert (panel["name"], panel["images"], panel["lines"][0]["text"][:2]) == ("bare", 1, "40")
        report = specks.report(results, "faecal", tmp_path / "report", sheet=sheet, coverage=1)
        assert [(one.rows[0].value, one.status, one.check.signed_by) for one in report.results] == [
            (150, "ok", "Kim"),
            (40, "ok", "Kim"),
        ]
        client.enter("b.png", "faecal", "factor", 25, 20).raise_for_status()
        assert [row["voided"] for row in client.read("check")] == [False, True]
    # The folder has the name of one of them, and takes nothing that was typed for that.
    assert specks.report(results, "faecal", tmp_path / "whole", factor=1).results[0].rows[0].value == 6


def test_each_image_can_be_a_specimen_and_a_sheet_that_fits_nothing_stops_the_start(results, connect, tmp_path):
    (tmp_path / "sheet.csv").write_text("specimen\nnobody\n")
    with pytest.raises(specks.SpecksError, match="in no specimen"):
        specks.review(results, sheet=tmp_path / "sheet.csv", browser=False)
    assert not (results / ".specks").exists()
    with specks.review(results, by="image", browser=False) as review:
        assert [row["name"] for row in connect(review.url).read("check")] == ["a.png", "b.png", "c.png"]
