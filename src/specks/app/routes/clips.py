"""The frames and tracks of a clip, for the player."""

from dataclasses import dataclass

from fastapi import APIRouter

from specks.app.routes import Current, Which
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.results.tracks import clip_of, timed_files, tracks_of

router = APIRouter(tags=["clips"])


@dataclass(frozen=True)
class ClipDetail:
    frames: list[tuple[str, int]]
    """The image and the frame of each, in order."""
    frame_rate: float | None
    tracks: list[list[tuple[int, float, float]]]
    """The points of each: an index into `frames`, x and y."""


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
