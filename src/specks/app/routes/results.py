"""A specimen's result, and the report."""

from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import FileResponse

from specks.app.routes import Current, Which
from specks.app.specimen import SpecimenResult
from specks.assays.quantities import AssayName, Quantities

router = APIRouter(tags=["results"])

_PAGE_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"

Given = Annotated[Quantities, Depends(Quantities)]


@router.get("/specimen")
def get_specimen(session: Current, key: Which, quantities: Given, assay: AssayName | None = None) -> SpecimenResult:
    """The counts of the folder that holds the image, and with `assay` its result."""
    return session.specimens.result(key, assay, quantities)


@router.post("/report")
def make_report(session: Current, assay: AssayName, quantities: Given) -> dict[str, str]:
    """Run `specks report` with the edits. It replaces the last report that was made here."""
    session.specimens.write_report(assay, quantities)
    return {"folder": str(session.specimens.report_folder)}


@router.get("/report", response_class=FileResponse)
def get_report(session: Current) -> FileResponse:
    return FileResponse(session.specimens.report_file("report.html"), headers={"Content-Security-Policy": _PAGE_POLICY})


@router.get("/report/table", response_class=FileResponse)
def get_report_table(session: Current) -> FileResponse:
    return FileResponse(session.specimens.report_file("specimens.csv"), filename="specimens.csv")
