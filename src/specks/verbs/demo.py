"""Count simulated oocysts, check them, and report them per gram. Needs no torch and no network."""

import heapq
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.output import staged
from specks.core.progress import SILENT, Progress
from specks.training.settings import About
from specks.verbs.report import report

if TYPE_CHECKING:
    from specks.reports.specimen_report import Report
    from specks.results.folder import Results

FIELDS = 12
FIELDS_OF_A_LAMB = 3
QUESTIONS = 25
"""Fewer than a lamb has objects and areas, so that the check is a sample."""
EXAMPLES, ROUNDS, ANSWERS = 5, 2, 5
SHEET, REPORT, LEARNT = "samples.csv", "faecal", "from-examples"
SEED = 1
"""The bundled model was trained on seed 0."""
NOTICE = "These images are simulated. They show how specks works, and say nothing of its accuracy on real samples."
CHECKED = "The spot check was answered by the simulator, which knows where each oocyst is, and not by a person."


@dataclass(frozen=True)
class Demo:
    """What `demo` made."""

    results: "Results"
    found: dict[str, int]
    true: dict[str, int]
    """Both by image name."""
    report: "Report"
    learnt: dict[str, int]
    """The counts of a model that was shown only five oocysts."""
    answered: dict[str, int]
    """Its counts once ten of its questions were answered."""


def demo(out: str | Path = "specks-demo", *, overwrite: bool = False, progress: Progress = SILENT) -> Demo:
    """Count simulated oocysts, with a trained model and from five examples, to see what specks does.

    Args:
        out: The folder for the fields, their counts, a sample sheet, the faecal report and the model from examples.
        overwrite: Replace an earlier demo in the output folder.
        progress: Receives messages and the share that is done.

    Returns:
        The results, the `found`, `learnt`, `answered` and `true` count of each field, and the faecal report.

    Example:
        >>> made = specks.demo("specks-demo")
        >>> print(sum(made.found.values()), sum(made.true.values()))
    """
    from specks.core.stored import write_stored
    from specks.images import ImageReader
    from specks.inference.pipeline import PipelineOptions
    from specks.inference.prediction import Execution, run_model
    from specks.model.folder import BUNDLED, open_model
    from specks.reports.results_page import write_results_page
    from specks.results.folder import RUN, Results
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
        _check(folder, out.resolve() / images.relative_to(folder))
        faecal = report(
            folder,
            "faecal",
            folder / REPORT,
            sheet=folder / SHEET,
            title="Simulated lambs",
            note=f"{NOTICE} {CHECKED}",
            progress=progress,
        )
        run = run.model_copy(update={"inputs": (str(out.resolve() / images.relative_to(folder)),)})
        write_stored(folder / RUN, run)
        learnt = _learn(folder)
    results = Results(out, run)
    found = {row["image"]: int(row["count"]) for row in results.images()}
    return Demo(results, found, true, replace(faecal, folder=out / REPORT), *learnt)


def _check(folder: Path, images: Path) -> None:
    """Answer and sign each lamb's spot check by the simulator's labels. `images` is where the images will be."""
    import numpy as np

    from specks.assays.spot_check import SpotCheck
    from specks.core.geometry import centres, contains, ious
    from specks.labels import load
    from specks.metrics.matching import HIT_IOU

    truth = {field.path.name: field.objects.boxes for field in load(folder / "fields").samples}
    check = SpotCheck.open(folder, sheet=folder / SHEET, checked_by="The simulator, not a person")
    for question in check.pending(QUESTIONS):
        boxes, box = truth[question.image], np.array([question.box])
        missed = centres(boxes[ious(boxes, question.marks).max(1, initial=0) < HIT_IOU])
        answers = {
            "setup": True,
            "crop": "oocyst" if (ious(boxes, box) >= HIT_IOU).any() else None,
            "area": [(x, y, "oocyst") for x, y in missed[contains(box, missed)[0]]],
        }
        question.answer(answers[question.kind])
    check.answers.put({}, (str(images),))


def _learn(folder: Path) -> tuple[dict[str, int], dict[str, int]]:
    """Return each field's count from a few examples, and after some answers. The labels stand in for a person."""
    import numpy as np

    from specks.core.geometry import cut_sides, ious
    from specks.core.objects import Objects
    from specks.images import ImageReader
    from specks.labels import load
    from specks.metrics.matching import HIT_IOU
    from specks.training.examples.learner import Learner, uncertainty

    fields, learner = load(folder / "fields"), Learner(ImageReader())
    marks = {field: replace(field, objects=Objects.of(), labelled=False) for field in fields.samples}

    def count() -> dict[str, int]:
        learner.fit(fields.classes, list(marks.values()))
        return {field.path.name: len(learner.propose(field, outlines=False).objects) for field in marks}

    shown = max(marks, key=lambda field: len(field.objects))
    whole = shown.objects[cut_sides(shown.objects.boxes, (shown.width, shown.height)).sum(1) == 0]
    marks[shown] = replace(marks[shown], objects=whole[:EXAMPLES])
    counts = [count()]
    for _ in range(ROUNDS):
        questions = []
        for field, own in marks.items():
            found = learner.propose(field, outlines=False).ranked
            found = found[ious(found.boxes, np.r_[own.objects.boxes, own.rejected]).max(1, initial=0) < HIT_IOU]
            questions += [(doubt, field, box[None]) for doubt, box in zip(uncertainty(found), found.boxes, strict=True)]
        for _, field, box in heapq.nlargest(ANSWERS, questions, key=lambda question: question[0]):
            if (ious(box, field.objects.boxes) >= HIT_IOU).any():
                marks[field] = replace(marks[field], objects=Objects.join([marks[field].objects, Objects.of(box)]))
            else:
                marks[field] = replace(marks[field], rejected=np.r_[marks[field].rejected, box])
        counts.append(count())
    learner.save(folder / LEARNT, about=About(description="Simulated oocysts, learnt from examples"))
    return counts[0], counts[-1]


def _write_sheet(path: Path, images: list[str], pixel_size: float) -> None:
    rows = [f"lamb {at // FIELDS_OF_A_LAMB + 1},{name},4,60,1.5,{pixel_size}\n" for at, name in enumerate(images)]
    path.write_text("specimen,image,faeces_g,suspension_ml,depth_mm,pixel_size_um\n" + "".join(rows), encoding="utf-8")
