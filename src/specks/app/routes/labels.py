"""Reading and editing what is marked."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from specks.app import answers, classes, outlines
from specks.app.gallery import CropStatus, Gallery, gallery
from specks.app.routes import Current, Which
from specks.app.session import SessionState
from specks.core.errors import SpecksError
from specks.labels.edits.changes import Change
from specks.labels.edits.records import Box, Outline

router = APIRouter(tags=["labels"])

PixelSize = Annotated[float | None, Body(gt=0, allow_inf_nan=False)]
_REQUEST = "Any unique text, by which /api/undo knows this request. A request that is sent twice is saved once."
RequestInBody = Annotated[str | None, Body(description=_REQUEST)]
RequestInQuery = Annotated[str | None, Query(description=_REQUEST)]
_CONFLICT: dict[int | str, dict[str, str]] = {
    409: {"description": "Someone else has changed it since. Nothing is saved."}
}


@router.get("/state")
def get_state(session: Current) -> SessionState:
    """The classes and their counts, and how far training and proposing are."""
    return session.state()


@router.get("/images")
def list_images(session: Current, since: int | None = None) -> answers.ImageList:
    """Every image, page and slice, or those that changed after the version `since`."""
    return answers.image_list(session.workspace, since)


@router.get("/image")
def get_image(session: Current, key: Which, shown: bool = False) -> answers.ImageDetail:
    """One image with all its objects. With `shown`, the model turns to it next."""
    if shown:
        session.proposer.wanted = key
    return answers.image(session.workspace, session.workspace.fresh(key))


@router.post("/edits", responses=_CONFLICT)
def edit(
    session: Current, changes: Annotated[list[Change], Body(embed=True)], request: RequestInBody = None
) -> list[answers.ImageDetail]:
    """Save a person's changes to one image or several, all or none. They are on the disk when the answer comes."""
    session.proposer.give_way()
    pictures = session.workspace.edit(changes, request)
    session.proposer.renew()
    session.trainer.consider()
    return [answers.image(session.workspace, picture) for picture in pictures]


@router.post("/undo", responses=_CONFLICT)
def undo(session: Current, of: Annotated[str, Body()], request: RequestInBody = None) -> list[answers.ImageDetail]:
    """Put back all that the request `of` changed, and return those images. To redo it, undo this request."""
    session.proposer.give_way()
    pictures = session.workspace.undo(of, request)
    session.proposer.renew()
    return [answers.image(session.workspace, picture) for picture in pictures]


@router.post("/proposals")
def renew_proposals(session: Current, key: Which) -> answers.ImageDetail:
    """One image, once the model in use has taken in every answer and proposed its objects."""
    with session.proposer.paused():
        session.proposer.catch_up(key, may_preview=True)
    return answers.image(session.workspace, session.workspace.pictures[key])


@router.post("/outline")
def outline(
    session: Current,
    key: Which,
    point: Annotated[tuple[float, float] | None, Body()] = None,
    box: Annotated[Box | None, Body()] = None,
    size: Annotated[float | None, Body(gt=0, le=1e5, description="The object's rough size in pixels.")] = None,
) -> outlines.OutlinedBox:
    """The outline of the object under a point, or in a box. Nothing is saved."""
    session.proposer.give_way()
    model = session.models.trained.folder if session.models.trained else None
    with session.pixels.view(key) as view:
        if box:
            return outlines.outline_in(view, box, model)
        if point:
            return outlines.outline_at(view, point, size, model)
    raise SpecksError("Give a point or a box.")


@router.post("/split")
def split(
    box: Annotated[Box, Body()], line: Annotated[tuple[float, ...], Body()], outline: Annotated[Outline, Body()] = ()
) -> list[outlines.OutlinedBox]:
    """The pieces into which a line, x, y, x, y..., cuts an object. Nothing is saved."""
    return outlines.split(box, outline, line)


@router.put("/region")
def share_region(session: Current, key: Which, request: RequestInQuery = None) -> SessionState:
    """Count within this image's regions in every image of its size that has none of its own."""
    session.workspace.share_region(key, request)
    session.proposer.renew()
    return session.state()


@router.delete("/region")
def unshare_region(session: Current, request: RequestInQuery = None) -> SessionState:
    session.workspace.share_region(None, request)
    session.proposer.renew()
    return session.state()


@router.get("/gallery")
def get_gallery(
    session: Current,
    shelf: CropStatus = "unchecked",
    label: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=0, le=1000)] = 100,
) -> Gallery:
    """The objects of all images, the least certain first."""
    return gallery(session.workspace, shelf, label, offset, limit)


@router.post("/classes")
def add_class(session: Current, name: Annotated[str, Body(embed=True)]) -> SessionState:
    classes.add_class(session.workspace, name.strip())
    return session.state()


@router.patch("/classes")
def rename_class(session: Current, name: str, new_name: Annotated[str, Body(embed=True)]) -> SessionState:
    classes.rename_class(session.workspace, name, new_name.strip())
    session.proposer.renew()
    return session.state()


@router.delete("/classes")
def remove_class(session: Current, name: str) -> SessionState:
    """Remove a class that was added in the review and has no objects."""
    classes.remove_class(session.workspace, name)
    return session.state()


@router.put("/pixel-size")
def set_pixel_size(session: Current, pixel_size: PixelSize = None, previous: PixelSize = None) -> SessionState:
    """Micrometres per pixel for the whole folder, or null for what the files say. `previous` is the value in force."""
    session.workspace.set_pixel_size(pixel_size, previous)
    session.proposer.renew()
    return session.state()
