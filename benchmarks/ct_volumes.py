"""Build `ct-volumes` for accuracy.py: each slice of ct-nodules between its two neighbours, as a volume of three.

    python benchmarks/ct_volumes.py DATA_FOLDER ARRAYS LARGER_SETS

ARRAYS holds the folders npy0 and npy1 of the copy of LUNA16 that ct-nodules/SOURCE.md credits. The labels and the split
are those of ct-nodules. Only the middle slice of each volume is labelled.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import SimpleITK
from PIL import Image


def main(data, arrays, larger):
    slices, out = data / "ct-nodules" / "slices", larger / "ct-volumes"
    (out / "images").mkdir(parents=True)
    volumes = np.array([np.load(file).round().astype(np.uint8) for file in sorted(arrays.glob("npy[01]/images_*"))])
    for row in csv.DictReader((slices / "slices.csv").read_text().splitlines()):
        middle = np.asarray(Image.open(slices / "images" / row["image"]).convert("L"), float)
        differences = np.abs(volumes[:, 1, ::8, ::8] - middle[::8, ::8]).mean((1, 2))
        assert differences.min() < 5, f"No array holds {row['image']}."
        volume = SimpleITK.GetImageFromArray(volumes[differences.argmin()])
        volume.SetSpacing([*[float(row["pixel_spacing_mm"])] * 2, float(row["slice_thickness_mm"])])
        SimpleITK.WriteImage(volume, out / "images" / row["image"].replace(".jpg", ".nii"))
    for name in ("boxes.csv", "ignore.csv", "splits.csv"):
        header, *rows = (slices / name).read_text().replace(".jpg", ".nii").splitlines()
        (out / name).write_text("\n".join([f"{header},frame", *(f"{row},1" for row in rows)]) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
