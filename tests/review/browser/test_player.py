"""The player of clips."""

import pytest
from playwright.sync_api import expect
from test_clips import save_as, squares

import specks

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["video", "files"])
def test_a_clip_plays_with_its_tracks_and_opens_the_frame_it_stops_at(tmp_path, square_model, serve, open_tab, kind):
    options = save_as(kind, tmp_path / "in", squares(30))
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out", outlines=False, **options)
    page = open_tab(serve(results.folder)).page
    page.click("#play")
    expect(page.locator("#player output")).to_contain_text("Frame 1")
    page.locator("#player input").fill("25")
    expect(page.locator("#player output")).to_have_text("Frame 25")
    # The fastest square has left this place, so only its track can colour it.
    pixel = page.locator("#player canvas").evaluate("one => [...one.getContext('2d').getImageData(50, 22, 1, 1).data]")
    assert max(pixel[:3]) > 100
    page.click("#player .close")
    expect(page.locator("#name")).to_have_text("a.avi, frame 25" if kind == "video" else "frame25.png")


def test_still_images_have_no_player(results, serve, open_tab):
    expect(open_tab(serve(results)).page.locator("#play")).to_be_hidden()
