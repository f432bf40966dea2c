"""The API of the side panel and the report: a specimen's quantities, and its result as `specks report` gives it."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Annotated, get_args

from fastapi import APIRouter, Body, Depends
from fastapi.responses import HTMLResponse, Response
from pydantic import Field

from specks.app.answers import CONFLICT
from specks.app.messages import plain_words
from specks.app.originals import Specimens
from specks.app.reporter import PAGE, TABLE
from specks.app.session import Current, Session, Which
from specks.assays.quantities import AssayName, Quantities
from specks.assays.specimens import Specimen
from specks.core.errors import SpecksError
from specks.core.layouts import LayoutName
from specks.labels.edits.changes import Conflict
from specks.labels.edits.records import Key, printable
from specks.results.setup import Source

router = APIRouter(tags=["results"])

_PAGE_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"

Given = Annotated[Quantities, Depends(Quantities)]
Name = Annotated[str, Body()]
Value = Annotated[float | str | None, Field(union_mode="left_to_right"), Body()]


@dataclass(frozen=True)
class ResultLine:
    label: str
    count: float | None
    found: float | None
    """The model's own count, which a spot check corrects to `count`."""
    low: float | None
    high: float | None
    """The 95% interval of `count`."""
    text: str


@dataclass(frozen=True)
class SetupFact:
    name: str
    value: str
    source: Source


@dataclass(frozen=True)
class SpecimenResult:
    name: str
    images: int
    finished: int
    counts: dict[str, int]
    """The marks of each class, with the proposals among them. The result is in `lines`."""
    proposals: int
    quantities: dict[str, dict[str, float | str]]
    """Those that are stored for it, by assay."""
    others_without: dict[str, int]
    """For each assay that it has quantities for, how many other specimens have none."""
    uncounted: bool = False
    """Whether the model must count the folder, by making a report, before there is a result."""
    lines: tuple[ResultLine, ...] = ()
    status: str = ""
    working: str = ""
    cautions: tuple[str, ...] = ()
    """What casts doubt on the number."""
    notes: tuple[str, ...] = ()
    missing: str | None = None
    """What the assay needs before it can give a number."""
    setup: tuple[SetupFact, ...] = ()
    readings: tuple[LayoutName, ...] = ()
    """The layouts between which a person must choose before there is a value. Store one as the quantity `layout`."""


@router.get("/specimen")
def get_specimen(session: Current, key: Which, quantities: Given, assay: AssayName | None = None) -> SpecimenResult:
    """The marks of the image's specimen, and with `assay` its result. Its stored quantities come before these."""
    workspace, (specimen, specimens) = session.workspace, _specimen_of(session, key)
    with workspace.lock:
        pictures = [workspace.pictures[one.key] for one in specimen.fields if one.key in workspace.pictures]
        items = [item for picture in pictures for item in workspace.counted[picture.key]]
    entered, source = workspace.settings.quantities, session.reporter.source()
    stored = {name: own[specimen.entry] for name, own in entered.items() if own.get(specimen.entry)}
    marks = SpecimenResult(
        specimen.name,
        len(pictures),
        sum(picture.is_finished for picture in pictures),
        dict.fromkeys(workspace.classes, 0) | Counter(item.label for item in items),
        sum(not item.is_label for item in items),
        stored,
        {name: len(_lacking(entered[name], specimens)) for name in stored},
        uncounted=source is None,
    )
    if source is None or assay is None:
        return marks
    if source[0] == workspace.opened.folder and not (workspace.run or any(one.is_complete for one in pictures)):
        return marks  # Nothing has been counted yet.
    from specks.assays.methods import ASSAYS  # The first view must not wait for SciPy.
    from specks.assays.status import causes

    try:
        result = session.reporter.result(key[0], assay, quantities)
    except SpecksError as error:
        return replace(marks, missing=plain_words(str(error).removeprefix(f"Specimen {specimen.name}: ")))
    layout, cautions = result.specimen.layout, causes(result)
    readings: tuple[LayoutName, ...] = (layout.kind, layout.other.kind) if layout.other else ("fields",)
    return replace(
        marks,
        lines=tuple(ResultLine(r.name, r.count, r.found, r.count_low, r.count_high, r.text) for r in result.rows),
        setup=tuple(SetupFact(*fact) for fact in result.specimen.facts(ASSAYS[assay].in_fields)),
        readings=readings if "layout-unsettled" in result.flags else (),
        status=result.status,
        working=result.working,
        cautions=tuple(plain_words(note.text) for note in cautions),
        notes=tuple(plain_words(note.text) for note in result.notes if note not in cautions),
    )


@router.patch("/quantities", responses=CONFLICT)
def set_quantity(
    session: Current, key: Which, assay: AssayName, name: Name, value: Value = None, previous: Value = None
) -> SpecimenResult:
    """Store one quantity of the image's specimen for an assay, or with null remove it. Every later report uses it."""
    specimen, _ = _specimen_of(session, key)
    if name not in vars(Quantities()):
        raise SpecksError(f"There is no quantity called {name}.")
    value = getattr(typed := Quantities(**{name: value}), name)  # type: ignore[arg-type]
    in_use = specimen.quantities.over(typed)
    if value and (getattr(in_use, name) != value or (name == "dilution" and specimen.dilutions)):
        raise SpecksError(f"The sheet gives this for {specimen.name}, and it comes first. Change it there.")
    with session.workspace.writing() as old:
        if old.quantities.get(assay, {}).get(specimen.entry, {}).get(name) not in (previous, value):
            raise Conflict("This was changed in another tab or program, so your value was not saved.")
        new = deepcopy(old.quantities)
        for one in get_args(AssayName) if name == "layout" else [assay]:  # The layout is a fact of the images.
            own = new.setdefault(one, {}).get(specimen.entry, {}) | {name: value}
            new[one][specimen.entry] = {known: given for known, given in own.items() if given is not None}
        session.workspace.write_settings(replace(old, quantities=new))
    return get_specimen(session, key, Quantities())


@router.post("/quantities/copy")
def copy_quantities(session: Current, key: Which, assay: AssayName) -> SpecimenResult:
    """Give the quantities of the image's specimen to every specimen that has none for this assay."""
    specimen, specimens = _specimen_of(session, key)
    with session.workspace.writing() as old:
        own = old.quantities.get(assay, {})
        copies = {entry: own.get(entry, {}) | _measures(own, specimen.entry) for entry in _lacking(own, specimens)}
        session.workspace.write_settings(replace(old, quantities=old.quantities | {assay: own | copies}))
    return get_specimen(session, key, Quantities())


@router.get("/assays")
def list_assays() -> dict[str, list[str]]:
    """The quantities that each assay takes."""
    from specks.assays.methods import ASSAYS  # The first view must not wait for SciPy.

    return {name: list(assay.quantities) for name, assay in ASSAYS.items()}


@router.post("/report")
def make_report(session: Current, assay: AssayName, quantities: Given) -> dict[str, str]:
    """Run `specks report` with the edits, after `specks predict` if the model in use has images to count."""
    session.reporter.make(assay, quantities)
    return {"folder": printable(str(session.reporter.folder))}


@router.get("/report", response_class=HTMLResponse)
def get_report(session: Current, id: str | None = None) -> HTMLResponse:
    return HTMLResponse(session.reporter.read(PAGE, id), headers={"Content-Security-Policy": _PAGE_POLICY})


@router.get("/report/table", response_class=Response)
def get_report_table(session: Current, id: str | None = None) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{TABLE}"'}
    return Response(session.reporter.read(TABLE, id), headers=headers, media_type="text/csv")


def _measures(entered: dict[str, dict[str, float | str]], entry: str) -> dict[str, float | str]:
    """Return a specimen's stored quantities without its layout, which says nothing of another specimen."""
    return {name: value for name, value in entered.get(entry, {}).items() if name != "layout"}


def _lacking(entered: dict[str, dict[str, float | str]], specimens: Specimens) -> list[str]:
    """Return the entries of the specimens for which a report would find no stored quantities."""
    return [one.entry for one, names in specimens.items() if not any(_measures(entered, name) for name in names)]


def _specimen_of(session: Session, key: Key) -> tuple[Specimen, Specimens]:
    """Return an image's specimen, and all the specimens."""
    session.workspace.original(key)
    for specimen in (specimens := session.reporter.specimens()):
        if any(one.key == key for one in specimen.fields):
            return specimen, specimens
    raise SpecksError("This image is in no specimen.")
