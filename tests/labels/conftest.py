import json

import numpy as np
import pytest
from PIL import Image


class Lab:
    """Builds a data set on disk."""

    def __init__(self, root):
        self.root = root

    def _path(self, name):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def images(self, *names, size=(100, 80), orientation=1):
        for name in names:
            pixels = np.random.default_rng(len(name)).integers(60, 200, (size[1], size[0], 3), np.uint8)
            exif = Image.Exif()
            exif[0x0112] = orientation
            Image.fromarray(pixels).save(self._path(name), **({"exif": exif} if orientation != 1 else {}))

    def picture(self, name, image, **options):
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(self._path(name), **options)

    def mask(self, name, *regions, size=(100, 80), dtype=np.uint8):
        """Each region is a box, with a value after it or else 255."""
        pixels = np.zeros(size[::-1], dtype)
        for x0, y0, x1, y1, *value in regions:
            pixels[y0:y1, x0:x1] = value[0] if value else 255
        self.picture(name, pixels)

    def text(self, name, content):
        self._path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def json(self, name, content):
        self.text(name, json.dumps(content))

    def voc(self, name, *objects, size=(100, 80), filename="x.jpg"):
        body = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax>"
            "</bndbox></object>"
            for label, a, b, c, d in objects
        )
        header = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        self.text(name, f"<annotation>{header}{body}</annotation>")

    def load(self, *data, **options):
        from specks.labels import LabelOptions, load

        self.dataset = load([self.root / item for item in data or [""]], LabelOptions(**options))
        self.samples = {sample.name: sample for sample in self.dataset.samples}
        return self.dataset

    def found(self, *data, **options):
        """Each image's objects as sorted (class, x_min, y_min, x_max, y_max), or None where it is unlabelled."""
        dataset = self.load(*data, **options)
        return {sample.name: self.objects(sample) if sample.labelled else None for sample in dataset.samples}

    def objects(self, sample):
        pairs = zip(sample.objects.classes, sample.objects.boxes.round(2).tolist(), strict=True)
        return sorted((self.dataset.classes[index], *box) for index, box in pairs)

    def notes(self, kind):
        return [f"{note.file}: {note.message}" for note in self.dataset.notes if note.kind == kind]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "data")


@pytest.fixture(scope="session")
def new_lab(tmp_path_factory):
    """For property tests, which need a fresh folder for each example."""
    return lambda: Lab(tmp_path_factory.mktemp("lab") / "data")
