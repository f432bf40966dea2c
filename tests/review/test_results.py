import csv
import shutil
from dataclasses import replace
from threading import Event, Thread

import pytest
from fakes import save, squares

import specks
from specks.app.worker import Worker
from specks.assays.quantities import Quantities

BOX = {"id": "p1", "label": "red", "box": [100, 5, 115, 20]}


def agreed(client, folder, out, assay="faecal", image="a.png", **quantities):
    """Return the report's result for an image's specimen, once the panel is seen to say the same."""
    panel = client.read("specimen", image=image, assay=assay, **quantities)
    results = specks.report(folder, assay, out, overwrite=True, **quantities).results
    (result,) = (one for one in results if one.specimen.name == panel["name"])
    names = "label", "count", "found", "low", "high", "text"
    rows = ((row.name, row.count, row.found, row.count_low, row.count_high, row.text) for row in result.rows)
    assert panel["lines"] == [dict(zip(names, row, strict=True)) for row in rows]
    assert panel["status"] == result.status
    return result


def test_the_panel_follows_edits_and_added_classes_as_the_report_does(results, serve, tmp_path):
    client, out = serve(results), tmp_path / "report"
    assert agreed(client, results, out, factor=50).rows[0].text.startswith("300 ")
    client.post("classes", json={"name": "normal"})
    client.change("b.png", BOX, BOX | {"id": "p2", "label": "normal", "box": [5, 90, 20, 105]}).raise_for_status()
    doubtful = agreed(client, results, out, factor=50)
    assert [row.count for row in doubtful.rows] == [7, 0, 1] and doubtful.status == "doubtful"
    shares = [row.value for row in agreed(client, results, out, "semen").rows if row.value]
    assert sum(shares) == pytest.approx(100)
    assert "factor" in client.read("specimen", image="a.png", assay="faecal")["missing"]


def test_the_panel_counts_a_repeat_once_and_misses_an_undone_image_as_the_report_does(fields, serve, tmp_path):
    (folder := tmp_path / "ewe").mkdir()
    for name in ("a.jpg", "b.jpg"):
        shutil.copy(fields / "images" / "field-001.jpg", folder / name)
    client = serve(folder)
    client.post("classes", json={"name": "red"})
    client.change("a.jpg", BOX, done=True)
    for done in (True, False):
        client.change("b.jpg", BOX, done=done)
        result = agreed(client, folder, tmp_path / "report", image="a.jpg", factor=50)
        assert result.rows[0].count == 1 and (result.status == "incomplete") != done


def test_quantities_belong_to_one_specimen_and_are_stored(square_model, serve, tmp_path):
    for at, name in enumerate(("ewe", "ram", "lamb")):
        save(tmp_path / "flock" / name / "1.png", squares([(20 + 30 * at, 20)]))
    results = specks.predict(square_model, tmp_path / "flock", tmp_path / "results").folder
    client = serve(results)
    client.enter("ewe/1.png", "faecal", "factor", "50").raise_for_status()
    client.enter("ram/1.png", "faecal", "factor", 20)
    assert client.read("specimen", image="lamb/1.png", assay="faecal")["missing"]
    client.post("quantities/copy", params={"image": "ewe/1.png", "assay": "faecal"})
    assert serve(results).read("specimen", image="ram/1.png")["quantities"] == {"faecal": {"factor": 20}}
    report = specks.report(results, "faecal", tmp_path / "report")
    assert {one.specimen.name: one.rows[0].value for one in report.results} == {"ewe": 50, "lamb": 50, "ram": 20}


def test_a_lower_min_score_loses_nothing_after_an_edit(square_model, serve, tmp_path):
    save(tmp_path / "in" / "a.png", squares([(20, 20)]) + squares([(60, 60)], colour=(130, 0, 0)))
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "results", min_score=0.3).folder
    serve(results).change("a.png", BOX).raise_for_status()
    counts = [
        specks.report(results, "count", tmp_path / f"{score}", min_score=score).results[0].rows[0].count
        for score in (None, 0.3)
    ]
    assert counts == [2, 3]


@pytest.mark.slow
def test_a_report_counts_unfinished_images_by_the_model_and_its_files_belong_together(labelled, square_model, serve):
    client = serve(labelled, square_model)
    assert client.read("specimen", image="a.png", assay="count")["uncounted"]
    client.post("report", params={"assay": "count"}).raise_for_status()
    first = client.read("state")["report"]
    rows = csv.DictReader(client.get("report/table", params={"id": first["id"]}).text.lstrip("\ufeff").splitlines())
    assert next(rows)["count"] == "6" and not first["outdated"]
    client.change("b.png", BOX)
    assert client.read("specimen", image="a.png", assay="count")["lines"][0]["count"] == 7
    assert client.read("state")["report"]["outdated"]
    client.post("report", params={"assay": "count"}).raise_for_status()
    for path in ("report", "report/table"):
        assert "newer report" in client.get(path, params={"id": first["id"]}).json()["detail"]


def test_a_size_that_was_measured_in_review_holds_in_predict_and_report(bare, square_model, serve, tmp_path):
    serve(bare).put("pixel-size", json={"pixel_size": 0.25}).raise_for_status()
    results = specks.predict(square_model, bare, tmp_path / "results")
    assert {float(row["pixel_size_um"]) for row in results.images()} == {0.25}
    (result,) = specks.report(results, "count", tmp_path / "report", keep_repeats=True).results
    assert result.area == pytest.approx(3 * 160 * 120 * 0.25**2 / 1e6)


def test_the_examined_area_is_drawn_and_a_region_cuts_the_count(bare, square_model, serve, tmp_path):
    folder = specks.predict(square_model, bare, tmp_path / "results", region="0,0,130,100").folder
    client = serve(folder)
    (ring,) = client.read("examined", image="a.png")
    assert (max(ring[::2]), max(ring[1::2])) == (130, 100)
    client.change("a.png", BOX | {"kind": "region", "label": "", "box": [0, 0, 50, 50]}).raise_for_status()
    client.put("region", params={"image": "a.png"}).raise_for_status()
    fields = agreed(client, folder, tmp_path / "report", "count").specimen.fields
    assert [(len(one.objects), one.examined_px2) for one in fields] == [(1, 2500)] * 3


def test_a_quantity_is_saved_or_refused_on_its_own_and_holds_for_its_assay(results, serve, tmp_path):
    first, second = serve(results), serve(results)
    first.enter("a.png", "faecal", "factor", 50).raise_for_status()
    assert second.enter("a.png", "faecal", "factor", 20).status_code == 409
    for name, value in (("faeces_g", -1), ("faeces_g", "four"), ("chamber", "none"), ("colour", 1)):
        assert second.enter("a.png", "faecal", name, value).status_code == 422
    second.enter("a.png", "count", "dilution", 10).raise_for_status()
    stored = first.enter("a.png", "count", "volume_ul", 2).json()["quantities"]
    assert stored == {"faecal": {"factor": 50}, "count": {"dilution": 10, "volume_ul": 2}}
    assert agreed(first, results, tmp_path / "report").rows[0].value == 300
    assert first.enter("a.png", "faecal", "factor", None, 50).json()["quantities"].keys() == {"count"}


@pytest.mark.parametrize("source", ["results", "labelled"])
def test_an_ignore_region_takes_objects_and_area_alike(source, serve, tmp_path, request):
    client = serve(folder := request.getfixturevalue(source))
    before = client.read("specimen", image="a.png")["counts"]["red"]
    client.change("a.png", BOX | {"kind": "ignore", "label": "", "box": [0, 0, 50, 120]}).raise_for_status()
    assert client.read("specimen", image="a.png")["counts"]["red"] == before - 1
    fields = agreed(client, folder, tmp_path / "report", "count").specimen.read
    assert sum(len(one.objects) for one in fields) == before - 1 and fields[0].examined_px2 == 110 * 120
    assert not client.read("gallery", shelf="rejected")["crops"]


def test_a_result_does_not_change_with_anything_outside_its_folder(bare, square_model, serve, connect, tmp_path):
    results = specks.predict(square_model, bare, tmp_path / "results")
    serve(results.folder).change("a.png", BOX).raise_for_status()

    def seen():
        return [(one.objects.boxes.tolist(), one.examined_px2, one.sample.pixel_size) for one in results.fields()]

    before = seen()
    for folder, image in ((bare, "a.png"), (tmp_path, "bare/a.png")):
        with specks.review(folder, model=square_model, browser=False) as review:
            client = connect(review.url)
            client.put("pixel-size", json={"pixel_size": 4}).raise_for_status()
            client.change(image, BOX | {"id": "p2", "kind": "region", "box": [0, 0, 50, 50]}).raise_for_status()
            client.put("region", params={"image": image}).raise_for_status()
        assert seen() == before
    save(bare / "a.png", squares([]))
    assert seen() == before


def test_a_pixel_size_that_was_withdrawn_is_not_used_in_a_folder_below(bare, square_model, connect, tmp_path):
    for folder, sizes in ((tmp_path, {"pixel_size": 4}), (bare, None), (tmp_path, {"previous": 4})):
        with specks.review(folder, browser=False) as review:
            client = connect(review.url)
            if sizes:
                client.put("pixel-size", json=sizes).raise_for_status()
            else:
                assert client.read("image", image="a.png")["pixel_size"] == 4
    assert {one.sample.pixel_size for one in specks.predict(square_model, bare, tmp_path / "results").fields()} == {
        None
    }


@pytest.mark.slow
def test_an_answer_in_an_unfinished_image_gives_the_panel_the_result_of_the_commands(fields, serve, tmp_path):
    def interval(client, name):
        return client.read("specimen", image=name, assay="count")["lines"]

    images = shutil.copytree(fields / "images", tmp_path / "images")
    results = specks.predict("simulated-oocysts", images, tmp_path / "results").folder
    clients = [serve(results), serve(results, "simulated-oocysts"), serve(images, "simulated-oocysts")]
    for client in clients[1:]:
        client.change("field-001.jpg", BOX | {"label": "oocyst"}).raise_for_status()
    clients[2].post("report", params={"assay": "count"}).raise_for_status()
    expected = agreed(clients[0], results, tmp_path / "report", "count", "field-001.jpg")
    assert (expected.rows[0].count, expected.status) == (expected.rows[0].found + 1, "unchecked")
    for client in clients[1:]:
        assert interval(client, "field-001.jpg") == interval(clients[0], "field-001.jpg")


@pytest.mark.slow
def test_labels_count_beside_a_models_objects_again_once_an_edit_is_undone(labelled, square_model, serve):
    (labelled / "boxes.csv").write_text("image,class,x_min,y_min,x_max,y_max\nb.png,red,120,1,135,16\n")
    client = serve(labelled, square_model)
    client.change("b.png", BOX, request="0").raise_for_status()
    client.post("report", params={"assay": "count"}).raise_for_status()
    for step, count in enumerate((7, 8, 7)):
        client.post("undo", json={"of": str(step), "request": str(step + 1)}).raise_for_status()
        panel = client.read("specimen", image="a.png", assay="count")
        assert panel["lines"][0]["count"] == panel["counts"]["red"] == count


def test_the_panel_knows_that_two_specimens_share_an_image(fields, serve, tmp_path):
    for name, number in (("ewe/a", 1), ("ewe/b", 2), ("ram/a", 1), ("ram/b", 3)):
        (tmp_path / "flock" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(fields / "images" / f"field-00{number}.jpg", tmp_path / "flock" / f"{name}.jpg")
    rows = "".join(f"{name}/{image}.jpg,egg,1,1,9,9\n" for name in ("ewe", "ram") for image in "ab")
    (tmp_path / "flock" / "boxes.csv").write_text("image,class,x_min,y_min,x_max,y_max\n" + rows)
    client = serve(tmp_path / "flock")
    assert agreed(client, tmp_path / "flock", tmp_path / "report", "count", "ram/b.jpg").status != "ok"


def test_typed_quantities_hold_with_a_sheet_that_names_time_points(square_model, serve, tmp_path):
    for at, name in enumerate(("ewe/before", "ewe/after")):
        save(tmp_path / "flock" / name / "1.png", squares([(20 + 30 * at, 20)]))
    results = specks.predict(square_model, tmp_path / "flock", tmp_path / "results").folder
    serve(results).enter("ewe/before/1.png", "faecal", "factor", 100).raise_for_status()
    (tmp_path / "sheet.csv").write_text("specimen,timepoint\newe,before\newe,after\n")
    report = specks.report(results, "faecal", tmp_path / "report", sheet=tmp_path / "sheet.csv", factor=50)
    assert [one.rows[0].value for one in report.results] == [100, 50]


def test_an_export_that_is_read_back_is_still_a_models_count(bare, square_model, tmp_path):
    save(bare / "a.png", squares([(20, 20)], colour=(200, 0, 0)))
    results = specks.predict(square_model, bare, tmp_path / "results", export=["coco"]).folder
    labels = specks.LabelOptions(labels_from=next(results.rglob("instances.json")))
    (result,) = specks.report(bare, "count", tmp_path / "report", labels=labels, keep_repeats=True).results
    assert result.rows[0].count == 4 and result.status != "ok"


def test_typed_quantities_hold_for_a_specimen_that_a_column_names(bare, serve):
    rows = "".join(f"{name}.png,red,20,20,35,35,{animal}\n" for name, animal in zip("abc", "xxy", strict=True))
    (bare / "boxes.csv").write_text("image,class,x_min,y_min,x_max,y_max,animal\n" + rows)
    client = serve(bare, group_column="animal")
    client.enter("c.png", "faecal", "factor", 50).raise_for_status()
    panel = client.read("specimen", image="c.png", assay="faecal")
    assert (panel["name"], panel["images"], panel["lines"][0]["text"][:2]) == ("y", 1, "50")


def test_a_layout_is_neither_copied_nor_taken_for_a_specimens_quantities(square_model, serve, tmp_path):
    for at, name in enumerate(("ewe", "ram", "lamb")):
        save(tmp_path / "flock" / name / "1.png", squares([(20 + 30 * at, 20)]))
    client = serve(specks.predict(square_model, tmp_path / "flock", tmp_path / "results").folder)
    for image, name, value in (("ewe", "layout", "time"), ("ewe", "factor", 50), ("ram", "layout", "focus")):
        client.enter(f"{image}/1.png", "faecal", name, value).raise_for_status()
    client.post("quantities/copy", params={"image": "ewe/1.png", "assay": "faecal"}).raise_for_status()
    stored = [client.read("specimen", image=f"{name}/1.png")["quantities"]["faecal"] for name in ("ram", "lamb")]
    assert stored == [{"layout": "focus", "factor": 50}, {"factor": 50}]


def test_a_copy_spares_a_sheets_specimen_whose_folder_has_quantities(square_model, serve, connect, tmp_path):
    for at, name in enumerate(("ewe", "ram", "lamb")):
        save(tmp_path / "flock" / name / "1.png", squares([(20 + 30 * at, 20)]))
    results = specks.predict(square_model, tmp_path / "flock", tmp_path / "results").folder
    serve(results).enter("ram/1.png", "faecal", "factor", 20).raise_for_status()
    (sheet := tmp_path / "sheet.csv").write_text("specimen\newe\nram\nlamb\n")
    with specks.review(results, sheet=sheet, browser=False) as review:
        client = connect(review.url)
        assert client.enter("ewe/1.png", "faecal", "factor", 50).json()["others_without"] == {"faecal": 1}
        client.post("quantities/copy", params={"image": "ewe/1.png", "assay": "faecal"}).raise_for_status()
    report = specks.report(results, "faecal", tmp_path / "report", sheet=sheet)
    assert {one.specimen.name: one.rows[0].value for one in report.results} == {"ewe": 50, "lamb": 50, "ram": 20}


def test_the_panel_groups_a_models_counts_as_their_check_does(bare, square_model, serve, monkeypatch):
    monkeypatch.setattr(Worker, "call", lambda _, function, progress: function(progress=progress))
    rows = "a.png,red,20,20,35,35,x\nb.png,red,20,20,35,35,y\n"
    (bare / "boxes.csv").write_text("image,class,x_min,y_min,x_max,y_max,animal\n" + rows)
    client = serve(bare, square_model, group_column="animal")
    client.enter("b.png", "faecal", "factor", 50).raise_for_status()
    client.post("report", params={"assay": "faecal"}).raise_for_status()
    panel = client.read("specimen", image="b.png", assay="faecal")
    assert [row["name"] for row in client.read("check")] == [panel["name"]]
    assert panel["lines"] and not panel["missing"]


def test_a_result_that_is_asked_for_while_a_quantity_is_saved_does_not_last(results, connect, monkeypatch):
    with specks.review(results, browser=False) as review:
        client, workspace, reporter = connect(review.url), review.session.workspace, review.session.reporter
        source, is_written, is_read = reporter.source, Event(), Event()

        def write():
            with workspace.writing() as old:
                workspace.write_settings(replace(old, quantities={"faecal": {"bare": {"factor": 50.0}}}))
                is_written.set()
                is_read.wait(1)

        def source_and_then_write():
            monkeypatch.undo()
            found = source()
            writer.start()
            is_written.wait(0.2)
            return found

        writer = Thread(target=write)
        reporter.result("a.png", "faecal", Quantities(factor=1))
        monkeypatch.setattr(reporter, "source", source_and_then_write)
        reporter.result("a.png", "faecal", Quantities(factor=1))
        is_read.set()
        writer.join()
        assert client.read("specimen", image="a.png", assay="faecal", factor=1)["lines"][0]["text"].startswith("300 ")
