"""Pixels for the viewer and the gallery."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response, UploadFile

from specks.app.pixels import Levels, jpeg
from specks.app.routes import Current, Which
from specks.app.uploads import uploaded
from specks.core.errors import SpecksError
from specks.images import Intensity, View
from specks.images.field_of_view import FieldOfView
from specks.images.tone import Span
from specks.labels.edits.patches import as_outline
from specks.labels.edits.records import Outline

router = APIRouter(tags=["pictures"])

PREVIEW_SIDE = 6000

Value = Annotated[
    float | None, Query(allow_inf_nan=False, description="An end of the grey scale, in the file's values.")
]
Place = Annotated[float, Query(ge=-1e7, le=1e7)]
Index = Annotated[int, Query(ge=0)]


class JpegResponse(Response):
    media_type = "image/jpeg"


async def _span(low: Value = None, high: Value = None) -> Span | None:
    if low is None and high is None:
        return None
    if low is None or high is None or low >= high:
        raise SpecksError("Give both low and high, with low under high.")
    return low, high


Contrast = Annotated[Span | None, Depends(_span)]


@router.get("/tile", response_class=JpegResponse)
def get_tile(
    session: Current, key: Which, span: Contrast, level: Annotated[int, Query(ge=0, le=12)], column: Index, row: Index
) -> JpegResponse:
    """Up to 1,024 pixels a side. Level 0 is full size, and each further one halves it."""
    return JpegResponse(jpeg(session.pixels.tile(key, level, column, row, span)))


@router.get("/crop", response_class=JpegResponse)
def get_crop(
    session: Current,
    key: Which,
    span: Contrast,
    x: Place,
    y: Place,
    side: Annotated[float, Query(ge=1, le=1e7)],
    turn: Annotated[float, Query(ge=-360, le=360)] = 0,
) -> JpegResponse:
    """A square of `side` pixels around `x`, `y`, turned clockwise by `turn` degrees."""
    return JpegResponse(jpeg(session.pixels.crop(key, (x, y), side, turn, span)))


@router.get("/levels")
def get_levels(session: Current, key: Which) -> Levels:
    """The histogram of an image at its full depth."""
    return session.pixels.levels(key)


@router.get("/examined")
def get_examined(session: Current, key: Which) -> Outline:
    """The rings round the examined area before any edit, such as an eyepiece's disc. None is the whole frame."""
    if (field := session.workspace.original(key).field) and field.examined_px2 < field.size[0] * field.size[1]:
        import shapely

        rings = shapely.get_rings(shapely.get_parts(field.examined))
        return as_outline(shapely.get_coordinates(ring) for ring in rings)
    with session.pixels.view(key) as view:
        lit = None if field else FieldOfView.of(view).polygon
    return () if lit is None else as_outline([lit])


@router.post("/preview", response_class=JpegResponse)
def preview(file: UploadFile) -> JpegResponse:
    """An upload as a browser can show it, such as a photograph of a micrometer. `X-Width` is its full width."""
    with uploaded(file.file, file.filename) as source:
        shrink = max(1, source.width / PREVIEW_SIDE, source.height / PREVIEW_SIDE)
        size = max(1, round(source.width / shrink)), max(1, round(source.height / shrink))
        return JpegResponse(jpeg(View(source, Intensity()).read(size=size)), headers={"X-Width": str(source.width)})
