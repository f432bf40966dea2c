"""Tiles, zoom and touch."""

import numpy as np
import pytest
from fakes import save
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

COLOUR_AT = """([x, y]) => {
    const canvas = document.querySelector("#canvas canvas"), {left, top} = canvas.getBoundingClientRect();
    return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data];
}"""


def shows(tab, place, grey):
    """Wait until the screen has this grey at a place of the image."""
    for _ in range(200):
        if abs(tab.page.evaluate(COLOUR_AT, tab.on_screen(*place))[0] - grey) < 12:
            return True
        tab.page.wait_for_timeout(50)
    return False


def scale(tab):
    tab.page.wait_for_timeout(400)  # The zoom glides.
    return (tab.on_screen(100, 0)[0] - tab.on_screen(0, 0)[0]) / 100


def test_marks_and_pixels_agree_at_every_level_of_a_large_image(tmp_path, serve, open_tab):
    pixels = np.full((2100, 3001), 60, np.uint8)
    pixels[2050:2054, 2900:2904] = 200
    save(tmp_path / "in" / "a.png", pixels)
    tab = open_tab(serve(tmp_path / "in"))
    fitted = scale(tab)
    tab.page.mouse.move(*tab.on_screen(2902, 2052))
    while scale(tab) < 4:
        for _ in range(6):
            tab.page.mouse.wheel(0, -100)
            tab.page.wait_for_timeout(60)
    assert shows(tab, (2900.7, 2050.7), 200) and shows(tab, (2903.3, 2053.3), 200) and shows(tab, (2899, 2049), 60)
    tab.press("c")
    tab.page.fill("#high + input", "100")
    tab.press("Enter", "Escape", "Escape")
    assert shows(tab, (2899, 2049), 153)
    tab.press("f")
    assert scale(tab) == pytest.approx(fitted)
    tab.page.set_viewport_size({"width": 1600, "height": 1000})
    assert scale(tab) > 1.3 * fitted


def test_one_finger_draws_and_two_zoom(bare, serve, open_tab):
    tab = open_tab(serve(bare))
    tab.press("b")
    session = tab.page.context.new_cdp_session(tab.page)

    def touch(*frames):
        frames = [[dict(zip("xy", tab.on_screen(*place), strict=True)) for place in frame] for frame in frames]
        for kind, points in [("touchStart", frames[0]), *(("touchMove", one) for one in frames[1:]), ("touchEnd", [])]:
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch([(20, 20)], [(30, 30)], [(40, 35)])
    expect(tab.page.locator("#classes .number").first).to_have_text("1")
    fitted = scale(tab)
    touch(*([(80 - reach, 60), (80 + reach, 60)] for reach in range(10, 40, 5)))
    assert scale(tab) > 2 * fitted
    assert [np.round(mark["box"]).tolist() for mark in tab.marks()] == [[20, 20, 40, 35]]


def test_an_image_whose_pixels_did_not_come_says_why_and_cannot_be_finished(bare, serve, open_tab):
    tab = open_tab(serve(bare))
    tab.page.route("**/api/tile*", lambda route: route.fulfill(status=404, json={"detail": "b.png is gone."}))
    tab.press("PageDown")
    expect(tab.page.locator("#notices")).to_have_text("b.png is gone.")
    expect(tab.page.locator("#done")).to_be_disabled()
    tab.press("PageUp")
    tab.page.unroute("**/api/tile*")
    tab.press("PageDown", "PageDown")
    tab.ready("c.png")
    expect(tab.page.locator("#notices")).to_be_empty()
