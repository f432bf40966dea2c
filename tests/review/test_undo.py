from itertools import count
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from specks import SpecksError
from specks.app import answers
from specks.app.originals import ReviewFolder
from specks.app.workspace import Workspace
from specks.labels import LabelOptions
from specks.labels.edits.changes import Change, Put
from specks.labels.edits.store import Store

BOX = {"id": "p1", "label": "red", "box": [100, 5, 115, 20]}
ACTIONS = ("object", "ignore", "region", "part", "accepted", "rejected", "finish", "reopen", "share", "unshare")
steps = st.tuples(st.sampled_from(ACTIONS), st.sampled_from(["a.png", "c.png"]), st.integers(0, 5))


def act(workspace, request, action, image, number):
    picture = workspace.pictures[image, 0]
    if action in ("share", "unshare"):
        return workspace.share_region(picture.key if action == "share" else None, request)
    if action in ("accepted", "rejected"):
        puts = [Put(item.id, item.label, item.box, action, item.kind) for item in picture.items[number:][:1]]
    elif action in ("finish", "reopen"):
        puts = [Put(item.id, item.label, item.box) for item in picture.items if item.state == "proposed"]
    else:
        puts = [Put(f"p{request}", "red", (10 * number, 10, 50 + 20 * number, 100), kind=action)]
    done = {"finish": True, "reopen": False}.get(action)
    return workspace.edit([Change(image, picture.revision, items=tuple(puts), done=done)], request)


def seen(workspace):
    """What a person sees, here and after a restart."""
    return [
        (
            [(row.status, row.count, row.proposals) for row in answers.image_list(one, None).images],
            [
                (picture.items, picture.done, picture.parts_done, one.regions(picture))
                for picture in one.pictures.values()
            ],
        )
        for one in (workspace, Workspace(workspace.opened, workspace.store))
    ]


@pytest.mark.parametrize("source", ["results", "labelled"])
@settings(max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(run=st.lists(steps, min_size=1, max_size=8))
def test_undo_and_redo_restore_the_state_for_any_run_of_actions(source, run, request, tmp_path):
    opened, requests = ReviewFolder(request.getfixturevalue(source), LabelOptions(), False), map(str, count())
    with TemporaryDirectory(dir=tmp_path) as folder, Store(tmp_path / folder / "edits", create=True) as store:
        workspace, history = Workspace(opened, store), []
        for step in run:
            before, name = seen(workspace), next(requests)
            try:
                act(workspace, name, *step)
                history.append((name, before))
            except SpecksError:
                assert seen(workspace) == before
        for _ in ("undo", "redo"):
            for at, (name, expected) in enumerate(history[::-1]):
                history[at] = next(requests), seen(workspace)
                workspace.undo(name, history[at][0])
                assert seen(workspace) == expected


def test_a_step_is_not_undone_over_someone_elses_edit(labelled, serve):
    first, second = serve(labelled), serve(labelled)
    first.change("a.png", BOX, request="mine").raise_for_status()
    second.change("a.png", BOX | {"id": "p2"}).raise_for_status()
    assert [first.post("undo", json={"of": name}).status_code for name in ("mine", "unknown")] == [409, 409]
    assert len(first.read("image", image="a.png")["items"]) == 4


def test_an_example_that_is_rejected_is_remembered_and_one_that_is_undone_is_not(labelled, serve):
    client = serve(labelled)
    client.change("c.png", BOX, request="drawn")
    client.change("c.png", BOX | {"state": "rejected"}, request="rejected")
    assert client.read("gallery", shelf="rejected")["counts"] == {"red": 1}
    for name in ("rejected", "drawn"):
        (picture,) = client.post("undo", json={"of": name}).raise_for_status().json()
    assert picture["items"] == [] and client.read("images")["images"][2]["status"] == "new"
