"""Train on CT slices without one patient, then look for that patient's known nodule in two kinds of volume.

    python benchmarks/nodule.py CT_NODULES_FOLDER WORK_FOLDER

Rewrites the table of docs/comparison.md.
"""

import argparse
import csv
import math
from dataclasses import replace
from pathlib import Path

from ledger import Ledger, publish

import specks
from specks.labels import load

PATIENT, STEPS = "LIDC-IDRI-0001", 2000
VOLUMES = {"DICOM series": PATIENT, "MetaImage crop": "mhd-crop"}


def table(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def train(data, out):
    own = {Path(row["image"]).stem for row in table(data / "slices" / "slices.csv") if PATIENT in row.values()}
    dataset = load(data / "slices")
    others = tuple(sample for sample in dataset.samples if sample.path.stem not in own)
    print(f"Left out {len(dataset.samples) - len(others)} slices of {PATIENT}.")
    overrides = specks.Overrides(intensity="window:-1000,400")
    specks.train(replace(dataset, samples=others), out, steps=STEPS, overrides=overrides)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    data, model, ledger = arguments.data, arguments.work / "nodule", Ledger("nodule")
    if not model.exists():
        train(data, model)
    (known,) = table(data / "volume" / "annotations.csv")
    centre, radius = [float(known[f"coord{axis}"]) for axis in "XYZ"], float(known["diameter_mm"]) / 2
    for name, folder in VOLUMES.items():
        results = specks.predict(model, data / "volume" / folder, arguments.work / folder, overwrite=True)
        found = [
            (math.dist(centre, [float(f[f"{a}_mm"]) for a in "xyz"]), f["diameter_mm"]) for f in results.findings()
        ]
        near = [(distance, float(diameter)) for distance, diameter in found if distance <= radius]
        ledger.record(name, {"near": near, "others": len(found) - len(near)})
    rows = [
        [name, len(r["near"]), *(", ".join(f"{f[i]:.1f}" for f in r["near"]) for i in (0, 1)), r["others"]]
        for name, r in ledger.items()
    ]
    header = ["Volume", "Findings within its radius", "From its centre, mm", "Diameter, mm", "Other findings"]
    publish("comparison.md", "nodule", header, rows)


if __name__ == "__main__":
    main()
