from fakes import fake_model

from specks.labels import load

BOX = {"id": "p1", "label": "cyst", "box": [100, 5, 115, 20]}


def keys(client):
    return {one["name"]: (one["slot"], one["colour"]) for one in client.read("state")["classes"]}


def test_a_class_needs_a_name_of_its_own_and_goes_only_when_unused(labelled, serve):
    client = serve(labelled)
    for name in (" ", "RED", "two\nlines", "x" * 81):
        assert client.post("classes", json={"name": name}).status_code == 422
    assert "Add it first" in client.change("a.png", BOX).json()["detail"]
    client.post("classes", json={"name": "cyst"})
    client.change("a.png", BOX).raise_for_status()
    assert client.delete("classes", params={"name": "cyst"}).status_code == 422
    client.change("a.png", BOX | {"state": "rejected"}, request="deleted")
    assert len(client.delete("classes", params={"name": "cyst"}).json()["classes"]) == 1
    client.post("undo", json={"of": "deleted"}).raise_for_status()
    assert list(keys(client)) == ["red", "cyst"]


def test_a_class_keeps_its_number_key_and_a_removed_one_frees_it(bare, square_model, serve, tmp_path):
    client = serve(bare, square_model)
    for name in ("cyst", "egg"):
        client.post("classes", json={"name": name})
    before = keys(client)
    assert [slot for slot, _ in before.values()] == [0, 1, 2, 3] and list(before) == ["red", "green", "cyst", "egg"]
    client.delete("classes", params={"name": "cyst"})
    later = keys(serve(bare, fake_model(tmp_path / "other", classes=("blue", "red"))))
    assert (later["red"], later["egg"], later["blue"][0]) == (before["red"], before["egg"], 2)


def test_a_renamed_class_is_renamed_in_edits_label_files_and_proposals(labelled, square_model, serve):
    client = serve(labelled, square_model)
    before = keys(client)["red"]
    client.change("a.png", BOX | {"label": "red"})
    assert client.patch("classes", params={"name": "red"}, json={"new_name": "green"}).status_code == 422
    client.patch("classes", params={"name": "red"}, json={"new_name": "ovum"}).raise_for_status()
    client.change("a.png", BOX | {"id": "p2", "label": "red"}).raise_for_status()  # from a page that is behind
    for one in (client, serve(labelled, square_model)):
        assert keys(one)["ovum"] == before and "red" not in keys(one)
        assert {i["label"] for name in "abc" for i in one.read("image", image=f"{name}.png")["items"]} == {"ovum"}
    dataset = load(labelled)
    assert dataset.classes == ("ovum",) and [len(sample.objects) for sample in dataset.labelled()] == [4, 2]
    client.patch("classes", params={"name": "ovum"}, json={"new_name": "red"}).raise_for_status()
    assert load(labelled).classes == ("red",) and keys(client)["red"] == before
