"""The time of `specks report` beside the `predict` before it, and how it grows with its input.

    python benchmarks/report_speed.py WORK [FIELDS]

WORK keeps the simulated fields between runs.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from specks import simulate
from specks.assays.analysis import with_layouts
from specks.assays.grouping import group
from specks.assays.methods import assess
from specks.assays.sheet import read_sample_sheet
from specks.assays.specimens import Specimen
from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.results.fields import Field

QUANTITIES = ("--faeces-g", "4", "--suspension-ml", "60", "--depth-mm", "1.5", "--pixel-size", "0.7")
SPECIMEN = 30


def timed(*arguments: object) -> None:
    began = time.perf_counter()
    command = subprocess.Popen(
        [sys.executable, "-m", "specks", *map(str, arguments), "--overwrite"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(command.pid, 0)
    assert status == 0
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{arguments[0]}: {time.perf_counter() - began:.1f} s, {cpu:.1f} CPU s, {usage.ru_maxrss >> 10} MB")


def commands(work: Path, count: int) -> None:
    for seed in range(count):
        if not (path := work / f"fields/{seed // SPECIMEN}/{seed}.jpg").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), simulate.field(seed)[0][..., ::-1])
    timed("predict", "simulated-oocysts", work / "fields", "--out", work / "results")
    timed("report", work / "results", "--assay", "faecal", *QUANTITIES, "--out", work / "report")


def patterns(work: Path, count: int) -> float:
    (sheet := work / "sheet.csv").write_text("specimen,images\n" + "".join(f"{n},*ewe{n}_*\n" for n in range(count)))
    fields = [Field.failed(f"may/ewe{number}_{field}.jpg", "") for number in range(count) for field in range(10)]
    began = time.process_time()
    specimens, _ = group(fields, "farm", None, read_sample_sheet(sheet, []))
    assert len(specimens) == count
    return time.process_time() - began


def raster(count: int, step: int) -> float:
    """Time fields of 320 x 240 px that are `step` px apart, in rows of 40, with a cell in every 60 px square."""
    random = np.random.default_rng(0)
    corners = np.array([(step * (at % 40), step * 3 // 4 * (at // 40)) for at in range(count)])
    width, height = corners.max(0) + np.array([320, 240])
    slide = 128 + 100 * cv2.GaussianBlur(random.standard_normal((height, width), np.float32), (0, 0), 2)
    cells = geometry.squares(np.mgrid[20:width:60, 20:height:60].reshape(2, -1).T, 20)
    fields = []
    for x, y in corners:
        pixels = (slide[y : y + 240, x : x + 320] + random.normal(0, 2, (240, 320))).astype(np.uint8)
        boxes = geometry.clip(cells - [x, y, x, y], 320, 240)
        sample = Sample(
            f"{len(fields)}", Path(f"{len(fields)}"), 320, 240, Objects.of(boxes[geometry.areas(boxes) > 0])
        )
        fields.append(Field(sample, thumbnail_jpeg=cv2.imencode(".jpg", pixels)[1].tobytes()))
    began = time.process_time()
    result = assess("count", with_layouts([Specimen("", tuple(fields))], ImageReader())[0], ["cell"])
    seconds = time.process_time() - began
    assert result.rows[0].count == len(cells)
    return seconds


if __name__ == "__main__":
    work = Path(sys.argv[1])
    commands(work, int(sys.argv[2]) if sys.argv[2:] else 3000)
    for title, size, measure in (
        ("patterns in a sheet", 150, lambda count: patterns(work, count)),
        ("repeats of one field", 80, lambda count: raster(count, 0)),
        ("fields of a raster", 80, lambda count: raster(count, 272)),
    ):
        few, many = measure(size), measure(10 * size)
        print(f"{size} and {10 * size} {title}: {few:.2f} and {many:.2f} CPU s, {many / few:.1f} times")
