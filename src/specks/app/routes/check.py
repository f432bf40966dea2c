"""The spot check: a random sample of each specimen, a person's answers about it, and their signature."""

from base64 import b64encode
from typing import Annotated

from fastapi import APIRouter, Body, Query

from specks.app.checking import Answer, CheckRow, SpecimenCheck
from specks.app.pixels import Viewport, jpeg
from specks.app.routes import Current
from specks.assays.quantities import AssayName

router = APIRouter(tags=["check"])


@router.get("/check")
def list_checks(session: Current, assay: AssayName | None = None) -> list[CheckRow]:
    """Every specimen, in the order of the report."""
    return session.checker.rows(assay)


@router.post("/check/questions")
def draw_questions(
    session: Current,
    specimen: str | None = None,
    assay: AssayName | None = None,
    more: Annotated[int, Query(ge=0, le=1000, description="How many to ask besides those that were drawn.")] = 0,
) -> SpecimenCheck:
    """The unanswered questions of a specimen, by default the first that is not signed. They are drawn only once."""
    return session.checker.questions(specimen, assay, more)


@router.post("/check/pictures")
def get_pictures(session: Current, windows: Annotated[list[Viewport], Body(embed=True, max_length=100)]) -> list[str]:
    """A JPEG of each window, as a data URL. Each image is read once."""
    return [f"data:image/jpeg;base64,{b64encode(jpeg(one)).decode()}" for one in session.pixels.windows(windows)]


@router.post("/check/answers")
def answer(
    session: Current,
    specimen: str,
    answers: Annotated[dict[str, Answer], Body(embed=True)],
    assay: AssayName | None = None,
) -> CheckRow:
    """Save answers by their questions' ids, all or none, in place of any earlier ones.

    A setup takes true or false, a crop a class or null, and an area the [x, y, class] of each object that has no mark.
    """
    return session.checker.answer(specimen, assay, answers)


@router.post("/check/signature")
def sign(
    session: Current,
    specimen: str,
    name: Annotated[str, Body(embed=True, max_length=200)],
    assay: AssayName | None = None,
) -> CheckRow:
    """Record who checked a specimen. Any later edit, answer or quantity of it voids that."""
    return session.checker.sign(specimen, assay, name)
