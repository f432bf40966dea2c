"""What is asked of the released files. Each release gave the answers in its expected.json by these same functions.

Each takes a copy of the files, and a new folder to write into. Only documented names are used.
"""

import csv
import json
from collections import Counter
from contextlib import contextmanager

import httpx

import specks

RELEASES = {1: "8a443c1", 2: "89f87e7"}
"""The commit that wrote each format version."""
MADE_IN = "/tmp/specks-released"
"""Where the files lay when they were written. Results and reviews record the place of their images."""


def table(file, *columns):
    with file.open(encoding="utf-8-sig", newline="") as rows:
        return [[row[column] for column in columns] for row in csv.DictReader(rows)]


def numbers(rows, *columns):
    return [[float(row[column]) if row[column] else None for column in columns] for row in rows]


def found(results, *columns):
    rows = sorted(results.objects(), key=lambda row: (row["image"], int(row["frame"]), float(row["x_min"])))
    return {
        "counts": results.counts,
        "images": table(results.folder / "images.csv", "image", "frame", "status", "count"),
        "classes": [row["class"] for row in rows],
        "objects": numbers(rows, "score", "x_min", "y_min", "x_max", "y_max", *columns),
    }


def reported(source, assay, out, **options):
    specks.report(source, assay, out, **options)
    return table(out / "specimens.csv", "class", "count", "unit")


@contextmanager
def reviewing(folder, **options):
    with specks.review(folder, browser=False, **options) as review:
        link = httpx.URL(review.url)
        headers = {"Authorization": f"Bearer {link.params['token']}"}
        base = f"http://{link.netloc.decode()}/api/"
        with httpx.Client(base_url=base, headers=headers, timeout=120, trust_env=False) as client:
            yield client


def listed(client):
    return client.get("images").raise_for_status().json()["images"]


def predict_detector(root, out):
    return found(specks.predict(root / "detector", root / "fields/images", out, runtime="onnx"))


def predict_round(root, out):
    model = root / "reviewed-fields/.specks/review-models/round-2"
    return found(specks.predict(model, root / "fields/images", out, runtime="onnx", min_score=0.3))


def predict_volume(root, out):
    results = specks.predict(root / "detector", root / "volume", out, runtime="onnx")
    return found(results) | {"findings": table(out / "findings.csv", "first_frame", "last_frame", "boxes")}


def predict_sperm(root, out):
    results = specks.predict(root / "sperm", root / "smears", out, runtime="onnx")
    return found(results, "length_px", "width_px", "area_px2")


def evaluate_detector(root, out):
    scores = specks.evaluate(root / "detector", root / "fields", split="all", runtime="onnx", out=out)
    return [scores.overall.ap50, scores.classes["oocyst"].recall, scores.classes["oocyst"].count_bias]


def explain_detector(root, out):
    specks.explain(root / "detector", root / "fields/images/field-001.jpg", out)
    return json.loads((out / "explanation.json").read_bytes())["found"]


def explain_sperm(root, out):
    specks.explain(root / "sperm", root / "smears/1.jpg", out, limit=1)
    return json.loads((out / "explanation.json").read_bytes())["found"]


def report_results(root, out):
    counts = reported(root / "results", "faecal", out, factor=50)
    return {"counts": counts, "per gram": numbers_of(out / "specimens.csv", "value")}


def report_reviewed_results(root, out):
    counts = reported(root / "reviewed-results", "faecal", out, factor=50)
    return {"counts": counts, "reviewed": table(out / "specimens.csv", "reviewed_images")}


def report_sperm(root, out):
    counts = reported(root / "sperm-results", "semen", out)
    return {"counts": counts, "shares": numbers_of(out / "specimens.csv", "value")}


def report_volume(root, out):
    counts = reported(root / "volume-results", "lesion", out)
    return {"counts": counts, "diameters": numbers_of(out / "findings.csv", "diameter_mm")}


def convert_reviewed_fields(root, out):
    specks.convert(root / "reviewed-fields", "coco", out)
    boxes = []
    for coco in (json.loads(file.read_bytes()) for file in out.rglob("[!.]*.json")):
        names = {category["id"]: category["name"] for category in coco["categories"]}
        boxes += [[names[label["category_id"]], label["iscrowd"], *label["bbox"]] for label in coco["annotations"]]
    return sorted(box for box in boxes if not box[1]), Counter(box[1] for box in boxes)[1]


def review_fields(root, out):
    with reviewing(root / "reviewed-fields") as client:
        images = [[row["image"], row["status"] == "done", row["count"] - row["proposals"]] for row in listed(client)]
        return {"images": images, "model": client.get("state").json()["model"]}


def review_results(root, out):
    counts = {}
    for name in ("results", "reviewed-results", "sperm-results", "volume-results"):
        with reviewing(root / name) as client:
            counts[name] = [[row["image"], row["status"] == "done", row["count"]] for row in listed(client)]
    return counts


def report_drawn_results(root, out):
    counts = reported(root / "drawn-results", "faecal", out)
    return {"counts": counts, "sizes": [numbers_of(out / "specimens.csv", name) for name in ("value", "area_mm2")]}


def open_drawn_results(root, out):
    results = specks.open_results(root / "drawn-results")
    return sorted(zip(results.classes.tolist(), results.boxes.tolist(), map(len, results.outlines), strict=True))


def numbers_of(file, column):
    return [float(cell) if cell else None for (cell,) in table(file, column)]


FIGURES = {
    figure.__name__: figure
    for figure in (
        predict_detector,
        predict_round,
        predict_volume,
        predict_sperm,
        evaluate_detector,
        explain_detector,
        explain_sperm,
        report_results,
        report_reviewed_results,
        report_sperm,
        report_volume,
        convert_reviewed_fields,
        review_fields,
        review_results,
    )
}


def figures_of(version):
    later = (report_drawn_results, open_drawn_results) if version > 1 else ()
    return FIGURES | {figure.__name__: figure for figure in later}
