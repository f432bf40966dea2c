"""Write a data set in another label format."""

from dataclasses import dataclass, replace
from pathlib import Path

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels import LabelOptions, load, splits
from specks.labels.options import Target
from specks.verbs.inputs import Paths, as_paths


@dataclass(frozen=True)
class Conversion:
    out: Path
    dataset: Dataset
    """What was read, with its notes."""
    lost: tuple[str, ...]
    """What the target format could not hold, a sentence each."""


def convert(
    data: Paths,
    to: Target,
    out: Path | str,
    labels: LabelOptions = LabelOptions(),
    overwrite: bool = False,
    progress: Progress = SILENT,
    *,
    folds: int | None = None,
    seed: int = 0,
) -> Conversion:
    """Write a data set's labels in another format, with copies of its images.

    Args:
        data: A folder of images and labels, or its label file. Several are merged by class name.
        to: The format to write.
        out: The folder to write. It loads again with the same objects, splits and groups.
        labels: How to read the labels.
        overwrite: Replace a data set that specks wrote to that folder before.
        progress: Receives progress and messages.
        folds: Deal the labelled images into this many folds for cross-validation, in the fold column of splits.csv.
        seed: The random seed that deals the folds.

    Returns:
        The folder, the data set that was read, and what the format could not hold.

    Example:
        >>> specks.convert("slides", "coco", "converted", folds=5).lost
        ()
    """
    from specks.evaluation.data import group_copies  # --help must not wait for OpenCV.
    from specks.labels.writing import write_dataset, writer_for

    out, sources = Path(out), as_paths(data)
    inputs = [*sources, *([Path(labels.labels_from)] if labels.labels_from else [])]
    writer_for(to)
    check_destination(out, "data set", overwrite=overwrite, inputs=inputs)
    dataset = load(sources, replace(labels, channel_files="none"))  # Every file is copied as it is.
    if dataset.formats == ("folders",):
        raise SpecksError(
            f"{sources[0]} has only class folders, which mark no objects, so there is nothing to convert."
        )
    if not dataset.labelled():
        worst = min(dataset.notes, key=lambda note: ("error", "warning", "info").index(note.level), default=None)
        cause = f" {worst.file}: {worst.message}" if worst else ""
        raise SpecksError(f"No image in {sources[0]} has usable labels.{cause}")
    dealt = None
    if folds is not None:
        dataset, _ = group_copies(dataset, labels, progress)
        numbered = enumerate(splits.folds(dataset, folds, seed), 1)
        dealt = {sample.path: number for number, fold in numbered for sample in fold.labelled("test")}
    with staged(
        out, "data set", overwrite=overwrite, inputs=[*inputs, *(sample.path for sample in dataset.samples)]
    ) as folder:
        lost = write_dataset(dataset, to, folder, progress, dealt)
    chosen = {"--channel": labels.channel, "--plane": labels.plane}
    lost += [
        f"Images are copied whole: pass {key} {at} when loading them." for key, at in chosen.items() if at is not None
    ]
    return Conversion(out, dataset, tuple(lost))
