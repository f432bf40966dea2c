"""The side panel: quantities, the result and the report."""

import re

import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

import specks
from specks import simulate

pytestmark = pytest.mark.slow


@pytest.fixture
def faecal(results, serve, open_tab):
    """Open a tab with the faecal count chosen."""
    client = serve(results)

    def faecal():
        tab = open_tab(client)
        tab.page.select_option("#assay", "faecal")
        tab.page.locator("#quantities:not([inert]) [name=faeces_g]").wait_for()
        return tab

    return faecal


def stored(tab):
    return tab.client.read("specimen", image="a.png")["quantities"].get("faecal", {})


def test_a_quantity_typed_offline_is_said_to_be_unsaved_and_is_sent_later(faecal):
    tab = faecal()
    tab.page.route("**/api/quantities*", lambda route: route.abort())
    tab.page.fill("[name=factor]", "50")
    expect(tab.page.locator("#saved")).not_to_have_text("Saved", timeout=200)
    expect(tab.page.locator("#saved")).to_contain_text("Not saved")
    tab.page.unroute("**/api/quantities*")
    tab.saved()
    assert stored(tab) == {"factor": 50}


def test_a_second_tab_writes_over_no_quantity(faecal):
    first, second = faecal(), faecal()
    behind = first.client.read("state")
    second.page.route("**/api/state*", lambda route: route.fulfill(json=behind))
    second.page.route("**/api/specimen*", lambda route: route.abort())  # so that it cannot catch up first
    first.page.fill("[name=faeces_g]", "4")
    first.saved()
    second.page.fill("[name=suspension_ml]", "60")
    second.saved()
    second.page.fill("[name=faeces_g]", "3")
    expect(second.page.locator("#saved")).to_have_text("Not saved")
    expect(second.page.locator("#quantities-fault")).to_contain_text("another tab")
    assert stored(first) == {"faeces_g": 4, "suspension_ml": 60}
    expect(first.page.locator("[name=suspension_ml]")).to_have_value("60")


@pytest.mark.parametrize("invalid", ["-4", "4e"])
def test_a_quantity_is_saved_beside_an_invalid_one_which_stays_marked(faecal, invalid):
    tab = faecal()
    page = tab.page
    page.locator("[name=faeces_g]").press_sequentially(invalid)
    page.fill("[name=suspension_ml]", "60")
    page.press("[name=suspension_ml]", "Tab")
    tab.client.until(lambda _: stored(tab) == {"suspension_ml": 60}, 30)
    expect(page.locator("#saved")).to_have_text("Not saved")
    expect(page.locator("[aria-invalid=true]")).to_have_attribute("name", "faeces_g")
    page.fill("[name=faeces_g]", "4")
    tab.saved()
    assert stored(tab) == {"faeces_g": 4, "suspension_ml": 60} and page.locator("#quantities-fault").is_hidden()


def test_a_failed_report_says_why_in_the_words_of_the_page_until_it_is_mended(faecal):
    page = faecal().page
    page.click("[data-command=report]")
    page.click("#make-report")
    expect(page.locator("#report-fault")).to_be_visible(timeout=120_000)
    assert not re.search(r"--\w|\w_\w", page.inner_text("#report-fault") + page.inner_text("#specimen"))
    page.fill("[name=factor]", "50")
    expect(page.locator("#report-fault")).to_be_hidden()
    page.click("#make-report")
    expect(page.frame_locator("#report iframe").locator("body")).to_contain_text("300", timeout=120_000)
    assert page.locator("#alarm").is_hidden() and page.locator("#report-fault").is_hidden()


def test_the_status_and_its_reason_are_in_view_beside_many_classes(faecal):
    tab = faecal()
    for number in range(20):
        tab.client.post("classes", json={"name": f"kind {number}"})
    tab.page.fill("[name=factor]", "50")
    expect(tab.page.locator("#classes > div")).to_have_count(22)
    expect(tab.page.locator("#status p").first).to_be_in_viewport(ratio=1)


def test_a_selected_head_shows_its_own_size_and_its_reason(results, serve, open_tab):
    tab = open_tab(serve(results))

    def as_heads(route):
        image = route.fetch().json()
        heads = [item | {"size": [4.5, 2.5], "reason": "tapered"} for item in image["items"]]
        route.fulfill(json=image | {"items": heads})

    tab.page.route("**/api/image?*", as_heads)
    tab.press("PageDown")
    tab.ready("b.png")
    tab.click(27, 27)
    expect(tab.page.locator("#selected .caption")).to_contain_text("red: tapered4.5 \N{MULTIPLICATION SIGN} 2.5 px")


def test_a_click_settles_a_layout_that_has_two_readings(tmp_path, serve, open_tab):
    (tmp_path / "in").mkdir()
    pages = np.array([simulate.field(seed, (480, 360), count=6)[0] for seed in range(3)])
    tifffile.imwrite(tmp_path / "in/pile.tif", pages, photometric="rgb", imagej=True, metadata={"axes": "ZYXS"})
    results = specks.predict("simulated-oocysts", tmp_path / "in", tmp_path / "out")
    page = open_tab(serve(results.folder)).page
    expect(page.locator("#status")).to_contain_text("no value")
    expect(page.locator("#readings button")).to_have_text(["They are planes of focus", "They are separate fields"])
    assert "--" not in page.inner_text("#specimen")
    page.click("#readings button >> nth=1")
    expect(page.locator("#readings button")).to_have_count(0)
    page.click("#setup summary")
    expect(page.locator("#setup .facts")).to_contain_text("separate fields (stated)")
    expect(page.locator("#status")).not_to_contain_text("no value")
