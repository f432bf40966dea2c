import pytest
from fakes import save, squares
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_quick_drag_takes_every_crop_on_its_way(results, serve, open_tab):
    tab = open_tab(serve(results))
    page, crops = tab.page, tab.page.locator("#crops figure")
    tab.press("g")
    expect(crops).to_have_count(6)
    for first, last, left in ((0, 4, 5), (3, 1, 2)):  # The second begins on a selected crop, and so unselects.
        page.mouse.move(*middle(crops.nth(first)))
        page.mouse.down()
        page.mouse.move(*middle(crops.nth(last)))
        page.mouse.up()
        expect(page.locator("#picked")).to_have_text(f"{left} selected")


def test_the_gallery_follows_its_class_to_a_new_name(labelled, serve, open_tab):
    tab = open_tab(serve(labelled))
    page = tab.page
    tab.press("g")
    page.click("#shelves [value=given]")
    page.click("#gallery-classes button:has-text('red')")
    expect(page.locator("#crops figcaption")).to_have_text(["red"] * 4)
    page.click("#classes .more")
    page.fill("#class-name", "erythrocyte")
    tab.press("Enter")
    expect(page.locator("#crops figcaption")).to_have_text(["erythrocyte"] * 4)


@pytest.mark.parametrize("counted", [True, False])
def test_a_double_click_shows_a_crop_in_its_image(tmp_path, square_model, serve, open_tab, counted):
    save(tmp_path / "in" / "a.png", squares([]))
    save(tmp_path / "in" / "b.png", squares([(500, 60)], (640, 480)))
    tab = open_tab(serve(tmp_path / "in", square_model))

    def left_out(route):
        answer = route.fetch().json()
        route.fulfill(json=answer | {"crops": [crop | {"id": "faint", "counted": False} for crop in answer["crops"]]})

    if not counted:
        tab.page.route("**/api/gallery*", left_out)
    tab.press("g")
    tab.page.dblclick("#crops figure")
    expect(tab.page.locator("#name")).to_have_text("b.png")
    expect(tab.page.locator("#zoom")).to_have_text("400%")
    assert tab.on_screen(507.5, 67.5) == pytest.approx(middle(tab.page.locator("#canvas")), abs=3)
