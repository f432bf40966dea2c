"""A lab's own tables: the sample sheet, and the bands that it reports in."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from specks.assays.quantities import Quantities
from specks.assays.specimens import ALL_CLASSES, Band
from specks.core.errors import SpecksError
from specks.labels import columns
from specks.labels.names import folded, listed, words
from specks.labels.sheets import Row, Sheet, heading_key, read_sheet

BEFORE, AFTER = "before", "after"
_SAMPLES, _MASSES = ("faeces", "feces", "stool", "sample"), ("mass g", "weight g")
_HEADINGS = {
    "specimen": (
        *("specimen", "specimen id", "specimen name", "sample", "sample id", "sample name", "study", "study id"),
        *("animal", "animal id", "patient", "patient id", "slide", "slide id", "case", "case id", "id", "name"),
    ),
    "images": (*columns.IMAGE, "images", "files", "folder", "directory", "pattern"),
    "flock": ("flock", "herd", "group", "farm", "pen"),
    "timepoint": ("timepoint", "visit", "sampling", "day", "days", "week", "date"),
    "replicate": ("replicate", "rep"),
    "chamber": ("chamber",),
    "layout": ("layout",),
    "factor": ("factor", "multiplication factor", "multiplier"),
    "faeces_g": (*(f"{what} {mass}" for what in _SAMPLES for mass in ("g", *_MASSES)), *_MASSES),
    "suspension_ml": ("suspension ml", "suspension volume ml", "total volume ml"),
    "depth_mm": ("depth mm", "chamber depth mm"),
    "field_number": ("field number", "field number mm", "eyepiece field number", "fn"),
    "concentration": ("concentration", "concentration factor"),
    "coverage": ("coverage",),
    "dilution": ("dilution", "dilution factor"),
    "volume_ul": ("volume ul", "image volume ul"),
    "frame_rate": ("frame rate", "frame rate fps", "frame rate hz", "fps", "frames per second"),
    "pixel_size_um": tuple(name for name, micrometres in columns.PIXEL_SIZE.items() if micrometres == 1),
    "pixel_size_mm": tuple(name for name, micrometres in columns.PIXEL_SIZE.items() if micrometres == 1000),
}
_NUMBERS = [name for name in vars(Quantities()) if name not in ("chamber", "layout", "dilution")]
_LIKE_A_QUANTITY = re.compile(
    r"(?!.*\b(body|live|dose|drench|drug|treatment|kg|lbs?)\b).*\b(fa?eces|suspension|depth|pixel|weight|wt|mass|volume"
    r"|vol|fluid|diluent|dilution|factor|chamber|coverage|concentration|manual count|m?g|[mu]l|[mu]m)\b"
)
"""A column with such a word in its heading or as its cells' unit, unless it is about the animal or its treatment. To
pass it over could change a result."""
_UNITS = {"g": "g|gr|gms?|gram(me?)?s?", "ml": "mls?|cc|millilit(re|er)s?"} | {u: u for u in ("mm", "um", "ul", "mg")}
"""How each unit is spelt in a cell."""
_TIMES = {"before": BEFORE, "pre": BEFORE, "after": AFTER, "post": AFTER}
_TOTALS = ("total", "totals", "subtotal", "grandtotal", "sum", "mean", "average")
_BAND_HEADINGS = {
    "band": ("band", "grade", "label", "report as"),
    "up_to": ("up to", "upper", "upper limit", "to", "max", "maximum", "high"),
    "unit": ("unit", "units", "per"),
    "class": ("class", "class name"),
}


@dataclass(frozen=True)
class SheetRow:
    """One row. A specimen may have several."""

    line: int
    specimen: str
    images: str
    """A file, a folder or a pattern with * and ?. Empty where the specimen's name is all there is to go by."""
    flock: str
    replicate: str
    timepoint: str
    quantities: Quantities
    dilution: float | None
    pixel_size: float | None
    manual: Mapping[str, float]
    unread: tuple[str, ...]
    """In words: its numbers that were not used, and a mass that it lacks."""
    bare: bool
    """Whether a name is all that it holds, as a footnote under the table would."""
    time_folders: tuple[str, ...] = ()
    """What the folder of its time point may be called: `0` or `day 0` for a 0 under the heading `day`."""


@dataclass(frozen=True)
class SampleSheet:
    path: Path
    entries: tuple[SheetRow, ...]
    unused: tuple[str, ...]
    """Headings that mean nothing to specks."""


def read_sample_sheet(path: Path, classes: Sequence[str] | None, with_quantities: bool = True) -> SampleSheet:
    """Read a table of specimens, and refuse a heading that seems to be an unknown quantity.

    Without `with_quantities` only a pixel size or a manual count is refused, and without `classes` nothing is.
    """
    named = {name: (f"manual count {name}", f"manual {name}") for name in classes or ()}
    manual = {ALL_CLASSES: ("manual count",)} | named
    with _naming(path):
        sheet = read_sheet(path, [name for names in (*_HEADINGS.values(), *manual.values()) for name in names])
        at, manual_at = _columns(sheet, _HEADINGS), _columns(sheet, manual)
        if "specimen" not in at:
            raise SpecksError(f"It needs a column headed specimen, and has {listed(sheet.headings, 12) or 'none'}.")
        for column in set(range(len(sheet.headings))) - {at["specimen"], at.get("images")}:  # Whatever it is headed.
            sides = [side_of_treatment(row.text(column)) for row in sheet.rows if row.text(column)]
            if set(sides) == {BEFORE, AFTER} and 2 * len(sides) > len(sheet.rows):  # and so no stray remarks
                at = {role: other for role, other in at.items() if other != column} | {"timepoint": column}
        unused = {} if classes is None else _unused(sheet, {*at.values(), *manual_at.values()}, with_quantities)
        entries, spellings = [], dict[str, str]()
        for row in sheet.rows:
            keys = [key for key in map(heading_key, row.cells) if key]
            if keys and keys[0] not in _TOTALS and not (row is sheet.rows[0] and set(keys) <= {*_UNITS}):
                with _at_line(sheet, row):
                    entries.append(_entry(sheet, row, at, manual_at, unused, spellings))
        if not entries:
            raise SpecksError("It has headings, but no specimen under them.")
    return SampleSheet(path, tuple(entries), tuple(unused.values()))


def read_bands(path: Path, classes: Sequence[str], units: Sequence[str]) -> tuple[Band, ...]:
    """Read a table of a lab's bands, in an assay's `units`. With only one of them, the table need not name it."""
    spelt = {"" if len(units) == 1 else None: units[0]} | {_unit_key(unit): unit for unit in units}
    known = {heading_key(name): name for name in classes}
    bands: dict[tuple[str | None, str, float], Band] = {}
    with _naming(path):
        sheet = read_sheet(path, [name for names in _BAND_HEADINGS.values() for name in names])
        at = _columns(sheet, _BAND_HEADINGS)
        if not at.keys() >= {"band", "up_to"} or not sheet.rows:
            raise SpecksError("It needs a row for each band, under the headings class, unit, up_to and band.")
        for row in sheet.rows:
            with _at_line(sheet, row):
                name, unit, class_name = (row.text(at.get(role)) for role in ("band", "unit", "class"))
                if not name and sum(map(bool, row.cells)) == 1:
                    continue
                if not name:
                    raise ValueError("the band has no name")
                if _unit_key(unit) not in spelt:
                    raise ValueError(f"the unit is '{unit}', and must be one of: {', '.join(units)}")
                if heading_key(class_name) not in ("", *known):
                    raise ValueError(f"there is no class {class_name}. The classes are: {listed(classes, 20)}")
                up_to = math.inf if row.is_blank(at["up_to"]) else sheet.number(row, at["up_to"])
                band = Band(name, up_to, spelt[_unit_key(unit)], known.get(heading_key(class_name)))
                if bands.setdefault((band.class_name, band.unit, up_to), band) != band:
                    raise ValueError("an earlier band of this class and unit has the same up_to")
    return tuple(bands.values())


def _unused(sheet: Sheet, used: Collection[int], with_quantities: bool) -> dict[int, str]:
    """Return the other columns' headings, apart from notes. Refuse one that may have been meant to change a result."""
    unused = {at: name for at, name in enumerate(sheet.headings) if name and at not in used}
    unused = {at: name for at, name in unused.items() if not heading_key(name).startswith("note")}
    for column, heading in unused.items():
        plain = " ".join(map(heading_key, words(heading)))
        plain += "".join({f" {_split_unit(row.text(column))[1]}" for row in sheet.rows})
        if _LIKE_A_QUANTITY.match(plain) if with_quantities else re.match("pixel|manual count", plain):
            raise SpecksError(
                f"The heading '{heading}' seems to be a quantity, but is not one that specks knows, or is there "
                f"twice. Use {', '.join(_NUMBERS)}, dilution, pixel_size_um, manual_count or manual_count_CLASS. "
                "suspension_ml is the total volume. To have a column passed over, start its heading with 'note'."
            )
    return unused


def _unit_key(unit: str) -> str:
    key = heading_key(unicodedata.normalize("NFKC", unit)).removeprefix("per")
    return "%" if "%" in unit else {"cent": "%", "g": "gram", "epg": "gram"}.get(key, key)


def _split_unit(cell: str) -> tuple[str, str]:
    """Split `1.5 grams` into `1.5` and `g`. The unit is empty for any other kind of text."""
    typed = unicodedata.normalize("NFKC", cell).lower().replace("\N{GREEK SMALL LETTER MU}", "u")
    for unit, spellings in _UNITS.items():
        if found := re.fullmatch(rf"(\D*[\d.,/\N{{FRACTION SLASH}} ]*[\d ])({spellings})\.?", typed):
            return found[1].strip(), unit
    return typed, ""


def side_of_treatment(timepoint: str) -> str | None:
    """Return `BEFORE` or `AFTER` for a time point with a word that says so, such as `pre-drench`."""
    glued = re.sub(r"(?i)(?=treat|drench|dos[ei])", " ", unicodedata.normalize("NFKC", timepoint))
    return next((_TIMES[word] for word in words(glued) if word in _TIMES), None)


def _timepoint(text: str) -> str:
    """Return `BEFORE` or `AFTER` for the usual words for them, and any other text as it is."""
    return _TIMES.get(heading_key(unicodedata.normalize("NFKC", text)).removesuffix("treatment"), text)


def _entry(
    sheet: Sheet,
    row: Row,
    at: Mapping[str, int],
    manual_at: Mapping[str, int],
    unused: Mapping[int, str],
    spellings: dict[str, str],
) -> SheetRow:
    """`spellings` gathers how each name was first written, so that `North`, `north` and `north.` are one."""

    def number(column: int | None, zero_allowed: bool = False) -> float | None:
        if column is None or row.is_blank(column):
            return None
        typed, unit = _split_unit(row.text(column))
        if not heading_key(sheet.headings[column]).endswith(unit):  # "4.1 g" is plain under a heading that ends in g.
            typed = row.text(column)
        if column == at.get("dilution"):
            typed = re.sub(r"^1 ?(:|/|in) ?", "", typed)
        try:
            if (value := sheet.number(Row(row.line, (typed,)), 0)) < 0 or not (value or zero_allowed):
                raise ValueError(f"{row.text(column)} must be {'0 or more' if zero_allowed else 'above 0'}")
        except ValueError as error:
            raise ValueError(f"under {sheet.headings[column]}, {error}") from None
        return value

    def text(role: str) -> str:
        return "" if row.is_blank(at.get(role)) else " ".join(row.text(at[role]).split())

    def spelt(role: str) -> str:
        return spellings.setdefault(folded(text(role)).rstrip(" .,;:"), text(role))

    unread = [f"a number under {name}" for i, name in unused.items() if re.fullmatch(r"\d[\d.,]*", row.text(i))]
    if "faeces_g" in at and row.is_blank(at["faeces_g"]):
        unread.append(f"an empty cell under {sheet.headings[at['faeces_g']]}")
    bare = sum(map(bool, row.cells)) == 1
    if not row.text(at["specimen"]) and not (bare and row.cells[0]):
        raise ValueError("it names no specimen. Repeat the name on each of a specimen's rows")
    time = spelt("timepoint").removesuffix(".0")
    headed = [sheet.headings[at["timepoint"]] + mark + time for mark in ("", *" _-")] if time else []
    in_mm = number(at.get("pixel_size_mm"))
    return SheetRow(
        row.line,
        " ".join((row.text(at["specimen"]) or row.cells[0]).split()),
        text("images"),
        spelt("flock"),
        spelt("replicate"),
        _timepoint(time),
        Quantities(
            chamber=text("chamber") or None,
            layout=text("layout") or None,
            **{name: number(at.get(name)) for name in _NUMBERS},
        ),
        Quantities(dilution=number(at.get("dilution"))).dilution,
        number(at.get("pixel_size_um")) or (in_mm and 1000 * in_mm),
        {key: count for key, column in manual_at.items() if (count := number(column, zero_allowed=True)) is not None},
        tuple(unread),
        bare,
        (time, _timepoint(time), *headed),
    )


def _columns(sheet: Sheet, headings: Mapping[str, Collection[str]]) -> dict[str, int]:
    keys = [heading_key(heading) for heading in sheet.headings]
    found = {role: at for role, names in headings.items() if (at := sheet.column(names)) is not None}
    if twice := [sheet.headings[at] for at in found.values() if keys.count(keys[at]) > 1]:
        raise SpecksError(f"Two columns are headed {twice[0]}. Keep one.")
    return found


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise SpecksError(f"{path} is not a file. Give a table saved as CSV or xlsx.")
    try:
        yield
    except SpecksError as error:
        raise SpecksError(f"{path}: {error}") from None


@contextmanager
def _at_line(sheet: Sheet, row: Row) -> Iterator[None]:
    try:
        if any(row.cells[len(sheet.headings) :]):
            raise ValueError("it has more cells than there are headings. Put quotation marks round a cell with a comma")
        yield
    except (ValueError, SpecksError) as error:
        raise SpecksError(f"Line {row.line}: {str(error).rstrip('.')}.") from None
