"""Measure linking, motility and the speed of counting a clip.

    python benchmarks/clips.py tracks SPERM_TRACKS WORK     IDF1, concentration and grades against the published tracks
    python benchmarks/clips.py speed SPERM_TRACKS WORK      frames a second and peak memory, for three lengths of clip
    python benchmarks/clips.py swimmers WORK                simulated swimmers of known speed, from pixels to tracks.csv

SPERM_TRACKS holds frames/0000.jpg and so on, and tracks.csv. It states no frame rate or pixel size, so grades are
compared at 49 frames a second and three pixel sizes. Models are trained once, and kept in WORK. `speed` needs Linux.

The model of `tracks` has 600 steps on every third of the first 300 frames, and is scored on the last 500. `swimmers`
films 24 swimmers and 16 objects at rest for two seconds at 50 frames a second, with and without drift.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pandas
from scipy.optimize import linear_sum_assignment

import specks
from specks.assays import motility
from specks.assays.analysis import AssayOptions, assess_source
from specks.assays.quantities import Quantities
from specks.assays.sources import read_counts
from specks.core import geometry
from specks.labels import LabelOptions
from specks.results.linking import Linker
from specks.results.tracks import Motion, Track

BOX = ["x_min", "y_min", "x_max", "y_max"]
RATE, STEPS = 49, 600
MEASURED = """
import atexit, re, sys, time
from specks.cli import main
atexit.register(lambda: print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main(sys.argv[1:])
"""


def idf1(truth, found, least_iou=0.5):
    """Return Ristani's IDF1, and what it would be with perfect links. Each table has frame, track and a box."""
    hits, boxed, frames = Counter(), 0, dict(list(found.groupby("frame")))
    for frame, own in truth.groupby("frame"):
        a, b = own[BOX].to_numpy(), frames[frame][BOX].to_numpy()
        shared = geometry.intersections(a, b)
        is_hit = shared / (geometry.areas(a)[:, None] + geometry.areas(b) - shared) >= least_iou
        rows, columns = np.nonzero(is_hit)
        hits.update(zip(own.track.to_numpy()[rows], frames[frame].track.to_numpy()[columns], strict=True))
        boxed += is_hit[linear_sum_assignment(is_hit, maximize=True)].sum()
    table = pandas.Series(hits).unstack(fill_value=0).to_numpy()
    return 2 * np.array([table[linear_sum_assignment(table, maximize=True)].sum(), boxed]) / (len(truth) + len(found))


def labelled(data, table, folder):
    """Copy some frames into a folder with their published boxes."""
    folder.mkdir(parents=True, exist_ok=True)
    table = table.assign(image=[f"{frame:04}.jpg" for frame in table.frame])
    for name in table.image.unique():
        (folder / name).write_bytes((data / "frames" / name).read_bytes())
    table[["image", "class", *BOX]].to_csv(folder / "labels.csv", index=False)
    return folder


def sperm_model(data, work):
    if not (work / "model").exists():
        truth = pandas.read_csv(data / "tracks.csv")
        first = labelled(data, truth[(truth.frame < 300) & (truth.frame % 3 == 0)], work / "first")
        specks.train(first, out=work / "model", steps=STEPS)
    return work / "model"


def assessed(folder, pixel_size):
    labels = LabelOptions(pixel_size=pixel_size)
    source, options = read_counts(folder, labels, None, None), Quantities(depth_mm=0.02, frame_rate=RATE)
    return source.classes.index("sperm"), assess_source(source, AssayOptions("motility", options))[0][0]


def published_grades(truth, specimen):
    """Grade the published tracks of the class sperm as they are, with no linking and no allowance for drift."""
    stretches = []
    for _, own in truth[truth["class"] == "sperm"].groupby("track"):
        frames, points = own.frame.to_numpy() - truth.frame.min(), geometry.centres(own[BOX].to_numpy()) @ [1, 1j]
        path = [(frame, point, 0) for frame, point in zip(frames, points, strict=True)]
        track = Track(0, specimen.fields[0], 0, 0, Motion(0), Counter([0]), path)
        stretches += motility.stretches_of(track, specimen.weights[0])
    return motility.Motility([], stretches)


def tracks(data, work):
    truth, linker = pandas.read_csv(data / "tracks.csv"), Linker(count(1))
    numbers = [linker.link(frame, own[BOX].to_numpy()) for frame, own in truth.groupby("frame")]
    linked = truth.assign(track=np.concatenate(numbers))
    print(f"Published boxes, all frames: IDF1 {idf1(truth, linked)[0]:.3f}, {linked.track.nunique()} tracks")
    truth = truth[truth.frame > truth.frame.max() - 500]
    last, out = labelled(data, truth, work / "last"), work / "results"
    specks.predict(sperm_model(data, work), last, out, frame_rate=RATE, outlines=False, overwrite=True)
    found = pandas.read_csv(out / "objects.csv")
    found["frame"] = found.image.str[:4].astype(int)
    for least in (0.5, 0.3):
        print(
            "Model, last 500, IoU {}: IDF1 {:.3f}; with perfect links {:.3f}".format(least, *idf1(truth, found, least))
        )
    for pixel_size in (0.3, 0.5, 0.8):
        (label, own), (other, published) = assessed(out, pixel_size), assessed(last, pixel_size)
        ratio = own.by_class[label][0].value / published.by_class[other][0].value
        print(f"At {pixel_size} um a pixel: concentration {ratio - 1:+.1%}")
        for name, grades, at in ("model", own.motility, label), ("published", published_grades(truth, own.specimen), 0):
            speeds = next(values for one, _, values in grades.velocities() if one == at)[:3]
            print(f"  {name:10} grades", np.round([row.value for row in grades.rows(at, "")], 1), np.round(speeds, 1))


def write_clip(path, frames, rate):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, (640, 480))
    for pixels in frames:
        writer.write(pixels)
    writer.release()
    return path


def speed(data, work, lengths=(735, 1470, 4410)):
    model, files = sperm_model(data, work), sorted((data / "frames").iterdir())
    for length, options in [*((length, ["--no-outlines"]) for length in lengths), (lengths[0], [])]:
        if not (clip := work / f"{length}.mp4").exists():
            write_clip(clip, (cv2.imread(str(files[at % len(files)])) for at in range(length)), RATE)
        command = [sys.executable, "-c", MEASURED, "predict", model, clip, "--out", work / "timed", "--overwrite"]
        began = time.monotonic()
        output = subprocess.run([*command, *options], capture_output=True, text=True, check=True).stdout
        wall, (cpu, peak) = time.monotonic() - began, map(float, output.split()[-2:])
        print(f"{length} frames {options}: {length / wall:.0f} a second, {1000 * cpu / length:.1f} ms of CPU a frame")
        print(f"  peak memory {peak / 1024:.0f} MB", flush=True)


def swimming(speeds, frames, drift, seed):
    """Yield each frame's pixels and heads. Speeds are in pixels a frame, and every swimmer goes straight."""
    random = np.random.default_rng(seed)
    middles = random.uniform(30, 610, len(speeds)) + 1j * random.uniform(30, 450, len(speeds))
    ways = np.exp(2j * np.pi * random.random(len(speeds)))
    for frame in range(frames):
        heads, pixels = middles + (speeds * ways + drift) * (frame - frames / 2), np.full((480, 640), 100, np.uint8)
        for head, way in zip(heads * 16, ways, strict=True):
            ends = [(round(point.real), round(point.imag)) for point in (head, head - 16 * 50 * way)]
            cv2.line(pixels, *ends, 75, 1, cv2.LINE_AA, 4)
            cv2.ellipse(pixels, ends[0], (16 * 6, 16 * 4), np.angle(way, True), 0, 360, 230, -1, cv2.LINE_AA, 4)
        noisy = cv2.GaussianBlur(pixels, (0, 0), 1) + random.normal(0, 3, pixels.shape)
        yield cv2.cvtColor(noisy.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR), heads + 0.5 + 0.5j


def swimmers(work, rate=50, pixel_size=0.5):
    if not (model := work / "swimmer-model").exists():
        (folder := work / "swimmers").mkdir(parents=True, exist_ok=True)
        rows = []
        for seed in range(100, 130):
            pixels, heads = next(swimming(np.zeros(40), 1, 0, seed))
            cv2.imwrite(str(folder / f"{seed}.png"), pixels)
            rows += [(f"{seed}.png", "sperm", at.real - 8, at.imag - 8, at.real + 8, at.imag + 8) for at in heads]
        pandas.DataFrame(rows, columns=["image", "class", *BOX]).to_csv(folder / "labels.csv", index=False)
        specks.train(folder, out=model, steps=STEPS // 2)
    for micrometres, drift in (12, 0), (40, 0), (100, 0), (12, 0.4 + 0.3j), (40, 0.4 + 0.3j):
        speeds = np.repeat([micrometres / pixel_size / rate, 0], [24, 16])
        clip = write_clip(work / "swim.mp4", (one for one, _ in swimming(speeds, 2 * rate, drift, 0)), rate)
        results = specks.predict(model, clip, work / "swum", pixel_size=pixel_size, outlines=False, overwrite=True)
        own = assessed_clip(results.folder)
        errors = np.array(next(own.velocities())[2][:3]) / micrometres - 1
        grades = np.round([row.value for row in own.rows(0, "")], 1)
        print(f"{micrometres} um/s, drift {abs(drift)} px: VCL, VSL, VAP off by", (100 * errors).round(1), "%", grades)


def assessed_clip(folder):
    source = read_counts(folder, LabelOptions(), None, None)
    return assess_source(source, AssayOptions("motility", Quantities()))[0][0].motility


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["tracks", "speed", "swimmers"])
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    globals()[arguments.what](*arguments.folders)
