"""Tables as people save them: any separator, a title above the headings, empty rows, decimal commas."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from specks.core.errors import SpecksError
from specks.core.output import cell_text
from specks.labels.documents import Document, check_size
from specks.labels.marks import number
from specks.labels.names import folded, listed

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
HEADER_ROWS = 30
"""How far down the headings may be."""

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_THOUSANDS_GAP = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+([eE][+-]?\d+)?")


@lru_cache(maxsize=4096)
def heading_key(heading: str) -> str:
    """Strip a heading of case, spaces and punctuation: `Pixel size (µm)` is `pixelsizeum`."""
    return re.sub(r"[\W_]", "", folded(heading).replace("\N{GREEK SMALL LETTER MU}", "u"))


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]

    def text(self, column: int | None) -> str:
        """Return a cell, or an empty string where the column is absent or the row is short."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def is_blank(self, column: int | None) -> bool:
        """Return whether a cell is empty, or says so in the way of R, pandas or a spreadsheet."""
        return self.text(column).lower() in _BLANKS


@dataclass(frozen=True)
class Sheet:
    path: Path
    headings: tuple[str, ...]
    """Empty where no row holds a known heading."""
    rows: tuple[Row, ...]

    def column(self, names: Iterable[str]) -> int | None:
        """Return the position of the first of `names` that is a heading."""
        keys = [heading_key(heading) for heading in self.headings]
        return next((keys.index(key) for key in map(heading_key, names) if key in keys), None)

    def number(self, row: Row, column: int) -> float:
        """Parse a cell as a number. Raises `ValueError` with the cause; the caller adds the file and line."""
        text = _THOUSANDS_GAP.sub("", row.text(column)).replace("\N{MINUS SIGN}", "-")
        if text.startswith("="):
            raise ValueError(f"the formula {text} has no saved value; open the file in a spreadsheet and save it")
        if "," in text and "." in text:
            text = text.replace(min(",.", key=text.rindex), "")
        elif _GROUPED[","].fullmatch(text) and self._decimal_marks != {","}:
            if self._decimal_marks != {"."} and text.count(",") == 1:
                raise ValueError(f"in '{text}' the comma may mark decimals or thousands; write it with a point or none")
            text = text.replace(",", "")
        elif _GROUPED["."].fullmatch(text) and self._decimal_marks == {","}:
            text = text.replace(".", "")
        return number(text)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The decimal marks of the cells where they cannot be separators of thousands."""
        found = (_DECIMAL.fullmatch(cell) for row in self.rows for cell in row.cells)
        return {match[1] for match in found if match and not _GROUPED[match[1]].fullmatch(match[0])}


def read_sheet(path: Path, known: Collection[str]) -> Sheet:
    """Read a table. Its headings are the early row with the most of the `known` ones.

    Of a workbook, the worksheet with the most is read. Raises `SpecksError` with the cause; the caller adds the file's
    name.
    """
    keys = set(map(heading_key, known))
    tables = _worksheets(path) if path.suffix.lower() == ".xlsx" else {"": _text_lines(path, keys)}
    sheets = {title: _headed(path, lines, keys) for title, lines in tables.items()}
    hits = {title: _hits(sheet.headings, keys) for title, sheet in sheets.items() if sheet.rows}
    best = [title for title in hits if hits[title] == max(hits.values())]
    if len(best) > 1 and hits[best[0]] > 1:
        raise SpecksError(f"The worksheets {listed(best)} all have headings that fit. Put their rows in one.")
    return sheets[best[0]] if best else next(iter(sheets.values()), Sheet(path, (), ()))


def _hits(cells: Iterable[str], keys: set[str]) -> int:
    return len(keys.intersection(map(heading_key, cells)))


def _headed(path: Path, lines: list[Row], keys: set[str]) -> Sheet:
    rows = [row for row in lines if any(row.cells)]
    hits = [_hits(row.cells, keys) for row in rows[:HEADER_ROWS]]
    if not any(hits):
        return Sheet(path, (), tuple(rows))
    top = hits.index(max(hits))
    return Sheet(path, rows[top].cells, tuple(row for row in rows[top + 1 :] if row.cells != rows[top].cells))


def _text_lines(path: Path, keys: set[str]) -> list[Row]:
    text = Document(path).text
    separator = _separator(text, keys)
    # Prose is separated by spaces too, and its quotation marks are no fault.
    strict = separator != " "
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(Row(line, tuple(cell_text(cell.strip()) for cell in cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise SpecksError(f"Line {line} cannot be read as a table: {error}. Check its quotation marks.") from None
    return rows


def _separator(text: str, keys: set[str]) -> str:
    """Return the separator that parts an early line into the most known headings, or else that most lines have."""
    lines = [line[:2000] for line in text[:200_000].splitlines() if line.strip()][:HEADER_ROWS]

    def headings(mark: str) -> int:
        # A title may hold anything, but the headings have their separator in common with the line below.
        shared = (line for line, below in pairwise([*lines, mark]) if mark in line and mark in below)
        return max((_hits(line.split(mark), keys) for line in shared), default=0)

    # A comma comes last, as it may mark decimals beside any other separator.
    common = [mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) >= len(lines)]
    if headings(best := max([*common, *"\t;|,"], key=headings)):
        return best
    if headings(" ") > 1:
        return " "
    return common[0] if common else "," if _hits(lines, keys) else " "


def _worksheets(path: Path) -> dict[str, list[Row]]:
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
                    rows = enumerate(zip(sheet.iter_rows(), formulas.values, strict=True), 1)
                    found[sheet.title] = [Row(line, tuple(map(_shown, *both))) for line, both in rows]
            return found
    except SpecksError:
        raise
    except Exception as error:
        raise SpecksError(f"It cannot be read as a workbook ({error}). Save it again, with no password.") from None


def _shown(cell: Any, written: object) -> str:
    """Return a cell's value, with the leading zeros that it shows. A formula that was never worked out stays one."""
    value = written if cell.value is None and cell.data_type == "n" else cell.value
    padded = re.fullmatch(r'(?:"([^"]*)")?(0+)', cell.number_format or "")
    if padded and isinstance(value, int | float) and value >= 0 and value == int(value) and len(padded[2]) > 1:
        return (padded[1] or "") + str(int(value)).zfill(len(padded[2]))
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
