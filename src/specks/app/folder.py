"""The API for what holds in the whole folder: its state, classes, region and pixel size."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Body, Query

from specks.app.answers import CONFLICT, REQUEST
from specks.app.examples import EXAMPLES
from specks.app.guide import Guide, guide
from specks.app.messages import plain_words
from specks.app.proposer import Proposing
from specks.app.reporter import ReportState
from specks.app.session import Current, Session, Which
from specks.app.trainer import TaskState
from specks.app.workspace import NotFound, Workspace
from specks.assays.quantities import CHAMBERS, AssayName
from specks.core.errors import SpecksError
from specks.core.palette import class_colour
from specks.labels.edits.changes import Conflict
from specks.labels.edits.records import Box, printable
from specks.labels.placing import IGNORE_NAMES
from specks.results.tracks import TRACKS

router = APIRouter(tags=["folder"])

LONGEST_NAME = 80
PixelSize = Annotated[float | None, Body(gt=0, allow_inf_nan=False)]
RequestId = Annotated[str | None, Query(description=REQUEST)]


@dataclass(frozen=True)
class ClassRow:
    name: str
    slot: int
    """Its place among the number keys, from 0. It stays while the class does."""
    colour: str
    labels: int
    proposals: int
    usual_size: tuple[float, float] | None
    removable: bool


@dataclass(frozen=True)
class SessionState:
    folder: str
    edits: str
    is_results: bool
    has_clips: bool
    version: int
    classes: list[ClassRow]
    pixel_size: float | None
    """As measured in this review."""
    notices: tuple[str, ...]
    shared_region: tuple[Box, ...]
    model: str | None
    """The one that proposes objects."""
    model_folder: str | None
    """Where it is saved. One from examples is saved whenever it has gone over the folder."""
    models: list[str]
    guide: Guide | None
    """What to do next, while the model learns from examples."""
    proposing: Proposing
    training: TaskState
    cannot_train: str | None
    assay: AssayName
    """The one that suits the images, until a person chooses."""
    chambers: dict[str, str]
    reporting: TaskState
    report: ReportState | None


@router.get("/state")
def get_state(session: Current) -> SessionState:
    """The classes and their counts, and how far training and proposing are."""
    # Read before the rest, so that a finished task is never shown beside the state from before it.
    training, reporting = replace(session.trainer.state), replace(session.reporter.state)
    proposing, saved = replace(session.proposer.state), session.proposer.predictor.folder
    workspace, opened, models = session.workspace, session.workspace.opened, session.models
    card = models.trained and models.trained.card
    sizes = {name: round(size / card.scale, 1) for name, size in card.object_sizes.items()} if card else {}
    return SessionState(
        folder=printable(opened.folder.resolve().name),
        edits=printable(str(workspace.store.file.absolute())),
        is_results=workspace.run is not None,
        has_clips=bool(opened.results and TRACKS in opened.results.run.checksums),
        version=workspace.version,
        classes=_class_rows(workspace, sizes),
        pixel_size=workspace.settings.pixel_size,
        notices=tuple(map(plain_words, opened.notices + models.notices)),
        shared_region=workspace.settings.region,
        model=models.name or None,
        model_folder=printable(str(saved.absolute())) if saved else None,
        models=models.names(),
        guide=guide(workspace) if models.name == EXAMPLES else None,
        proposing=proposing,
        training=training,
        assay=opened.assay,
        cannot_train=session.trainer.cannot_train,
        chambers={key: chamber.title for key, chamber in CHAMBERS.items()},
        reporting=reporting,
        report=session.reporter.latest(),
    )


@router.post("/classes")
def add_class(session: Current, name: Annotated[str, Body(embed=True)]) -> SessionState:
    with (workspace := session.workspace).writing() as old:
        workspace.write_settings(replace(old, classes=(*old.classes, _free_name(workspace, name))))
    return get_state(session)


@router.patch("/classes")
def rename_class(session: Current, name: str, new_name: Annotated[str, Body(embed=True)]) -> SessionState:
    """Rename a class. Edits, label files and models keep its old name, which is read as the new."""
    if name not in (workspace := session.workspace).classes:
        raise NotFound(f"There is no class {name}.")
    if workspace.run and name in workspace.opened.classes:
        raise SpecksError(f"{name} is a class of the model that made these counts, so it cannot be renamed here.")
    with workspace.writing() as old:
        new = _free_name(workspace, new_name, name)
        renamed = {first: new if last == name else last for first, last in (old.renamed | {name: name}).items()}
        renamed.pop(new, None)
        moved = {new: "", name: new}  # A class that is gone may have kept a place under the new name.
        classes, slots = (tuple(moved.get(one, one) for one in own) for own in (old.classes, workspace.slots))
        workspace.write_settings(replace(old, classes=classes, slots=slots, renamed=renamed))
    return _renewed(session)


@router.delete("/classes")
def remove_class(session: Current, name: str) -> SessionState:
    """Remove a class that was added in the review and has no objects."""
    with (workspace := session.workspace).writing() as old:
        if name in workspace.needed_classes():
            raise SpecksError(f"The class {name} is in use. Only an empty class that was added here can go.")
        slots = tuple("" if slot == name else slot for slot in old.slots)
        workspace.write_settings(replace(old, classes=tuple(one for one in old.classes if one != name), slots=slots))
    return get_state(session)


@router.put("/region")
def share_region(session: Current, key: Which, request: RequestId = None) -> SessionState:
    """Count within this image's regions in every image of its size that has none of its own."""
    session.workspace.share_region(key, request)
    return _renewed(session)


@router.delete("/region")
def unshare_region(session: Current, request: RequestId = None) -> SessionState:
    session.workspace.share_region(None, request)
    return _renewed(session)


@router.put("/pixel-size", responses=CONFLICT)
def set_pixel_size(session: Current, pixel_size: PixelSize = None, previous: PixelSize = None) -> SessionState:
    """Micrometres per pixel for the whole folder, or null for what the files say. `previous` is the value in force."""
    if session.workspace.opened.options.pixel_size:
        raise SpecksError("The pixel size was fixed when this review began. Start again without one to measure it.")
    with session.workspace.writing() as old:
        if old.pixel_size != previous:
            raise Conflict("The pixel size was set in another tab or program, so this one was not saved.")
        session.workspace.write_settings(replace(old, pixel_size=pixel_size))
    return _renewed(session)


def _renewed(session: Session) -> SessionState:
    """Have the proposals made again after a change that bears on them, and return the state."""
    session.proposer.renew()
    return get_state(session)


def _free_name(workspace: Workspace, name: str, old: str | None = None) -> str:
    """Return a new name for a class, which may have an `old` one, or refuse it."""
    name, taken = name.strip(), {known.casefold(): known for known in workspace.classes if known != old}
    if not name or len(name) > LONGEST_NAME or not name.isprintable() or name in IGNORE_NAMES:
        raise SpecksError(f"A class needs a name of 1 to {LONGEST_NAME} characters on one line.")
    if name.casefold() in taken:
        raise SpecksError(f"There is a class {taken[name.casefold()]} already.")
    if workspace.class_name(name) not in (name, old):
        raise SpecksError(f"{name} is the former name of {workspace.class_name(name)}. Choose another.")
    return name


def _class_rows(workspace: Workspace, model_sizes: dict[str, float]) -> list[ClassRow]:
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
