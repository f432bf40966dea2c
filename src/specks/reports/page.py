"""Pages as single HTML files that open offline.

A page is a template in `templates/` that extends `base.html` and draws with the macros of `parts.html`.
Everything that a template prints is escaped.
"""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from specks.core.palette import class_colour, class_dashes
from specks.core.version import __version__

MOST_ROWS = 500
"""The length at which a page cuts a table or a list. Its JSON file holds every row."""
MOST_CLASSES = 20
"""The classes that get pictures or a colour in a histogram."""


def write_page(path: Path, template: str, *, title: str, notice: str | None = None, **values: object) -> None:
    """Render a template with `values`. `notice` is a banner under the title."""
    text = _environment().get_template(template).render(title=title, notice=notice, **values)
    # A file name need not be valid Unicode.
    path.write_text(text, encoding="utf-8", errors="replace")


def prepare(template: str) -> None:
    """Compile a template before its page is written, while something else is being waited for."""
    for name in ("base.html", "parts.html", template):
        _environment().get_template(name)


def number(value: float | None, decimals: int = 0) -> str:
    """Format a number. None is a dash, so that what was not measured is never shown as zero."""
    return "\N{EN DASH}" if value is None else f"{value:,.{decimals}f}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("specks.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, counted=counted, colour=class_colour, dashes=class_dashes)
    environment.globals.update(version=__version__)
    return environment
