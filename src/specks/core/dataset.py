"""A labelled set of images, whatever format it came in."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from specks.core.objects import Objects

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its labels. All coordinates are in the frame that a viewer shows."""

    name: str
    """The path relative to the data folder, with forward slashes. With `frame`, unique in its data set."""
    path: Path
    width: int
    height: int
    objects: Objects = field(default_factory=Objects.of)
    labelled: bool = True
    """False where nobody said what the image holds. A labelled image with no objects is a negative."""
    ignore: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """(M, 4) regions that are neither background in training nor errors in scoring."""
    points: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    """(K, 2) objects marked with no extent. Beside boxes they are treated like ignore regions."""
    point_classes: tuple[str, ...] = ()
    """The name given to each point. In a set of points alone, one that is not among the classes is to be ignored."""
    tag: str | None = None
    """The class of the whole image, from class folders."""
    frame: int = 0
    split: str | None = None
    group: str | None = None
    """The patient, specimen or set of near-duplicates. A split that specks makes never divides a group."""
    pixel_size: float | None = None
    """Micrometres per pixel."""
    source: str = "data"
    """The name of the DATA that it came from."""
    rejected: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """(R, 4) boxes of which a person said that they hold no object. Only learning from examples reads them."""
    finished: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """(P, 4) parts of an image that is not `labelled`, in which every object is marked. The same holds for them."""


@dataclass(frozen=True)
class Note:
    """Something that a user should know about their files."""

    level: Literal["info", "warning", "error"]
    """`error`: a file could not be used. `warning`: something was changed, left out or looks wrong."""
    kind: str
    """A short stable key, such as `clipped-box`, by which notes are grouped."""
    file: str
    message: str


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: tuple[Sample, ...]
    classes: tuple[str, ...]
    formats: tuple[str, ...] = ()
    """The label formats that were read."""
    notes: tuple[Note, ...] = ()
    borrowed_val: bool = False
    """Whether specks itself took val out of train. A model is measured on such images, and then learns from them."""

    def labelled(self, split: str | None = None) -> list[Sample]:
        """The samples fit for training or scoring, of one split or of all."""
        return [s for s in self.samples if s.labelled and split in (None, s.split)]

    @property
    def is_crops(self) -> bool:
        """Whether each labelled image is one object, with a class and no position, as in class folders."""
        labelled = self.labelled()
        return any(sample.tag for sample in labelled) and not any(len(s.objects) or len(s.points) for s in labelled)

    @property
    def is_points(self) -> bool:
        """Whether the objects are marked by points alone. Their names are then the data set's classes."""
        labelled = self.labelled()
        return any(len(sample.points) for sample in labelled) and not any(len(sample.objects) for sample in labelled)

    def parts(self) -> dict[str, "Dataset"]:
        """Return a data set for each DATA, by its name. All keep the classes of the whole."""
        names = dict.fromkeys(sample.source for sample in self.samples)
        return {name: replace(self, samples=tuple(s for s in self.samples if s.source == name)) for name in names}
