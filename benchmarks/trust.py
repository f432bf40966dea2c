"""Check calibration, flags, copies and FROC, and print their tables.

    python benchmarks/trust.py DATA_FOLDER URINE_MODEL [--only NAME ...]

URINE_MODEL is the folder that `specks train DATA_FOLDER/urine --ignore other` wrote. For `froc`, MONAI must be
importable, and is no dependency: `pip install --no-deps --target peer monai`, then put `peer` on PYTHONPATH.
"""

import argparse
import io
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from ledger import Ledger, processor, publish
from PIL import Image

import specks
from specks.core import geometry
from specks.core.geometry import working_size
from specks.core.objects import Objects
from specks.images.hashing import HashIndex, perceptual_hashes
from specks.labels import load
from specks.metrics.calibration import calibration_error, reliability
from specks.metrics.froc import RATES, frocs
from specks.model.folder import open_model
from specks.model.ood import ImageStatistics, OodCheck
from specks.training.planner import choose_scale

PAGE = "benchmarks.md"
BLURS = (4, 8, 16)


def pixels(sample, scale=1):
    picture = np.asarray(Image.open(sample.path).convert("RGB"))
    return cv2.resize(picture, working_size(sample.width, sample.height, scale), interpolation=cv2.INTER_AREA)


def urine(data, model):
    result = specks.evaluate(model, data / "urine", split="test", labels=specks.LabelOptions(ignore=("other",)))
    matches, calibration = result.matches, open_model(model).card.calibration
    raw = replace(matches, scores=np.array([calibration.raw(score) for score in matches.scores]))
    counted = replace(matches, scores=np.where(matches.counted(result.boxes.thresholds), matches.scores, 0))
    bins = {
        "Scores from 0.1, as `evaluate` reports": reliability(matches),
        "Counted detections only": reliability(counted),
        "All, from 0.001": reliability(matches, 0),
        "Scores from 0.1, before calibration": reliability(raw),
    }
    kept = ("objects", "found", "count_bias", "limits_of_agreement")
    rows = {name: result.figures(index) for index, name in enumerate([*result.classes, "all"])}
    return {
        "ap50": result.overall.ap50,
        "calibration": {name: [sum(b.detections for b in own), calibration_error(own)] for name, own in bins.items()},
        "counts": {name: [*map(row.get, kept), row["intervals"]["count_bias"]] for name, row in rows.items()},
    }


def flags(data, _):
    """Through `predict`, from files. Blurred images get their sensor noise back, as a real loss of focus keeps it."""
    test, random = load(data / "bccd").labelled("test"), np.random.default_rng(0)
    sets = {
        "BCCD's test split": [sample.path for sample in test],
        "Urine sediment": sorted((data / "urine").glob("images/*/*.jpg")),
        "Breast ultrasound": sorted((data / "busi").glob("*/*.jpg")),
    }
    result = {}
    with TemporaryDirectory() as work:
        for sigma in BLURS:
            sets[name := f"BCCD's test split, blurred by a sigma of {sigma} px"] = []
            for sample in test:
                soft = cv2.GaussianBlur(pixels(sample), (0, 0), sigma) + random.normal(
                    0, 2, (sample.height, sample.width, 1)
                )
                sets[name].append(Path(work, f"{sigma}-{sample.path.name}"))
                Image.fromarray(soft.clip(0, 255).astype(np.uint8)).save(sets[name][-1], quality=90)
        for name, files in sets.items():
            rows = list(specks.predict("blood-cells", files, Path(work, "out"), overwrite=True).images())
            result[name] = [len(rows), sum(bool(row["flags"]) for row in rows)]
    return result


def empty_fields(data, _):
    """The ranges come from training fields that hold an egg, so that no empty field has taught them."""
    samples = load(data / "eggs").labelled()
    full = [sample for sample in samples if len(sample.objects) and sample.split != "test"]
    scale = choose_scale(Objects.join([sample.objects for sample in full]))
    familiar = OodCheck.of([ImageStatistics().add(pixels(sample, scale)) for sample in full])
    flagged = [bool(familiar.flags(ImageStatistics().add(pixels(s, scale)))) for s in samples if not len(s.objects)]
    return [len(flagged), sum(flagged)]


def flag_cost(data, model):
    card = open_model(model).card
    fields = [pixels(sample, card.scale) for sample in load(data / "urine").labelled("val")]
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    rounds = []
    for _ in range(5):
        start = time.process_time()
        for field in fields:
            card.ood_check.flags(ImageStatistics().add(field))
        rounds.append(1000 * (time.process_time() - start) / len(fields))
    cv2.setNumThreads(threads)
    return {"ms": float(np.median(rounds)), "processor": processor()}


def copies(data, _):
    def copy(picture):
        Image.fromarray(picture).reduce(2).save(file := io.BytesIO(), "JPEG", quality=70)
        return np.asarray(Image.open(file))

    result = {}
    for name, folder in (("UriSed2K", "urine"), ("BCCD", "bccd"), ("LUNA16 slices", "ct-nodules/slices")):
        dataset = load(data / folder)
        train, test = dataset.labelled("train"), dataset.labelled("test")
        known = HashIndex(perceptual_hashes(map(pixels, train)))
        found = sum(copy(pixels(sample)) in known for sample in train)
        result[name] = [found, len(train), sum(pixels(sample) in known for sample in test), len(test)]
    return result


def monai_sensitivities(samples, found, label):
    """MONAI finds hits in a picture of the lesions, so each is painted as a disc over the ignore regions."""
    from monai.metrics import compute_fp_tp_probs, compute_froc_curve_data, compute_froc_score

    false, hits, lesions = [], [], 0
    for sample, objects in zip(samples, found, strict=True):
        boxes, marks = sample.objects.boxes[sample.objects.classes == label], objects[objects.classes == label]
        y, x = np.ogrid[: sample.height + 1, : sample.width + 1]
        mask = np.zeros((len(y), x.size), int)
        for x0, y0, x1, y1 in sample.ignore:
            mask[(x >= x0) & (x < x1) & (y >= y0) & (y < y1)] = 1
        for number, (x0, y0, x1, y1) in enumerate(boxes, 2):
            mask[np.hypot(x - (x0 + x1) / 2, y - (y0 + y1) / 2) < (x1 - x0 + y1 - y0) / 4] = number
        across, down = geometry.centres(marks.boxes).round().astype(int).T
        own = compute_fp_tp_probs(marks.scores, down, across, mask, [1] if mask.any() else [])
        false, hits, lesions = [*false, *own[0]], [*hits, *own[1]], lesions + own[2]
    curve = compute_froc_curve_data(np.array(false), np.array(hits), lesions, len(samples))
    return np.array([compute_froc_score(*curve, (rate,)) for rate in RATES])


def apart(objects):
    places, radii = geometry.centres(objects.boxes), geometry.extents(objects.boxes).mean(1) / 2
    touch = np.linalg.norm(places[:, None] - places, axis=2) < radii[:, None] + radii
    return objects[~np.tril(touch & (objects.classes[:, None] == objects.classes), -1).any(1)]


def froc(data, model):
    """MONAI needs marks on whole pixels and lesions that do not overlap, so both are given such."""
    from monai import __version__

    random, slices = np.random.default_rng(0), load(data / "ct-nodules" / "slices").labelled()
    seeded = []
    for sample in slices:
        near = geometry.centres(np.vstack([sample.objects.boxes, sample.ignore])).repeat(2, 0)
        places = np.vstack([near + random.normal(0, 3, near.shape), random.uniform(0, 512, (9, 2))]).clip(0, 511)
        seeded.append(
            Objects.of(geometry.squares(places, 8), None, [*random.beta(3, 2, len(near)), *random.beta(1, 3, 9)])
        )
    boxes = specks.evaluate(model, data / "urine", split="test").boxes
    sets = {
        "Seeded marks on the 236 LUNA16 slices": (slices, seeded, 1),
        f"A model's detections on UriSed2K, mean of {len(boxes.classes)} classes": (
            boxes.samples,
            boxes.found,
            len(boxes.classes),
        ),
    }
    result = {}
    for name, (samples, found, count) in sets.items():
        found = [replace(one, boxes=geometry.squares(geometry.centres(one.boxes).round(), 2)) for one in found]
        samples = [replace(sample, objects=apart(sample.objects)) for sample in samples]
        ours = np.array([one.sensitivities() for one in frocs(samples, found, count)[:-1]])
        theirs = np.array([monai_sensitivities(samples, found, label) for label in range(count)])
        result[name] = [ours.mean(), theirs.mean(), np.abs(ours - theirs).max()]
    return {"monai": __version__, "sets": result}


def write_tables(ledger):
    def share(name, images, flagged):
        return [name, images, f"{flagged} ({flagged / images:.0%})"]

    if result := ledger.get("urine"):
        rows = [[name, f"{count:,}", f"{error:.4f}"] for name, (count, error) in result["calibration"].items()]
        publish(PAGE, "calibration", ["Detections", "Number", "Expected calibration error"], rows)
    if result := ledger.get("flags"):
        publish(
            PAGE, "flags", ["Shown to `blood-cells`", "Images", "Flagged"], [share(n, *r) for n, r in result.items()]
        )
    if "empty_fields" in ledger and "flag_cost" in ledger:
        cost = ledger["flag_cost"]
        rows = [
            [
                "Egg-free faecal fields flagged, with ranges from fields that all hold eggs",
                "{1} of {0}".format(*ledger["empty_fields"]),
            ],
            [f"CPU time for a urine field ({cost['processor']})", f"{cost['ms']:.2f} ms"],
        ]
        publish(PAGE, "flag-costs", ["Cost", "Measured"], rows)
    if result := ledger.get("copies"):
        rows = [[name, "{} of {}".format(*row[:2]), "{} of {}".format(*row[2:])] for name, row in result.items()]
        publish(PAGE, "copies", ["Set", "Copies noticed", "Test images taken for copies"], rows)
    if result := ledger.get("froc"):
        rows = [[name, *(f"{value:.4f}" for value in row)] for name, row in result["sets"].items()]
        publish(PAGE, "froc", ["Marks", "CPM", f"By MONAI {result['monai']}", "Largest gap in sensitivity"], rows)


def main():
    jobs = {job.__name__: job for job in (urine, flags, empty_fields, flag_cost, copies, froc)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(jobs), default=list(jobs))
    arguments, ledger = parser.parse_args(), Ledger("trust")
    for name in arguments.only:
        ledger.record(name, jobs[name](arguments.data, arguments.model))
    write_tables(ledger)


if __name__ == "__main__":
    main()
