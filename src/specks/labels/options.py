"""How to read a data set, where its files do not say. Each field is an option of every command that takes DATA."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from specks.core.errors import SpecksError

if TYPE_CHECKING:
    from specks.core.dataset import Dataset
    from specks.images import ImageReader, Intensity

FormatName = Literal[
    "coco", "cvat", "label-studio", "labelme", "geojson", "voc", "yolo", "csv",
    "imagej", "via", "asap", "aperio", "cell-counter", "masks", "folders",
]  # fmt: skip
Target = Literal["yolo", "coco", "voc", "csv", "geojson", "masks", "imagej"]
"""The formats that specks writes."""


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    ignore: tuple[str, ...] = ()
    """Make this class's objects ignore regions: neither background nor errors. Repeat for more classes."""
    drop: tuple[str, ...] = ()
    """Make this class's objects background. Repeat for more classes."""
    rename: tuple[str, ...] = ()
    """OLD=NEW. Classes that are given one name are merged. Repeat for more classes."""
    one_class: str | None = None
    """Merge every class that is left into one with this name."""
    format: FormatName | None = None
    """Read only labels of this format."""
    labels_from: Path | None = None
    """Take the labels from this file or folder, and only the images from DATA."""
    edits: Path | None = None
    """The file of edits from 'specks review', where it is not in the folder's own .specks."""
    no_edits: bool = False
    """Read the label files alone, without what was changed in 'specks review'."""
    missing_labels: Literal["unlabelled", "negative"] = "unlabelled"
    """What an image is when no label file or table mentions it."""
    exif: Literal["stored", "viewer"] | None = None
    """Whether labels were drawn on the stored pixels or on the turned picture, for images with an EXIF orientation."""
    origin: Literal["top-left", "bottom-left"] = "top-left"
    """The corner from which a table's coordinates are measured."""
    columns: str | None = None
    """A table's columns, by heading or by number from 1, such as image=1,class=Finding,x=5,y=6,radius=7."""
    mask_values: Literal["instances", "classes"] | None = None
    """What the different values in a mask stand for. By default it is worked out from all the masks."""
    pixel_size: float | None = None
    """Micrometres per pixel. Overrides what the files say."""
    channel: int | str | None = None
    """The channel of multi-channel images to use, by its name or its number from 0."""
    channel_files: str | None = None
    """Where each channel is a file, their marks in the names, such as w1,w2,w3; or none."""
    plane: int | None = None
    """The plane of image stacks to use, from 0."""
    split_column: str | None = None
    """The sheet column that gives the split. COLUMN=VALUE makes the rows with that value the test split."""
    resplit: bool = False
    """Set aside the splits that the data came with."""
    group_column: str | None = None
    """The sheet column that names the patient or specimen, whose images stay in one split."""
    group_pattern: str | None = None
    """A regular expression that finds the patient or specimen in a file's name, such as '^[^_]+'."""
    group_every: int | None = None
    """Keep runs of this many numbered files in one split: 2 joins 1 with 2, 3 with 4, and so on."""

    def __post_init__(self) -> None:
        for field in ("ignore", "drop", "rename"):
            value = getattr(self, field)
            object.__setattr__(self, field, (value,) if isinstance(value, str) else tuple(value))
        self.renames()
        if self.pixel_size is not None and not 0 < self.pixel_size < math.inf:
            raise SpecksError(f"--pixel-size is {self.pixel_size}. Give micrometres per pixel, above 0.")
        if self.group_every is not None and self.group_every < 1:
            raise SpecksError(f"--group-every is {self.group_every}. Give 1 or more.")
        if self.one_class is not None and not self.one_class.strip():
            raise SpecksError("--one-class needs a name, such as --one-class lesion.")
        try:
            re.compile(self.group_pattern or "")
        except re.error as error:
            raise SpecksError(f"--group-pattern {self.group_pattern} is not a regular expression: {error}.") from None

    @property
    def names_groups(self) -> bool:
        """Whether an option says which images belong together."""
        return bool(self.group_column or self.group_pattern or self.group_every)

    def reader(self, dataset: "Dataset", intensity: "Intensity | None" = None) -> "ImageReader":
        """Return the reader for a data set's images, under `intensity` or else the rule that suits them."""
        return self.plain_reader().suited_to((sample.path for sample in dataset.samples), intensity)

    def plain_reader(self) -> "ImageReader":
        """Return the reader of the chosen channel and plane, which shows images as a viewer does."""
        from specks.images import ImageReader  # --help must not wait for OpenCV
        from specks.images.channels import parse_marks

        return ImageReader(channel=self.channel, channel_files=parse_marks(self.channel_files), plane=self.plane)

    def renames(self) -> dict[str, str]:
        """Return the new class names by old."""
        pairs: dict[str, str] = {}
        for item in self.rename:
            old, _, new = (part.strip() for part in item.rpartition("="))
            if not old or not new:
                raise SpecksError(f"--rename {item} is not of the form OLD=NEW.")
            if pairs.setdefault(old, new) != new:
                raise SpecksError(f"--rename gives {old} two names, {pairs[old]} and {new}. Keep one.")
        return pairs
