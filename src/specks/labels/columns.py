"""The headings by which a table's columns are known, and the option that maps others."""

from specks.core.errors import SpecksError
from specks.labels.options import LabelOptions
from specks.labels.sheets import Sheet

IMAGE = (
    *("image", "image path", "file path", "file name", "file", "image file", "image name", "image index", "image id"),
    *("img", "img path", "img name", "img id", "path"),
)
ROLES = {
    "image": IMAGE,
    "class": ("class name", "label name", "class", "label", "category", "finding label", "finding", "species", "type"),
    "x_min": ("x_min", "x1", "left", "min x", "xtl", "bx"),
    "y_min": ("y_min", "y1", "top", "min y", "ytl", "by"),
    "x_max": ("x_max", "x2", "right", "max x", "xbr"),
    "y_max": ("y_max", "y2", "bottom", "max y", "ybr"),
    "x_centre": ("x_centre", "x_center", "centre x", "center x", "centroid x", "cx", "xc"),
    "y_centre": ("y_centre", "y_center", "centre y", "center y", "centroid y", "cy", "yc"),
    "x": ("x", "bbox x"),
    "y": ("y", "bbox y"),
    "width": ("w", "bbox width", "bbox w", "box width", "width"),
    "height": ("h", "bbox height", "bbox h", "box height", "height"),
    "radius": ("radius", "r"),
    "diameter": ("diameter",),
    "image_width": ("image width", "img width"),
    "image_height": ("image height", "img height"),
    "frame": ("frame",),
    "score": ("score", "confidence"),
    "part_of": ("part_of",),
    "ignore": ("ignore", "iscrowd"),
}
ROLES["class"] += ("class id", "category id")
GROUP = ("group", "patient", "patient id", "subject", "subject id", "case id", "specimen", "specimen id", "slide id")
"""From the coarsest to the finest."""
SPLIT = ("split", "subset", "set", "partition")
PIXEL_SIZE = {
    **{f"{name} um": 1.0 for name in ("pixel size", "pixel spacing")},
    **{f"{name} mm": 1000.0 for name in ("pixel size", "pixel spacing")},
    **{"um per pixel": 1.0, "microns per pixel": 1.0, "mpp": 1.0, "mm per pixel": 1000.0},
}
"""Micrometres in each heading's unit."""


def mapped(options: LabelOptions) -> dict[str, str]:
    """Parse `--columns` into a heading or column number for each role."""
    pairs = {}
    for item in filter(str.strip, (options.columns or "").split(",")):
        role, _, column = (part.strip() for part in item.partition("="))
        if role not in ROLES or not column or column == "0":
            raise SpecksError(
                f"--columns has '{item}'. Write ROLE=HEADING or ROLE=NUMBER, from 1. Roles: {', '.join(ROLES)}."
            )
        pairs[role] = column
    return pairs


def known_headings(options: LabelOptions) -> list[str]:
    chosen = [column for column in mapped(options).values() if not column.isdecimal()]
    named = [*chosen, options.group_column, (options.split_column or "").partition("=")[0]]
    if options.columns and not chosen:
        # A table that is mapped by number may have no headings, and a cell such as `R` must not pass for one.
        return [*IMAGE]
    roles = [name + unit for names in ROLES.values() for name in names for unit in ("", " px")]
    return [*roles, *GROUP, *SPLIT, *PIXEL_SIZE, "axis-0", "axis-1", *filter(None, named)]


def roles_in(sheet: Sheet, options: LabelOptions) -> dict[str, int]:
    """Return column positions by role. `--columns` applies to the tables that have all of its columns."""
    width = max((len(row.cells) for row in sheet.rows), default=0)
    chosen: dict[str, int] = {}
    for role, name in mapped(options).items():
        position = int(name) - 1 if name.isdecimal() else sheet.column([name])
        if position is None or position >= width:
            chosen = {}
            break
        chosen[role] = position
    found = {
        role: sheet.column(name + unit for name in names for unit in ("", " px", " pixels"))
        for role, names in ROLES.items()
    }
    return {role: at for role, at in found.items() if at is not None and at not in chosen.values()} | chosen
