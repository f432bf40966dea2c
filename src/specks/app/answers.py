"""What the API says of the folder, of its images and of their objects."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from specks.app.workspace import Workspace
from specks.core.palette import class_colour
from specks.labels.edits.areas import counted_items
from specks.labels.edits.records import Box, ImageState, Item, Kind, Maker, Outline, State

Status = Literal["new", "proposed", "begun", "labelled", "done", "empty", "failed"]


@dataclass(frozen=True)
class ImageRow:
    image: str
    frame: int
    status: Status
    count: int
    """Its objects, with the proposals among them."""
    proposals: int
    usefulness: float
    revision: int
    version: int
    """That of /api/state when it last changed."""
    stack: str | None
    """Slices and pages of one stack have the same."""


@dataclass(frozen=True)
class ImageList:
    version: int
    ready: bool
    """False while labels are being read, when the list has one row for each file and no counts."""
    images: list[ImageRow]


@dataclass(frozen=True)
class Annotation:
    id: str
    kind: Kind
    label: str
    box: Box
    state: State
    source: Maker
    score: float | None
    outline: Outline
    direction: float | None
    drawn: Outline
    """The outline, if a person made it."""

    @classmethod
    def of(cls, item: Item) -> "Annotation":
        shape = item.current_outline, item.current_direction, item.drawn
        return cls(item.id, item.kind, item.label, item.box, item.state, item.source, item.score, *shape)


@dataclass(frozen=True)
class ImageDetail:
    image: str
    frame: int
    width: int
    height: int
    pixel_size: float | None
    """Micrometres per pixel."""
    split: str | None
    stacked: bool
    done: bool
    revision: int
    """Send it back with an edit."""
    edited: int
    """The revision that a person last made, or 0."""
    version: int
    items: list[Annotation]
    shared_region: tuple[Box, ...]
    """Where objects count, unless it has a `region` item."""
    notices: list[str]
    failure: str | None
    ready: bool
    """False while its labels are being read, when it has no items yet."""


@dataclass(frozen=True)
class ClassRow:
    name: str
    slot: int
    """Its place among the number keys, from 0. It never changes."""
    colour: str
    labels: int
    proposals: int
    usual_size: tuple[float, float] | None
    removable: bool


def image_list(workspace: Workspace, since: int | None, limit: int | None) -> ImageList:
    with workspace.lock:
        version, ready = workspace.version, workspace.loaded.is_set()
        chosen = (
            p for key, p in workspace.pictures.items() if since is None or workspace.changed_at.get(key, 0) > since
        )
        return ImageList(version, ready, [_row(workspace, picture) for picture in islice(chosen, limit)])


def image(workspace: Workspace, picture: ImageState, ready: bool = True) -> ImageDetail:
    original = workspace.original(picture.key)
    notices = [*original.notices, *(f"Flagged {flag}: a low count here is no negative." for flag in original.flags)]
    if picture.key in workspace.outdated:
        notices.insert(0, "The file has changed since these marks were made. Check them, and mark it as done again.")
    if picture.key in workspace.reread:
        notices.insert(0, "Its labels were read again with the whole folder's. What you drew is kept. Check the rest.")
    return ImageDetail(
        *picture.key,
        picture.width,
        picture.height,
        workspace.pixel_size(original),
        original.split,
        original.stack is not None,
        picture.is_finished,
        picture.revision,
        picture.edited,
        workspace.changed_at.get(picture.key, 0) if workspace.pictures.get(picture.key) == picture else 0,
        list(map(Annotation.of, picture.items)),
        workspace.settings.regions((picture.width, picture.height)),
        notices,
        original.failure,
        ready,
    )


def class_rows(workspace: Workspace, model_sizes: dict[str, float]) -> list[ClassRow]:
    """List the classes. `model_sizes`, in image pixels, stand in for those that have no object yet."""
    rows = []
    with workspace.lock:
        slots, needed = workspace.slots, workspace.needed_classes()
        for name in workspace.classes:
            sums, side = workspace.totals[name], model_sizes.get(name)
            labels, proposals, size = int(sums["labels"]), int(sums["proposals"]), (side, side) if side else None
            if count := labels + proposals:
                # Geometric means, which one stray large box hardly moves.
                size = round(math.exp(sums["log_width"] / count), 1), round(math.exp(sums["log_height"] / count), 1)
            slot = slots.index(name)
            rows.append(ClassRow(name, slot, class_colour(slot), labels, proposals, size, name not in needed))
    return rows


def _row(workspace: Workspace, picture: ImageState) -> ImageRow:
    counted = [item.is_label for item in counted_items(picture, workspace.settings)]
    count, proposals = len(counted), counted.count(False)
    status: Status
    if (original := workspace.originals.by_key[picture.key]).failure:
        status = "failed"
    elif picture.is_finished:
        status = "done" if count else "empty"
    elif picture.labelled:
        status = "labelled"
    else:
        status = "begun" if picture.edited else "proposed" if picture.model or workspace.run else "new"
    ages = picture.revision, workspace.changed_at.get(picture.key, 0)
    return ImageRow(*picture.key, status, count, proposals, picture.usefulness, *ages, original.stack)
