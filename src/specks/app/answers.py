"""The API for the images and their marks: listing, reading and editing them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Body

from specks.app.session import Current, Open, Which
from specks.app.workspace import Workspace
from specks.core.measure import measure
from specks.labels.edits.changes import Change
from specks.labels.edits.patches import Proposals, to_objects
from specks.labels.edits.records import Box, ImageState, Item, Kind, Maker, Outline, State

router = APIRouter(tags=["labels"])

REQUEST = "Any unique text, by which /api/undo knows this request. A request that is sent twice is saved once."
CONFLICT: dict[int | str, dict[str, str]] = {409: {"description": "Someone else has changed it. Nothing is saved."}}
RequestId = Annotated[str | None, Body(description=REQUEST)]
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
    size: tuple[float, float] | None
    """The length and width of its outline in pixels."""
    reason: str | None
    """Why the model left it unclassified or found it abnormal."""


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
    version: int
    items: list[Annotation]
    shared_region: tuple[Box, ...]
    """Where objects count, unless it has a `region` item."""
    notices: list[str]
    failure: str | None


@router.get("/images")
def image_list(workspace: Open, since: int | None = None) -> ImageList:
    """Every image, page and slice, or those that changed after the version `since`."""
    with workspace.lock:
        chosen = (one for key, one in workspace.pictures.items() if since is None or workspace.changed_at[key] > since)
        return ImageList(workspace.version, [_row(workspace, picture) for picture in chosen])


@router.get("/image")
def get_image(session: Current, key: Which, shown: bool = False) -> ImageDetail:
    """One image with all its objects. With `shown`, the model turns to it next."""
    if shown:
        session.proposer.wanted = key
    return image(session.workspace, session.workspace.fresh(key))


@router.post("/edits", responses=CONFLICT)
def edit(
    session: Current, changes: Annotated[list[Change], Body(embed=True)], request: RequestId = None
) -> list[ImageDetail]:
    """Save a person's changes to one image or several, all or none. They are on the disk when the answer comes."""
    session.proposer.give_way()
    pictures = session.workspace.edit(changes, request)
    session.proposer.renew()
    session.trainer.consider()
    return [image(session.workspace, picture) for picture in pictures]


@router.post("/undo", responses=CONFLICT)
def undo(session: Current, of: Annotated[str, Body()], request: RequestId = None) -> list[ImageDetail]:
    """Put back all that the request `of` changed, and return those images. To redo it, undo this request."""
    session.proposer.give_way()
    pictures = session.workspace.undo(of, request)
    session.proposer.renew()
    return [image(session.workspace, picture) for picture in pictures]


def image(workspace: Workspace, picture: ImageState) -> ImageDetail:
    original, key = workspace.original(picture.key), picture.key
    notices = list(original.notices)
    if key in workspace.outdated:
        notices.insert(0, "The file has changed since these marks were made. Check them, and mark it as done again.")
    return ImageDetail(
        *key,
        picture.width,
        picture.height,
        workspace.pixel_size(original),
        original.split,
        original.stack is not None,
        picture.is_finished,
        picture.revision,
        workspace.changed_at[key] if workspace.pictures[key] is picture else 0,
        annotations(picture.items, workspace.detection(key).proposals),
        workspace.settings_of(picture.image).regions((picture.width, picture.height)),
        notices,
        original.failure,
    )


def annotations(items: Sequence[Item], proposals: Proposals) -> list[Annotation]:
    """Describe items, with what the model says of those that are its `proposals`."""
    sizes, described = measure(to_objects(items, [*{item.label for item in items}])), []
    for item, length, width in zip(items, sizes.length.round(2).tolist(), sizes.width.round(2).tolist(), strict=True):
        at = proposals.rows.get(item.id) if item.source == "model" else None
        reason = None if at is None else proposals.objects.reasons[at] or None
        what = item.id, item.kind, item.label, item.box, item.state, item.source, item.score
        shape = item.current_outline, item.current_direction, item.drawn
        described.append(Annotation(*what, *shape, (length, width) if math.isfinite(length) else None, reason))
    return described


def _row(workspace: Workspace, picture: ImageState) -> ImageRow:
    counted = [item.is_label for item in workspace.counted[picture.key]]
    count, proposals = len(counted), counted.count(False)
    found = workspace.detection(picture.key)
    status: Status
    if (original := workspace.opened.originals[picture.key]).failure:
        status = "failed"
    elif picture.is_finished:
        status = "done" if count else "empty"
    elif picture.labelled:
        status = "labelled"
    else:
        status = "begun" if picture.edited else "proposed" if found.stamp or workspace.run else "new"
    ages = picture.revision, workspace.changed_at[picture.key]
    return ImageRow(*picture.key, status, count, proposals, found.usefulness, *ages, original.stack)
