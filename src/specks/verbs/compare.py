"""Tell whether one model, or set of labels, agrees better with the labels than another does."""

from pathlib import Path

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.progress import SILENT, Progress
from specks.evaluation.results import Comparison
from specks.inference.card import SPERM_HEAD
from specks.inference.model import Model
from specks.labels import LabelOptions
from specks.verbs.entrants import Scored, opened
from specks.verbs.inputs import Paths
from specks.verbs.scoring import Terms, check_out, data_paths, score_together, write


def compare(
    first: Scored,
    second: Scored,
    data: Paths | Dataset,
    *,
    split: str | None = None,
    out: str | Path | None = None,
    min_score: float | None = None,
    scale: float = 1.0,
    runtime: str | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> Comparison:
    """Evaluate both on the same images and classes, and test each difference in pairs."""
    sources, terms = [opened(first), opened(second)], Terms(split, min_score, scale, labels, runtime)
    if any(isinstance(source, Model) and source.card.arch == SPERM_HEAD for source in sources):
        raise SpecksError(f"--against compares detectors and label sets. Evaluate a {SPERM_HEAD} model on its own.")
    check_out(out, overwrite, *sources, *data_paths(data), labels.labels_from)
    comparison = Comparison(*score_together(sources, data, terms, progress))
    write(comparison, out, overwrite, progress)
    return comparison
