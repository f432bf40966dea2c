"""How the CPU time of `predict` grows with ten times its input, in the API and as a command.

python benchmarks/growth.py WORK_FOLDER [KIND ...]
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import tifffile
from ledger import run_specks

import specks
from specks.simulate import field

MODEL = "simulated-oocysts"
PICTURE = field(1, (480, 384), 8)[0]


def fields(path, count, a_folder=np.inf):
    for number in range(count):
        (folder := path / f"{number // a_folder:.0f}").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{number}.jpg"), PICTURE[..., ::-1])


def crowd(path, count):
    """One image of a fixed size, with copies of an object on a grid."""
    pixels, found = field(1, (480, 384), 1)
    x0, y0, x1, y1 = (found.boxes[0] + [-3, -3, 3, 3]).astype(int)
    canvas = np.full((3840, 3840, 3), np.median(pixels, (0, 1)), np.uint8)
    for y, x in (divmod(at, 64) for at in np.random.default_rng(0).permutation(64 * 64)[:count]):
        canvas[60 * y :, 60 * x :][: y1 - y0, : x1 - x0] = pixels[y0:y1, x0:x1]
    cv2.imwrite(str(path), canvas[..., ::-1])


def slide(path, rows):
    tifffile.imwrite(path, np.tile(PICTURE, (rows, 12, 1)), tile=(256, 256), compression="jpeg")


def clip(path, count):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, PICTURE.shape[1::-1])
    for number in range(count):
        writer.write(np.roll(PICTURE[..., ::-1], number, 1))
    writer.release()


KINDS = {
    "fields": (fields, 100, ""),
    "folders": (lambda path, count: fields(path, 3 * count, 3), 10, ""),
    "objects": (crowd, 400, ".jpg"),
    "slide": (slide, 6, ".tif"),
    "frames": (clip, 100, ".avi"),
}


def timed(path, out):
    began = time.process_time()
    results = specks.predict(MODEL, path, out, overwrite=True, workers=1)
    seconds = time.process_time() - began
    return (
        sum(results.counts.values()),
        seconds,
        run_specks("predict", MODEL, path, "--out", out, "--overwrite")["cpu_seconds"],
    )


if __name__ == "__main__":
    (work := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    fields(work / "one", 1)
    timed(work / "one", work / "results")  # so that no import is timed
    for kind in sys.argv[2:] or KINDS:
        (write, amount, suffix), rows = KINDS[kind], []
        for count in (amount, 10 * amount):
            write(path := work / f"{kind}-{count}{suffix}", count)
            rows.append(timed(path, work / "results"))
        objects, api, command = np.divide(*rows[::-1])
        print(f"{kind}: {objects:.1f} times the objects, {api:.1f} in the API, {command:.1f} as a command")
        print(f"  objects and seconds: {np.round(rows, 2).tolist()}")
