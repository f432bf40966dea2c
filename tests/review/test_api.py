import io
import socket

import numpy as np
import pytest
import tifffile
from fakes import fake_model, save, squares
from PIL import Image

import specks
from specks import SpecksError
from specks.app.gallery import _crop
from specks.app.predictor import usefulness
from specks.core.objects import Objects
from specks.labels.edits.records import ImageState, Item
from specks.results.folder import open_results

BOX = {"id": "p1", "label": "red", "box": [100, 5, 115, 20]}


def statuses(client):
    return {row["image"]: (row["status"], row["count"], row["proposals"]) for row in client.read("images")["images"]}


def pixels(response):
    return np.asarray(Image.open(io.BytesIO(response.raise_for_status().content))).astype(int)


def test_proposals_add_only_what_the_labels_lack(labelled, square_model, serve):
    expected = {"a.png": ("labelled", 3, 1), "b.png": ("labelled", 2, 0), "c.png": ("proposed", 1, 1)}
    assert statuses(serve(labelled, square_model)) == expected


def test_a_broken_image_is_listed_with_its_reason(bare, square_model, serve):
    (bare / "broken.jpg").write_bytes(b"")
    client = serve(bare, square_model)
    assert statuses(client)["broken.jpg"][0] == "failed"
    assert "empty" in client.change("broken.jpg", done=True).json()["detail"]
    client.put("model", json={"name": ""})
    client.settled()
    for name in "abc":
        client.change(f"{name}.png", BOX, done=True)
    assert client.read("specimen", image="a.png", assay="faecal", factor=50)["status"] == "incomplete"


def test_two_servers_on_one_file_cannot_overwrite_each_other(labelled, serve):
    first, second = serve(labelled), serve(labelled)
    first.change("a.png", BOX, revision=0).raise_for_status()
    both = [{"image": name, "revision": 0, "done": True} for name in ("b.png", "a.png")]
    assert second.post("edits", json={"changes": both}).status_code == 409
    assert not second.read("image", image="b.png")["done"]
    assert second.read("image", image="a.png")["items"][-1]["id"] == "p1"
    first.put("pixel-size", json={"pixel_size": 0.5}).raise_for_status()
    assert second.put("pixel-size", json={"pixel_size": 2}).status_code == 409


def test_the_gallery_puts_the_least_certain_first(tmp_path, square_model, serve):
    for name, red in (("bright", 255), ("dim", 190), ("middling", 220)):
        save(tmp_path / "in" / f"{name}.png", squares([(30, 30)], colour=(red, 0, 0)))
    client = serve(tmp_path / "in", square_model)
    gallery = client.read("gallery", label="red")
    assert [crop["image"] for crop in gallery["crops"]] == ["dim.png", "middling.png", "bright.png"]
    dim = gallery["crops"][0]
    client.change("dim.png", {key: dim[key] for key in ("id", "label", "box")} | {"state": "rejected"})
    assert client.read("gallery")["counts"] == {"red": 2, "green": 0}
    assert len(client.read("gallery", shelf="rejected")["crops"]) == 1


def test_a_head_and_its_outline_are_turned_to_point_up(tmp_path, serve):
    picture = squares([(40, 50)], colour=(0, 255, 0)) + squares([(55, 50)])
    save(tmp_path / "in" / "a.png", picture)
    tip_first = (70, 57.5, 40, 50, 40, 65)
    head = Item("h", "normal", (40, 50, 70, 65), "proposed", "model", score=1, outline=(tip_first,), direction=0)
    crop = _crop(ImageState("a.png", 0, 0, 160, 120), head)
    place = {key: getattr(crop, key) for key in ("image", "x", "y", "side", "turn")}
    shown = pixels(serve(tmp_path / "in").get("crop", params=place))
    assert shown[70, 96].argmax() == 0 and shown[122, 96].argmax() == 1
    assert crop.shapes[0][:2] == pytest.approx([0.5, 0.5 - 15 / crop.side], abs=0.002)


def test_the_heads_of_results_keep_their_measures_until_they_are_moved(bare, serve, tmp_path, monkeypatch):
    def stage(view, objects, scale):
        outlines = [[box[[0, 1, 2, 1, 2, 3]].reshape(3, 2)] for box in objects.boxes]
        chances = [[len(objects) / 4, 0]] * len(objects)
        return objects.with_columns(outlines=outlines, directions=[90] * len(objects), probabilities=chances)

    monkeypatch.setattr("specks.inference.pipeline.open_stages", lambda *_, **__: [stage])
    model = fake_model(tmp_path / "staged", stages=[{"kind": "sperm-pose"}])
    results = specks.predict(model, bare, tmp_path / "results")
    client = serve(results.folder)
    least_certain = client.read("gallery")["crops"][0]
    assert (least_certain["image"], least_certain["turn"], len(least_certain["shapes"][0])) == ("c.png", 180, 6)
    own = [{key: item[key] for key in BOX} for item in client.read("image", image="b.png")["items"]]
    client.change("b.png", own[0] | {"label": "green"}, own[1] | {"box": BOX["box"]}).raise_for_status()
    corrected = results.fields().fields[1].objects
    assert np.nan_to_num(corrected.directions).tolist() == [90, 0] and list(map(len, corrected.outlines)) == [1, 0]


def test_a_dim_deep_file_is_visible_and_its_contrast_is_set_at_full_depth(tmp_path, serve):
    values = np.full((64, 64), 1024, np.uint16)
    values[:, 32:], values[0, 0] = 1034, 65535
    save(tmp_path / "in" / "dark.png", values)
    client, tile = serve(tmp_path / "in"), {"image": "dark.png", "level": 0, "column": 0, "row": 0}
    assert pixels(client.get("tile", params=tile))[40, [8, 56], 0].tolist() == [0, 255]
    assert pixels(client.get("tile", params=tile | {"low": 1019, "high": 1044}))[40, [8, 56], 0].tolist() == [51, 153]


def test_a_slide_comes_in_tiles_and_a_stack_in_frames(tmp_path, serve):
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in" / "slide.tif", squares([(2100, 1100)], (2500, 1500)), tile=(256, 256))
    stack = np.arange(3, dtype=np.uint8).repeat(64).reshape(3, 8, 8) * 100
    tifffile.imwrite(tmp_path / "in" / "stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    client = serve(tmp_path / "in")

    def tile(image, level=0, column=0, row=0, frame=0):
        return client.get("tile", params={"image": image, "level": level, "column": column, "row": row, "frame": frame})

    corner = pixels(tile("slide.tif", 0, 2, 1))
    assert corner.shape == (476, 452, 3) and corner[83, 59, 0] > 240
    assert pixels(tile("slide.tif", 2)).shape == (375, 625, 3)
    assert tile("slide.tif", 1, 2).status_code == 404
    assert [pixels(tile("stack.tif", frame=frame))[4, 4, 0] for frame in range(3)] == [0, 100, 200]


def test_an_upload_is_predicted_as_a_file_is_and_not_kept(bare, results, square_model, serve):
    client, upload = serve(bare, square_model), {"file": ("../x.png", (bare / "a.png").read_bytes())}
    answer = client.post("predict", files=upload).json()
    rows = [row for row in open_results(results).objects() if row["image"] == "a.png"]
    assert answer["counts"] == {"red": 3, "green": 0} and len(statuses(client)) == 3
    assert [one["box"][0] for one in answer["frames"][0]["objects"]] == [float(row["x_min"]) for row in rows]
    assert client.post("predict", files={"file": ("x.png", b"text")}).json()["detail"].startswith("x.png: ")
    assert "choose a model" in serve(results).post("predict", files=upload).json()["detail"]


@pytest.mark.slow
def test_proposals_are_the_detections_that_predict_gives(fields, serve, tmp_path):
    results = specks.predict("simulated-oocysts", fields / "images", tmp_path / "results")
    live = serve(fields / "images", "simulated-oocysts", edits=tmp_path / "edits.sqlite")
    names = [row["image"] for row in live.read("images")["images"]]
    proposed, stored = (
        np.array([[*one["box"], one["score"]] for name in names for one in client.read("image", image=name)["items"]])
        for client in (live, serve(results.folder))
    )
    assert len(stored) == sum(results.counts.values()) > 10
    assert proposed == pytest.approx(stored, abs=1e-5)


def test_doubt_about_a_rare_class_is_the_most_useful():
    def worth(label, score):
        return usefulness(Objects.of([[0, 0, 9, 9]], [label], [score]), [500, 5])

    assert worth(1, 0.5) > worth(0, 0.5) > worth(0, 0.99) > usefulness(Objects.of(), [500, 5])


def test_bad_values_and_lost_files_are_named_in_the_pages_words(labelled, serve):
    client = serve(labelled)

    def refusal(method, path, **options):
        return client.request(method, path, **options).json()["detail"]

    assert refusal("PUT", "pixel-size", json={"pixel_size": 0}).endswith("must be above 0.")
    assert refusal("GET", "gallery", params={"limit": 1.5}).endswith("must be a whole number.")
    mass = client.enter("a.png", "faecal", "faeces_g", -1).json()["detail"]
    assert mass.startswith("The mass of faeces must be a number above 0")
    missing = client.read("specimen", image="a.png", assay="urine")["missing"]
    assert "field number" in missing and "_" not in missing and "--" not in missing
    (labelled / "c.png").unlink()
    tile = {"image": "c.png", "level": 0, "column": 0, "row": 0}
    assert refusal("GET", "tile", params=tile).startswith("c.png is no longer there.")


def test_the_gallery_keeps_a_labs_own_labels_apart_from_proposals(labelled, square_model, serve):
    client = serve(labelled, square_model)
    for shelf, state, count in (("unchecked", "proposed", 2), ("given", "given", 4)):
        assert [crop["state"] for crop in client.read("gallery", shelf=shelf)["crops"]] == [state] * count


def test_a_save_whose_answer_was_lost_can_be_sent_again(labelled, serve):
    client, body = serve(labelled), {"changes": [{"image": "a.png", "revision": 0, "items": [BOX]}], "request": "one"}
    assert client.post("edits", json=body).json() == client.post("edits", json=body).raise_for_status().json()
    assert client.post("edits", json=body | {"request": "two"}).status_code == 409


def test_a_failed_start_names_its_cause_and_writes_nothing(bare, tmp_path):
    (tmp_path / "nothing").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for folder, options, cause in (
            (tmp_path / "missing", {}, "not a folder"),
            (tmp_path / "nothing", {}, "no image"),
            (bare, {"model": "no-such-model"}, "neither a model"),
            (bare, {"port": taken.getsockname()[1]}, "--port"),
        ):
            with pytest.raises(SpecksError, match=cause):
                specks.review(folder, browser=False, **options)
    assert not list(tmp_path.rglob(".specks"))
