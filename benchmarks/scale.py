"""Count a simulated slide of 50,000 x 50,000 px, and ten times as many fields, with the demo's model.

    python benchmarks/scale.py WORK_FOLDER

Goes on where it stopped, and rewrites the table of docs/benchmarks.md.
"""

import argparse
import os
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile
from ledger import Ledger, publish, run_specks

from specks.core import geometry
from specks.results.folder import open_results
from specks.simulate import PIXEL_SIZE, field, write_fields

SIDE, TILE, PATTERNS, FIELDS = 50_000, 512, 24, 200
SMEAR = range(24, 72)
"""The rows and columns of tiles that hold the specimen: a quarter of the slide. The rest is glass."""
MODEL = "simulated-oocysts"


def write_slide(file):
    """A pyramid of JPEG tiles. Gives the oocysts' centres. The model's tiles do not line up with these."""
    patterns = [field(100 + seed, (TILE, TILE)) for seed in range(PATTERNS)]
    glass = np.median([pixels for pixels, _ in patterns], (0, 1, 2))
    # Each field fades into the glass at its rim, so that their joins are not edges.
    ramp = (np.minimum(np.arange(TILE), np.arange(TILE)[::-1]) / 8).clip(0, 1)
    fade = np.outer(ramp, ramp)[..., None]
    pictures = [(pixels * (glass / np.median(pixels, (0, 1))) - glass) * fade + glass for pixels, _ in patterns]
    pictures = [p.clip(0, 255).astype(np.uint8) for p in (*pictures, np.broadcast_to(glass, (TILE, TILE, 3)))]
    count = -(-SIDE // TILE)
    layout = np.full((count + 16, count + 16), PATTERNS)
    layout[np.ix_(SMEAR, SMEAR)] = np.random.default_rng(0).integers(PATTERNS, size=(len(SMEAR), len(SMEAR)))

    def tiles(shrink):
        small = np.stack([cv2.resize(p, (TILE // shrink,) * 2, interpolation=cv2.INTER_AREA) for p in pictures])
        encoded = {}
        for row in range(0, count, shrink):
            for column in range(0, count, shrink):
                block = layout[row : row + shrink, column : column + shrink]
                if (key := block.tobytes()) not in encoded:
                    pixels = np.ascontiguousarray(small[block].swapaxes(1, 2).reshape(TILE, TILE, 3))
                    encoded[key] = simplejpeg.encode_jpeg(pixels, 90, colorsubsampling="420")
                yield encoded[key]

    with tifffile.TiffWriter(file, bigtiff=True) as slide:
        for shrink in (1, 4, 16):
            slide.write(
                tiles(shrink),
                shape=(SIDE // shrink, SIDE // shrink, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(shrink > 1),
                resolution=(1e4 / PIXEL_SIZE / shrink,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
    placed = [(patterns[layout[y, x]][1].boxes, np.array([x, y]) * TILE) for y in SMEAR for x in SMEAR]
    return np.concatenate([geometry.centres(boxes) + corner for boxes, corner in placed])


def slide(work):
    from scipy.spatial import KDTree

    true = write_slide(work / "slide.tif")
    cost = run_specks("predict", MODEL, work / "slide.tif", "--out", work / "slide", "--overwrite")
    results = open_results(work / "slide")
    corners = ("x_min", "y_min", "x_max", "y_max")
    found = geometry.centres(np.array([[float(row[key]) for key in corners] for row in results.objects()]))
    near = KDTree(found).query_ball_point(true, 8, return_length=True)
    return cost | {
        "input": f"One slide, {SIDE:,} px square",
        "count": f"{len(found):,} of {len(true):,}: {(near == 0).sum()} missed, {(near > 1).sum()} counted twice",
        "page_mb": results.page.stat().st_size / 1e6,
    }


def fields(work, count):
    source, folder = work / "simulated", work / f"fields-{count}"
    if not source.exists():
        write_fields(source, 20, seed=2)
    images = sorted((source / "images").iterdir())
    folder.mkdir(exist_ok=True)
    for number in range(len(list(folder.iterdir())), count):
        os.link(image := images[number % len(images)], folder / f"{number}{image.suffix}")
    cost = run_specks("predict", MODEL, folder, "--out", work / "results", "--overwrite")
    results = open_results(work / "results")
    return cost | {
        "input": f"{count:,} fields",
        "count": f"{sum(results.counts.values()):,}",
        "page_mb": results.page.stat().st_size / 1e6,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    work, ledger = parser.parse_args().work, Ledger("scale")
    work.mkdir(parents=True, exist_ok=True)
    runs = {
        "few": lambda: fields(work, FIELDS),
        "many": lambda: fields(work, 10 * FIELDS),
        "slide": lambda: slide(work),
    }
    for key, measure in runs.items():
        if key not in ledger:
            ledger.record(key, measure())
    rows = [
        [r["input"], f"{r['seconds']:.1f}", f"{r['peak_mb']:.0f}", f"{r['page_mb']:.1f}", r["count"]]
        for r in ledger.values()
    ]
    publish("benchmarks.md", "scale", ["Input", "Seconds", "Peak MB", "Page, MB", "Objects found"], rows)


if __name__ == "__main__":
    main()
