"""The main comparison of each detection paper: its network against its baseline, both under `--recipe paper`.

    python benchmarks/papers.py DATA_FOLDER LARGER_SETS WORK_FOLDER yolo-ga|dp-yolo|ecnn... [OPTIONS]

The YOLOs learn from urine-all and ECNN from busi, and each is scored on the test split, over three seeds. By default
each has its paper's size and schedule, which needs a GPU. `--steps N` shortens the runs, and each `--set KEY=VALUE`
goes to `specks train`. These sets stand in for the papers' own, so no score here reproduces a paper's. A stopped run
goes on.
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

from ledger import Ledger, commit_name, mean_of, publish, trained_at

import specks

URINE = "urine-all", ["--ignore", "other"], specks.LabelOptions(ignore=("other",))
BUSI = "busi", ["--one-class", "lesion"], specks.LabelOptions(one_class="lesion")
PAPERS = {
    "yolo-ga": (URINE, ["cot=false", "nam=false"]),
    "dp-yolo": (URINE, ["d2_stages=0", "d3_stages=0", "psa_radius=null"]),
    "ecnn": (BUSI, ["fusion=false", "dilation=false", "se=false", "spatial_attention=false"]),
}
"""Each paper's data, and the settings that turn its network into its baseline."""


def measure(options, work, paper, network, commit, seed, steps, changes):
    (name, reading, labels), baseline = PAPERS[paper]
    data = next(folder / name for folder in (options.data, options.larger) if (folder / name).exists())
    settings = [*(f"network.{one}" for one in baseline if network == "baseline"), *changes.split()]
    arguments = [
        data,
        *reading,
        "--arch",
        paper,
        "--recipe",
        "paper",
        "--seed",
        seed,
        *["--steps", steps] * bool(steps),
    ]
    model = specks.open_model(trained_at(commit, work, [*arguments, *(f"--set={one}" for one in settings)]))
    scores, record = specks.evaluate(model, data, split="test", labels=labels).overall, model.read_record()
    return {"device": record.device, "seconds": record.seconds, "ap50": scores.ap50, "ap": scores.ap}


def publish_table(ledger):
    groups, columns = defaultdict(list), ("paper", "network", "steps", "changes", "commit")
    for _, run in sorted(ledger.items()):
        groups[tuple(run[column] or "As in the paper" for column in columns)].append(run)
    rows = [[*key, mean_of(own, "ap50", ".3f"), mean_of(own, "ap", ".3f", each=False)] for key, own in groups.items()]
    publish("benchmarks.md", "papers", [*map(str.capitalize, columns), "AP50", "AP"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for folder in ("data", "larger", "work"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("papers", nargs="*", help=", ".join(PAPERS))
    parser.add_argument("--commit", default="HEAD")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    ledger = Ledger("papers")
    for seed, paper, network in product(options.seeds, options.papers, ("baseline", "full")):
        run = {"paper": paper, "network": network, "commit": commit_name(options.commit), "seed": seed}
        run |= {"steps": options.steps, "changes": " ".join(options.set)}
        if (key := "-".join(map(str, run.values())).replace(" ", "-")) not in ledger:
            ledger.record(key, run | measure(options, options.work / key, **run))
    publish_table(ledger)


if __name__ == "__main__":
    main()
