"""How accurate `specks train` is with no setting but its minutes, and the options that read each set's labels.

    python benchmarks/accuracy.py DATA_FOLDER LARGER_SETS WORK_FOLDER NAME... [--minutes 5] [--seeds 0 1 2] [--commit C]

Each model is trained by the source of one commit, on the cores that this script is given, and is scored by this
checkout on its set's test images. A stopped run goes on. The count error is the sum, over specimens and classes, of the
difference between found and labelled, as a share of all labels. `seeds` has no test images, so it counts its own.
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ledger import Ledger, commit_name, mean_of, processor, publish, trained_at

import specks


class Set(NamedTuple):
    train: str
    test: str | None = None
    """A folder that is scored whole. The default is the test split of `train`."""
    labels: dict | None = None


SETS = {
    **{
        f"patients-{fold}": Set(f"urine-patients/{fold}/known", f"urine-patients/{fold}/new", {"ignore": ("other",)})
        for fold in "ab"
    },
    "urine-all": Set("urine-all", labels={"ignore": ("other",)}),
    "bccd": Set("bccd"),
    "nuclei": Set("corpus/nuclei"),
    "malaria": Set("malaria", labels={"ignore": ("difficult",)}),
    "seeds": Set("seeds", "seeds"),
    "busi": Set("busi", labels={"one_class": "lesion"}),
    "ct-nodules": Set("ct-nodules"),
    "ct-volumes": Set("ct-volumes"),
    "idrid": Set("idrid", labels={"drop": ("OD",)}),
}


def measure(name, folders, work, commit, minutes, seed):
    train, test, labels = SETS[name]
    root = next(folder for folder in folders if (folder / train).exists())
    arguments = [root / train, "--minutes", minutes, "--seed", seed]
    for option, value in (labels or {}).items():
        arguments += [f"--{option.replace('_', '-')}", value if isinstance(value, str) else value[0]]
    model = specks.open_model(trained_at(commit, work, arguments))
    options = {"split": "all" if test else "test", "labels": specks.LabelOptions(**labels or {})}
    result = specks.evaluate(model, root / (test or train), **options)
    return {
        "steps": model.read_record().steps,
        "ap50": result.overall.ap50,
        "ap": result.overall.ap,
        "count_error": result.specimen_count_error,
        "specimens": [(one.labelled, one.found) for one in result.specimens] if test == train else None,
        "classes": model.card.classes,
        "confusion": result.boxes.confusion,
    }


def publish_tables(ledger):
    groups = defaultdict(list)
    for run in sorted(ledger.values(), key=lambda run: (list(SETS).index(run["set"]), run["minutes"])):
        groups[run["set"], f"{run['minutes']:g}", run["processor"].split(", ", 1)[1], run["commit"]].append(run)
    header = ["Set", "Minutes", "Processor", "Commit", "AP50", "AP"]
    rows = [[*key, mean_of(own, "ap50", ".3f"), mean_of(own, "ap", ".3f", each=False)] for key, own in groups.items()]
    patients, others = [], []
    for row, own in zip(rows, groups.values(), strict=True):
        if row[0].startswith("patients"):
            patients.append([row[0][-1], *row[1:], mean_of(own, "count_error", ".0%")])
        else:
            others.append(row)
    publish("benchmarks.md", "patients", ["Fold", *header[1:], "Count error"], patients)
    publish("benchmarks.md", "sets", header, others)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for folder in ("data", "larger", "work"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(SETS))
    parser.add_argument("--commit", default="HEAD")
    parser.add_argument("--minutes", type=float, default=5.0)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    ledger, folders = Ledger("accuracy"), (options.data, options.larger)
    for seed, name in product(options.seeds, options.names):
        run = {"commit": commit_name(options.commit), "minutes": options.minutes, "seed": seed}
        if (
            key := "-".join(map(str, (name, *processor().replace(" ", "").split(",")[1:], *run.values())))
        ) not in ledger:
            figures = measure(name, folders, options.work / key, **run)
            ledger.record(key, {"set": name, "processor": processor(), **run, **figures})
    publish_tables(ledger)


if __name__ == "__main__":
    main()
