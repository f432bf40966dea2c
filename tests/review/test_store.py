import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from threading import Timer

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks import SpecksError
from specks.core.objects import Objects
from specks.labels import load
from specks.labels.edits import find_edits
from specks.labels.edits.areas import outside
from specks.labels.edits.changes import Change, Conflict, Offered, Put, changed, proposed
from specks.labels.edits.items import to_items, to_objects
from specks.labels.edits.records import ImageState, Item
from specks.labels.edits.store import DEFAULT_PLACE, Store

BLANK = ImageState("a.png", 0, 0, 100, 100)


def found(*boxes):
    return [Item(f"m{box}", "egg", box, "proposed", "model", score=0.8, outline=(box,)) for box in boxes]


def edit(picture, *puts, done=None):
    return changed(picture, Change(picture.image, picture.revision, items=puts, done=done))


def put(item, **changes):
    return replace(Put(item.id, item.label, item.box, item.state, item.kind, item.drawn), **changes)


corner = st.floats(0, 40)


@given(st.sampled_from(["egg", "cyst"]), corner, corner, st.sampled_from(["accepted", "rejected"]))
def test_putting_back_what_was_there_undoes_any_edit(label, x, y, state):
    before = proposed(BLANK, found((10.0, 10.0, 30.0, 30.0)), "m", 0)
    after = edit(before, put(before.items[0], label=label, box=(x, y, 50, 50), state=state))
    assert after.items[0].source == "person"
    assert edit(after, put(before.items[0])).items == before.items


def test_a_drawn_outline_replaces_the_models_and_sets_the_box_until_it_is_undone():
    before = proposed(BLANK, found((10.0, 10.0, 30.0, 30.0)), "m", 0)
    after = edit(before, put(before.items[0], state="accepted", drawn=((5, 5, 120, 5, 5, 40),)))
    objects = to_objects(after.items, ["egg"])
    assert objects.boxes.tolist() == [[5, 5, 100, 40]] and after.items[0].source == "person"
    assert objects.outlines[0][0].tolist() == [[5, 5], [100, 5], [5, 40]]
    assert edit(after, put(before.items[0])).items == before.items
    with pytest.raises(SpecksError, match="three or more corners"):
        edit(before, put(before.items[0], state="accepted", drawn=((5, 5, 9, 9),)))


def test_objects_become_items_and_come_back_whole():
    triangle = [[[1, 2], [9, 2], [1, 8]]]
    objects = Objects.of([[1, 2, 9, 8], [0, 0, 5, 5]], [1, 0], [0.5, 0.9], [triangle, []], [3, -1], directions=[90, 0])
    np.testing.assert_equal(to_objects(to_items(objects, "ab", "xy", "model"), "ab").to_lists(), objects.to_lists())


def test_an_emptied_file_is_refused_by_name(labelled):
    Store(labelled / DEFAULT_PLACE, create=True).close()
    (labelled / DEFAULT_PLACE).write_bytes(b"")
    for command in (load, partial(specks.review, browser=False)):
        with pytest.raises(SpecksError, match=r"review\.sqlite is empty"):
            command(labelled)


def test_a_version_1_file_is_left_alone_until_its_first_edit(tmp_path):
    Store(file := tmp_path / "review.sqlite", create=True).close()
    with closing(sqlite3.connect(file)) as sql:
        sql.execute("PRAGMA user_version = 1")
        with Store(file, create=True) as store:
            assert sql.execute("PRAGMA user_version").fetchone() == (1,)
            store.write_settings(store.settings())
        assert sql.execute("PRAGMA user_version").fetchone() == (2,)


def test_an_accepted_proposal_stays_the_models_and_a_drawn_box_cannot_pass_for_one():
    picture = proposed(BLANK, found((10.0, 10.0, 30.0, 30.0)), "m", 0)
    assert edit(picture, put(picture.items[0], state="accepted")).items[0].source == "model"
    with pytest.raises(SpecksError, match="cannot be proposed"):
        edit(picture, Put("p1", "egg", (1, 1, 5, 5), "proposed"))


def test_an_image_cannot_be_done_while_a_proposal_waits():
    with pytest.raises(SpecksError, match="1 unreviewed"):
        edit(proposed(BLANK, found((10, 10, 30, 30)), "m", 0), done=True)


def test_a_new_model_offers_nothing_that_a_person_has_settled():
    first = proposed(BLANK, found((0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)), "old", 0)
    region = Put("p1", "", (60, 60, 100, 100), kind="ignore")
    settled = edit(first, put(first.items[0], state="accepted"), put(first.items[1], state="rejected"), region)
    second = proposed(settled, found((1, 0, 11, 10), (21, 0, 31, 10), (70, 70, 80, 80), (0, 50, 10, 60)), "new", 0)
    assert [item.box for item in second.items if item.state == "proposed"] == [(0, 50, 10, 60)]


def test_proposals_that_arrive_during_an_edit_are_no_conflict_and_no_double():
    meanwhile = replace(proposed(BLANK, found((10, 10, 30, 30), (50, 50, 70, 70)), "m", 0), revision=1)
    after = changed(meanwhile, Change("a.png", 0, items=(Put("p1", "egg", (11, 11, 30, 30)),)))
    assert [item.source for item in after.items] == ["person", "model"]
    with pytest.raises(Conflict):
        changed(after, Change("a.png", 1, done=False))


def test_an_answer_holds_although_a_newer_model_has_replaced_its_proposal():
    newer = proposed(BLANK, found((11, 10, 31, 30), (50, 50, 70, 70)), "new", 0)
    seen = Offered("egg", (10, 10, 30, 30), 0.7, ((10, 10, 30, 10, 30, 30),))
    answer = Put("m-old", "cyst", seen.box, offered=seen)
    accepted, other = changed(replace(newer, revision=1), Change("a.png", 0, items=(answer,))).items
    assert (accepted.label, accepted.first[0], accepted.outline, other.box[0]) == ("cyst", "egg", seen.outline, 50)
    with pytest.raises(Conflict, match="newer model"):
        edit(newer, replace(answer, offered=None))


def test_finishing_never_accepts_a_proposal_that_came_unseen():
    meanwhile = replace(proposed(BLANK, found((10, 10, 30, 30)), "m", 0), revision=1)
    after = changed(meanwhile, Change("a.png", 0, done=True))
    assert after.done and not after.items


def test_a_part_is_finished_on_its_own_until_it_changes():
    part = Put("p1", "", (0, 0, 40, 40), kind="part")
    after = edit(proposed(BLANK, found((50, 50, 70, 70)), "m", 0), part, done=True)
    assert (after.done, after.parts_done, after.is_complete, len(after.items)) == (False, True, True, 2)
    assert not proposed(after, found((10, 10, 30, 30)), "new", 0).items[1:]
    assert not edit(after, replace(part, box=(0, 0, 45, 45))).is_complete
    assert not edit(after, replace(part, state="rejected")).is_complete


spans = st.lists(st.integers(0, 12), min_size=2, max_size=2, unique=True).map(sorted)


@given(st.lists(st.builds(lambda x, y: (x[0], y[0], x[1], y[1]), spans, spans), min_size=1, max_size=4))
def test_an_area_and_what_lies_outside_it_tile_the_image(area):
    inside, rest = np.zeros((2, 12, 12), int)
    for mask, boxes in ((inside, area), (rest, outside(area, 12, 12))):
        for x0, y0, x1, y1 in np.array(boxes, int).reshape(-1, 4):
            mask[y0:y1, x0:x1] += 1
    assert ((inside > 0) + rest == 1).all()


@pytest.mark.parametrize("box", [(5, 5, 5, 9), (9, 9, 5, 5), (120, 0, 130, 9), (0, 0, float("nan"), 9)])
def test_a_box_with_no_area_is_refused(box):
    with pytest.raises(SpecksError, match="box"):
        edit(BLANK, Put("p1", "egg", box))


def test_the_history_says_who_made_each_edit(bare, square_model, serve):
    client = serve(bare, square_model)
    client.change("c.png", {"id": "p1", "label": "red", "box": [1, 1, 9, 9]})
    with closing(sqlite3.connect(bare / DEFAULT_PLACE)) as sql:
        steps = sql.execute("SELECT author, model FROM history WHERE image = 'c.png'").fetchall()
        assert sql.execute("PRAGMA user_version").fetchone() == (2,)
    assert [(author, model and model.split()[0]) for author, model in steps] == [("model", "squares"), ("person", None)]


def test_other_files_are_never_taken_for_edits(tmp_path):
    with closing(sqlite3.connect(tmp_path / "patients.db")) as sql:
        sql.execute("CREATE TABLE patients (name)")
    (tmp_path / "notes.txt").write_text("Not a database, and long enough to be looked at as one.")
    Store(tmp_path / "later.sqlite", create=True).close()
    with closing(sqlite3.connect(tmp_path / "later.sqlite")) as sql:
        sql.execute("PRAGMA user_version = 3")
    for name, cause in (
        ("patients.db", "not a file of edits"),
        ("notes.txt", "not a database"),
        ("later.sqlite", "later"),
    ):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(SpecksError, match=cause):
            Store(tmp_path / name, create=True)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.slow
def test_every_edit_that_was_answered_survives_a_kill(bare, connect):
    # With torch made unimportable, this also shows that the review extra is enough.
    script = "import sys; sys.modules['torch'] = None; from specks.cli import main; main()"
    command = [sys.executable, "-c", script, "review", bare, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            client, answered = connect(server.stdout.readline().strip()), 0
            client.post("classes", json={"name": "egg"})
            assert "[train]" in client.read("state")["cannot_train"]
            with pytest.raises(httpx.TransportError):
                while True:
                    box = {"id": f"p{answered}", "label": "egg", "box": [1, 1, 9, 9]}
                    client.change("a.png", box, revision=answered).raise_for_status()
                    if (answered := answered + 1) == 5:
                        Timer(0.03, server.kill).start()
        finally:
            server.kill()
    kept = {item.id for item in find_edits(bare).pictures["a.png", 0].items}
    assert answered >= 5 and kept >= {f"p{number}" for number in range(answered)}


def test_edits_open_on_a_windows_share(tmp_path, monkeypatch):
    monkeypatch.setattr(type(tmp_path), "as_uri", lambda path: f"file://server/share/{path.name}")
    with Store(tmp_path / "review.sqlite", create=True) as store, Store(store.file) as again:
        assert again.pictures() == []
    with pytest.raises(SpecksError, match="No such file"):
        Store(tmp_path / "other.sqlite")
    assert not (tmp_path / "other.sqlite").exists()


def test_the_answers_of_spot_checks_are_kept_by_key(tmp_path):
    with Store(tmp_path / "review.sqlite", create=True) as store:
        assert store.checks() == {}
        for key, content in (("a", "1"), ("b", "2"), ("a", "3")):
            store.put_check(key, content)
    with Store(store.file) as again:
        assert again.checks() == {"a": "3", "b": "2"}
