import os
import shutil

import pytest


class Tab:
    """The app in a browser, worked by mouse and keys, with places given in the image's pixels."""

    def __init__(self, page, client, view):
        self.page, self.client, self.faults, self.addresses = page, client, [], []
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.accept()))
        page.on("request", lambda request: self.addresses.append(request.url))
        page.goto(f"{client.link}#view={view}")
        if view == "viewer":
            self.ready()

    def ready(self, name=None):
        self.page.locator("#done:enabled").wait_for()
        if name:
            self.page.locator("#name", has_text=name).wait_for()
            self.page.locator("#done:enabled").wait_for()

    def on_screen(self, *place):
        script = """async (place) => {
            const {stage} = await import(document.querySelector("[type=module]").src.replace("main", "viewer"));
            const {left, top} = stage.surface.getBoundingClientRect(), [x, y] = stage.toScreen(place);
            return [left + x, top + y];
        }"""
        return self.page.evaluate(script, list(map(float, place)))

    def click(self, x, y, **options):
        self.page.mouse.click(*self.on_screen(x, y), **options)

    def drag(self, *corners, release=True):
        mouse, places = self.page.mouse, [self.on_screen(*corners[at : at + 2]) for at in range(0, len(corners), 2)]
        mouse.move(*places[0])
        mouse.down()
        for place in places[1:]:
            mouse.move(*place)
        if release:
            mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def add_class(self, name):
        self.press("n")
        self.page.keyboard.type(name)
        self.press("Enter")
        self.page.locator("#classes [aria-pressed=true]", has_text=name).wait_for()

    def saved(self):
        self.page.locator("#saved[data-state=saved]").wait_for()

    def marks(self, image="a.png"):
        """What the server holds of an image once all is saved, less what was rejected."""
        self.saved()
        return [item for item in self.client.read("image", image=image)["items"] if item["state"] != "rejected"]


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = os.environ.get("SPECKS_TEST_BROWSER") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_tab(browser):
    """Every tab must end with no script error, and having asked no other server for anything."""
    tabs = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:

        def open_tab(client, view="viewer"):
            tabs.append((Tab(context.new_page(), client, view), client.link.partition("?")[0]))
            return tabs[-1][0]

        yield open_tab
    for tab, origin in tabs:
        assert not tab.faults
        assert all(address.startswith((origin, f"blob:{origin}", "data:")) for address in tab.addresses)
