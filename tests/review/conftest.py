import shutil
import time
from contextlib import ExitStack

import httpx
import pytest
from fakes import save, squares

import specks
from specks.labels import LabelOptions, load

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

    def change(self, image, *items, revision=None, request=None, **fields):
        revision = self.read("image", image=image)["revision"] if revision is None else revision
        change = {"image": image, "revision": revision, "items": items, **fields}
        return self.post("edits", json={"changes": [change], "request": request})

    def enter(self, image, assay, name, value, previous=None):
        body = {"name": name, "value": value, "previous": previous}
        return self.patch("quantities", params={"image": image, "assay": assay}, json=body)

    def until(self, condition, seconds=900):
        deadline = time.monotonic() + seconds
        while not condition(state := self.read("state")):
            assert time.monotonic() < deadline, state
            time.sleep(0.05)
        return state

    def settled(self):
        return self.until(lambda s: s["training"]["phase"] != "running" and not s["proposing"]["running"])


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


@pytest.fixture
def truth(fields):
    """Five simulated fields with their labels, the fullest first."""
    samples = sorted(load(fields).samples, key=lambda sample: -len(sample.objects))[:5]
    return {f"{at}.jpg": sample for at, sample in enumerate(samples)}


@pytest.fixture
def ewe(truth, tmp_path):
    """A folder of those fields, without the labels."""
    (tmp_path / "ewe").mkdir()
    for name, sample in truth.items():
        shutil.copy(sample.path, tmp_path / "ewe" / name)
    return tmp_path / "ewe"
