"""Measure how much of each field the lit-field and overlay searches leave out.

    python benchmarks/examined_area.py DATA/yeast DATA/urine DATA/bccd DATA/busi DATA/corpus/nuclei

Where a surround is found, its area is compared with the largest region above Otsu's threshold, with holes filled.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from specks.images import ImageReader, find_images, find_overlays, lit_field


def otsu_area(pixels):
    lit = cv2.threshold(cv2.medianBlur(pixels.max(2), 9), 0, 1, cv2.THRESH_OTSU)[1]
    return max(map(cv2.contourArea, cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]))


def views(paths):
    for path in paths:
        with ImageReader().view(path) as view:
            yield view


def measure(folder):
    paths = [file.path for file in find_images([folder]) if "_mask" not in file.name]
    errors, brightest, seconds, groups = [], [], [], defaultdict(list)
    for view in views(paths):
        pixels = view.read()
        groups[view.source.path.parent, view.size].append(view.source.path)
        start = time.process_time()
        polygon = lit_field(view)
        seconds.append(time.process_time() - start)
        if polygon is not None:
            area = cv2.contourArea(polygon.astype(np.float32))
            outside = cv2.fillConvexPoly(np.ones(pixels.shape[:2], np.uint8), polygon.astype(np.int32), 0) > 0
            errors.append(area / otsu_area(pixels) - 1)
            brightest.append(np.percentile(pixels[outside], 99) if outside.any() else 0)
    print(f"{folder}: a surround in {len(errors)} of {len(paths)} fields, median {np.median(seconds) * 1e3:.2f} ms")
    if errors:
        print(f"  area against Otsu's: {min(errors):+.1%} to {max(errors):+.1%}")
        print(f"  99% of what is left out is at most {max(brightest):.0f} of 255")
    for members in groups.values():
        if len(boxes := find_overlays(views(members[:: -(-len(members) // 8)]))):
            print(f"  overlays in {len(members)} fields like {members[0].name}: {boxes.astype(int).tolist()}")


if __name__ == "__main__":
    for given in sys.argv[1:]:
        measure(Path(given))
