"""Train on CT slices without one patient, then look for that patient's known nodule in two kinds of volume.

    python benchmarks/nodule.py DATA_FOLDER WORK_FOLDER

Shares its model with papers.py. Rewrites the table of docs/benchmarks.md.
"""

import argparse
import csv
import math
import shutil
from pathlib import Path

from ledger import Ledger, publish
from papers import KNOWN_PATIENT, NODULES, trained

import specks
from specks.core.stored import write_stored
from specks.images import Intensity
from specks.model.folder import CARD

VOLUMES = {"DICOM series": KNOWN_PATIENT, "MetaImage crop": "mhd-crop"}


def table(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    data, ledger = arguments.data / "ct-nodules", Ledger("nodule")
    ((_, model),) = trained(NODULES, arguments.data, arguments.work)
    # The slices were exported under this window, which `train --intensity` would have stored.
    model = shutil.copytree(model, arguments.work / "windowed", dirs_exist_ok=True)
    write_stored(model / CARD, specks.open_model(model).card.model_copy(update={"intensity": Intensity("window")}))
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
    publish("benchmarks.md", "nodule", header, rows)


if __name__ == "__main__":
    main()
