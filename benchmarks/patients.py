"""Accuracy on new patients: train on each fold's `known` with no setting but the length, and score its `new`.

    python benchmarks/patients.py URINE_PATIENTS_FOLDER WORK_FOLDER --commit HEAD --steps 1000 --seeds 0 1 2

Each model is trained by the source of one commit, and scored by this checkout. A stopped run goes on.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from ledger import ROOT, Ledger, publish

import specks
from specks.core.output import checkpoint_path


def git(*arguments):
    return subprocess.run(["git", "-C", ROOT, *arguments], check=True, stdout=subprocess.PIPE).stdout


def train(commit, known, model, steps, seed):
    source = model.parent / commit
    with tarfile.open(fileobj=io.BytesIO(git("archive", commit, "src"))) as archive:
        archive.extractall(source, filter="data")
    options = ["--out", model, "--ignore", "other", "--steps", str(steps), "--seed", str(seed)]
    options += ["--resume"] * checkpoint_path(model).exists()
    environment = os.environ | {"PYTHONPATH": str(source / "src")}
    subprocess.run([sys.executable, "-m", "specks", "train", known, *options], check=True, env=environment)


def score(model, new):
    result = specks.evaluate(model, new, split="all", labels=specks.LabelOptions(ignore=("other",)))
    return {"ap50": result.overall.ap50, "ap": result.overall.ap, "count_error": result.specimen_count_error}


def publish_table(ledger):
    runs = defaultdict(list)
    for run in ledger.values():
        runs[run["steps"], run["commit"], run["fold"]].append(run)

    def cell(own, figure, style):
        each = f" ({', '.join(format(run[figure], style) for run in own)})" * (len(own) > 1)
        return format(np.mean([run[figure] for run in own]), style) + each

    rows = [
        [*key, len(own), cell(own, "ap50", ".3f"), cell(own, "ap", ".3f"), cell(own, "count_error", ".0%")]
        for key, own in sorted(runs.items())
    ]
    publish("benchmarks.md", "patients", ["Steps", "Commit", "Fold", "Seeds", "AP50", "AP", "Count error"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--commit", default="HEAD")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--folds", nargs="+", default=["a", "b"])
    options = parser.parse_args()
    commit, ledger = git("rev-parse", "--short=7", options.commit).decode().strip(), Ledger("patients")
    for seed, fold in product(options.seeds, options.folds):
        if (name := f"{commit}-{fold}-{options.steps}-{seed}") not in ledger:
            if not (model := options.work / name).exists():
                train(commit, options.data / fold / "known", model, options.steps, seed)
            run = {"commit": commit, "fold": fold, "steps": options.steps, "seed": seed}
            ledger.record(name, run | score(model, options.data / fold / "new"))
    publish_table(ledger)


if __name__ == "__main__":
    main()
