"""The API for what a model does: proposals, outlines, patches, and prediction for other programs."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Body, Query, UploadFile

from specks.app import outlines
from specks.app.answers import Annotation, ImageDetail, annotations, image
from specks.app.examples import ExamplesPredictor
from specks.app.folder import SessionState, get_state
from specks.app.guide import OfferedPatch
from specks.app.session import Current, Which
from specks.app.uploads import uploaded
from specks.core.errors import SpecksError
from specks.inference.pipeline import Pipeline
from specks.labels.edits.patches import Proposals, to_items
from specks.labels.edits.records import Box, Outline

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
    predictor = session.proposer.predictor
    if (model := predictor.model()) is None:
        raise SpecksError("There is no model to predict with. Click some examples, or choose a model.")
    pipeline = predictor.pipeline if session.models.trained and not session.workspace.run else Pipeline(model)
    reader = model.card.reader(replace(session.workspace.reader, pixel_size=pixel_size))
    frames = []
    with uploaded(file.file, file.filename) as source:
        setup = pipeline.survey([source.path], reader)[source.path]
        for page in range(source.frames):
            with reader.view(source.path, page) as view:
                found = pipeline.run(view, setup)
            own = session.workspace.named(Proposals(found.objects, model.card.classes))
            items = to_items(own.objects, own.classes, own.rows, "model")
            frames.append(UploadedFrame(page, found.flags, annotations(items, own)))
    counts = Counter(item.label for frame in frames for item in frame.objects)
    every = dict.fromkeys(map(session.workspace.class_name, model.card.classes), 0) | counts
    return UploadResult(model.name, source.width, source.height, every, frames)


@router.post("/proposals")
def renew_proposals(session: Current, key: Which) -> ImageDetail:
    """One image, once the model in use has taken in every answer and proposed its objects."""
    if isinstance(learner := session.proposer.predictor, ExamplesPredictor) and learner.stamp() is None:
        learner.warm_up()
    with session.proposer.paused():
        session.proposer.catch_up(key, may_preview=True)
    return image(session.workspace, session.workspace.pictures[key])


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


@router.post("/patch")
def next_patch(session: Current) -> OfferedPatch | None:
    """The next small part of an image for a person to make right, or null if none is left. Nothing is saved."""
    if not isinstance(learner := session.proposer.predictor, ExamplesPredictor):
        raise SpecksError("Only the model from examples learns from patches.")
    with session.proposer.paused():
        return learner.next_patch()


@router.put("/model")
def choose_model(session: Current, name: Annotated[str, Body(embed=True)]) -> SessionState:
    """Propose objects with one of `models` in /api/state. With an empty name, a results folder shows its own counts."""
    session.models.choose(name)
    return get_state(session)
