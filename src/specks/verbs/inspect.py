"""Show what a data set holds and what is wrong with it."""

import json
from collections.abc import Sequence
from pathlib import Path

from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels import LabelOptions, load
from specks.labels.audit.inspection import Inspection

PAGE = "report.html"


def inspect(
    data: Path | str | Sequence[Path | str],
    out: Path | str | None = None,
    labels: LabelOptions = LabelOptions(),
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Inspection:
    """Read and check `data`. With `out`, write `report.html` and `inspection.json` into that folder."""
    inputs = [Path(data)] if isinstance(data, Path | str) else [Path(item) for item in data]
    if out is not None:
        check_destination(Path(out), "inspection", overwrite=overwrite, inputs=inputs)
    dataset = load(inputs, labels)
    inspection = Inspection.of(dataset, labels.reader(dataset), progress)
    if out is not None:
        from specks.reports.inspect_page import write_inspection  # Loads Matplotlib.

        progress.update("Drawing the page", 0)
        with staged(Path(out), "inspection", overwrite=overwrite, inputs=inputs) as folder:
            (folder / "inspection.json").write_text(json.dumps(inspection.to_json(), indent=2), encoding="utf-8")
            write_inspection(folder / PAGE, inspection, ", ".join(path.resolve().name for path in inputs))
    return inspection
