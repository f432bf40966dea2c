"""The API for pixels: of the viewer, the gallery, the spot check and the player of clips."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Annotated

import shapely
from fastapi import APIRouter, Body, Depends, Query, Response, UploadFile

from specks.app.pixels import Levels, Viewport, jpeg
from specks.app.session import Current, Which
from specks.app.uploads import uploaded
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import Intensity, View
from specks.images.field_of_view import FieldOfView
from specks.images.tone import Span
from specks.labels.edits.patches import as_outline
from specks.labels.edits.records import Outline
from specks.results.tracks import clip_of, timed_files, tracks_of

router = APIRouter(tags=["pictures"])

PREVIEW_SIDE = 6000

Value = Annotated[float | None, Query(allow_inf_nan=False, description="An end of the grey scale, in file values.")]
Place = Annotated[float, Query(ge=-1e7, le=1e7)]
Index = Annotated[int, Query(ge=0)]


class JpegResponse(Response):
    media_type = "image/jpeg"


@dataclass(frozen=True)
class ClipDetail:
    frames: list[tuple[str, int]]
    """The image and the frame of each, in order."""
    frame_rate: float | None
    tracks: list[list[tuple[int, float, float]]]
    """The points of each: an index into `frames`, x and y."""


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


@router.post("/check/pictures")
def get_windows(session: Current, windows: Annotated[list[Viewport], Body(embed=True, max_length=100)]) -> list[str]:
    """A JPEG of each window, as a data URL. Those of one image are read together, so that it is decoded once."""
    read = {one: jpeg(session.pixels.window(one)) for one in sorted(windows, key=lambda one: (one.image, one.frame))}
    return [f"data:image/jpeg;base64,{b64encode(read[one]).decode()}" for one in windows]


@router.get("/levels")
def get_levels(session: Current, key: Which) -> Levels:
    """The histogram of an image at its full depth."""
    return session.pixels.levels(key)


@router.get("/examined")
def get_examined(session: Current, key: Which) -> Outline:
    """The rings round the examined area before any edit, such as an eyepiece's disc. None is the whole frame."""
    if (field := session.workspace.original(key).field) and field.examined_px2 < field.size[0] * field.size[1]:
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


@router.get("/clip")
def get_clip(session: Current, key: Which) -> ClipDetail:
    """The clip that a counted image is a frame of, with the tracks of its objects as they are now."""
    workspace, shown = session.workspace, session.workspace.original(key).field
    fields = {own: one.field for own, one in workspace.opened.originals.items() if one.field}
    timed, stated = timed_files(fields.values()), bool(shown and shown.setup.layout == "time")
    if not (shown and (clip := clip_of(shown, timed, stated))):
        raise SpecksError("This image is not a frame of a clip.")
    with workspace.lock:
        frames = {
            own: one.with_sample(objects=Objects.of([item.box for item in workspace.counted[own]]))
            for own, one in fields.items()
            if clip_of(one, timed, stated) == clip
        }
    paths = (one.path for one in tracks_of(list(frames.values()), stated))
    tracks = [[(at, round((p + by).real, 1), round((p + by).imag, 1)) for at, p, by in path] for path in paths]
    return ClipDetail(list(frames), shown.setup.frame_rate, tracks)
