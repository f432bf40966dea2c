import csv
import shutil

import numpy as np
import pytest
from fakes import fake_model, save, squares
from playwright.sync_api import expect

import specks
from specks.core import geometry
from specks.labels import load

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
ENTER_TWICE = """() => new Promise((resume) => {
    const enter = () => document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
    enter();
    setTimeout(() => resume(enter()), 250);
})"""
CUT_OFF = """() => [...document.querySelectorAll("button, #hint span, .number, h2, #page")]
    .filter((one) => one.clientWidth > 1)
    .filter((one) => one.scrollWidth > one.clientWidth + 1 || one.getBoundingClientRect().right > innerWidth)
    .map((one) => one.textContent)"""


def marks(client, image):
    own = [item for item in client.read("image", image=image)["items"] if item["state"] != "rejected"]
    return [(item["label"] or item["kind"], [round(side) for side in item["box"]]) for item in own]


def test_the_whole_loop(fields, tmp_path, serve, open_tab, run):
    truth = {sample.path.name: sample.objects.boxes for sample in load(fields).samples}
    folder = shutil.copytree(fields / "images", tmp_path / "ewe")
    client = serve(folder)
    tab = open_tab(client)
    page, by_hand = tab.page, sorted(truth)[:6]

    tab.press("b")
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

    specks.train(folder, folder / ".specks/review-models/round-1", steps=30)
    page.select_option("#model", "round-1")
    expect(page.locator("#learning")).to_contain_text("round-1 proposes")
    client.settled()
    page.select_option("#order", "useful")
    rest = sorted(
        (r for r in client.read("images")["images"] if r["image"] not in by_hand), key=lambda r: -r["usefulness"]
    )
    expect(page.locator(".row").first).to_have_attribute("title", rest[0]["image"])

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
    page.emulate_media(media="print")
    assert report.locator("th").first.evaluate("cell => getComputedStyle(cell).overflowWrap") != "anywhere"
    page.emulate_media(media="screen")
    page.reload()
    expect(report).to_contain_text("reviewed 10 of 10 images")
    (row,) = csv.DictReader(client.get("report/table").text.lstrip("\ufeff").splitlines())
    assert (row["specimen"], int(row["count"])) == ("ewe", accepted - 1)


def test_no_slip_of_the_hand_loses_or_changes_a_label(bare, serve, open_tab):
    client = serve(bare)
    tab = open_tab(client)
    page = tab.page

    def saved():
        tab.saved()
        return marks(client, "a.png")

    tab.press("b")
    tab.add_class("cyst")
    tab.add_class("egg")
    tab.drag(20, 20, 40, 30)
    tab.drag(40.3, 20, 60, 30)  # It touches the first.
    tab.press("i")
    tab.drag(0, 80, 60, 115)
    tab.press("b")
    tab.drag(10, 90, 30, 100)  # It is inside the ignore region.
    drawn = [
        ("egg", [20, 20, 40, 30]),
        ("egg", [40, 20, 60, 30]),
        ("ignore", [0, 80, 60, 115]),
        ("egg", [10, 90, 30, 100]),
    ]
    assert saved() == drawn

    tab.click(30, 25)
    tab.press("ArrowDown", "ArrowUp", "1")  # After a nudge the key is for the next box.
    tab.click(100, 60)
    drawn.append(("cyst", [90, 55, 110, 65]))
    assert saved() == drawn
    tab.click(100, 60)
    tab.drag(100, 60, 170, 60)
    tab.drag(150, 60, 100, 60)
    tab.drag(100, 60, 120, 80, release=False)
    tab.press("Escape")
    page.mouse.up()
    assert saved() == drawn
    tab.click(100, 60)
    tab.press("2")
    assert saved()[-1][0] == "egg"

    tab.press("Escape", "e")
    expect(page.locator("#alarm")).to_contain_text("This image has 3 objects")  # The fourth is ignored.
    page.click("#classes .more >> nth=0")
    page.click("#remove-class")
    expect(page.locator("#classes kbd")).to_have_text(["2"])
    tab.press("Control+z")
    assert saved() == drawn
    page.click("#classes .more >> nth=1")
    page.fill("#class-name", "ovum")
    tab.press("Enter")
    expect(page.locator("#classes .grow")).to_have_text(["cyst", "ovum"])

    page.evaluate(ENTER_TWICE)
    tab.ready("b.png")
    expect(page.locator("#alarm")).to_be_hidden()
    assert [row["status"] for row in client.read("images")["images"]] == ["done", "new", "new"]
    tab.press(*["Control+z"] * 6)
    tab.ready("a.png")
    assert [label for label, _ in saved()] == ["ovum", "ovum", "ignore", "ovum"]
    tab.press(*["Control+Shift+z"] * 5)
    assert len(saved()) == 5 and not client.read("image", image="a.png")["done"]


def test_outlines_and_regions_by_hand(results, serve, open_tab):
    client = serve(results)
    tab = open_tab(client)

    def items(kind):
        tab.saved()
        own = client.read("image", image="a.png")["items"]
        return [item for item in own if item["kind"] == kind and item["state"] == "accepted"]

    tab.press("d")
    tab.drag(19, 19, 36, 19, 36, 36, 19, 36)
    (traced,) = items("object")
    assert not traced["id"].startswith("p") and np.round(traced["outline"][0][:4]).tolist() == [19, 19, 36, 19]
    tab.press("k")
    tab.drag(30, 17, 30, 38)
    expect(tab.page.locator("#classes .number").first).to_have_text("4")
    assert [round(item["box"][2] - item["box"][0]) for item in items("object")] == [11, 6]
    tab.press("d")
    tab.click(67, 47)
    expect(tab.page.locator("#done")).to_contain_text("Accept 1 and")
    assert items("object")[1]["outline"]
    tab.press("z")
    tab.drag(0, 0, 90, 70)
    expect(tab.page.locator("#classes .number").first).to_have_text("3")
    tab.press("u")
    tab.drag(5, 5, 50, 50)
    tab.press("Enter")
    assert len(items("part")) == 1 and load(results).labelled()[0].ignore.size


def test_a_tab_is_told_when_another_was_first(labelled, serve, open_tab):
    client = serve(labelled)
    first, second = open_tab(client), open_tab(client)
    behind = client.read("state")
    second.page.route("**/api/state*", lambda route: route.fulfill(json=behind))  # so that it cannot catch up first
    first.drag(100, 10, 120, 30)
    first.saved()
    second.drag(100, 60, 120, 80)
    expect(second.page.locator("#alarm")).to_contain_text("changed in another tab")
    expect(second.page.locator("#saved")).not_to_have_text("Saved")
    expect(second.page.locator("#classes .number").first).to_have_text("3")
    assert marks(client, "a.png")[2:] == [("red", [100, 10, 120, 30])]


def test_an_edit_is_kept_and_sent_again_until_it_is_saved(labelled, serve, open_tab):
    client = serve(labelled)
    tab = open_tab(client)
    for lose in (lambda route: route.abort(), lambda route: (route.fetch(), route.abort())):  # the request; its answer
        before = len(marks(client, "a.png"))
        tab.page.route("**/api/edits*", lose)
        tab.drag(100, 10 * before, 120, 10 * before + 8)
        expect(tab.page.locator("#saved")).to_contain_text("Not saved")
        expect(tab.page.locator("#notices")).to_contain_text("nothing can be edited")
        tab.page.unroute("**/api/edits*")
        tab.saved()
        assert len(marks(client, "a.png")) == before + 1
    tab.press("Control+z", "Control+z")
    tab.saved()
    assert len(marks(client, "a.png")) == 2 and tab.page.locator("#alarm").is_hidden()


def test_the_gallery_settles_many_at_once_also_across_a_change_of_model(results, serve, open_tab, tmp_path):
    fake_model(results / ".specks" / "review-models" / "round-1")
    client = serve(results)
    client.put("model", json={"name": ""})
    tab = open_tab(client)
    page, crops = tab.page, tab.page.locator("#crops figure")
    tab.press("g")
    expect(crops).to_have_count(6)
    crops.nth(0).click()
    crops.nth(3).click(modifiers=["Shift"])
    client.put("model", json={"name": "round-1"})
    client.settled()
    tab.press("2")
    expect(page.locator("#result .count")).to_have_text(["green4", "red2"])
    tab.press("Control+a", "x")
    expect(page.locator("#result .count")).to_have_text(["green4", "red0"])
    tab.press("Control+z")
    expect(crops).to_have_count(2)
    tab.press("Control+a", "a")
    tab.saved()
    assert client.read("gallery", shelf="accepted")["counts"] == {"red": 2, "green": 4}


def test_a_new_model_changes_neither_the_order_nor_the_open_image_until_asked(tmp_path, serve, open_tab):
    for name, red in zip("abcd", (230, 240, 255, 190), strict=True):
        save(tmp_path / "in" / f"{name}.png", squares([(30, 30)], colour=(red, 0, 0)))
    client = serve(tmp_path / "in")
    fake_model(tmp_path / "in" / ".specks" / "review-models" / "round-1")
    tab = open_tab(client)
    client.change("a.png", done=True).raise_for_status()
    client.put("model", json={"name": "round-1"})
    client.settled()
    expect(tab.page.locator(".row small")).to_have_text(["empty", *["1 proposed"] * 3])
    tab.page.wait_for_timeout(1500)
    expect(tab.page.locator(".row .name")).to_have_text(["a.png", "b.png", "c.png", "d.png"])
    expect(tab.page.locator("#name")).to_have_text("a.png")

    tab.page.select_option("#order", "useful")
    ranked = [row["image"] for row in sorted(client.read("images")["images"][1:], key=lambda row: -row["usefulness"])]
    expect(tab.page.locator(".row .name")).to_have_text([*ranked, "a.png"])
    tab.page.locator(".row", has_text=ranked[1]).click()
    tab.ready(ranked[1])
    expect(tab.page.locator("#done")).to_contain_text("Accept 1")
    tab.press("e")  # It shows what it deletes, and stays.
    expect(tab.page.locator("#done span")).to_have_text("Done")
    tab.ready(ranked[1])
    tab.press("Enter")
    tab.ready(ranked[2])


def test_the_list_is_sorted_by_the_latest_proposals_however_far_behind_the_page_is(tmp_path, serve, open_tab):
    for name, red in zip("abc", (255, 190, 230), strict=True):
        save(tmp_path / "in" / f"{name}.png", squares([(30, 30)], colour=(red, 0, 0)))
    client = serve(tmp_path / "in")
    fake_model(tmp_path / "in" / ".specks" / "review-models" / "round-1")
    page, held = open_tab(client).page, []
    page.route("**/api/state*", lambda route: held.append(route))
    while not held:
        page.wait_for_timeout(50)
    client.put("model", json={"name": "round-1"})
    client.settled()
    page.select_option("#order", "useful")
    page.unroute("**/api/state*")  # which lets the held request go on
    ranked = [row["image"] for row in sorted(client.read("images")["images"], key=lambda row: -row["usefulness"])]
    assert ranked != sorted(ranked)
    expect(page.locator(".row .name")).to_have_text(ranked)


def test_everything_can_be_reached_and_read_in_a_small_window(tmp_path, serve, open_tab):
    start = "2026-05-01_flock_seventeen_mcmaster_chamber_two_field_"
    values = np.linspace(1000, 1200, 160 * 120).reshape(120, 160).astype(np.uint16)
    save(tmp_path / "in" / f"{start}1.png", values)
    save(tmp_path / "in" / f"{start}2.png", squares([(20, 20)]))
    rows = "".join(f"{start}2.png,red,{x},{y},{x + 4},{y + 4}\n" for x in range(0, 150, 4) for y in range(0, 112, 4))
    (tmp_path / "in" / "boxes.csv").write_text("image,class,x_min,y_min,x_max,y_max\n" + rows)
    tab = open_tab(serve(tmp_path / "in"))
    page = tab.page
    expect(page.locator(".row .name")).to_have_text(["…1.png", "…2.png"])
    for width in (1280, 1024):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate(CUT_OFF) == []

    tab.press("s")
    expect(page.locator("[data-command=contrast]")).to_have_attribute("aria-pressed", "true")
    tab.press("PageDown")
    expect(page.locator("[data-command=contrast]")).to_have_attribute("aria-pressed", "false")
    page.route("**/api/crop*", lambda route: route.abort())
    tab.press("g")
    page.click("#shelves [value=given]")
    page.click("#gallery-classes button")
    for first in range(1, 961, 120):
        expect(page.locator("#page")).to_have_text(f"{first} to {first + 119} of 1,064")
        tab.press("PageDown")
    expect(page.locator("#page")).to_have_text("961 to 1,064 of 1,064")
    assert page.evaluate(CUT_OFF) == []


def test_a_micrometer_sets_the_scale(bare, serve, open_tab, tmp_path):
    client = serve(bare)
    tab = open_tab(client)
    page = tab.page
    expect(page.locator("#scale")).to_contain_text("px")
    tab.press("m")
    page.fill("#distance", "100")
    tab.press("Enter")
    expect(page.locator("#micrometer-fault")).to_contain_text("Drag a line")
    assert client.read("state")["pixel_size"] is None
    page.set_input_files("#photograph", save(tmp_path / "micrometer.tif", squares([], (400, 200))))
    expect(page.locator("#micrometer-fault")).to_contain_text("400 pixels wide")
    area = page.locator("#micrometer .surface").bounding_box()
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
    tab.press("b")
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
