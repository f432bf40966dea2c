"""The state of a review. Boxes are in pixels of the full-size image as a viewer shows it."""

from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Literal

Box = tuple[float, float, float, float]
Key = tuple[str, int]
"""A picture's `image` and `frame`, as in the tables of a results folder."""
Kind = Literal["object", "point", "ignore"]
Maker = Literal["person", "model", "file"]
State = Literal["proposed", "given", "accepted", "rejected"]
"""`proposed` is from a model and `given` from a label file, and nobody has checked either."""

_DIGESTED_BYTES = 1 << 18


@dataclass(frozen=True, slots=True)
class Item:
    """One thing marked in a picture. A rejected one is kept, so that undo restores it and no model offers it again."""

    id: str
    label: str
    box: Box
    state: State
    origin: Maker
    kind: Kind = "object"
    first: tuple[str, Box] | None = None
    """The class and box that a model or a file gave it, where a person has changed either."""
    score: float | None = None
    class_score: float = 1.0
    """The chance of its class, where a second stage chose that."""
    outline: tuple[tuple[float, ...], ...] = ()
    """x, y, x, y... for each piece, as it first came."""
    direction: float | None = None
    """Degrees clockwise from +x, towards the front."""
    group: int = -1

    @property
    def source(self) -> Maker:
        """Who made it as it now stands."""
        return "person" if self.first else self.origin

    @property
    def is_label(self) -> bool:
        return self.state in ("given", "accepted")

    @property
    def is_counted(self) -> bool:
        return self.kind == "object" and self.state != "rejected"

    @property
    def moved(self) -> bool:
        """Whether the box has changed, so that the outline and what was measured on it no longer hold."""
        return self.first is not None and self.first[1] != self.box


@dataclass(frozen=True, slots=True)
class ImageState:
    """An image, a page or a slice, with everything marked in it."""

    image: str
    frame: int
    page: int
    """Its index in its file. `frame` differs for a file of a DICOM series, where it counts along the series."""
    width: int
    height: int
    items: tuple[Item, ...] = ()
    labelled: bool = False
    """Whether a label file claimed to list all its objects."""
    done: bool = False
    """Whether a person said that all its objects are marked."""
    revision: int = 0
    edited: int = 0
    """The revision that a person last made, or 0."""
    model: str | None = None
    """The model whose proposals it holds, unless they are those of a results folder."""
    usefulness: float = 0
    """How much that model stands to learn from it."""
    digest: str = ""
    """Of the image's file, so that edits never pass to another image that takes its name."""
    run: str | None = None
    """The stamp of the results that it was reviewed in, for which its edits hold whatever becomes of the file."""

    @property
    def key(self) -> Key:
        return self.image, self.frame

    @property
    def is_complete(self) -> bool:
        """Whether whatever is not marked is background, so that it is fit for training and scoring."""
        return self.done or self.labelled


@dataclass(frozen=True)
class Settings:
    classes: tuple[str, ...] = ()
    """Those that were added in the review."""
    pixel_size: float | None = None
    """Micrometres a pixel, as a person measured it."""
    inputs: tuple[str, ...] = ()
    """Where the images of a results folder are."""
    splits: tuple[tuple[str, int, str], ...] = ()
    """Image, page and split, for pictures that a model was trained or checked on. Later models go on from it."""


def printable(name: str) -> str:
    """A file's name as the tables hold it, also where its bytes are not text."""
    return name.encode(errors="backslashreplace").decode()


def digest(image: Path) -> str:
    """Empty where the file cannot be read."""
    try:
        with image.open("rb") as file:
            return f"{blake2b(file.read(_DIGESTED_BYTES), digest_size=8).hexdigest()}-{image.stat().st_size}"
    except OSError:
        return ""
