import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from specks.core import geometry
from specks.labels import load

pytestmark = pytest.mark.slow


@pytest.fixture
def truth(fields):
    """Five fields, the fullest first."""
    samples = sorted(load(fields).samples, key=lambda sample: -len(sample.objects))[:5]
    return {f"{at}.jpg": sample for at, sample in enumerate(samples)}


@pytest.fixture
def folder(truth, tmp_path):
    (tmp_path / "ewe").mkdir()
    for name, sample in truth.items():
        shutil.copy(sample.path, tmp_path / "ewe" / name)
    return tmp_path / "ewe"


def test_from_bare_images_to_a_report_by_clicks_alone_without_torch(folder, truth, connect, open_tab, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules.update(torch=None, timm=None)")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "specks", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"PYTHONPATH": path}) as server:
        try:
            client = connect(server.stdout.readline().strip())
            tab = open_tab(client)
            page = tab.page
            expect(page.locator("#hint")).to_contain_text("Click one of the objects")
            for done, centre in enumerate(geometry.centres(truth["0.jpg"].objects.boxes[:5]), 1):
                tab.click(*centre)
                client.until(lambda state, done=done: sum(one["labels"] for one in state["classes"]) == done, 60)
                # Other images keep the candidates of the fit that last searched them, so no click may outrun a search.
                tab.saved()
                client.settled()
                shown = client.post("proposals", params={"image": "0.jpg"}).json()["items"]
                expect(page.locator("#classes .number").first).to_have_text(str(len(shown)))
            for box in np.array([item["box"] for item in shown if item["state"] == "proposed"]).reshape(-1, 4):
                if geometry.ious(box[None], truth["0.jpg"].objects.boxes).max() < 0.3:
                    tab.click(*geometry.centres(box), button="right")
                    break
            tab.saved()
            marked = client.settled()["classes"][0]
            page.click("#count-all")
            report = page.frame_locator("#report iframe").locator("body")
            expect(report).to_contain_text("not validated", ignore_case=True, timeout=180_000)
            (row, *_) = csv.DictReader(client.get("report/table").text.lstrip("\ufeff").splitlines())
            assert int(row["count"]) == pytest.approx(marked["labels"] + marked["proposals"], abs=2)
            for name, sample in truth.items():
                boxes = np.array([item["box"] for item in client.read("image", image=name)["items"]]).reshape(-1, 4)
                assert (geometry.ious(sample.objects.boxes, boxes).max(1, initial=0) > 0.5).mean() >= 0.5
            assert row["status"] == "doubtful" and "[train]" in client.read("state")["cannot_train"]
            expect(page.locator("#result .line .count b")).to_have_text([row["count"]])
        finally:
            server.terminate()
