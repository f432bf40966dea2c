"""Measure the objects of existing masks, ROIs or boxes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels.options import LabelOptions


class Measured(NamedTuple):
    """The folder that `measure` wrote, the objects of each class, and the reason for each image that failed."""

    folder: Path
    counts: dict[str, int]
    failed: dict[str, str]


def measure(
    source: str | Path,
    out: str | Path,
    *,
    region: Sequence[str] = (),
    labels: LabelOptions = LabelOptions(),
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Measured:
    """Measure the objects of existing masks, ROIs or boxes.

    Writes objects.csv and images.csv as `predict` does, with each object's size, shape and mean intensity in every
    channel. Nothing is detected. An object that has only a box is outlined first.

    Args:
        source: Labelled images, or results, which are measured with their review's corrections.
        out: The folder for the tables.
        region: Measure only inside this: [NAME=]X0,Y0,X1,Y1 in pixels, or the X,Y of each corner of a polygon.
        labels: How to read labels, and which classes to merge or leave out.
        overwrite: Replace earlier tables in the output folder.
        progress: Receives messages and the share that is done.

    Returns:
        The folder, the number of objects of each class, and the images that failed.

    Example:
        >>> measured = specks.measure("cells-and-masks", "measures")
        >>> print(measured.counts, measured.folder / "objects.csv")
    """
    from specks.assays.sources import read_counts
    from specks.evaluation.data import say_notes
    from specks.inference.measuring import measured_fields
    from specks.results.regions import parse_regions, region_names
    from specks.results.tables import CANDIDATES, Tables
    from specks.results.thumbnails import THUMBNAILS

    source, out, regions = Path(source), Path(out), parse_regions(region)
    inputs = [Path(path) for path in (source, labels.labels_from, labels.edits) if path]
    check_destination(out, "measurement", overwrite=overwrite, inputs=inputs)
    counts = read_counts(source, labels, None, None)
    say_notes(counts.notes, progress)
    with staged(
        out, "measurement", overwrite=overwrite, inputs=[*inputs, *(one.sample.path for one in counts)]
    ) as folder:
        fields = measured_fields(counts.fields, counts.reader, progress)
        with Tables(folder, counts.classes, setups=(one.setup for one in fields)) as tables:
            for one in fields:
                if regions and not one.failure:
                    named = one.setup.model_copy(update={"regions": regions, "region_names": region_names(region)})
                    one = replace(one, setup=named).within(regions)
                by_hand = one.objects.confirmed | (not counts.counting.by_model)
                tables.add(one.with_sample(objects=replace(one.objects, confirmed=by_hand)))
        for unused in (CANDIDATES, THUMBNAILS):
            (folder / unused).unlink()
    return Measured(out, dict(zip(counts.classes, tables.counts.tolist(), strict=True)), tables.failed)
