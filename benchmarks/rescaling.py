"""How often `predict` finds the right scale for resized images, and how often it changes a right one.

    python benchmarks/rescaling.py MODEL IMAGES [--folders 20] [--images 3]

IMAGES are at the model's own scale. They are dealt into small folders, and each is resized by several factors.
Last, the first 40 are counted before and after a shift of 3 px.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from specks.images import ImageReader, View, find_images, open_image
from specks.inference.loaded import open_model
from specks.inference.pipeline import Pipeline
from specks.inference.scale_check import FAR_OFF, better_zoom

FACTORS = (1, 0.4, 0.6, 1.7, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--folders", type=int, default=20)
    parser.add_argument("--images", type=int, default=3)
    parser.add_argument("--factors", type=float, nargs="+", default=FACTORS)
    arguments = parser.parse_args()
    pipeline, files = Pipeline(open_model(arguments.model)), find_images([arguments.data])

    def resized(file, factor):
        with ImageReader().view(file.path) as view:
            pixels = view.read()
        method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        pixels = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=method)
        return View(open_image(pixels), pipeline.card.intensity)

    starts = range(0, len(files), arguments.images)[: arguments.folders]
    for factor in arguments.factors:
        folders = ([resized(file, factor) for file in files[at : at + arguments.images]] for at in starts)
        zooms = [better_zoom(pipeline, views, 1.0) for views in folders]
        wrong = [zoom for zoom in zooms if zoom and not 1 / FAR_OFF < zoom * factor < FAR_OFF]
        kept = zooms.count(None)
        print(
            f"x{factor}: {len(zooms) - kept - len(wrong)} corrected, {kept} left, {len(wrong)} changed wrongly {wrong}"
        )
    pictures = [resized(file, 1).read() for file in files[:40]]
    first, second = (
        np.array([len(pipeline.model.predict(one[part, part], scale=1, outlines=False)) for one in pictures])
        for part in (np.s_[:-3], np.s_[3:])
    )
    moves = np.abs(first - second)
    print(f"Shifted: {np.count_nonzero(moves)} counts move, by {moves.mean():.1f}; {first.sum()} become {second.sum()}")


if __name__ == "__main__":
    main()
