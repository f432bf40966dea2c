import shutil
from contextlib import contextmanager

import pytest
import tifffile
from fakes import save, squares

import specks
from specks.labels import LabelOptions, load
from specks.labels.splits import with_splits
from specks.results.folder import open_results

BOX = {"id": "p1", "label": "red", "box": [100, 5, 115, 20]}


def counts(folder, **options):
    return {sample.name: len(sample.objects) for sample in load(folder, LabelOptions(**options)).labelled()}


def items(client, image, **changes):
    own = client.read("image", image=image)["items"]
    return [{key: item[key] for key in ("id", "label", "box")} | changes for item in own]


def top_of(report):
    """Return the page as far as its first table."""
    return report.page.read_text(encoding="utf-8").partition("<table")[0]


def test_only_finished_images_become_labels_and_never_a_proposal(labelled, square_model, serve):
    save(labelled / "d.png", squares([(5, 5)]))
    before = {path: path.read_bytes() for path in labelled.iterdir()}
    client = serve(labelled, square_model)
    assert counts(labelled) == {"a.png": 2, "b.png": 2}
    client.change("a.png", BOX)
    client.change("c.png", *items(client, "c.png"))
    client.change("d.png", *items(client, "d.png", state="rejected"), done=True)
    assert counts(labelled) == {"a.png": 3, "b.png": 2, "d.png": 0}
    client.change("c.png", done=True)
    assert counts(labelled)["c.png"] == 1
    assert counts(labelled, no_edits=True) == {"a.png": 2, "b.png": 2}
    assert {path: path.read_bytes() for path in labelled.iterdir() if path.is_file()} == before


def test_commands_use_the_edits_and_say_so(labelled, square_model, serve, run, tmp_path):
    edits = tmp_path / "elsewhere" / "edits.sqlite"
    client = serve(labelled, square_model, edits=edits)
    client.change("a.png", *items(client, "a.png"), done=True)
    assert not (labelled / ".specks").exists()
    for command in (
        ["convert", labelled, "--to", "coco", "--out", tmp_path / "coco"],
        ["evaluate", square_model, labelled, "--split", "all"],
        ["report", labelled, "--assay", "faecal", "--factor", 50, "--out", tmp_path / "report"],
    ):
        assert "reviewed 1 of 3 images" in run(*command, "--edits", edits)[2]
    assert sorted(counts(tmp_path / "coco").values()) == [2, 3]
    assert "does not exist" in run("evaluate", square_model, labelled, "--edits", tmp_path / "typo")[2]


def test_options_on_classes_apply_to_edits_and_are_not_baked_into_them(labelled, serve):
    client = serve(labelled, drop=("red",))
    client.post("classes", json={"name": "cyst"})
    region = {"id": "p2", "label": "", "kind": "ignore", "box": [0, 100, 30, 120]}
    client.change("a.png", BOX | {"label": "cyst"}, region).raise_for_status()
    client.put("pixel-size", json={"pixel_size": 0.25})
    dataset = load(labelled, LabelOptions(ignore=("cyst",)))
    sample = dataset.samples[0]
    assert (dataset.classes, len(sample.objects), len(sample.ignore), sample.pixel_size) == (("red",), 2, 2, 0.25)


def test_folders_of_specimens_are_not_classes(tmp_path, serve):
    for name in ("ewe/1.png", "ewe/2.png", "ram/1.png"):
        save(tmp_path / "in" / name, squares([(5, 5)]))
    client = serve(tmp_path / "in")
    client.post("classes", json={"name": "red"})
    client.change("ewe/1.png", BOX, done=True)
    assert counts(tmp_path / "in") == {"ewe/1.png": 1} and load(tmp_path / "in").classes == ("red",)
    assert client.read("specimen", image="ewe/2.png")["images"] == 2


@pytest.mark.parametrize("marks", [[BOX], [BOX | {"kind": "patch"}], [BOX, BOX | {"id": "p2", "kind": "patch"}]])
def test_specimens_are_no_classes_before_an_image_is_finished_either(tmp_path, serve, marks):
    for name in ("ewe/1.png", "ewe/2.png", "ram/1.png"):
        save(tmp_path / "in" / name, squares([(5, 5)]))
    client = serve(tmp_path / "in")
    client.post("classes", json={"name": "red"})
    client.change("ewe/1.png", *marks)
    with pytest.raises(specks.SpecksError, match="--examples"):
        with_splits(dataset := load(tmp_path / "in"), test=False)
    (notice,) = (note.message for note in dataset.notes if note.kind == "edits")
    assert ("patches" in notice) == any(mark.get("kind") == "patch" for mark in marks)


@pytest.mark.parametrize("done", [False, True])
def test_marks_leave_stated_class_folders_alone_and_warn_where_they_replace_them(tmp_path, serve, done):
    for at, name in enumerate(("oval/1.png", "oval/2.png", "round/3.png")):
        save(tmp_path / "in" / name, squares([(5 + 30 * at, 5)]))
    client = serve(tmp_path / "in")
    client.post("classes", json={"name": "red"})
    client.put("pixel-size", json={"pixel_size": 0.5})
    client.change("oval/1.png", BOX, done=done).raise_for_status()
    report = specks.report(tmp_path / "in", "count", tmp_path / "out", labels=LabelOptions(format="folders"))
    assert {row.name: row.count for row in report.results[0].rows} == {"oval": 2, "round": 1}
    assert report.source.formats == ("folders",) and 'class="banner"' not in top_of(report)
    assert {one.sample.pixel_size for one in report.source} == {0.5}
    (note,) = (note for note in load(tmp_path / "in").notes if note.kind != "edits")
    assert note.level == "warning" and "--format folders" in note.message and "--no-edits" in note.message


def test_a_specimen_of_empty_images_is_reported_as_none_seen(tmp_path, serve):
    save(tmp_path / "in" / "a.png", squares([]))
    client = serve(tmp_path / "in")
    client.post("classes", json={"name": "egg"})
    client.change("a.png", done=True)
    assert specks.report(tmp_path / "in", "faecal", tmp_path / "out", factor=50).results[0].rows[0].count == 0


def test_edits_move_with_their_folder_but_not_to_a_new_image_of_the_same_name(labelled, serve, tmp_path):
    serve(labelled).change("c.png", BOX, done=True)
    moved = shutil.copytree(labelled, tmp_path / "moved")
    assert counts(moved)["c.png"] == 1
    save(moved / "c.png", squares([(70, 70)]))
    assert "c.png" not in counts(moved) and "changed-image" in {note.kind for note in load(moved).notes}
    picture = serve(moved).read("image", image="c.png")
    assert not picture["done"] and len(picture["items"]) == 1 and "has changed" in picture["notices"][0]


def test_label_files_still_hold_where_only_a_model_has_written(labelled, square_model, serve):
    serve(labelled, square_model)
    (labelled / "boxes.csv").write_text("image,class,x_min,y_min,x_max,y_max\nb.png,red,1,1,9,9\n")
    assert counts(labelled) == {"b.png": 1}
    shown = serve(labelled).read("image", image="b.png")["items"]
    assert [item["box"] for item in shown if item["state"] == "given"] == [[1, 1, 9, 9]]


def test_corrections_of_results_keep_who_made_each_object(results, serve):
    client = serve(results)
    kept, changed, removed = items(client, "a.png")
    client.change("a.png", kept, changed | {"label": "green"}, removed | {"state": "rejected"}, BOX, done=True)
    fields = open_results(results).fields()
    edited = fields.fields[0]
    sources = [(item.label, item.source) for item in edited.edits.items if item.is_counted]
    assert sources == [("red", "model"), ("green", "person"), ("red", "person")] and edited.objects.confirmed.all()
    assert [(one.objects.counts(2)[0], one.reviewed) for one in fields] == [(2, True), (2, False), (1, False)]
    assert "1 of 3 images in full. Objects: 1 accepted, 1 added, 1 changed, 1 removed." in fields.review
    assert counts(results) == {"a.png": 3}


def test_the_edits_of_one_specimen_do_not_pass_to_another(results, square_model, serve, tmp_path):
    serve(results).change("a.png", BOX)
    save(tmp_path / "other" / "a.png", squares([(90, 90)]))
    other = specks.predict(square_model, tmp_path / "other", tmp_path / "other-results")
    fields = other.fields(edits=results / ".specks" / "review.sqlite")
    assert "1 images were made on other files" in fields.warnings[0] and len(fields.fields[0].objects) == 1
    report = specks.report(other, "count", tmp_path / "out", edits=results / ".specks" / "review.sqlite")
    assert report.warnings == fields.warnings and fields.warnings[0] in top_of(report)


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_report_says_which_images_took_their_objects_from_label_files(
    labelled, square_model, serve, tmp_path, is_edited
):
    client = serve(labelled, square_model)
    if is_edited:
        client.change("a.png", BOX).raise_for_status()
    client.post("report", params={"assay": "count"}).raise_for_status()
    counted, edits = labelled / ".specks" / "review-results", labelled / ".specks" / "review.sqlite"
    top = top_of(specks.report(counted, "count", tmp_path / "counted", edits=edits))
    assert "2 of 3 images took their objects from label files" in top and " and from label files" in top
    assert ("A person reviewed" in top) == ("s edits." in top) == is_edited
    assert "label files" not in top_of(specks.report(labelled, "count", tmp_path / "labels", pixel_size=1))


def test_a_review_that_changed_no_objects_gets_no_banner(results, serve, tmp_path):
    serve(results).put("pixel-size", json={"pixel_size": 0.5}).raise_for_status()
    report = specks.report(results, "count", tmp_path / "out")
    assert report.source.review and 'class="banner"' not in top_of(report)


def test_one_review_at_a_time_owns_an_image_and_takes_up_the_edits_of_those_above_and_below(connect, tmp_path):
    for at, name in enumerate(("train/a.png", "train/b.png", "val/a.png")):
        save(tmp_path / "set" / name, squares([(5 + 20 * at, 5)]))
    whole, train = tmp_path / "set", tmp_path / "set" / "train"

    @contextmanager
    def reviewing(folder, not_beside):
        with specks.review(folder, browser=False) as review:
            with pytest.raises(specks.SpecksError, match="is being reviewed"):
                specks.review(not_beside, browser=False)
            (client := connect(review.url)).put("model", json={"name": ""})
            yield client

    with reviewing(train, whole) as inner:
        inner.post("classes", json={"name": "red"})
        inner.change("a.png", BOX, done=True)
        inner.put("pixel-size", json={"pixel_size": 0.5})
        specks.review(whole / "val", browser=False).close()
    assert counts(whole) == {"train/a.png": 1}
    assert [sample.pixel_size for sample in load(whole).samples] == [0.5, 0.5, None]
    with reviewing(whole, train) as outer:
        outer.change("train/a.png", BOX | {"id": "p2"}).raise_for_status()
        outer.change("val/a.png", done=True)
    assert counts(train) == {"a.png": 2} and counts(whole / "val") == {"a.png": 0}
    with reviewing(train, whole) as inner:
        inner.change("a.png", BOX | {"id": "p3"}).raise_for_status()
    assert counts(whole)["train/a.png"] == 3


@pytest.mark.parametrize("row", [150, 300, 599])
def test_edits_do_not_pass_to_a_file_that_begins_alike(row, serve, tmp_path):
    pixels = squares([], (800, 600))
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in" / "a.tif", pixels)
    client = serve(tmp_path / "in")
    client.post("classes", json={"name": "red"})
    client.change("a.tif", BOX, done=True).raise_for_status()
    pixels[row] = 200
    tifffile.imwrite(tmp_path / "in" / "a.tif", pixels)
    assert counts(tmp_path / "in") == {}


def test_edits_follow_images_that_are_renamed(bare, serve):
    client = serve(bare)
    client.post("classes", json={"name": "red"})
    client.change("a.png", BOX, done=True)
    client.change("b.png", done=True)
    (bare / "b.png").rename(bare / "z.png")
    (bare / "a.png").rename(bare / "b.png")
    assert counts(bare) == {"b.png": 1, "z.png": 0}
    serve(bare).change("b.png", BOX | {"id": "p2"}).raise_for_status()
    assert counts(bare) == {"b.png": 2, "z.png": 0} and all(note.level == "info" for note in load(bare).notes)


def test_as_examples_every_answer_counts_and_only_finished_images_are_labelled(labelled, square_model, serve):
    client = serve(labelled, square_model)
    client.change("b.png", done=True)
    client.change("c.png", *items(client, "c.png", state="rejected"), BOX)
    samples = load(labelled, examples=True).samples
    assert [(one.labelled, len(one.objects), len(one.rejected)) for one in samples] == [
        (False, 2, 0),
        (True, 2, 0),
        (False, 1, 1),
    ]


@pytest.mark.parametrize("is_new", [False, True])
def test_the_corrections_of_unchanged_images_carry_over_to_a_new_run(
    is_new, bare, results, square_model, tmp_path, connect
):
    with specks.review(results, browser=False) as review:
        client = connect(review.url)
        kept, changed, removed = items(client, "a.png")
        client.change("a.png", changed | {"label": "green"}, removed | {"state": "rejected"}, BOX).raise_for_status()
        client.change("b.png", *items(client, "b.png", state="rejected"), done=True).raise_for_status()
    save(bare / "b.png", squares([(90, 90)]))
    save(bare / "0.png", squares([(40, 40)]))  # which gives every other object another id in the table
    out, options = (tmp_path / "new", {"corrections": results}) if is_new else (results, {})
    for _ in range(2):
        again = specks.predict(square_model, bare, out, overwrite=True, **options)
        assert [one.objects.counts(2).tolist() for one in again.fields()] == [[1, 0], [2, 1], [1, 0], [1, 0]]
        assert again.fields().fields[1].objects.boxes[0].tolist() == kept["box"]
        options = {}
    with pytest.raises(specks.SpecksError, match="--corrections"):
        specks.predict(square_model, bare, out, overwrite=True, corrections=results if is_new else bare)
