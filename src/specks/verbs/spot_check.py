"""Check a random sample of each specimen, which corrects its counts."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.assays.quantities import AssayName, Grouping, Quantities
from specks.core.layouts import LayoutName
from specks.labels.options import LabelOptions

if TYPE_CHECKING:
    from specks.assays.spot_check import Question
    from specks.results.folder import Results


def spot_check(
    results: "str | Path | Results",
    questions: int = 100,
    *,
    sheet: str | Path | None = None,
    by: Grouping | None = None,
    layout: LayoutName | None = None,
    assay: AssayName | None = None,
    edits: str | Path | None = None,
    images: str | Path | None = None,
    labels: LabelOptions = LabelOptions(),
    checked_by: str | None = None,
) -> "Iterator[Question]":
    """Yield each specimen's unanswered questions. `report` corrects the counts by their answers.

    'specks review RESULTS' asks the same questions on the screen. They are drawn once: a second call goes on where the
    first stopped, and a larger number of questions adds to them.

    Args:
        results: The folder that 'specks predict' wrote.
        questions: The most questions for a specimen, with its setup and with those that are already answered.
        sheet: A table of the specimens, as for `report`.
        by: Make each folder a specimen, which is the default, or each image or scan.
        layout: How a specimen's images relate, as for `report`.
        assay: Only `lesion` changes the questions, as it joins slices. It is the default for DICOM files and volumes.
        edits: The file that holds the review and the answers, if it is not the folder's own.
        images: Where the images are, if they have moved since they were counted.
        labels: Its `group_pattern` names the specimens, as for `report`.
        checked_by: Sign each specimen in this name once its last question is answered.

    Returns:
        The questions. Each has a `kind`, a `specimen`, an `image`, a `box` and `marks`, and `answer` saves its answer.

    Example:
        >>> for question in specks.spot_check("results"):
        ...     question.answer(ask_a_person(question))
    """
    from specks.assays.spot_check import SpotCheck
    from specks.results.folder import Results

    folder = results.folder if isinstance(results, Results) else Path(results)
    sheet, edits, images = (Path(path) if path else None for path in (sheet, edits, images))
    labels = replace(labels, edits=edits or labels.edits)
    quantities = Quantities(layout=layout)
    check = SpotCheck.open(folder, labels, images, assay, checked_by, quantities=quantities, sheet=sheet, by=by)
    return check.pending(questions)
