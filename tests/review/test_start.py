from contextlib import contextmanager
from threading import Event

import pytest
from fakes import save, squares

import specks
from specks.app.originals import Originals, ReviewFolder
from specks.labels import load

BOX = {"id": "p1", "label": "red", "box": [100, 5, 115, 20]}


@contextmanager
def still_reading(folder, connect, monkeypatch):
    """Give a client of a review whose folder is read only when the block ends."""
    may_read, read = Event(), ReviewFolder.read
    monkeypatch.setattr(ReviewFolder, "read", lambda self: may_read.wait(60) and read(self))
    with specks.review(folder, browser=False) as review:
        yield (client := connect(review.url))
        assert not client.read("state")["ready"]
        may_read.set()
        client.settled()


def test_an_image_has_its_own_labels_and_is_saved_before_the_folder_is_read(tmp_path, connect, monkeypatch):
    for place, rows in (("p1", 1), ("p2", 2)):
        save(tmp_path / "images" / place / "1.png", squares([]))
        (tmp_path / "labels" / place).mkdir(parents=True)
        (tmp_path / "labels" / place / "1.txt").write_text("".join(f"0 0.{n + 2} 0.5 0.1 0.1\n" for n in range(rows)))
    (tmp_path / "classes.txt").write_text("red\n")
    with still_reading(tmp_path, connect, monkeypatch) as client:
        early = client.read("image", image="images/p2/1.png", wait=False)
        assert early["ready"] and [item["label"] for item in early["items"]] == ["red", "red"]
        client.change("images/p2/1.png", BOX, done=True).raise_for_status()
        assert [len(sample.objects) for sample in load(tmp_path).samples] == [1, 3]
    assert [len(sample.objects) for sample in load(tmp_path).samples] == [1, 3]


def test_labels_that_the_early_reading_missed_are_not_lost(labelled, connect, monkeypatch):
    def bare(self, name):
        return Originals(
            self._labelled(load(labelled, specks.LabelOptions(format="voc")), self._paths).by_key, ("red",)
        )

    monkeypatch.setattr(ReviewFolder, "read_ahead", bare)
    with still_reading(labelled, connect, monkeypatch) as client:
        assert len(client.change("a.png", BOX, done=True).json()[0]["items"]) == 1
    assert len(load(labelled).samples[0].objects) == 3


@pytest.mark.slow
def test_a_large_folder_is_read_in_another_process_with_the_same_outcome(labelled, serve, monkeypatch):
    usual = serve(labelled).read("images")["images"]
    monkeypatch.setattr("specks.app.session._MANY_IMAGES", 1)
    monkeypatch.setattr("specks.app.session._HEAD_START", 0)
    monkeypatch.setattr(ReviewFolder, "read", None)
    rows = serve(labelled).read("images")["images"]
    assert [row | {"version": 0} for row in rows] == [row | {"version": 0} for row in usual]
