"""Cross-validate the candidates for the crop classifier's frozen network, on the train splits.

python benchmarks/crop_encoder.py DATA_FOLDER
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from recipes.crop_encoder import NETWORK, write_encoder
from specks.images import ImageReader
from specks.inference.crop_encoder import CropEncoder
from specks.labels import LabelOptions, load
from specks.training.crop_probe import as_objects, augmented_features, draw_rows, fit_naming

CANDIDATES = (NETWORK, "convnext_atto.d2_in1k")
SETS = {"egg-species": (), "malaria": ("difficult",), "urine": ("other",)}
FOLDS, ROWS = 4, 2400


def mean_recall(encoder: CropEncoder, data: Path, ignore: tuple[str, ...]) -> tuple[float, float]:
    """Return the mean recall of the classes over folds of images, and the milliseconds that a crop took."""
    dataset = load(data, LabelOptions(ignore=ignore, exif="stored"))
    samples = [as_objects(sample, dataset.classes) for sample in dataset.labelled("train")]
    began = time.process_time()
    rows = draw_rows(samples, len(dataset.classes), ImageReader(), partial(augmented_features, encoder), ROWS)
    each = 1000 * (time.process_time() - began) / len(rows.classes)
    right = np.zeros(len(rows.classes), bool)
    for held in (rows.images % FOLDS == fold for fold in range(FOLDS)):
        probe = fit_naming(rows.features[~held], rows.classes[~held], len(dataset.classes))
        right[held] = probe(rows.features[held]).argmax(1) == rows.classes[held]
    return np.mean([right[rows.classes == label].mean() for label in np.unique(rows.classes)]), each


def compare(data: Path) -> None:
    with TemporaryDirectory() as folder:
        for name in CANDIDATES:
            write_encoder(name, file := Path(folder) / "candidate.onnx")
            print(f"{name}: {file.stat().st_size / 1e6:.1f} MB")
            for title, ignore in SETS.items():
                recall, each = mean_recall(CropEncoder(file), data / title, ignore)
                print(f"  {title}: mean recall {recall:.3f}, {each:.1f} ms a crop with reading")


if __name__ == "__main__":
    compare(Path(sys.argv[1]))
