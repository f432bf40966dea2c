"""Recall, false pairs and cost of the search for duplicates.

    python benchmarks/duplicates.py ../shared/data [PART ...]

The parts are `known` (sets whose duplicates are listed), `alike` (sets whose images resemble one another), `copies`
(made from real images) and `scale` (ten times the images). Only image files are read: no label file and no table.
"""

import csv
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from specks.core.dataset import Dataset, Sample
from specks.images import open_image
from specks.labels.audit import find_duplicates

IMAGES = {
    "busi": "*/*.jpg",
    "hushem": "*/*.BMP",
    "urine": "images/*/*.jpg",
    "bccd": "JPEGImages/*.jpg",
    "eggs": "images/*.jpg",
    "ct-nodules": "slices/images/*.jpg",
    "mias": "*.jpg",
    "idrid": "A*/**/*.jpg",
    "sperm-seg": "*/JPEGImages/*.jpg",
    "smids": "*/*.jpg",
}
RANDOM = np.random.default_rng(1)


def images(root: Path, name: str) -> list[Path]:
    return sorted((root / name).glob(IMAGES[name]))


def search(title: str, paths: list[Path]) -> set[frozenset[Path]]:
    samples = []
    for path in paths:
        with open_image(path) as source:
            samples.append(Sample(str(path), path, source.width, source.height))
    wall, cpu = time.perf_counter(), time.process_time()
    pairs = find_duplicates(Dataset(tuple(samples), ()))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{title}: {len(paths)} images, {len(pairs)} pairs, {wall:.1f} s, {cpu:.1f} CPU s", flush=True)
    return {frozenset((paths[pair.a], paths[pair.b])) for pair in pairs}


def busi_pairs(root: Path) -> dict[frozenset[Path], str]:
    with (root / "busi/duplicates.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {frozenset(root / "busi" / row[side] for side in ("image_a", "image_b")): row["kind"] for row in rows}


def score_busi(root: Path, found: set[frozenset[Path]]) -> None:
    listed = busi_pairs(root)
    hits = Counter(listed.get(pair) for pair in found)
    print(
        *(f"  {kind} {hits[kind]} of {n}" for kind, n in Counter(listed.values()).items()), f"  unlisted {hits[None]}"
    )


def known(root: Path) -> None:
    score_busi(root, search("busi", images(root, "busi")))
    for pair in sorted(map(sorted, search("hushem", images(root, "hushem")))):
        print(" ", *(path.relative_to(root) for path in pair))


def alike(root: Path) -> None:
    for name in list(IMAGES)[2:]:
        search(name, images(root, name))


def crop(pixels: np.ndarray, share: float) -> np.ndarray:
    """A random part with `share` of the area."""
    height, width = (round(side * share**0.5) for side in pixels.shape[:2])
    top, left = RANDOM.integers(pixels.shape[0] - height + 1), RANDOM.integers(pixels.shape[1] - width + 1)
    return pixels[top : top + height, left : left + width]


EDITS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "JPEG quality 40": lambda pixels: cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1),
    "80% of the area": lambda pixels: crop(pixels, 0.8),
    "50% of the area": lambda pixels: crop(pixels, 0.5),
    "25% of the area": lambda pixels: crop(pixels, 0.25),
    "half size": lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "squeezed square": lambda pixels: cv2.resize(pixels, (416, 416), interpolation=cv2.INTER_AREA),
    "cropped, mirrored": lambda pixels: crop(pixels, 0.8)[::-1],
    "cropped, turned": lambda pixels: np.rot90(crop(pixels, 0.8)),
    "cropped, darker": lambda pixels: (crop(pixels, 0.8) * 0.7).astype(np.uint8),
}


def copies(root: Path) -> None:
    made, hits = Counter[str](), Counter[str]()
    for name in IMAGES:
        paths, edits = images(root, name), {}
        with TemporaryDirectory() as folder:
            for index, edit in zip(RANDOM.permutation(len(paths)), list(EDITS) * 5, strict=False):
                copy = Path(folder, f"{index}.jpg")
                cv2.imwrite(str(copy), EDITS[edit](cv2.imread(str(paths[index]))), [cv2.IMWRITE_JPEG_QUALITY, 75])
                edits[paths[index], copy] = edit
            found = search(f"{name} with copies", paths + [copy for _, copy in edits])
        made.update(edits.values())
        hits.update(edit for pair, edit in edits.items() if frozenset(pair) in found)
        print("  missed:", [edit for pair, edit in edits.items() if frozenset(pair) not in found])
    for edit in EDITS:
        print(f"{edit}: {hits[edit]} of {made[edit]}")


def scale(root: Path) -> None:
    """Each image gets nine distorted relatives, which share its patches but are no copies: a hard case for an index."""
    paths = images(root, "busi")
    score_busi(root, search("busi", paths))
    with TemporaryDirectory() as folder:
        relatives = [Path(folder, f"{number}.jpg") for number in range(9 * len(paths))]
        for index, path in enumerate(paths):
            grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            grid = np.dstack(np.indices(grey.shape, np.float32)[::-1])
            for relative in relatives[index :: len(paths)]:
                knots = RANDOM.normal(0, grey.shape[1] / 25, (7, 7, 2)).astype(np.float32)
                places = grid + cv2.resize(knots, grey.shape[::-1], interpolation=cv2.INTER_CUBIC)
                warped = cv2.remap(grey, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
                cv2.imwrite(str(relative), warped, [cv2.IMWRITE_JPEG_QUALITY, 75])
        score_busi(root, search("busi, ten times over", paths + relatives))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (known, alike, copies, scale)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](Path(sys.argv[1]))
