import csv
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from specks.core import geometry

pytestmark = pytest.mark.slow


def make_right(tab, truth):
    """Delete the open patch's false proposals, draw what it lacks, and finish it."""
    script = """async () => {
        const {state} = await import(document.querySelector("[type=module]").src.replace("main", "state"));
        return [state.patch, state.picture.items];
    }"""
    for _ in range(20):
        tab.ready()
        tab.saved()
        tab.client.settled()
        tab.page.wait_for_timeout(800)
        patch, items = tab.page.evaluate(script)
        shown = np.reshape(
            [one["box"] for one in items if one["kind"] == "object" and one["state"] != "rejected"], (-1, 4)
        )
        true, area = truth[patch["image"]].objects.boxes, np.array([patch["box"]])
        hits = geometry.ious(shown, true) > 0.3
        false = shown[~hits.any(1) & geometry.contains(area, geometry.centres(shown))[0]]
        missed = true[~hits.any(0) & geometry.contains(area, geometry.centres(true))[0]]
        if len(false):
            tab.click(*geometry.centres(false[0]), button="right")
        elif len(missed):
            tab.drag(*missed[0])
        else:
            return tab.press("Enter")
    raise AssertionError(f"The patch never came right: {patch}")


def answer_crops(tab, truth):
    """Follow the guide to the gallery, answer what it asks for, and go on to the next patch."""
    tab.page.click("#guide-on")
    while due := tab.client.settled()["guide"]["crops"]:
        expect(tab.page.locator("#guide")).to_contain_text(f"Answer the first {due} crop")
        tab.page.wait_for_timeout(800)
        (crop,) = tab.client.read("gallery", limit=1)["crops"]
        tab.page.locator("#crops figure").first.click()
        tab.press(
            "a" if geometry.ious(np.array([crop["box"]]), truth[crop["image"]].objects.boxes).max() > 0.3 else "x"
        )
        tab.client.until(lambda state, due=due: state["guide"]["crops"] < due)
    tab.page.get_by_role("button", name="Next patch").click()


def test_from_bare_images_through_patches_to_a_report_without_torch(ewe, truth, connect, open_tab, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules.update(torch=None, timm=None)")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "specks", "review", ewe, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"PYTHONPATH": path}) as server:
        try:
            client = connect(server.stdout.readline().strip())
            tab = open_tab(client)
            page = tab.page
            expect(page.locator("#guide")).to_contain_text("Click one of the objects")
            tab.click(*geometry.centres(truth["0.jpg"].objects.boxes[0]))
            for number in (1, 2, 3):
                page.locator("#guide", has_text=re.compile(f"Patch {number}|Now answer|Another patch$")).wait_for()
                if client.read("state")["guide"]["step"] == "crops":
                    answer_crops(tab, truth)
                elif page.locator("#another-patch").is_visible():
                    page.click("#another-patch")
                expect(page.locator("#guide")).to_contain_text(f"Patch {number}")
                make_right(tab, truth)
                expect(page.locator("#patches p")).to_have_count(number)
            scores = client.read("state")["guide"]["patches"]
            assert sum(one["right"] for one in scores) >= 0.6 * sum(one["labelled"] for one in scores) > 0
            assert {row["status"] for row in client.read("images")["images"]} <= {"begun", "proposed", "new"}
            marked = client.settled()["classes"][0]
            page.click("#count-all")
            report = page.frame_locator("#report iframe").locator("body")
            expect(report).to_contain_text("unchecked", timeout=180_000)
            (row, *_) = csv.DictReader(client.get("report/table").text.lstrip("\ufeff").splitlines())
            assert int(row["count"]) == pytest.approx(marked["labels"] + marked["proposals"], abs=2)
            for name, sample in truth.items():
                boxes = np.array([item["box"] for item in client.read("image", image=name)["items"]]).reshape(-1, 4)
                assert (geometry.ious(sample.objects.boxes, boxes).max(1, initial=0) > 0.5).mean() >= 0.5
            assert row["status"] == "unchecked" and "[train]" in client.read("state")["cannot_train"]
            expect(page.locator("#result .line .count b")).to_have_text([row["count"]])

            tab.press("Shift+C")
            page.locator("#questions.setup").wait_for()
            while not page.locator("#conclusion").is_visible():
                page.wait_for_timeout(700)
                tab.press("Enter")
            client.until(lambda _: client.read("specimen", image="0.jpg", assay="count")["status"] == "ok", 60)
        finally:
            server.terminate()
