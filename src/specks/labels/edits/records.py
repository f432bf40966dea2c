"""The state of a review. Coordinates are pixels of the full-size image as a viewer shows it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

Box = tuple[float, float, float, float]
Outline = tuple[tuple[float, ...], ...]
"""x, y, x, y... for each piece."""
Key = tuple[str, int]
"""An image's name and frame, as in the tables of a results folder."""
Kind = Literal["object", "point", "ignore", "region", "part", "patch"]
"""Objects are counted only inside a `region`. A `part` is labelled, and the rest of its image is not.

A `patch` is a part that the app asked for. It is finished as soon as it is stored, and leaves its image open.
"""
Maker = Literal["person", "model", "file"]
State = Literal["proposed", "given", "accepted", "rejected"]
"""`proposed` is from a model and `given` from a label file, and nobody has checked either."""


@dataclass(frozen=True, slots=True)
class Item:
    """One mark: a label, an area, or a change to the model's object that has this `id`.

    Such a change has the object's shape too, so that it serves as a label without the model. A rejected object is kept,
    so that no model proposes it again. A region's `label` is its name.
    """

    id: str
    label: str
    box: Box
    state: State
    origin: Maker
    kind: Kind = "object"
    first: tuple[str, Box] | None = None
    """The class and box that a model or a file gave it, where a person has changed it since."""
    score: float | None = None
    outline: Outline = ()
    """As a model or a file gave it. See `current_outline`."""
    drawn: Outline = ()
    """The outline that a person drew."""
    direction: float | None = None
    """Degrees clockwise from +x, towards the front."""
    group: int = -1
    predicted: tuple[tuple[str, Box], ...] = ()
    """Of a `patch`: the class and box of each object that the model found there before it was corrected."""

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
    def reshaped(self) -> bool:
        """Whether a person changed its box or outline, so that what a model measured no longer holds."""
        return bool(self.drawn) or (self.first is not None and self.first[1] != self.box)

    @property
    def current_outline(self) -> Outline:
        return self.drawn if self.reshaped else self.outline

    @property
    def current_direction(self) -> float | None:
        return None if self.reshaped else self.direction


@dataclass(frozen=True, slots=True)
class ImageState:
    """An image, a page or a slice, with its marks. Proposals are among them only on the screen."""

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
    parts_done: bool = False
    """Whether a person said so of its `part` items only."""
    revision: int = 0
    """Rises with each edit, and with each undo."""
    edited: bool = False
    """Whether a person has changed it. If not, its label files still hold."""
    distinct: tuple[str, ...] = ()
    """The ids of proposals that a person left standing beside a mark that overlaps them, and so are other objects."""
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
        return self.is_finished or self.labelled

    @property
    def is_finished(self) -> bool:
        return self.done or self.parts_done

    @property
    def finished_parts(self) -> tuple[Box, ...]:
        """The parts and patches in which whatever is not marked is background."""
        return (self.boxes("part") if self.parts_done else ()) + self.boxes("patch")

    def boxes(self, kind: Kind) -> tuple[Box, ...]:
        """Return the boxes of its labels of one kind."""
        return tuple(item.box for item in self.items if item.kind == kind and item.is_label)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return it with the present names of its classes."""

        def rename(item: Item) -> Item:
            first = item.first and (names.get(item.first[0], item.first[0]), item.first[1])
            predicted = tuple((names.get(name, name), box) for name, box in item.predicted)
            return replace(item, label=names.get(item.label, item.label), first=first, predicted=predicted)

        return replace(self, items=tuple(map(rename, self.items))) if names else self


@dataclass(frozen=True)
class Settings:
    """What a review holds for the whole folder."""

    classes: tuple[str, ...] = ()
    """Those that were added in the review."""
    pixel_size: float | None = None
    """Micrometres per pixel, as a person measured it."""
    inputs: tuple[str, ...] = ()
    """Where the images of a results folder are."""
    quantities: dict[str, dict[str, dict[str, float | str]]] = field(default_factory=dict)
    """By assay and then by specimen, the quantities that a person entered, such as `faeces_g`."""
    slots: tuple[str, ...] = ()
    """The classes in the order that gives each its number key and colour. A free place is empty."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The present name of each renamed class, by each name that it has had."""
    region: tuple[Box, ...] = ()
    """Where objects count in every image of `region_size` that has no `region` item."""
    region_names: tuple[str, ...] = ()
    region_size: tuple[int, int] | None = None
    model: str | None = None
    """The name of the model that was chosen to propose objects. Empty for none, and None before any choice."""
    models: tuple[str, ...] = ()
    """The folders that were given as --model, so that each can be chosen again."""
    network: str = ""
    """The folder, beside that of the model from examples, of the fine-tuned network which that model builds on."""
    network_patches: tuple[str, ...] = ()
    """The ids of the patches that chose that network."""

    def regions(self, size: tuple[int, int], state: ImageState | None = None) -> tuple[Box, ...]:
        """Return the boxes in which an image's objects count. With none, all of it counts."""
        return (state.boxes("region") if state else ()) or (self.region if size == self.region_size else ())


def printable(name: str) -> str:
    """Return a file's name as the tables hold it, also where its bytes are not text."""
    return name.encode(errors="backslashreplace").decode()


def place_ids(boxes: Iterable[Sequence[float]]) -> list[str]:
    """Name a model's objects by their boxes, so that each keeps its id in a table, on the screen and in a later run."""
    ids, seen = [], Counter[str]()
    for box in boxes:
        name = "m" + "_".join(str(round(round(float(side), 2))) for side in box)
        ids.append(name + "+" * seen[name])
        seen[name] += 1
    return ids
