"""How far a specimen report can be trusted.

    python benchmarks/specimens.py ../shared/data [PART ...]

The parts are `coverage` (of the intervals, on simulated slides), `reduction` (likewise, on simulated flocks),
`overlaps` (fields cut from real images) and `turned` (repeats at any angle). The part `folders` runs only
if it is named, and takes one labelled set as DATA.
"""

import sys
from collections import Counter
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import specks
from specks.assays.analysis import AssayOptions, assess_source, with_layouts
from specks.assays.methods import assess
from specks.assays.quantities import Quantities
from specks.assays.reduction import reduction_limits
from specks.assays.sources import read_counts
from specks.assays.specimens import Specimen
from specks.assays.tally import field_areas
from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.labels import LabelOptions
from specks.results.fields import Field

TRIALS = 1000
SHARES = (0, 0.03, 0.05, 0.1, 0.2, 0.4, 0.6)
FIELDS = {"urine": "images/test/*.jpg", "bccd": "JPEGImages/*.jpg", "sperm-seg": "Validation-2/JPEGImages/*.jpg"}
SIZES = {"urine": 35, "bccd": 100, "sperm-seg": 73}
PAIRS = 30


def coverage(_: Path) -> None:
    random = np.random.default_rng(1)

    def field(boxes: np.ndarray, classes: np.ndarray | None = None) -> Field:
        return Field(Sample("", Path(), 1000, 1000, Objects.of(boxes, classes), pixel_size=1))

    def scattered(density: float) -> Field:
        centres = random.uniform(-20, 1020, (random.poisson(density * 1.04**2), 2))
        return field(geometry.squares(centres, 40).clip(0, 1000))

    quantities = Quantities(faeces_g=4, suspension_ml=60, depth_mm=1.5, concentration=10)
    for assay, per_density in (("faecal", 10_000), ("urine", 1 / 15)):
        for mean in (0.5, 3, 27, 100, 400):
            slides = (Specimen("", (scattered(mean / 2), scattered(mean / 2)), quantities) for _ in range(TRIALS))
            rows = (assess(assay, slide, ["cell"]).rows[0] for slide in slides)
            covered = np.mean([row.low <= mean / 2 * per_density <= row.high for row in rows])
            print(f"{assay}, mean count {mean}: {covered:.1%}")
    boxes = np.tile([50, 50, 60, 60], (200, 1))
    for percent in (1, 4, 15, 50):
        smears = (Specimen("", (field(boxes, random.random(200) > percent / 100),)) for _ in range(TRIALS))
        rows = (assess("semen", smear, ["normal", "other"]).rows[0] for smear in smears)
        print(f"semen, {percent}% of 200: {np.mean([row.low <= percent <= row.high for row in rows]):.1%}")


def reduction(_: Path) -> None:
    """Burdens are gamma with a shape of 0.7, as in flocks. Each animal's response is the same, or gamma too."""
    random = np.random.default_rng(1)
    for (animals, mean), shape in product([(6, 40), (15, 8), (15, 40), (40, 100)], (1e9, 3, 0.7)):
        covered = []
        for true in (70, 80, 90, 95, 99, 100):
            burdens, responses = (random.gamma(k, m / k, (1000, animals)) for k, m in ((0.7, mean), (shape, 1)))
            flocks = random.poisson(np.stack([burdens, burdens * responses * (1 - true / 100)], -1))
            low, high = np.transpose([reduction_limits(counts, np.full(counts.shape, 50.0)) for counts in flocks])
            covered.append(f"{true}%: {np.mean((low <= true) & (true <= high)):.1%}")
        print(f"{animals} animals, {mean} eggs each, response of shape {shape:g}:", ", ".join(covered))


def overlaps(root: Path) -> None:
    """Two fields side by side from one image, each with noise and JPEG loss of its own."""
    random = np.random.default_rng(0)

    def field(path: Path) -> Field:
        with Image.open(path) as image:
            return Field(Sample(path.name, path, *image.size)).inspected(ImageReader())

    for name, pattern in FIELDS.items():
        paths = sorted((root / name).glob(pattern))[:PAIRS]
        found: Counter[tuple[str | None, float]] = Counter()
        with TemporaryDirectory() as folder:
            for path in paths:
                pixels = np.asarray(Image.open(path).convert("RGB"))
                width, height = pixels.shape[1] // 2, pixels.shape[0] * 2 // 3
                for share in SHARES:
                    pair = []
                    for at, (x, y) in enumerate([(0, 0), (round(width * (1 - share)), int(random.integers(12)))]):
                        cut = pixels[y : y + height, x : x + width] + random.normal(0, 2, (height, width, 1))
                        Image.fromarray(cut.clip(0, 255).astype(np.uint8)).save(
                            file := Path(folder, f"{at}.jpg"), quality=90
                        )
                        pair.append(field(file))
                    for stated in (None, "tiles"):
                        (specimen,) = with_layouts(
                            [Specimen("", tuple(pair), Quantities(layout=stated))], ImageReader()
                        )
                        shared = 2 - field_areas(specimen).sum() / (width * height)
                        right = abs(shared - share * (1 - y / height)) < 0.02 or not share
                        found[stated, share] += bool(specimen.layout.overlapping) and right
        for stated in (None, "tiles"):
            each = ", ".join(f"{found[stated, share]} at {share:.0%}" for share in SHARES)
            print(f"{name}, of {len(paths)} pairs, layout {stated or 'inferred'}: {each}")


def folders(root: Path) -> None:
    """The layout of each folder of one labelled set, under a fixed factor, where a second reading matters most."""
    options = AssayOptions("faecal", Quantities(factor=50, coverage=1))
    results, _ = assess_source(read_counts(root, LabelOptions(), None, None), options)
    for one in (result.specimen for result in results if result.specimen.layout.kinds):
        sets = [[one.fields[at].name for at in placed] for placed in one.layout.overlapping]
        print(f"{one.name}: {one.layout.text}, {len(one.layout.weights)} time points, {sets}")
    print(f"{sum('layout-unsettled' in result.flags for result in results)} of {len(results)} folders have no value")


def turned(root: Path) -> None:
    """The middle of each image, and the same turned by a random angle, with the generalist's objects."""
    random, model = np.random.default_rng(0), specks.open_model("generalist")
    for name, pattern in FIELDS.items():
        paths, found = sorted((root / name).glob(pattern))[:PAIRS], []
        for path in paths:
            with Image.open(path) as image, TemporaryDirectory() as folder:
                side, pair = round(0.7 * min(image.size)), []
                for angle in (0, random.uniform(5, 355)):
                    x, y = (np.subtract(image.size, side) / 2 + random.normal(0, side / 40, 2)).round()
                    cut = np.asarray(image.rotate(angle, Image.Resampling.BILINEAR).crop((x, y, x + side, y + side)))
                    cut = (cut + random.normal(0, 2, (side, side, 1))).clip(0, 255).astype(np.uint8)
                    Image.fromarray(cut).save(file := Path(folder, f"{angle}.jpg"), quality=90)
                    objects = Objects.of(model.predict(file, size=SIZES[name], outlines=False).boxes)
                    pair.append(Field(Sample(file.name, file, side, side, objects)).inspected(ImageReader()))
                reaches = (np.hypot(*(geometry.centres(one.objects.boxes) - side / 2).T) for one in pair)
                if all((reach < 0.3 * side).any() for reach in reaches):
                    found.append(bool(with_layouts([Specimen("", tuple(pair))], ImageReader())[0].layout.kinds))
        print(f"{name}: {sum(found)} of {len(found)} turned repeats with an object near the middle")


if __name__ == "__main__":
    parts = {"coverage": coverage, "reduction": reduction, "overlaps": overlaps, "turned": turned}
    for part in sys.argv[2:] or parts:
        (parts | {"folders": folders})[part](Path(sys.argv[1]))
