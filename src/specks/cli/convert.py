"""`specks convert`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from specks.cli.terminal import TerminalProgress, say, show
from specks.labels.options import LabelOptions, Target

_NOTES_OF_A_KIND = 5


def run(
    *data: Path,
    to: Target,
    out: Path,
    folds: int | None = None,
    seed: int = 0,
    labels: Annotated[LabelOptions, Parameter(name="*")] = LabelOptions(),
    overwrite: bool = False,
) -> int:
    """Write a data set's labels in another format, with copies of its images.

    Parameters
    ----------
    data
        A folder of images and labels, or its label file. Several are merged by class name.
    to
        The format to write.
    out
        The folder to write.
    folds
        Deal the images into this many folds for cross-validation, in the fold column of splits.csv.
    seed
        Decides the folds.
    overwrite
        Replace what specks wrote to that folder before.
    """
    from specks.verbs.convert import convert

    with TerminalProgress() as progress:
        result = convert(data, to, out, labels, overwrite, progress, folds=folds, seed=seed)
    dataset = result.dataset
    seen: Counter[str] = Counter()
    for note in dataset.notes:
        seen[note.kind] += 1
        if note.level == "error" or seen[note.kind] <= _NOTES_OF_A_KIND:
            say(": ".join(filter(None, (note.level, note.file, note.message))))
        elif seen[note.kind] == _NOTES_OF_A_KIND + 1:
            say(f"{note.level}: there are more like this; 'specks inspect' lists them.")
    for sentence in result.lost:
        say(sentence)
    labelled = dataset.labelled()
    show(
        f"Wrote {sum(len(sample.objects) for sample in labelled)} objects in {len(labelled)} labelled images to {out} "
        f"as {to}. {len(dataset.samples) - len(labelled)} images have no labels."
    )
    return int(any(note.level == "error" for note in dataset.notes))
