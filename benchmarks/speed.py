"""Time prediction on urine fields beside Ultralytics' YOLO26n, in one run.

    python benchmarks/speed.py MODEL URINE_FOLDER WORK_FOLDER [--fields 1000]

Takes about three minutes on a quiet machine. With 1,000 fields it rewrites the table of docs/benchmarks.md. Ultralytics
(AGPL) is installed into WORK_FOLDER/peer-env, and runs offline with its reporting turned off.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import venv
from pathlib import Path

from ledger import Ledger, processor, publish, run_specks

import specks

FIELDS, PEER_FIELDS, COLD_STARTS = 1000, 300, 3
RUNS = {
    "specks --no-outlines": ["--no-outlines"],
    "specks": [],
    "specks --no-outlines, float32": ["--no-outlines", "--runtime", "onnx"],
}


def copies(data, folder, count):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    images = sorted((data / "images").rglob("*.jpg"))
    for number in range(count):
        shutil.copyfile(images[number % len(images)], folder / f"{number:05}.jpg")
    return folder


def time_ours(model, fields, options, work):
    """Time the whole command, with its start and its page."""
    shutil.rmtree(work / "results", ignore_errors=True)
    cost = run_specks("predict", model, fields, "--out", work / "results", *options)
    run = specks.open_results(work / "results").run
    busy = cost["cpu_seconds"] / cost["seconds"]
    return {"ms": 1000 * cost["seconds"] / run.images, "cores": busy, "peak_mb": cost["peak_mb"], "ran": run.runtime}


def time_peer(form, fields, work):
    """Time the peer once it has loaded and warmed up."""
    python = work / "peer-env" / "bin" / "python"
    if not python.exists():
        venv.create(work / "peer-env", with_pip=True)
        packages = ["ultralytics-opencv-headless", "onnx", "onnxslim", "onnxruntime", "openvino"]
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    (work / "peer").mkdir(exist_ok=True)
    command = [python, Path(__file__).resolve().with_name("peer_worker.py"), form, fields, work / "peer"]
    subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)
    timed = json.loads((work / "peer" / "time.json").read_text())
    return {"ms": timed["ms"], "ran": f"Ultralytics {timed['version']}, {form}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "data", "work"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--fields", type=int, default=FIELDS)
    arguments = parser.parse_args()
    model, data, work = arguments.model, arguments.data, arguments.work
    fields, one = copies(data, work / "fields", arguments.fields), copies(data, work / "one", 1)
    cold = statistics.median(time_ours(model, one, [], work)["ms"] for _ in range(COLD_STARTS))
    runs = {name: time_ours(model, fields, options, work) for name, options in RUNS.items()}
    few = copies(data, work / "peer-fields", min(arguments.fields, PEER_FIELDS))
    runs |= {f"YOLO26n, {form}": time_peer(form, few, work) for form in ("onnx", "openvino")}
    peer = min(run["ms"] for name, run in runs.items() if name.startswith("YOLO"))
    rows = [[name, run["ran"], f"{run['ms']:.1f}", f"{peer / run['ms']:.1f}"] for name, run in runs.items()]
    rows.append(["specks, one field from a cold start", runs["specks"]["ran"], f"{cold:.0f}", ""])
    if arguments.fields != FIELDS:
        print(*rows, runs, sep="\n")
        return
    Ledger("speed").record("throughput", runs | {"cold_ms": cold, "processor": processor()})
    publish("benchmarks.md", "speed", [processor(), "Runtime", "ms a field", "Times as fast"], rows)


if __name__ == "__main__":
    main()
