"""The migration of results from earlier format versions. It works in memory, and changes no file."""

from typing import TYPE_CHECKING

from specks.core.stored import FORMAT_VERSION
from specks.model import migration
from specks.model.migration import Content
from specks.model.ood import OFF_SCALE
from specks.results.fields import Field
from specks.results.findings import with_volumes
from specks.results.setup import Setup
from specks.results.tables import IMAGE_COLUMNS, Row

if TYPE_CHECKING:
    from specks.results.folder import RunRecord


def run_from_1(old: Content) -> Content:
    """Migrate run.json, which holds a copy of the model's card."""
    new, reader = {key: value for key, value in old.items() if key != "reading"}, dict(old["reading"])
    scale, model = reader.pop("zoom"), migration.card(old["model"])
    model["stages"] = [stage for stage in model["stages"] if stage["kind"] != "outliner"]
    del model["format_version"], reader["depth"]
    reader["intensity"] = model["intensity"]
    return new | {"model": model, "scale": scale, "reader": reader, "tables_version": 1}


def run_from_2(old: Content) -> Content:
    """Migrate run.json. Its tables stay as they are, so it notes their version."""
    reader = old["reader"] | {"channel_files": ()}  # Every file was an image of its own.
    return {"tables_version": 2} | old | {"model": migration.card_from_2(old["model"]), "reader": reader}


def image_row(run: "RunRecord", row: Row) -> Row:
    """Return a row of images.csv with today's columns. Earlier versions did not store where a fact came from."""
    if run.tables_version == FORMAT_VERSION:
        return row
    row = dict.fromkeys(IMAGE_COLUMNS, "") | row
    reader = run.reader
    scale, pixel_size = float(row["scale"] or run.scale), float(row["pixel_size_um"] or 0) or None
    setup = Setup(
        pixel_size=pixel_size,
        pixel_size_source="stated" if reader.pixel_size else "file" if pixel_size else None,
        scale=scale,
        scale_source="inferred" if run.scale == 1 else "stated",
        field_of_view="round" if row["lit_area"].count(",") > 4 else "border" if row["lit_area"] else "frame",
        regions=run.regions,
        channel=None if reader.channel is None else int(reader.channel),
        channel_source="file" if reader.channel is None else "stated",
    )
    flags = f"{row['flags']};{OFF_SCALE}" if run.scale_advice else row["flags"]
    return row | {"setup": setup.model_dump_json(), "flags": flags}


def fields(run: "RunRecord", read: list[Field]) -> list[Field]:
    """Return the fields with what their tables lack. Version 1 did not say which are the slices of a volume."""
    return with_volumes(read, run.reader) if run.tables_version == 1 and run.findings is not None else read
