"""The six sets that the generalist never learns from."""

from dataclasses import replace

from specks.core import geometry
from specks.core.objects import Objects
from specks.evaluation.dots import with_dots
from specks.evaluation.sperm_labels import labels_of
from specks.labels import LabelOptions, load

HELD_OUT = {"urine": 30, "malaria": 8, "yeast": 4, "sperm-seg": 20, "eggs": 60, "marrow-points": 8}
"""Each set, with about how many of its training images serve for tuning."""
IGNORED = {"urine": ("other",), "malaria": ("difficult",)}


def labelled(data, name):
    """Return a set's training images, its test images and its classes. Only urine has several classes."""
    dataset = load(data / name, LabelOptions(ignore=IGNORED.get(name, ())))
    samples, classes = with_dots(dataset, []).labelled(), dataset.classes
    if name == "sperm-seg":
        heads = (labels_of(sample, classes) for sample in samples)
        outlined = (Objects.of([one.box for one in own], outlines=[[one.outline] for one in own]) for own in heads)
        samples = [replace(sample, objects=own) for sample, own in zip(samples, outlined, strict=True)]
    if name == "eggs":  # one mask has stray pixels
        samples = [replace(s, objects=s.objects[geometry.sizes(s.objects.boxes) > 3]) for s in samples]
    if name != "urine":
        samples, classes = [replace(s, objects=s.objects.with_columns(classes=None)) for s in samples], ("object",)
    test = "test" if any(sample.split == "test" for sample in samples) else "val"
    return *([sample for sample in samples if sample.split == split] for split in ("train", test)), classes
