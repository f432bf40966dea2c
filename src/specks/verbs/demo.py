"""Count simulated oocysts. Needs no torch and no network."""

from dataclasses import dataclass
from pathlib import Path

from specks.core.output import staged
from specks.core.progress import SILENT, Progress
from specks.inference.folder import BUNDLED, open_model, write_stored
from specks.inference.reading import Reading
from specks.inference.results import RUN, Results
from specks.simulate import write_fields
from specks.verbs.predict import write_results

FIELDS = 12
SEED = 1
"""The bundled model was trained on seed 0."""
NOTICE = "These images are simulated. They show how specks works, and say nothing of its accuracy on real samples."


@dataclass(frozen=True)
class Demo:
    results: Results
    found: dict[str, int]
    true: dict[str, int]
    """Both by image name."""


def demo(out: str | Path = "specks-demo", *, overwrite: bool = False, progress: Progress = SILENT) -> Demo:
    """Write labelled fields to `out`/fields, and the results of counting them to `out`."""
    out = Path(out)
    with staged(out, overwrite=overwrite) as folder:
        true = write_fields(folder / "fields", FIELDS, SEED)
        model = open_model(BUNDLED / "simulated-oocysts")
        images = folder / "fields" / "images"
        run = write_results(model, [images], folder, Reading(), None, progress, NOTICE, true)
        run = run.model_copy(update={"inputs": (str(out.resolve() / images.relative_to(folder)),)})
        write_stored(folder / RUN, run)
    results = Results(out, run)
    return Demo(results, {row["image"]: int(row["count"]) for row in results.images()}, true)
