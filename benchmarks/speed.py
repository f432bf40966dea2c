"""Time prediction on urine fields beside Ultralytics' YOLO26n, in one run.

    python benchmarks/speed.py MODEL URINE_FOLDER WORK_FOLDER [--fields 1000] [--only peer|cores|gpu]

`peer` takes about a minute on a quiet machine, and with 1,000 fields rewrites the table of docs/benchmarks.md.
Ultralytics (AGPL) is installed into WORK_FOLDER/peer-env, and runs offline with its reporting turned off. `cores` times
one core against all, and gives the share of the work that only one thread can do. `gpu` needs the extra of that name.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
import venv
from pathlib import Path

import numpy as np
from ledger import Ledger, processor, publish, run_specks

import specks

FIELDS, PEER_FIELDS, COLD_STARTS = 1000, 300, 3
SCORE_TOLERANCE, BOX_TOLERANCE, LEAST_AGREEMENT = 0.001, 0.05, 0.999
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


def compare_cores(model, fields, work):
    """Time the command on all cores, and then the function on one, whose main thread does all that is serial."""
    every, cores = time_ours(model, fields, [], work), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    began, before = time.perf_counter(), (time.thread_time(), time.process_time())
    images = specks.predict(model, fields, work / "results", overwrite=True).run.images
    one = 1000 * (time.perf_counter() - began) / images
    serial = (time.thread_time() - before[0]) / (time.process_time() - before[1])
    os.sched_setaffinity(0, cores)
    return {"cores": len(cores), "ms": every["ms"], "one_core_ms": one, "times": one / every["ms"], "serial": serial}


def compare_gpu(model, fields, work):
    """Time the GPU, the CPU and the peer on the GPU, and tell whether the GPU gives the objects of float32."""
    times, found = {"default": time_ours(model, fields, [], work), "peer": time_peer("cuda", fields, work)}, []
    for runtime in ("onnx", "gpu"):
        times[runtime] = time_ours(model, fields, ["--runtime", runtime], work)
        found.append([one.objects for one in specks.open_results(work / "results").fields()])
    agreeing = 0
    for cpu, gpu in zip(*found, strict=True):
        near = np.abs(cpu.boxes[:, None] - gpu.boxes).max(2) <= BOX_TOLERANCE
        alike = (np.abs(cpu.scores[:, None] - gpu.scores) <= SCORE_TOLERANCE) & (cpu.classes[:, None] == gpu.classes)
        agreeing += int((near & alike).any(1).sum())
    share = agreeing / max(1, *(sum(map(len, own)) for own in found))  # A score may lie just at its threshold.
    return times | {"agreement": share, "passed": share >= LEAST_AGREEMENT}


def publish_table(ledger):
    """Give each processor's milliseconds a field, and how many times as fast as the peer's best that is."""
    rows = {}
    for runs in ledger.values():
        peer = min(run["ms"] for name, run in runs.items() if name.startswith("YOLO"))
        for name, run in runs.items():
            rows.setdefault(name, [name]).append(
                f"{run['ms']:.1f}" + f" ({peer / run['ms']:.1f} times)" * (name in RUNS)
            )
    publish("benchmarks.md", "speed", ["ms a field", *ledger], rows.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "data", "work"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--fields", type=int, default=FIELDS)
    parser.add_argument("--only", choices=("peer", "cores", "gpu"), default="peer")
    arguments = parser.parse_args()
    model, data, work = arguments.model, arguments.data, arguments.work
    fields, one = copies(data, work / "fields", arguments.fields), copies(data, work / "one", 1)
    if compare := {"cores": compare_cores, "gpu": compare_gpu}.get(arguments.only):
        print(compare(model, fields, work))
        return
    cold = statistics.median(time_ours(model, one, [], work)["ms"] for _ in range(COLD_STARTS))
    runs = {name: time_ours(model, fields, options, work) for name, options in RUNS.items()}
    few = copies(data, work / "peer-fields", min(arguments.fields, PEER_FIELDS))
    runs |= {f"YOLO26n, {form}": time_peer(form, few, work) for form in ("onnx", "openvino")}
    runs["specks, one field from a cold start"] = {"ms": cold}
    if arguments.fields != FIELDS:
        print(runs)
        return
    (ledger := Ledger("speed")).record(processor(), runs)
    publish_table(ledger)


if __name__ == "__main__":
    main()
