"""Count simulated oocysts, and report them per gram. Needs no torch and no network."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.output import staged
from specks.core.progress import SILENT, Progress
from specks.verbs.report import report

if TYPE_CHECKING:
    from specks.inference.results import Results
    from specks.reports.specimen_report import Report

FIELDS = 12
FIELDS_OF_A_LAMB = 3
SHEET, REPORT = "samples.csv", "faecal"
SEED = 1
"""The bundled model was trained on seed 0."""
NOTICE = "These images are simulated. They show how specks works, and say nothing of its accuracy on real samples."


@dataclass(frozen=True)
class Demo:
    """What `demo` made."""

    results: "Results"
    found: dict[str, int]
    true: dict[str, int]
    """Both by image name."""
    report: "Report"


def demo(out: str | Path = "specks-demo", *, overwrite: bool = False, progress: Progress = SILENT) -> Demo:
    """Count simulated oocysts, to see what specks does.

    Args:
        out: The folder for the fields, their counts, a sample sheet and the faecal report.
        overwrite: Replace an earlier demo in the output folder.
        progress: Receives messages and the share that is done.

    Returns:
        The results, the `found` and `true` count of each field, and the faecal report.

    Example:
        >>> made = specks.demo("specks-demo")
        >>> print(sum(made.found.values()), sum(made.true.values()))
    """
    from specks.core.stored import write_stored
    from specks.images import ImageReader
    from specks.inference.model import BUNDLED, open_model
    from specks.inference.pipeline import PipelineOptions
    from specks.inference.prediction import Execution, run_model
    from specks.inference.results import RUN, Results
    from specks.reports.results_page import write_results_page
    from specks.simulate import PIXEL_SIZE, write_fields

    out = Path(out)
    with staged(out, "demo", overwrite=overwrite) as folder:
        true = write_fields(folder / "fields", FIELDS, SEED)
        model = open_model(BUNDLED / "simulated-oocysts")
        images = folder / "fields" / "images"
        execution = Execution(folder / "journal")
        run = run_model(model, [images], folder, ImageReader(), PipelineOptions(), execution, progress).run
        write_results_page(Results(folder, run), NOTICE, true)
        execution.journal.unlink()
        _write_sheet(folder / SHEET, list(true), PIXEL_SIZE)
        faecal = report(
            folder,
            "faecal",
            folder / REPORT,
            sheet=folder / SHEET,
            title="Simulated lambs",
            note=NOTICE,
            progress=progress,
        )
        run = run.model_copy(update={"inputs": (str(out.resolve() / images.relative_to(folder)),)})
        write_stored(folder / RUN, run)
    results = Results(out, run)
    found = {row["image"]: int(row["count"]) for row in results.images()}
    return Demo(results, found, true, replace(faecal, folder=out / REPORT))


def _write_sheet(path: Path, images: list[str], pixel_size: float) -> None:
    rows = [f"lamb {at // FIELDS_OF_A_LAMB + 1},{name},4,60,1.5,{pixel_size}\n" for at, name in enumerate(images)]
    path.write_text("specimen,image,faeces_g,suspension_ml,depth_mm,pixel_size_um\n" + "".join(rows), encoding="utf-8")
