"""No gesture loses or changes a mark that it was not meant for."""

import numpy as np
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def rod(x0, y0, x1, y1, width=6):
    """The corners of a trace round a rod."""
    across = np.array([y0 - y1, x1 - x0]) * width / 2 / np.hypot(x1 - x0, y1 - y0)
    start, end = np.array([x0, y0]), np.array([x1, y1])
    return np.concatenate([start + across, end + across, end - across, start - across])


def boxes(marks):
    return [[round(side) for side in mark["box"]] for mark in marks]


def test_traced_rods_that_cross_or_lie_side_by_side_are_separate_objects(bare, serve, open_tab):
    tab = open_tab(serve(bare))
    tab.add_class("rod")
    tab.press("d")
    rods = [(20, 20, 90, 90), (20, 90, 90, 20), (28, 17, 98, 87), (20, 35, 90, 75)]
    for ends in rods:
        tab.drag(*rod(*ends))
    assert len(tab.marks()) == len(rods)
    tab.drag(*rod(19, 19, 93, 93))  # The first again, which replaces its outline.
    assert len(marks := tab.marks()) == len(rods) and boxes(marks)[0] == [17, 17, 95, 95]


def test_a_stroke_that_goes_round_nothing_makes_no_object(labelled, serve, open_tab):
    tab = open_tab(serve(labelled))
    before = tab.marks()
    tab.press("d")
    straight, bowed, back = (70, 10, 100, 40, 130, 70), (70, 90, 100, 96, 130, 95), (70, 10, 130, 70, 71, 11)
    for stroke in (straight, bowed, back, (20, 20, 27, 27, 35, 35)):  # The last runs across a label.
        tab.drag(*stroke)
        expect(tab.page.locator("#alarm")).to_contain_text("all the way round")
        tab.press("Escape")
    assert tab.marks() == before


@pytest.mark.parametrize("tool", ["v", "b", "j"])
def test_the_selected_box_takes_the_action_and_not_a_proposal_inside_it(results, serve, open_tab, tool):
    tab = open_tab(serve(results))
    proposals = tab.marks()
    tab.press("b")
    tab.drag(5, 5, 50, 50)
    tab.press(tool)
    tab.click(10, 30)
    tab.drag(27, 27, 32, 29)  # From the middle of the first proposal.
    own, *others = sorted(tab.marks(), key=lambda mark: mark["source"] != "person")
    assert others == proposals and boxes([own]) == [[10, 7, 55, 52]]
    tab.click(27, 27, button="right")
    assert tab.marks() == proposals


def test_no_key_changes_a_mark_while_the_marks_are_hidden(results, serve, open_tab):
    tab = open_tab(serve(results))
    before = tab.marks()
    tab.click(27, 27)
    tab.press("h", "x", "2", "ArrowDown", "a", "Control+a", "Delete", "Shift+X", "Shift+A", "p", "e", "Enter")
    expect(tab.page.locator("#hint")).to_contain_text("The marks are hidden")
    assert tab.marks() == before
    tab.press("h", "Escape")
    tab.click(27, 27)
    tab.press("x", "h", "Control+z")  # An undo shows what it changes.
    expect(tab.page.locator("[data-command=hide]")).to_have_attribute("aria-pressed", "false")
    assert tab.marks() == before


def test_a_mark_drawn_before_any_class_is_kept(bare, serve, open_tab):
    tab = open_tab(serve(bare))
    tab.press("b")
    tab.drag(20, 20, 35, 35)
    tab.drag(60, 40, 75, 55)
    tab.press("d")
    tab.drag(*rod(100, 70, 130, 100))
    expect(tab.page.locator("#classes .number").first).to_have_text("3")
    tab.add_class("spare")
    tab.page.click("#classes .more >> nth=1")
    tab.page.click("#remove-class")  # It was the chosen class.
    expect(tab.page.locator("#classes .grow")).to_have_text(["object"])
    tab.press("b")
    tab.drag(10, 90, 30, 110)
    assert [mark["label"] for mark in tab.marks()] == ["object"] * 4


def test_a_second_class_key_is_for_the_next_box(bare, serve, open_tab):
    tab = open_tab(serve(bare))
    tab.press("b")
    tab.add_class("cyst")
    tab.add_class("egg")
    tab.drag(20, 20, 35, 35)
    tab.click(27, 27)
    tab.press("1", "2")
    tab.drag(60, 40, 75, 55)
    assert [mark["label"] for mark in tab.marks()] == ["cyst", "egg"]


def test_a_server_that_does_not_answer_is_named_in_words(bare, serve, open_tab):
    tab = open_tab(serve(bare))
    tab.page.route("**/api/outline*", lambda route: route.abort())
    tab.press("j")
    tab.click(27, 27)
    expect(tab.page.locator("#alarm")).to_contain_text("The server does not answer")


def test_a_box_that_is_split_on_a_slant_gives_a_mark_for_each_part(labelled, serve, open_tab):
    tab = open_tab(serve(labelled))
    tab.press("k")
    tab.drag(18, 18, 37, 37)
    expect(tab.page.locator("#classes .number").first).to_have_text("3")
    tab.press("j")
    tab.click(32, 23, button="right")  # The two parts have one box, and are told apart by their outlines.
    (part,) = [mark for mark in tab.marks() if mark["outline"]]
    x, y = np.reshape(part["outline"][0], (-1, 2)).mean(0)
    assert x < 27 < y


def test_undo_puts_back_all_that_a_region_or_a_part_changed(results, serve, open_tab):
    client = serve(results)
    tab = open_tab(client)

    def state():
        tab.saved()
        rows = client.read("images")["images"]
        return [(row["status"], row["count"], tab.marks(row["image"])) for row in rows], client.read("state")[
            "shared_region"
        ]

    for name in ("a.png", "b.png", "c.png"):
        tab.ready(name)
        tab.press("Enter")
    tab.page.click(".row >> nth=0")
    tab.ready("a.png")
    states = [state()]
    assert [status for status, *_ in states[0][0]] == ["done"] * 3
    for act in (
        lambda: (tab.press("z"), tab.drag(2, 2, 90, 70)),
        lambda: tab.page.click("#share-region"),
        lambda: (tab.press("u"), tab.drag(8, 8, 50, 50)),
        lambda: (tab.press("i"), tab.drag(55, 35, 80, 60)),
        lambda: (tab.press("z"), tab.page.click("#unshare-region")),
    ):
        act()
        states.append(state())
        assert states[-1] != states[-2]
    for keys, expected in (("Control+z", states[-2::-1]), ("Control+Shift+z", states[1:])):
        for earlier in expected:
            tab.press(keys)
            assert state() == earlier
