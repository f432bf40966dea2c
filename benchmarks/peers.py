"""Train specks on UriSed2K, and score it beside a COCO-pretrained peer on the publisher's seven classes.

    python benchmarks/peers.py URINE_FOLDER WORK_FOLDER [--only KEY ...]

The peer's detections on the test fields are read from `peers`, beside the folder that holds URINE_FOLDER. A stopped run
goes on, and the tables of docs/benchmarks.md are rewritten.
"""

import argparse
import json
from pathlib import Path

from ledger import Ledger, publish, run_specks, with_interval

import specks

OURS = {"specks-0.33": 0.33, "specks-1": 1, "specks-5": 5}
PEERS = {"yolov5n-coco-5min": 5, "yolov5n-coco-25min": 25}


def scored(source, data):
    labels = specks.LabelOptions(ignore=("other",), missing_labels="negative")
    result = specks.evaluate(source, data, split="test", labels=labels)
    intervals = {name: result.intervals[name] for name in ("ap", "ap50")}
    return {"ap": result.overall.ap, "ap50": result.overall.ap50, "intervals": intervals}


def train_ours(data, work, key, minutes):
    cost = run_specks("train", data, "--ignore", "other", "--minutes", minutes, "--out", work / key, "--overwrite")
    steps = json.loads((work / key / "training.json").read_text())["steps"]
    return scored(work / key, data) | cost | {"steps": steps}


def score_peer(data, work, key):
    return scored(data.parents[1] / "peers" / f"{key}.csv", data)


def write_tables(ledger):
    def figures(key):
        return [with_interval(ledger[key], "ap50"), with_interval(ledger[key], "ap")]

    rows = [["specks", n, ledger[key]["processor"], *figures(key)] for key, n in OURS.items() if key in ledger]
    rows += [["YOLOv5n from COCO", n, "AMD Zen 5, 2 cores", *figures(key)] for key, n in PEERS.items() if key in ledger]
    publish("benchmarks.md", "minutes", ["Model", "Minutes", "Trained on", "AP50", "AP"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", choices=[*OURS, *PEERS])
    arguments = parser.parse_args()
    data, work, ledger = arguments.data.resolve(), arguments.work.resolve(), Ledger("peers")
    work.mkdir(parents=True, exist_ok=True)
    jobs = {key: (train_ours, key, minutes) for key, minutes in OURS.items()}
    jobs |= {key: (score_peer, key) for key in PEERS}
    for key, (job, *rest) in jobs.items():
        if key not in ledger and (arguments.only is None or key in arguments.only):
            ledger.record(key, job(data, work, *rest))
    write_tables(ledger)


if __name__ == "__main__":
    main()
