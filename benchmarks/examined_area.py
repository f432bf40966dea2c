"""Measure how much of each frame the searches for a field of view and for overlays leave out.

    python benchmarks/examined_area.py DATA/yeast DATA/urine DATA/bccd [--spoil] [--draw FOLDER]

Where a folder has COCO labels, it counts the labelled objects that are centred outside the field of view. `--spoil`
searches each disc again with glints added, and with its surround raised to grey 85. `--draw` saves the outlines.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from specks.images import ImageReader, find_field_of_view, find_images, find_overlays
from specks.images.field_of_view import FieldOfView


def views(paths):
    for path in paths:
        with ImageReader().view(path) as view:
            yield view


def area(polygon):
    return np.nan if polygon is None else cv2.contourArea(polygon.astype(np.float32))


def labelled_centres(folder):
    centres = defaultdict(list)
    for path in folder.rglob("*.json"):
        labels = json.loads(path.read_bytes())
        if "annotations" in labels:
            names = {image["id"]: path.parent / image["file_name"] for image in labels["images"]}
            for label in labels["annotations"]:
                x, y, width, height = map(float, label["bbox"])
                centres[names[label["image_id"]].resolve()].append((x + width / 2, y + height / 2))
    return centres


def spoilt(pixels):
    height, width = pixels.shape[:2]
    glinting = pixels.copy()
    for x, y in (0.04, 0.04), (0.96, 0.95), (0.9, 0.97):
        cv2.circle(glinting, (round(x * width), round(y * height)), width // 60, (255, 255, 255), -1)
    return {"glints": glinting, "grey 85": np.maximum(pixels, 85)}


def draw(view, rings, folder):
    pixels = view.read()
    cv2.polylines(pixels, [np.int32(ring) for ring in rings], True, (255, 0, 0), 1 + max(view.size) // 500)
    folder.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / f"{view.source.path.parent.name}-{view.source.path.stem}.jpg"), pixels[..., ::-1])


def measure(folder, spoil, drawings):
    paths = [file.path for file in find_images([folder]) if "_mask" not in file.name]
    centres = labelled_centres(folder)
    shares, outside, seconds, blank, changes, groups = [], [], [], 0, defaultdict(list), defaultdict(list)
    for view in views(paths):
        path, pixels = view.source.path, view.read()
        groups[path.parent, view.size].append(path)
        start = time.process_time()
        field = FieldOfView.of(view)
        seconds.append(time.process_time() - start)
        blank += field.is_blank
        if (polygon := field.polygon) is not None:
            shares.append(area(polygon) / np.prod(view.size))
            outside += [cv2.pointPolygonTest(np.float32(polygon), at, False) < 0 for at in centres[path.resolve()]]
            for name, changed in spoilt(pixels).items() if spoil else ():
                changes[name].append(area(find_field_of_view(changed)) / area(polygon) - 1)
            if drawings:
                draw(view, [polygon], drawings)
    print(f"{folder}: {len(shares)} of {len(paths)} cut, {blank} blank, median {np.median(seconds) * 1e3:.2f} ms")
    if shares:
        print(f"  {min(shares):.1%} to {max(shares):.1%} is kept; {sum(outside)} of {len(outside)} labels lie outside")
    for name, own in changes.items():
        print(
            f"  with {name}: {np.isfinite(own).sum()} found, and an area moves by {np.nanmax(np.abs(own)):.1%} at most"
        )
    masked = 0
    for members in groups.values():
        if len(boxes := find_overlays(views(members[:: -(-len(members) // 8)]))):
            masked += 1
            print(f"  overlays in {len(members)} fields like {members[0]}: {boxes.astype(int).tolist()}")
            for view in views(members[:1] if drawings else ()):
                draw(view, boxes[:, [(0, 1), (2, 1), (2, 3), (0, 3)]], drawings)
    print(f"  overlays in {masked} of {sum(len(members) > 1 for members in groups.values())} folders and sizes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--spoil", action="store_true")
    parser.add_argument("--draw", type=Path)
    options = parser.parse_args()
    for given in options.folders:
        measure(given, options.spoil, options.draw)
