"""Train specks beside Ultralytics on UriSed2K, and score both with specks' scorer.

    python benchmarks/peers.py URINE_FOLDER WORK_FOLDER

Takes about 45 minutes on a quiet machine, goes on where it stopped, and rewrites the tables of docs/benchmarks.md.
Ultralytics (AGPL) is installed into WORK_FOLDER/peer-env, and runs there offline with its reporting turned off.
"""

import argparse
import json
import shutil
import subprocess
import venv
from pathlib import Path

import numpy as np
from ledger import Ledger, ap_intervals, processor, publish, run_specks, with_interval

import specks
from specks.core.objects import Objects
from specks.labels import load
from specks.metrics.matching import match
from specks.metrics.scores import score

OURS = {"specks-1": (1, None), "specks-2": (2, None), "specks-5": (5, None)}
FEWER_IMAGES = {"specks-2-10": (2, 10), "specks-2-30": (2, 30)}
PEERS = {"yolov8n-25": ("yolov8n", 25), "yolo26n-5": ("yolo26n", 5)}
WORKER = Path(__file__).with_name("peer_worker.py")


def scored(matches):
    overall, _ = score(matches, np.ones(matches.truth.shape[1]))
    return {"ap": overall.ap, "ap50": overall.ap50, "intervals": ap_intervals(matches, range(len(matches.truth)))}


def run_peer(work, *arguments):
    python = work / "peer-env" / "bin" / "python"
    if not python.exists():
        venv.create(work / "peer-env", with_pip=True)
        packages = ["ultralytics-opencv-headless", "onnx", "onnxslim", "onnxruntime", "openvino"]
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    subprocess.run([python, WORKER, *map(str, arguments)], cwd=work, check=True, stdout=subprocess.DEVNULL)


def subset(data, count, folder):
    """All that a lab has labelled: `count` images drawn from train, with no split."""
    shutil.rmtree(folder, ignore_errors=True)
    dataset = load(data)
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(dataset.classes))
    train = dataset.labelled("train")
    for index in np.random.default_rng(0).permutation(len(train))[:count]:
        image = train[index].path
        shutil.copyfile(image, folder / "images" / image.name)
        shutil.copyfile(data / "labels" / "train" / f"{image.stem}.txt", folder / "labels" / f"{image.stem}.txt")
    return folder


def train_ours(data, work, key, minutes, images):
    source = subset(data, images, work / f"{key}-data") if images else data
    cost = run_specks("train", source, "--minutes", minutes, "--out", work / key, "--overwrite")
    steps = json.loads((work / key / "training.json").read_text())["steps"]
    return scored(specks.evaluate(work / key, data, split="test").matches) | cost | {"steps": steps}


def train_peer(data, work, key, name, minutes):
    output = work / key / "found.json"
    if not output.exists():
        # Ultralytics writes caches beside the labels, so it gets a copy.
        copy = shutil.copytree(data, work / "peer-data", dirs_exist_ok=True, copy_function=shutil.copyfile)
        for folder in (copy, *(path for path in copy.rglob("*") if path.is_dir())):
            folder.chmod(0o755)
        run_peer(work, "train", name, copy / "data.yaml", minutes, work / key)
    result, dataset = json.loads(output.read_text()), load(data)
    rows, samples, found = result.pop("rows"), dataset.labelled("test"), []
    for sample in samples:
        own = [row for row in rows if row[0] == sample.path.name]
        found.append(Objects.of([r[3:] for r in own], [dataset.classes.index(r[1]) for r in own], [r[2] for r in own]))
    return scored(match(samples, found, len(dataset.classes))) | result | {"processor": processor()}


def write_tables(ledger):
    def figures(key):
        return [with_interval(ledger[key], "ap50"), with_interval(ledger[key], "ap")]

    rows = [["specks", minutes, f"{ledger[key]['seconds']:.0f}", *figures(key), f"{ledger[key]['peak_mb']:.0f}"]
            for key, (minutes, _) in OURS.items() if key in ledger]  # fmt: skip
    rows += [[f"Ultralytics {name}", minutes, f"{ledger[key]['seconds']:.0f}", *figures(key), ""]
             for key, (name, minutes) in PEERS.items() if key in ledger]  # fmt: skip
    publish("benchmarks.md", "minutes", ["Model", "Minutes", "Seconds taken", "AP50", "AP", "Peak MB"], rows)
    sizes = FEWER_IMAGES | {"specks-2": (2, "all")}
    rows = [[images, *figures(key)] for key, (_, images) in sizes.items() if key in ledger]
    publish("benchmarks.md", "images", ["Labelled images", "AP50", "AP"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", choices=[*OURS, *FEWER_IMAGES, *PEERS])
    arguments = parser.parse_args()
    data, work, ledger = arguments.data.resolve(), arguments.work.resolve(), Ledger("peers")
    work.mkdir(parents=True, exist_ok=True)
    jobs = {key: (train_ours, key, *value) for key, value in (OURS | FEWER_IMAGES).items()}
    jobs |= {key: (train_peer, key, *value) for key, value in PEERS.items()}
    for key, (job, *rest) in jobs.items():
        if key not in ledger and (arguments.only is None or key in arguments.only):
            ledger.record(key, job(data, work, *rest))
    write_tables(ledger)


if __name__ == "__main__":
    main()
