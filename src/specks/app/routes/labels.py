"""Reading and editing what is marked."""

from dataclasses import replace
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


@router.get("/state")
def get_state(session: Current) -> SessionState:
    """The classes and their counts, and how far training and proposing are."""
    return session.state()


@router.get("/images")
def list_images(
    session: Current, since: int | None = None, wait: bool = True, limit: Annotated[int | None, Query(gt=0)] = None
) -> answers.ImageList:
    """Every image, page and slice, or those that changed after the version `since`.

    With `wait=false` the answer comes at once, also while the labels are still being read.
    """
    if wait:
        session.reading_may_begin.set()
        session.workspace.wait()
    return answers.image_list(session.workspace, since, limit)


@router.get("/image")
def get_image(session: Current, key: Which, wait: bool = True, shown: bool = False) -> answers.ImageDetail:
    """One image with all its objects. With `shown`, the model turns to it next."""
    workspace = session.workspace
    if shown:
        session.proposer.wanted = key
    if workspace.can_edit(key):
        return answers.image(workspace, workspace.fresh(key))
    if wait or workspace.loaded.is_set() or workspace.original(key).path is None:
        session.reading_may_begin.set()
        workspace.wait()
        return answers.image(workspace, workspace.fresh(key))
    with session.pixels.view(key) as view:
        bare = replace(workspace.original(key).picture, width=view.source.width, height=view.source.height, items=())
    return answers.image(workspace, bare, ready=False)


@router.post("/edits", responses={409: {"description": "Someone else has edited one of the images. Nothing is saved."}})
def edit(
    session: Current,
    changes: Annotated[list[Change], Body(embed=True)],
    request: Annotated[
        str | None, Body(description="Any unique text. A request that is sent twice is saved once.")
    ] = None,
) -> list[answers.ImageDetail]:
    """Save a person's changes to one image or several, all or none. They are on the disk when the answer comes."""
    session.proposer.give_way()
    pictures = session.workspace.edit(changes, request)
    session.proposer.answered()
    return [answers.image(session.workspace, picture) for picture in pictures]


@router.post("/proposals")
def renew_proposals(session: Current, key: Which) -> answers.ImageDetail:
    """One image, once the model in use has taken in every answer and proposed its objects."""
    session.proposer.catch_up(key)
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
def share_region(session: Current, key: Which) -> SessionState:
    """Count within this image's regions in every image of its size that has none of its own."""
    session.workspace.wait()
    session.workspace.share_region(session.workspace.fresh(key))
    session.proposer.answered()
    return session.state()


@router.delete("/region")
def unshare_region(session: Current) -> SessionState:
    session.workspace.wait()
    session.workspace.share_region(None)
    session.proposer.answered()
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
    session.proposer.answered()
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
    if session.models.name:
        session.proposer.use(session.proposer.predictor)
    return session.state()
