import csv
import shutil

import numpy as np
import pytest
from fakes import save, squares
from playwright.sync_api import expect

from specks.core import geometry
from specks.labels import load

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


def marks(client, image):
    own = [item for item in client.read("image", image=image)["items"] if item["state"] != "rejected"]
    return [(item["label"] or item["kind"], [round(side) for side in item["box"]]) for item in own]


def test_the_whole_loop(fields, tmp_path, serve, open_tab, run):
    truth = {sample.path.name: sample.objects.boxes for sample in load(fields).samples}
    folder = shutil.copytree(fields / "images", tmp_path / "ewe")
    client = serve(folder)
    tab = open_tab(client)
    page, by_hand = tab.page, sorted(truth)[:6]

    tab.add_class("oocyst")
    for name in by_hand:
        tab.ready(name)
        page.keyboard.down("Alt")
        for box in truth[name]:
            tab.drag(*box)
        page.keyboard.up("Alt")
        tab.press("Enter" if len(truth[name]) else "e")
    tab.saved()
    assert {s.name: len(s.objects) for s in load(folder).labelled()} == {name: len(truth[name]) for name in by_hand}

    tab.press("t")
    page.fill("#length", "120")
    page.select_option("#unit", "steps")
    page.select_option("#start", "random")
    page.click("#start-training")
    expect(page.locator("#train")).to_contain_text("Training", timeout=600_000)
    state = client.settled()
    assert state["model"] == "round-1", state["training"]
    assert "Left out as unlabelled: 4." in "".join(state["training"]["log"])
    expect(page.locator("#order")).to_have_value("useful")
    page.click("#training .close")
    rest = sorted(
        (r for r in client.read("images")["images"] if r["image"] not in by_hand), key=lambda r: -r["usefulness"]
    )
    expect(page.locator(".row").first).to_have_attribute("title", rest[0]["image"])
    assert len(load(folder).labelled()) == len(by_hand) and {s.split for s in load(folder).labelled()} == {
        "train",
        "val",
    }

    page.locator(".row").first.click()
    for row in rest:
        tab.ready(row["image"])
        tab.press("Enter")
    tab.saved()
    accepted = sum(map(len, (truth[name] for name in by_hand))) + sum(row["proposals"] for row in rest)
    name = max(rest, key=lambda row: row["proposals"])["image"]
    boxes = np.array([box for _, box in marks(client, name)])
    assert geometry.ious(boxes, truth[name]).max() > 0.5

    page.locator(".row", has_text=name).click()
    tab.ready(name)
    tab.click(*geometry.centres(boxes[0]))
    tab.press("Delete")
    tab.saved()
    page.reload()
    tab.ready(name)
    expect(page.locator("#classes .number")).to_have_text([str(len(boxes) - 1), str(accepted - 1)])

    page.select_option("#assay", "faecal")
    page.fill("[name=factor]", "50")
    expect(page.locator("#result")).to_contain_text(f"{50 * (accepted - 1):,} per gram")
    page.click("[data-command=report]")
    page.click("#make-report")
    report = page.frame_locator("#report iframe").locator("body")
    expect(report).to_contain_text(f"{50 * (accepted - 1):,}", timeout=120_000)
    expect(report).to_contain_text("reviewed 10 of 10 images")
    expect(report).to_contain_text("1 removed")
    (row,) = csv.DictReader(client.get("report/table").text.lstrip("\ufeff").splitlines())
    assert (row["specimen"], int(row["count"])) == ("ewe", accepted - 1)


def test_drawing_changing_and_undoing(bare, serve, open_tab):
    client = serve(bare)
    tab = open_tab(client)
    tab.add_class("cyst")
    tab.add_class("egg")
    tab.drag(20, 20, 40, 30)
    expect(tab.page.locator("#classes .number").last).to_have_text("1")
    tab.click(100, 60)
    tab.drag(100, 60, 110, 80)
    tab.drag(120, 85, 130, 100)
    tab.press("1", "ArrowLeft", "Escape", "i")
    tab.drag(0, 90, 50, 110)
    tab.saved()
    finished = [("egg", [20, 20, 40, 30]), ("cyst", [99, 75, 129, 100]), ("ignore", [0, 90, 50, 110])]
    assert marks(client, "a.png") == finished

    tab.press("e")
    tab.ready("b.png")
    tab.press(*["Control+z"] * 6)
    tab.ready("a.png")
    tab.saved()
    assert marks(client, "a.png") == [finished[0], ("egg", [90, 55, 110, 65])]
    tab.press(*["Control+Shift+z"] * 5)
    tab.saved()
    assert marks(client, "a.png") == finished and not client.read("image", image="a.png")["done"]


def test_a_tab_is_told_when_another_was_first(labelled, serve, open_tab):
    client = serve(labelled)
    first, second = open_tab(client), open_tab(client)
    second.page.route("**/api/state*", lambda route: route.abort())  # so that it cannot catch up first
    expect(second.page.locator("#saved")).to_have_attribute("data-state", "offline")
    first.drag(100, 10, 120, 30)
    first.saved()
    second.drag(100, 60, 120, 80)
    expect(second.page.locator("#alarm")).to_contain_text("changed in another tab")
    expect(second.page.locator("#saved")).not_to_have_text("Saved")
    expect(second.page.locator("#classes .number").first).to_have_text("3")
    assert marks(client, "a.png")[2:] == [("red", [100, 10, 120, 30])]


def test_an_edit_is_not_shown_as_saved_until_it_is(labelled, serve, open_tab):
    client = serve(labelled)
    tab = open_tab(client)
    tab.page.route("**/api/edits*", lambda route: route.abort())
    tab.drag(100, 10, 120, 30)
    expect(tab.page.locator("#saved")).to_contain_text("Not saved")
    tab.page.unroute("**/api/edits*")
    tab.saved()
    assert len(marks(client, "a.png")) == 3


def test_the_gallery_settles_many_at_once(results, serve, open_tab):
    client = serve(results)
    tab = open_tab(client)
    crops = tab.page.locator("#crops figure")
    tab.press("g")
    expect(crops).to_have_count(6)
    crops.nth(0).click()
    crops.nth(3).click(modifiers=["Shift"])
    tab.press("2")
    expect(tab.page.locator("#result .count")).to_have_text(["red2", "green4"])
    tab.press("Control+a", "x")
    expect(tab.page.locator("#result .count")).to_have_text(["red0", "green4"])
    tab.press("Control+z")
    expect(crops).to_have_count(2)
    tab.press("Control+a", "a")
    tab.saved()
    assert client.read("gallery", shelf="accepted")["counts"] == {"red": 2, "green": 4}


def test_a_micrometer_sets_the_scale(bare, serve, open_tab, tmp_path):
    client = serve(bare)
    tab = open_tab(client)
    page = tab.page
    expect(page.locator("#scale")).to_contain_text("px")
    tab.press("m")
    page.set_input_files("#photograph", save(tmp_path / "micrometer.tif", squares([], (400, 200))))
    expect(page.locator("#micrometer-fault")).to_contain_text("400 pixels wide")
    area = page.locator("#micrometer canvas").bounding_box()
    zoom = min((area["width"] - 24) / 400, (area["height"] - 24) / 200)
    page.mouse.move(area["x"] + 100, area["y"] + 100)
    page.mouse.down()
    page.mouse.move(area["x"] + 100 + 200 * zoom, area["y"] + 100)
    page.mouse.up()
    page.fill("#distance", "100")
    tab.press("Enter")
    expect(page.locator("#scale")).to_contain_text("µm")
    assert load(bare).samples[0].pixel_size == pytest.approx(0.5, rel=0.01)


def test_markup_in_names_stays_text(tmp_path, serve, open_tab):
    name = f"{MARKUP}/{MARKUP}#&%.png"
    save(tmp_path / MARKUP / name, squares([(20, 20)]))
    tab = open_tab(serve(tmp_path / MARKUP))
    page = tab.page
    tab.add_class(MARKUP)
    tab.click(30, 30)
    tab.press("Enter")
    tab.saved()
    page.reload()
    tab.ready(name)
    tab.click(30, 30)
    for place in ("#folder", "#name", ".row", "#classes", "#selected", "#specimen-name", "#result"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    tab.press("g")
    page.click("#shelves [value=accepted]")
    for place in ("#gallery-classes", "#crops", "#reclassify"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("[onerror]").count() == 0
