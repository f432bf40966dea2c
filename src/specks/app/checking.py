"""The API of the spot check: pages of random questions on each specimen, a person's answers, and their signature."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, Body, Query

from specks.app.pixels import Viewport, upright
from specks.app.session import Current
from specks.app.specimen import SetupFact
from specks.app.workspace import Workspace
from specks.assays.quantities import AssayName
from specks.assays.specimens import CheckState
from specks.labels.edits.records import Box, ImageState

if TYPE_CHECKING:
    from specks.assays.spot_check import Question, SpotCheck

router = APIRouter(prefix="/check", tags=["check"])

_CROP_SIDE = 2
"""A crop's side over its object's longer one."""
_AREA_MARGIN = 0.04
"""How much is shown round an area, as a share of its longer side, so that an object on its edge is seen whole."""

Assay = AssayName | None
Answer = bool | str | list[tuple[float, float, str]] | None


@dataclass(frozen=True)
class CheckRow(CheckState):
    name: str = ""


@dataclass(frozen=True)
class CheckQuestion:
    id: str
    box: Box
    marks: list[Box]
    """The boxes of the candidates in an area, or of the better ones that overlap a crop."""
    guess: str | None
    """The class that a crop is counted as, or None if it is not counted."""
    likeliest: str | None
    window: Viewport
    """What to show of its image."""


@dataclass(frozen=True)
class CheckPage:
    kind: Literal["setup", "crop", "area"]
    questions: list[CheckQuestion]
    facts: list[SetupFact]


@dataclass(frozen=True)
class SpecimenCheck:
    row: CheckRow
    image: str | None
    """Its first image, by which /api/specimen gives its result. None if none could be read."""
    frame: int
    pages: list[CheckPage]
    """Its unanswered questions. A setup that was found wrong is asked about again."""


@router.get("")
def list_checks(session: Current, assay: Assay = None) -> list[CheckRow]:
    """Every specimen, in the order of the report."""
    check = session.reporter.spot_check(assay)
    return [_row(check, name) for name in check.specimens]


@router.post("/questions")
def draw_questions(
    session: Current,
    specimen: str | None = None,
    assay: Assay = None,
    more: Annotated[int, Query(ge=0, le=1000, description="How many to ask besides those that were drawn.")] = 0,
) -> SpecimenCheck:
    """The unanswered questions of a specimen, by default the first that is not signed. They are drawn only once."""
    with session.reporter.checking:
        check = session.reporter.spot_check(assay)
        name = specimen or next((one for one in check.specimens if not check.state(one).signed_by), check.specimens[0])
        asked = check.questions(name, len(check.questions(name)) + more if more else None)
        pages = [[one] for one in asked if one.kind == "setup" and one.given is False] + check.pages(name)
    usual = median([_side(one.box) for one in asked if one.guess] or [0])
    image, frame = (asked[0].image, asked[0].frame) if asked else (None, 0)
    return SpecimenCheck(_row(check, name), image, frame, [_page(session.workspace, page, usual) for page in pages])


@router.post("/answers")
def answer(
    session: Current, specimen: str, answers: Annotated[dict[str, Answer], Body(embed=True)], assay: Assay = None
) -> CheckRow:
    """Save answers by their questions' ids, all or none, in place of any earlier ones.

    A setup takes true or false, a crop a class or null, and an area the [x, y, class] of each object that has no mark.
    """
    with session.reporter.checking:
        check = session.reporter.spot_check(assay)
        check.questions(specimen)
        check.answer(answers)
    session.workspace.note_check()
    return _row(check, specimen)


@router.post("/signature")
def sign(
    session: Current, specimen: str, name: Annotated[str, Body(embed=True, max_length=200)], assay: Assay = None
) -> CheckRow:
    """Record who checked a specimen. Any later edit, answer or quantity of it voids that."""
    with session.reporter.checking:
        (check := session.reporter.spot_check(assay)).sign(specimen, name)
    session.workspace.note_check()
    return _row(check, specimen)


def _page(workspace: Workspace, questions: Sequence["Question"], usual: float) -> CheckPage:
    def shown(one: "Question") -> CheckQuestion:
        marks = list(map(tuple, one.marks.round(1).tolist()))
        window = _window(workspace.pictures[one.image, one.frame], one, usual)
        return CheckQuestion(one.id, one.box, marks, one.guess, one.likeliest, window)

    return CheckPage(questions[0].kind, list(map(shown, questions)), [SetupFact(*fact) for fact in questions[0].facts])


def _window(picture: ImageState, question: "Question", usual: float) -> Viewport:
    """Frame a question. No crop is enlarged more than an object of the `usual` side, so a small one looks small."""
    x0, y0, x1, y1 = box = question.box
    if question.kind != "crop":
        margin = math.ceil(_AREA_MARGIN * _side(box))
        right, bottom = min(picture.width, int(x1) + margin), min(picture.height, int(y1) + margin)
        return Viewport(*picture.key, (max(0, int(x0) - margin), max(0, int(y0) - margin), right, bottom))
    x, y, reach = round((x0 + x1) / 2), round((y0 + y1) / 2), math.ceil(_CROP_SIDE * max(_side(box), usual) / 2)
    front = next((item.current_direction for item in picture.items if item.box == box), None)
    return Viewport(*picture.key, (x - reach, y - reach, x + reach, y + reach), upright(front))


def _side(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1], 1)


def _row(check: "SpotCheck", name: str) -> CheckRow:
    return CheckRow(**vars(check.state(name)), name=name)
