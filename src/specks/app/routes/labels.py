"""Reading and editing what is marked."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Body, Query

from specks.app import answers
from specks.app.gallery import CropStatus, Gallery, gallery
from specks.app.routes import Current, Which
from specks.app.session import SessionState
from specks.labels.edits.changes import Change

router = APIRouter(tags=["labels"])

PixelSize = Annotated[float | None, Body(gt=0, allow_inf_nan=False)]


@router.get("/state")
def get_state(session: Current) -> SessionState:
    """The classes and their counts, and how far training and proposing are."""
    return session.state()


@router.get("/images")
def list_images(session: Current, since: int | None = None, wait: bool = True) -> answers.ImageList:
    """Every image, page and slice, or those that changed after the version `since`.

    With `wait=false` the answer comes at once, also while the labels are still being read.
    """
    if wait:
        session.reading_may_begin.set()
        session.workspace.wait()
    return answers.image_list(session.workspace, since)


@router.get("/image")
def get_image(session: Current, key: Which, wait: bool = True, shown: bool = False) -> answers.ImageDetail:
    """One image with all its objects. With `shown`, the model turns to it next."""
    workspace = session.workspace
    if shown:
        session.proposer.wanted = key
    if wait or workspace.loaded.is_set() or workspace.original(key).path is None:
        workspace.wait()
        return answers.image(workspace, workspace.fresh(key))
    with session.pixels.view(key) as view:
        bare = replace(workspace.original(key).picture, width=view.source.width, height=view.source.height, items=())
    return answers.image(workspace, bare, ready=False)


@router.post("/edits", responses={409: {"description": "Someone else has edited one of the images. Nothing is saved."}})
def edit(session: Current, changes: Annotated[list[Change], Body(embed=True)]) -> list[answers.ImageDetail]:
    """Save a person's changes to one image or several, all or none. They are on the disk when the answer comes."""
    return [answers.image(session.workspace, picture) for picture in session.workspace.edit(changes)]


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
    session.workspace.add_class(name.strip())
    return session.state()


@router.delete("/classes")
def remove_class(session: Current, name: str) -> SessionState:
    """Remove a class that was added in the review and has no objects."""
    session.workspace.remove_class(name)
    return session.state()


@router.put("/pixel-size")
def set_pixel_size(session: Current, pixel_size: PixelSize = None, previous: PixelSize = None) -> SessionState:
    """Micrometres per pixel for the whole folder, or null for what the files say. `previous` is the value in force."""
    session.workspace.set_pixel_size(pixel_size, previous)
    if session.model:
        session.use(session.model)
    return session.state()
