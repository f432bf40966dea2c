"""How far counts move when a field shifts by a few pixels, and why.

    python benchmarks/shifts.py MODEL IMAGES [--fields 100] [--runtime onnx] [--shift 3]

Each field is cut twice, with the second cut shifted right and down. A change is put down to the frame if the object is
near it, and otherwise to the object's score crossing its threshold, or to its class.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import specks
from specks.core import geometry
from specks.images import ImageReader, find_images


def changes(first, second, shift):
    """Count the objects of the first cut that the second lacks, or names otherwise, by cause."""
    overlaps = geometry.ious(first.boxes, second.boxes + shift)
    found = overlaps.max(1, initial=0) >= geometry.SAME_OBJECT
    near = geometry.cut_sides(first.boxes + abs(shift) * np.array([-1, -1, 1, 1]), first.field.size).any(1)
    renamed = [first.classes[at] != second.classes[overlaps[at].argmax()] for at in np.flatnonzero(found)]
    return {"frame": (~found & near).sum(), "score": (~found & ~near).sum(), "class": sum(renamed) / 2}


def measure(model, paths, shift, runtime=None):
    figures, totals = Counter(), np.zeros(2, int)
    for path in paths:
        with ImageReader().view(path) as view:
            pixels = view.read()
        a, b = (model.predict(one, scale=1, outlines=False, runtime=runtime) for one in cuts(pixels, shift))
        for own in (changes(a, b, shift), changes(b, a, -shift)):
            figures.update({f"objects changed by {cause}": float(count) for cause, count in own.items()})
        figures.update({"fields whose total moved": len(a) != len(b), "with any class": a.counts != b.counts})
        totals += len(a), len(b)
    return f"{len(paths)} fields, {totals[0]} and {totals[1]} objects: {dict(figures)}"


def cuts(pixels, shift):
    return pixels[:-shift, :-shift], pixels[shift:, shift:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("images", type=Path)
    parser.add_argument("--fields", type=int, default=100)
    parser.add_argument("--runtime")
    parser.add_argument("--shift", type=int, default=3)
    given = parser.parse_args()
    files = [file.path for file in find_images([given.images])]
    chosen = files[:: max(1, len(files) // given.fields)][: given.fields]
    print(measure(specks.open_model(given.model), chosen, given.shift, given.runtime))
