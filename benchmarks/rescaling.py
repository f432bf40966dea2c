"""What `predict` makes of the scale of resized images, and of images that are at the model's own.

    python benchmarks/rescaling.py MODEL IMAGES [--folders 10] [--images 3] [--factors 0.4 0.6 1.7 3]

Each folder of IMAGES is first counted as it is. Then some images are dealt into small folders, and resized.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

import specks
from specks.images import find_images
from specks.inference.scale import SAME_SCALE


def outcomes(model, images, out, factor):
    """Count the folders by their worst image: rescaled wrongly, with no value, left at a wrong scale, or right."""
    found = defaultdict(set)
    for field in specks.predict(model, images, out, outlines=False).fields():
        setup = field.setup
        is_right = 1 / SAME_SCALE < setup.scale * factor < SAME_SCALE
        outcome = "right" if is_right else "left" if setup.scale == 1 else "wrongly rescaled"
        found[Path(field.name).parent].add("no value" if setup.doubts else outcome)
    order = ["wrongly rescaled", "no value", "left", "right"]
    return dict(Counter(min(own, key=order.index) for own in found.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--folders", type=int, default=10)
    parser.add_argument("--images", type=int, default=3)
    parser.add_argument("--factors", type=float, nargs="*", default=(0.4, 0.6, 1.7, 3))
    arguments = parser.parse_args()
    files, wanted = find_images([arguments.data]), arguments.folders * arguments.images
    starts = range(0, len(files), max(len(files) // arguments.folders, arguments.images))
    chosen = [file for start in starts for file in files[start : start + arguments.images]][:wanted]
    with TemporaryDirectory() as scratch:
        print("As they are:", outcomes(arguments.model, arguments.data, Path(scratch, "own"), 1))
        for factor in arguments.factors:
            for at, file in enumerate(chosen):
                (folder := Path(scratch, f"x{factor}", str(at // arguments.images))).mkdir(parents=True, exist_ok=True)
                method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
                pixels = cv2.resize(cv2.imread(file.path), None, fx=factor, fy=factor, interpolation=method)
                cv2.imwrite(folder / f"{at}.jpg", pixels)
            print(f"x{factor}:", outcomes(arguments.model, folder.parent, Path(scratch, f"out{factor}"), factor))


if __name__ == "__main__":
    main()
