"""The spot check of the counts under review, in pages of questions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from threading import Lock
from typing import TYPE_CHECKING, Literal

from specks.app.pixels import Viewport
from specks.app.reporter import Reporter
from specks.app.specimen import SetupFact
from specks.app.workspace import Workspace
from specks.assays.quantities import AssayName
from specks.core.errors import SpecksError
from specks.labels.edits.records import Box
from specks.results.folder import RUN

if TYPE_CHECKING:
    from specks.assays.spot_check import Question, SpotCheck

_CROP_SIDE = 2
"""A crop's side over its object's longer one."""
_AREA_MARGIN = 0.04
"""How much is shown round an area, as a share of its longer side, so that an object on its edge is seen whole."""

Answer = bool | str | list[tuple[float, float, str]] | None


@dataclass(frozen=True)
class CheckRow:
    """How far one specimen's check has come."""

    name: str
    asked: int
    answered: int
    done: bool
    signed_by: str | None
    voided: bool
    """Whether it was signed, and has been changed since."""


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


class Checker:
    """Keeps the spot check open until an edit, a quantity or a new count changes what it rests on."""

    def __init__(self, workspace: Workspace, reporter: Reporter) -> None:
        self._workspace, self._reporter, self._lock = workspace, reporter, Lock()
        self._open: tuple[object, SpotCheck] | None = None

    def rows(self, assay: AssayName | None) -> list[CheckRow]:
        with self._check(assay) as check:
            names = check.specimens
        rows = []
        for name in names:  # The lock is let go between them, so that a page of questions need not wait for all.
            with self._check(assay) as check:
                rows.append(_row(check, name))
        return rows

    def questions(self, name: str | None, assay: AssayName | None, more: int = 0) -> SpecimenCheck:
        """Return a specimen's pages, or with no name those of the first that is not signed."""
        with self._check(assay) as check:
            name = name or next((one for one in check.specimens if not check.state(one).signed_by), check.specimens[0])
            asked = check.questions(name)
            if more:
                asked = check.questions(name, len(asked) + more)
            pages = [[one] for one in asked if one.kind == "setup" and one.given is False] + check.pages(name)
            sides = [_side(one.box) for one in asked if one.guess]
            usual = median(sides) if sides else 0
            image, frame = (asked[0].image, asked[0].frame) if asked else (None, 0)
            return SpecimenCheck(_row(check, name), image, frame, [self._page(page, usual) for page in pages])

    def answer(self, name: str, assay: AssayName | None, answers: Mapping[str, Answer]) -> CheckRow:
        with self._check(assay) as check:
            check.questions(name)  # The check may have been opened again since they were asked.
            check.answer(answers)
            self._workspace.note_check()
            return _row(check, name)

    def sign(self, name: str, assay: AssayName | None, checked_by: str) -> CheckRow:
        with self._check(assay) as check:
            check.sign(name, checked_by)
            self._workspace.note_check()
            return _row(check, name)

    @contextmanager
    def _check(self, assay: AssayName | None) -> Iterator["SpotCheck"]:
        from specks.assays.spot_check import SpotCheck  # The first view must not wait for the assays.

        source, settings = self._reporter.source(), self._workspace.settings
        if source is None:
            raise SpecksError("The model has not counted every image yet. Press “Count all and report”, then check.")
        if not (run := source[0] / RUN).is_file():
            raise SpecksError("No model has counted these images, so there is nothing to check.")
        basis = source, run.stat().st_mtime_ns, assay, self._workspace.answers, settings.quantities, settings.classes
        with self._lock:
            if self._open is None or self._open[0] != basis:
                self._open = basis, SpotCheck.open(*source, assay=assay, cache=self._reporter.layouts)
            yield self._open[1]

    def _page(self, questions: Sequence["Question"], usual: float) -> CheckPage:
        def shown(one: "Question") -> CheckQuestion:
            marks = list(map(tuple, one.marks.round(1).tolist()))
            return CheckQuestion(one.id, one.box, marks, one.guess, one.likeliest, self._window(one, usual))

        first = questions[0]
        return CheckPage(first.kind, list(map(shown, questions)), [SetupFact(*fact) for fact in first.facts])

    def _window(self, question: "Question", usual: float) -> Viewport:
        """Frame a question. No crop is enlarged more than an object of the `usual` side, so a small one looks small."""
        key, (x0, y0, x1, y1) = (question.image, question.frame), question.box
        picture = self._workspace.pictures[key]
        if question.kind != "crop":
            margin = math.ceil(_AREA_MARGIN * _side(question.box))
            corner = max(0, int(x0) - margin), max(0, int(y0) - margin)
            return Viewport(
                *key, (*corner, min(picture.width, int(x1) + margin), min(picture.height, int(y1) + margin))
            )
        reach = math.ceil(_CROP_SIDE * max(_side(question.box), usual) / 2)
        x, y = round((x0 + x1) / 2), round((y0 + y1) / 2)
        front = next((item.current_direction for item in picture.items if item.box == question.box), None)
        return Viewport(*key, (x - reach, y - reach, x + reach, y + reach), 0 if front is None else (-90 - front) % 360)


def _side(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1], 1)


def _row(check: "SpotCheck", name: str) -> CheckRow:
    state = check.state(name)
    return CheckRow(name, state.asked, state.answered, state.done, state.signed_by, state.voided)
