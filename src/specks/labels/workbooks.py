"""The cells of an Excel workbook, as text."""

import warnings
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

from specks.core.errors import SpecksError
from specks.labels.documents import MAX_BYTES


def read_worksheets(path: Path) -> dict[str, list[tuple[str, ...]]]:
    """Return the rows of each visible worksheet, by its title. A formula gives its saved value."""
    from openpyxl import load_workbook  # Slow to import.

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in ZipFile(file).infolist()) > MAX_BYTES:
                raise SpecksError(f"It unpacks to more than the limit of {MAX_BYTES >> 20} MB. Divide it.")
            found = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record a wrong extent.
                    found[sheet.title] = [tuple(map(_text, row)) for row in sheet.values]
            return found
    except SpecksError:
        raise
    except Exception as error:
        raise SpecksError(f"It cannot be read as a workbook ({error}). Save it again, with no password.") from None


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
