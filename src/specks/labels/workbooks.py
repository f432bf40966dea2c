"""The cells of an Excel workbook, as text."""

import re
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from specks.core.errors import SpecksError
from specks.labels.documents import check_size


def read_worksheets(path: Path) -> dict[str, list[tuple[str, ...]]]:
    """Return the rows of each visible worksheet, by its title. A formula gives its saved value."""
    from openpyxl import load_workbook  # Slow to import.

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            check_size(sum(member.file_size for member in ZipFile(file).infolist()))
            books = (load_workbook(file, read_only=True, data_only=values).worksheets for values in (True, False))
            found = {}
            for sheet, formulas in zip(*books, strict=True):
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record a wrong extent.
                    formulas.reset_dimensions()
                    rows = zip(sheet.iter_rows(), formulas.values, strict=True)
                    found[sheet.title] = [tuple(map(_text, cells, written)) for cells, written in rows]
            return found
    except SpecksError:
        raise
    except Exception as error:
        raise SpecksError(f"It cannot be read as a workbook ({error}). Save it again, with no password.") from None


def _text(cell: Any, written: object) -> str:
    """Return a cell's value, with the leading zeros that it shows. A formula that was never worked out stays one."""
    value = written if cell.value is None and cell.data_type == "n" else cell.value
    shown = re.fullmatch(r'(?:"([^"]*)")?(0+)', cell.number_format or "")
    if shown and isinstance(value, int | float) and value >= 0 and value == int(value) and len(shown[2]) > 1:
        return (shown[1] or "") + str(int(value)).zfill(len(shown[2]))
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
