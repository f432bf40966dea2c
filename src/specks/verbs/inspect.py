"""Show what a data set holds and what is wrong with it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels import LabelOptions, load
from specks.verbs.inputs import Paths, as_paths

if TYPE_CHECKING:
    from specks.labels.audit.inspection import Inspection

PAGE = "report.html"


def inspect(
    data: Paths,
    out: Path | str | None = None,
    labels: LabelOptions = LabelOptions(),
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> "Inspection":
    """Show what a data set holds and what is wrong with it.

    Args:
        data: A folder of labelled images, or its label file. Several are merged by class name.
        out: A folder for inspection.json and a page with drawn labels, plots and duplicates side by side.
        labels: How to read the labels.
        overwrite: Replace an earlier inspection in that folder.
        progress: Receives messages and progress.

    Returns:
        The counts of images and objects, the near-duplicate `pairs`, and a note for each fault.

    Example:
        >>> [note.message for note in specks.inspect("slides").notes]
    """
    from specks.labels.audit.inspection import Inspection

    inputs = as_paths(data)
    if out is not None:
        check_destination(Path(out), "inspection", overwrite=overwrite, inputs=inputs)
    dataset = load(inputs, labels)
    inspection = Inspection(dataset, labels.reader(dataset), progress)
    if out is not None:
        from specks.reports.inspect_page import write_inspection  # Loads Matplotlib.

        progress.update("Drawing the page", 0)
        with staged(Path(out), "inspection", overwrite=overwrite, inputs=inputs) as folder:
            (folder / "inspection.json").write_text(json.dumps(inspection.to_json(), indent=2), encoding="utf-8")
            write_inspection(folder / PAGE, inspection, ", ".join(path.resolve().name for path in inputs))
    return inspection
