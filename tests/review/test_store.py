import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from threading import Timer

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks import SpecksError
from specks.core import geometry
from specks.core.objects import Objects
from specks.labels import load
from specks.labels.edits import find_edits
from specks.labels.edits.areas import outside
from specks.labels.edits.changes import Change, Conflict, Offered, Put, changed
from specks.labels.edits.patches import Proposals, polygons, to_objects
from specks.labels.edits.records import ImageState
from specks.labels.edits.store import DEFAULT_PLACE, Store

BLANK = ImageState("a.png", 0, 0, 100, 100)


SQUARE = (10.0, 10.0, 30.0, 30.0)


def found(*boxes, outlines=None):
    outlines = outlines or [[geometry.corners(np.array(box))] for box in boxes]
    return Proposals(Objects.of(boxes, scores=[0.8] * len(boxes), outlines=outlines), ("egg", "cyst"))


def edit(state, proposals, *puts, done=None, live=False):
    return changed(state, Change(state.image, state.revision, items=puts, done=done), proposals, live=live)


def put(item, **changes):
    return replace(Put(item.id, item.label, item.box, item.state, item.kind, item.drawn), **changes)


side = st.integers(0, 12)
boxes = st.builds(lambda x, y, w, h: (x, y, x + w + 10.0, y + h + 10.0), side, side, side, side)
EDITS = {
    "accept": {"state": "accepted"},
    "reject": {"state": "rejected"},
    "reclassify": {"state": "accepted", "label": "cyst"},
    "move": {"state": "accepted"},
    "draw": {"state": "accepted", "id": "p1"},
}


@given(st.lists(boxes, min_size=1, max_size=5), st.data(), st.sampled_from(list(EDITS)), boxes)
def test_an_edit_changes_no_other_object(crowd, data, action, place):
    numbers = np.arange(len(crowd))
    columns = dict.fromkeys(("ids", "intensities", "directions", "outline_scores", "groups"), numbers)
    columns |= {"reasons": [f"reason {n}" for n in numbers], "size_classes": ["small"] * len(crowd)}
    columns |= {"probabilities": [[0.9, 0.1]] * len(crowd), "parts": [{"vacuole": [np.eye(3, 2) + n]} for n in numbers]}
    model = Proposals(found(*crowd).objects.with_columns(**columns), ("egg", "cyst"))
    at = data.draw(st.sampled_from(numbers.tolist()))
    changes = EDITS[action] | ({"box": place} if action in ("move", "draw") else {})
    after = model.patched(edit(BLANK, model, put(model.waiting(BLANK)[at], **changes)))
    others = numbers if action == "draw" else numbers[numbers != at]
    assert after[np.isin(after.ids, others)].to_lists() == model.objects[others].to_lists()
    assert len(after) == len(crowd) + (action == "draw") - (action == "reject")
    if action in ("accept", "reclassify"):
        assert (after.intensities[at], after.confirmed[at], after.probabilities[at, 0]) == (at, True, 0.9)
        assert after.parts[at].keys() == {"vacuole"} and bool(after.reasons[at]) == (action == "accept")


def test_an_example_hides_its_own_proposal_and_not_that_of_a_rod_that_crosses_it():
    rods = [(10, 12, 12, 10, 40, 38, 38, 40), (38, 10, 40, 12, 12, 40, 10, 38)]
    model = found((10, 10, 40, 40), (10, 10, 40, 41), outlines=[polygons([rod]) for rod in rods])
    one = edit(BLANK, model, Put("p1", "egg", SQUARE, drawn=(rods[0],)), live=True)
    assert [item.outline for item in model.waiting(one)] == [(rods[1],)]
    both = edit(one, model, Put("p2", "egg", SQUARE, drawn=(rods[1],)), live=True)
    assert len(both.items) == len(model.patched(both)) == 2


def test_a_drawn_outline_replaces_the_models_and_sets_the_box():
    model = found(SQUARE)
    (seen,) = model.waiting(BLANK)
    after = edit(BLANK, model, put(seen, state="accepted", drawn=((5, 5, 120, 5, 5, 40),)))
    objects = to_objects(after.items, ["egg"])
    assert objects.boxes.tolist() == [[5, 5, 100, 40]] and after.items[0].source == "person"
    assert objects.outlines[0][0].tolist() == [[5, 5], [100, 5], [5, 40]]
    assert model.waiting(edit(after, model, put(seen))) == [seen]
    for stroke, cause in (((5, 5, 9, 9), "three or more corners"), ((5, 5, 20, 20, 40, 40), "encloses nothing")):
        with pytest.raises(SpecksError, match=cause):
            edit(BLANK, model, put(seen, state="accepted", drawn=(stroke,)))


def test_an_emptied_file_is_refused_by_name(labelled):
    Store(labelled / DEFAULT_PLACE, create=True).close()
    (labelled / DEFAULT_PLACE).write_bytes(b"")
    for command in (load, partial(specks.review, browser=False)):
        with pytest.raises(SpecksError, match=r"review\.sqlite is empty"):
            command(labelled)


def test_an_older_file_is_read_whole_and_left_alone_until_its_first_edit(bare):
    Store(file := bare / DEFAULT_PLACE, create=True).close()
    content = (bare / "a.png").read_bytes()
    start, middle = (
        f"{blake2b(content[at:], digest_size=8).hexdigest()}-{len(content)}" for at in (0, len(content) // 2)
    )
    moved = {"id": "r7", "label": "egg", "box": [0, 0, 9, 9], "state": "accepted", "origin": "model"}
    items = [moved | {"first": ["egg", SQUARE]}, moved | {"id": "r8", "state": "proposed"}]
    old = {"image": "a.png", "frame": 0, "page": 0, "width": 160, "height": 120, "items": items, "labelled": True}
    old |= {"revision": 3, "edited": 2, "digest": start, "middle_digest": middle}
    with closing(sqlite3.connect(file, isolation_level=None)) as sql:
        sql.execute("INSERT INTO pictures VALUES ('a.png', 0, ?)", [json.dumps(old)])
        sql.execute(
            "INSERT INTO settings VALUES (?)", [json.dumps({"quantities": {"ewe": {"factor": 50, "dilution": 2}}})]
        )
        sql.execute("PRAGMA user_version = 2")
    (bare / "a.png").rename(bare / "z.png")
    before, edits = file.read_bytes(), find_edits(bare)
    assert [len(one.objects) for one in load(bare).labelled()] == [1] and file.read_bytes() == before
    assert edits.settings.quantities == {"faecal": {"ewe": {"factor": 50}}, "count": {"ewe": {"dilution": 2}}}
    patched = found(SQUARE, (0, 0, 9, 9)).patched(edits.pictures["z.png", 0])
    assert patched.boxes.tolist() == [[0, 0, 9, 9]] * 2 and patched.confirmed.tolist() == [True, False]
    with Store(file) as store, store.transaction():
        store.write_settings(store.settings())
    assert file.read_bytes() != before and find_edits(bare) == edits


def test_an_accepted_proposal_stays_the_models_and_a_drawn_box_cannot_pass_for_one():
    model = found(SQUARE)
    assert edit(BLANK, model, put(model.waiting(BLANK)[0], state="accepted")).items[0].source == "model"
    with pytest.raises(SpecksError, match="cannot be proposed"):
        edit(BLANK, model, Put("p1", "egg", (1, 1, 5, 5), "proposed"))


def test_an_image_cannot_be_done_while_a_proposal_waits():
    with pytest.raises(SpecksError, match="1 unreviewed"):
        edit(BLANK, found(SQUARE), done=True)


def test_a_new_model_offers_nothing_that_a_person_has_settled():
    old = found((0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10))
    first, second, _ = old.waiting(BLANK)
    region = Put("p1", "", (60, 60, 100, 100), kind="ignore")
    settled = edit(BLANK, old, put(first, state="accepted"), put(second, state="rejected"), region)
    new = found((1, 0, 11, 10), (21, 0, 31, 10), (70, 70, 80, 80), (0, 50, 10, 60))
    assert [item.box for item in new.waiting(settled)] == [(0, 50, 10, 60)]


def test_an_answer_holds_although_a_newer_model_has_replaced_its_proposal():
    newer = found((11, 10, 31, 30), (50, 50, 70, 70))
    seen = Offered("egg", SQUARE, 0.7, ((10, 10, 30, 10, 30, 30),))
    answer = Put("m-old", "cyst", seen.box, offered=seen)
    after = edit(BLANK, newer, answer)
    (accepted,), (other,) = after.items, newer.waiting(after)
    assert (accepted.label, accepted.first[0], accepted.outline, other.box[0]) == ("cyst", "egg", seen.outline, 50)
    with pytest.raises(Conflict, match="newer model"):
        edit(BLANK, newer, replace(answer, offered=None))


def test_finishing_never_accepts_a_proposal_that_came_unseen():
    after = edit(BLANK, found(SQUARE), done=True, live=True)
    assert after.done and not len(found(SQUARE).patched(after))


@pytest.mark.parametrize("kind", ["part", "region", "ignore"])
def test_an_image_is_finished_until_more_of_it_comes_in(kind):
    area = Put("p1", "", (45, 45, 100, 100) if kind == "ignore" else (0, 0, 40, 40), kind=kind)
    model = found((50, 50, 70, 70))
    after = edit(BLANK, model, area, done=True)
    assert after.is_complete and after.done == (kind != "part") and not found(SQUARE).waiting(after)
    assert len(model.waiting(after)) == (kind == "part")
    assert not edit(after, model, replace(area, box=(0, 0, 45, 45))).is_complete
    assert not edit(after, model, replace(area, state="rejected")).is_complete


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
        edit(BLANK, Proposals(), Put("p1", "egg", box))


def test_the_file_holds_what_a_person_did_and_no_proposal(bare, square_model, serve):
    client = serve(bare, square_model)
    client.change("c.png", {"id": "p1", "label": "red", "box": [1, 1, 9, 9]})
    with closing(sqlite3.connect(bare / DEFAULT_PLACE)) as sql:
        assert sql.execute("SELECT author, image FROM history WHERE image NOT NULL").fetchall() == [("person", "c.png")]
        assert sql.execute("PRAGMA user_version").fetchone() == (3,)
    assert [[item.id for item in one.items] for one in find_edits(bare).pictures.values()] == [["p1"]]


def test_other_files_are_never_taken_for_edits(tmp_path):
    with closing(sqlite3.connect(tmp_path / "patients.db")) as sql:
        sql.execute("CREATE TABLE patients (name)")
    (tmp_path / "notes.txt").write_text("Not a database, and long enough to be looked at as one.")
    Store(tmp_path / "later.sqlite", create=True).close()
    with closing(sqlite3.connect(tmp_path / "later.sqlite")) as sql:
        sql.execute("PRAGMA user_version = 4")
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
