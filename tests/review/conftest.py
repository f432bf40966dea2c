import shutil
import time
from contextlib import ExitStack

import httpx
import pytest
from fakes import save, squares

import specks
from specks.labels import LabelOptions

CORNERS = [(20, 20), (60, 40), (110, 80)]


class Client(httpx.Client):
    """The API of a running review, with its token."""

    def __init__(self, url):
        link = httpx.URL(url)
        headers = {"Authorization": f"Bearer {link.params['token']}"}
        super().__init__(base_url=f"http://{link.netloc.decode()}/api/", headers=headers, timeout=120, trust_env=False)
        self.link = url

    def read(self, path, **query):
        return self.get(path, params=query).raise_for_status().json()

    def change(self, image, *items, revision=None, **fields):
        revision = self.read("image", image=image)["revision"] if revision is None else revision
        return self.post("edits", json={"changes": [{"image": image, "revision": revision, "items": items, **fields}]})

    def until(self, condition, seconds=900):
        deadline = time.monotonic() + seconds
        while not condition(state := self.read("state")):
            assert time.monotonic() < deadline, state
            time.sleep(0.05)
        return state

    def settled(self):
        return self.until(
            lambda s: s["ready"] and s["training"]["phase"] != "running" and not s["proposing"]["running"]
        )


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(Client(url))


@pytest.fixture
def serve(connect):
    """Start a review of a folder, and give its client once labels and proposals are there.

    Bare images are learnt from only with `learning`, which takes seconds.
    """
    with ExitStack() as stack:

        def serve(folder, model=None, follow_links=False, learning=False, **options):
            settings = {"model": model, "follow_links": follow_links, "labels": LabelOptions(**options)}
            client = connect(stack.enter_context(specks.review(folder, browser=False, **settings)).url)
            if client.settled()["model"] == "examples" and not learning:
                client.put("model", json={"name": ""})
                client.settled()
            return client

        yield serve


@pytest.fixture
def bare(tmp_path):
    """a.png, b.png and c.png, with three, two and one red squares."""
    for name, count in zip("abc", (3, 2, 1), strict=True):
        save(tmp_path / "bare" / f"{name}.png", squares(CORNERS[:count]))
    return tmp_path / "bare"


@pytest.fixture
def labelled(bare):
    """The labels miss the last square of a.png, and c.png has none."""
    rows = [f"{name}.png,red,{x},{y},{x + 15},{y + 15}\n" for name in "ab" for x, y in CORNERS[:2]]
    (bare / "boxes.csv").write_text("image,class,x_min,y_min,x_max,y_max\n" + "".join(rows))
    return bare


@pytest.fixture
def results(bare, square_model, tmp_path):
    return specks.predict(square_model, bare, tmp_path / "results").folder


class Tab:
    """The app in a browser, worked by mouse and keys, with places given in the image's pixels."""

    def __init__(self, page, link):
        self.page, self.faults, self.addresses = page, [], []
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.accept()))
        page.on("request", lambda request: self.addresses.append(request.url))
        page.goto(link)
        self.ready()

    def ready(self, name=None):
        self.page.locator("#done:enabled").wait_for()
        if name:
            self.page.locator("#name", has_text=name).wait_for()
            self.page.locator("#done:enabled").wait_for()

    def on_screen(self, *place):
        script = """async (place) => {
            const {stage} = await import(document.querySelector("script").src.replace("main", "viewer"));
            const {left, top} = stage.canvas.getBoundingClientRect(), [x, y] = stage.toScreen(place);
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


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_tab(browser):
    """Every tab must end with no script error, and having asked no other server for anything."""
    tabs = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:

        def open_tab(client):
            tabs.append((Tab(context.new_page(), client.link), client.link.partition("?")[0]))
            return tabs[-1][0]

        yield open_tab
    for tab, origin in tabs:
        assert not tab.faults
        assert all(address.startswith((origin, "data:")) for address in tab.addresses)
