"""Training, and prediction for other programs."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Query, UploadFile

from specks.app.answers import Annotation
from specks.app.routes import Current
from specks.app.session import SessionState
from specks.app.uploads import uploaded
from specks.core.errors import SpecksError
from specks.images import ImageReader

router = APIRouter(tags=["models"])


@dataclass(frozen=True)
class UploadedFrame:
    frame: int
    flags: tuple[str, ...]
    """Such as `blank`. A low count in a flagged frame is no negative."""
    objects: list[Annotation]


@dataclass(frozen=True)
class UploadResult:
    model: str
    width: int
    height: int
    counts: dict[str, int]
    frames: list[UploadedFrame]


@router.post("/predict", responses={413: {"description": "The upload is over the limit."}})
def predict(
    session: Current, file: UploadFile, pixel_size: Annotated[float | None, Query(description="Micrometres.")] = None
) -> UploadResult:
    """Find the objects in an uploaded image with the model in use, at its stored thresholds. Nothing is kept."""
    if (predictor := session.proposer.predictor) is None:
        raise SpecksError("There is no model to predict with. Start 'specks review' with --model, or train one.")
    workspace = session.workspace
    reader = ImageReader(channel=workspace.opened.options.channel, pixel_size=pixel_size)
    with uploaded(file.file, file.filename) as source:
        found = [predictor.predict(source.path, page, reader) for page in range(source.frames)]
    frames = [
        UploadedFrame(page, one.flags, list(map(Annotation.of, predictor.proposals(one))))
        for page, one in enumerate(found)
    ]
    counts = Counter(item.label for frame in frames for item in frame.objects)
    every = dict.fromkeys(predictor.classes, 0) | counts
    return UploadResult(predictor.model.name, source.width, source.height, every, frames)


@router.post("/training", responses={409: {"description": "A training is running."}})
def start_training(
    session: Current,
    minutes: Annotated[float | None, Body(gt=0, allow_inf_nan=False)] = None,
    steps: Annotated[int | None, Body(gt=0)] = None,
    start: Annotated[str | None, Body(description="One of `starts` in /api/state. The default is the first.")] = None,
) -> SessionState:
    """Train on the finished images, and then propose objects for the rest. /api/state tells how far it is."""
    session.trainer.start(minutes, steps, start, session.model)
    return session.state()


@router.delete("/training")
def stop_training(session: Current) -> SessionState:
    session.trainer.stop()
    return session.state()
