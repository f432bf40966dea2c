"""The spot check, from `predict` to a signed sheet."""

import csv
import re

import numpy as np
import pytest
from fakes import save, squares
from playwright.sync_api import expect

import specks

pytestmark = pytest.mark.slow

RED = {"ewe-1": [[(20, 20), (60, 40), (110, 80)], [(30, 70), (120, 15)]], "ewe-2": [[(70, 70)], [(15, 45), (100, 30)]]}


@pytest.fixture
def flock(tmp_path, square_model):
    """Results of two specimens, with five and three red squares. The model misses a blue one in each image."""
    for specimen, images in RED.items():
        for at, corners in enumerate(images):
            pixels = squares(corners) + squares([(130 - 40 * at, 100 - 5 * len(corners))], colour=(0, 0, 255))
            save(tmp_path / "flock" / specimen / f"{at}.png", pixels)
    return specks.predict(square_model, tmp_path / "flock", tmp_path / "results").folder


def go_on(tab, then):
    """Press Enter as a person does, after a look, until the next page has come."""
    for _ in range(30):
        tab.page.wait_for_timeout(700)
        if tab.page.locator(then).is_visible():
            return
        tab.press("Enter")
    raise AssertionError(f"{then} never came: {tab.page.inner_text('body')}")


def row_of(page, label):
    return page.locator("#corrected[aria-busy=false] tr", has_text=label).locator("td")


def test_from_predict_through_the_check_to_a_signed_sheet(flock, serve, open_tab):
    client = serve(flock)
    tab = open_tab(client, view="")
    page, figures = tab.page, tab.page.locator("#questions figure")
    expect(page.locator("#questions.setup")).to_contain_text("Examined area")
    expect(page.locator("#status")).not_to_contain_text("Status: ok")
    go_on(tab, "#questions.crop")

    expect(page.locator("#questions h3").first).to_have_text("red5")
    figures.nth(0).click()  # It is nothing.
    figures.nth(1).click()
    figures.nth(1).locator("select").select_option("green")
    figures.nth(2).hover()
    tab.press("x", " ", "ArrowRight", "2")  # The third is right after all, and the fourth is green.
    expect(page.locator("#questions .wrong")).to_have_count(3)
    go_on(tab, "#questions.area")

    size = figures.first.bounding_box()
    for share in (0.5, 0.8, 0.8):  # The last click takes the second back.
        figures.first.click(position={"x": share * size["width"], "y": 0.05 * size["height"]})
    expect(page.locator("#questions circle")).to_have_count(1)
    go_on(tab, "#conclusion")
    expect(row_of(page, "red").nth(1)).to_have_text("5")
    expect(row_of(page, "red").nth(2)).to_have_text("3")
    expect(row_of(page, "green").nth(2)).to_have_text("2")

    tab.press("Enter")
    page.keyboard.type("A. <b>Tester")
    tab.press("Enter")
    expect(page.locator("#check-state")).to_have_text("signed by A. <b>Tester")
    go_on(tab, "#questions.crop")  # The second specimen shares the setup, and its name is not asked for again.
    expect(page.locator("#check-name")).to_have_text("ewe-2")
    go_on(tab, "#check-state:has-text('signed by A.')")
    expect(page.locator("#specimens small")).to_have_text(["signed by A. <b>Tester"] * 2)

    page.click("#show-sheet")
    sheet = page.frame_locator("#report iframe").locator("#specimen-2")
    expect(sheet).to_contain_text("A. <b>Tester", timeout=120_000)
    rows = list(csv.DictReader(client.get("report/table").text.lstrip("\ufeff").splitlines()))
    red = {(row["specimen"], row["found"], row["count"], row["status"]) for row in rows if row["class"] == "red"}
    assert red == {("ewe-1", "5", "3", "ok"), ("ewe-2", "3", "3", "ok")}

    tab.press("o")
    tab.ready()
    tab.press("b")
    tab.drag(5, 100, 20, 115)
    tab.press("Shift+C")
    expect(page.locator("#check-state")).to_have_text("changed since it was signed")


def test_answers_are_not_lost_when_the_server_is_away_or_a_page_is_turned_back(flock, serve, open_tab):
    tab = open_tab(serve(flock), view="check")
    page, figures = tab.page, tab.page.locator("#questions figure")
    go_on(tab, "#questions.crop")
    figures.nth(0).click()
    page.route("**/api/check/answers*", lambda route: route.abort())
    go_on(tab, "#questions.area")
    expect(page.locator("#saved")).to_contain_text("Not saved")
    page.unroute("**/api/check/answers*")
    tab.saved()
    tab.press("PageUp")
    expect(page.locator("#questions .wrong")).to_have_count(1)
    figures.nth(1).click()
    tab.press("i")  # A look at it in its image keeps the marks.
    expect(page.locator("#zoom")).to_have_text("400%")
    tab.press("Shift+C")
    page.wait_for_timeout(700)
    expect(page.locator("#questions .wrong")).to_have_count(2)
    go_on(tab, "#conclusion")
    expect(row_of(page, "red").nth(2)).to_have_text("3")


def test_a_setup_that_is_wrong_cannot_be_signed(flock, serve, open_tab):
    tab = open_tab(serve(flock), view="check")
    page = tab.page
    expect(page.locator("#questions.setup")).to_be_visible()
    page.wait_for_timeout(700)
    page.click("#setup-wrong")
    expect(page.locator("#corrected .status")).to_contain_text("doubtful")
    expect(page.locator("#signing")).to_be_hidden()
    go_on(tab, "#questions.setup")
    page.click("#setup summary")
    page.select_option("#layout", "fields")
    expect(page.locator("#questions .facts")).to_contain_text("separate fields (stated)")


def test_checking_more_narrows_the_interval(tmp_path, square_model, serve, open_tab):
    chance = np.random.default_rng(0)
    for at in range(12):
        places = [(10 + 30 * x, 10 + 30 * y) for x in range(10) for y in range(7) if chance.random() < 0.4]
        save(tmp_path / "in" / f"{at}.png", squares(chance.integers(0, 9, (len(places), 2)) + places, (320, 240)))
    tab = open_tab(serve(specks.predict(square_model, tmp_path / "in", tmp_path / "out").folder), view="check")
    page, widths = tab.page, []
    expect(page.locator("#check-place")).to_have_text(re.compile("page 1 of [1-5]$"))
    for _ in range(2):
        go_on(tab, "#conclusion")
        low, high = map(float, row_of(page, "red").nth(3).inner_text().split(" to "))
        widths.append(high - low)
        page.click("#check-more")
        expect(page.locator("#conclusion")).to_be_hidden()
    assert widths[1] < widths[0]


def test_a_check_whose_images_have_gone_says_so_beside_the_result(flock, serve, open_tab, tmp_path):
    for image in (tmp_path / "flock" / "ewe-1").iterdir():
        image.unlink()
    page = open_tab(serve(flock), view="").page
    expect(page.locator("#no-check")).to_contain_text("no longer where it was counted", timeout=15_000)
    expect(page.locator("#result .line").first).to_contain_text("red5")
    expect(page.locator("#specimens .row")).to_have_count(2)
