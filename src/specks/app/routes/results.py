"""A specimen's result, and the report."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Depends
from fastapi.responses import HTMLResponse, Response
from pydantic import Field

from specks.app.reporter import PAGE, TABLE
from specks.app.routes import Current, Which
from specks.app.specimen import SpecimenResult
from specks.assays.quantities import AssayName, Quantities
from specks.labels.edits.records import printable

router = APIRouter(tags=["results"])

_PAGE_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"

Given = Annotated[Quantities, Depends(Quantities)]
Value = Annotated[float | str | None, Field(union_mode="left_to_right"), Body()]


@dataclass(frozen=True)
class MadeReport:
    folder: str


@router.get("/specimen")
def get_specimen(session: Current, key: Which, quantities: Given, assay: AssayName | None = None) -> SpecimenResult:
    """The marks of the image's specimen, and with `assay` its result. Its stored quantities come before these."""
    return session.specimens.result(key, assay, quantities)


@router.patch("/quantities", responses={409: {"description": "Someone else has changed it since. It is not saved."}})
def set_quantity(
    session: Current,
    key: Which,
    assay: AssayName,
    name: Annotated[str, Body()],
    value: Value = None,
    previous: Value = None,
) -> SpecimenResult:
    """Store one quantity of the image's specimen for an assay, or with null remove it. Every later report uses it."""
    session.specimens.set_quantity(key, assay, name, value, previous)
    return session.specimens.result(key, None, Quantities())


@router.post("/quantities/copy")
def copy_quantities(session: Current, key: Which, assay: AssayName) -> SpecimenResult:
    """Give the quantities of the image's specimen to every specimen that has none for this assay."""
    session.specimens.copy_quantities(key, assay)
    return session.specimens.result(key, None, Quantities())


@router.get("/assays")
def list_assays() -> dict[str, list[str]]:
    """The quantities that each assay takes."""
    from specks.assays.methods import ASSAYS  # The first view must not wait for SciPy.

    return {name: list(assay.quantities) for name, assay in ASSAYS.items()}


@router.post("/report")
def make_report(session: Current, assay: AssayName, quantities: Given) -> MadeReport:
    """Run `specks report` with the edits, after `specks predict` if the model in use has images to count."""
    session.reporter.make(assay, quantities)
    return MadeReport(printable(str(session.reporter.folder)))


@router.get("/report", response_class=HTMLResponse)
def get_report(session: Current, id: str | None = None) -> HTMLResponse:
    return HTMLResponse(session.reporter.read(PAGE, id), headers={"Content-Security-Policy": _PAGE_POLICY})


@router.get("/report/table", response_class=Response)
def get_report_table(session: Current, id: str | None = None) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{TABLE}"'}
    return Response(session.reporter.read(TABLE, id), headers=headers, media_type="text/csv")
