"""Train the detectors that ship with specks.

    python benchmarks/bundle.py DATA_FOLDER NAME...

Replaces src/specks/bundled/NAME, and records its scores on the test split in the table of docs/benchmarks.md.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ledger import Ledger, ap_intervals, publish, with_interval

import specks
from specks import About, LabelOptions, Overrides
from specks.core.output import MANIFEST
from specks.core.progress import SILENT
from specks.labels import load
from specks.labels.splits import with_splits
from specks.model.folder import BUNDLED, WEIGHTS, open_model, write_model
from specks.nets.trunk import LARGE_TRUNK, Trunk
from specks.simulate import write_fields
from specks.training.checkpoint import load_tensors, save_tensors
from specks.training.weights import BUNDLED_TRUNK

SIMULATED_FIELDS, MINUTES, MOST_BYTES = 120, 10, 15e6


@dataclass(frozen=True)
class Bundle:
    data: str | None
    steps: int | None
    """None for `MINUTES`."""
    about: About
    labels: LabelOptions = LabelOptions()
    settings: tuple[str, ...] = ()


BUNDLES = {
    "blood-cells": Bundle(
        "bccd",
        1800,
        About(
            "Red cells, white cells and platelets in stained blood smears",
            "BCCD (github.com/Shenggan/BCCD_Dataset): images and labels by cosmicad and akshaylamba, arranged by "
            "Shenggan; MIT licence",
            "Apache-2.0",
        ),
        settings=("scale=0.62", "crop=192", "batch=8"),  # larger than the planner's, which validation preferred
    ),
    "fundus-lesions": Bundle(
        "idrid",
        None,
        About(
            "Microaneurysms (MA), haemorrhages (HE), hard (EX) and soft exudates (SE) in fundus photographs "
            "about 2,144 px wide",
            "IDRiD (Porwal et al., Data 3(3):25, 2018), halved in size; CC BY 4.0",
            "CC BY 4.0",
        ),
        LabelOptions(drop=("OD",)),
    ),
    "simulated-oocysts": Bundle(
        None, 1000, About("The demo's simulated oocysts. Not for real samples", "specks' simulator", "Apache-2.0")
    ),
}


def write_trunk():
    """Keep the part of timm's weights (Apache-2.0) that the planner uses for lesions, as float16."""
    trunk = Trunk(LARGE_TRUNK, (16,))
    trunk.load(trunk.fetch(offline=False, progress=SILENT))
    BUNDLED_TRUNK.parent.mkdir(exist_ok=True)
    save_tensors({path: tensor.half() for path, tensor in trunk.body.state_dict().items()}, BUNDLED_TRUNK)


def halve_weights(model):
    """Store the weights that further training starts from as float16."""
    weights = load_tensors(model.file(WEIGHTS))
    halved = {path: one.half() if one.is_floating_point() else one for path, one in weights.items()}
    save_tensors(halved, model.folder / WEIGHTS)
    write_model(model.folder, model.card, model.read_record())


def build(name, data):
    bundle, folder = BUNDLES[name], BUNDLED / name
    with TemporaryDirectory() as scratch:
        source = data / bundle.data if bundle.data else Path(scratch, "fields")
        if not bundle.data:
            write_fields(source, SIMULATED_FIELDS, seed=0)
        dataset = with_splits(load(source, bundle.labels), test=True)
        options = {"steps": bundle.steps, "overrides": Overrides(set=bundle.settings), "about": bundle.about}
        model = specks.train(dataset, Path(scratch, name), minutes=None if bundle.steps else MINUTES, **options)
        if sum(file.stat().st_size for file in model.folder.iterdir()) > MOST_BYTES:
            halve_weights(model)
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.iterdir():  # an 8-bit graph must not outlive the weights that it was made from
            old.unlink()
        for file in model.folder.iterdir():
            if file.name != MANIFEST:
                (folder / file.name).write_bytes(file.read_bytes())
        scores = specks.evaluate(open_model(folder), dataset, split="test")
    return {
        "ap50": scores.overall.ap50,
        "ap": scores.overall.ap,
        "intervals": ap_intervals(scores.boxes.ranking, range(len(scores.samples))),
        "classes": {label: one.ap50 for label, one in scores.classes.items()},
        "images": len(scores.samples),
        "mb": sum(file.stat().st_size for file in folder.iterdir()) / 1e6,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join([*BUNDLES, "trunk"]))
    arguments = parser.parse_args()
    if "trunk" in arguments.names:
        write_trunk()
    results = {name: build(name, arguments.data) for name in arguments.names if name != "trunk"}
    ledger = Ledger("bundle")
    for name, result in results.items():
        ledger.record(name, result)
    rows = [
        [
            f"`{name}`",
            f"{result['mb']:.2f}",
            result["images"],
            with_interval(result, "ap50"),
            with_interval(result, "ap"),
            ", ".join(f"{label} {ap50:.2f}" for label, ap50 in result["classes"].items()),
        ]
        for name, result in ledger.items()
    ]
    publish("benchmarks.md", "bundled", ["Model", "MB", "Test images", "AP50", "AP", "AP50 of each class"], rows)


if __name__ == "__main__":
    main()
