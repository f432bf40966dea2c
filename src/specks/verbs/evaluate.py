"""Score a model, or a second set of labels, against labels."""

from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.dataset import Dataset
from specks.core.progress import SILENT, Progress
from specks.evaluation.results import Evaluation
from specks.inference.card import SPERM_HEAD
from specks.inference.model import Model
from specks.labels import LabelOptions
from specks.verbs.entrants import Scored, opened
from specks.verbs.inputs import Paths
from specks.verbs.scoring import Terms, check_out, data_paths, score_together, write

if TYPE_CHECKING:
    from specks.verbs.heads_evaluate import HeadsEvaluation


def evaluate(
    model: Scored,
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
) -> "Evaluation | HeadsEvaluation":
    """Score `split`: train, val, test or all. By default it is test, or val where there is no test.

    In place of a model, `model` may be other labels for the same images. All that both sets label are then scored.
    With `out`, write report.html and evaluation.json into that folder.
    """
    source, terms = opened(model), Terms(split, min_score, scale, labels, runtime)
    if isinstance(source, Model) and source.card.arch == SPERM_HEAD:
        from specks.verbs.heads_evaluate import evaluate_heads

        return evaluate_heads(
            source,
            data,
            split=split,
            out=out,
            min_score=min_score,
            scale=scale,
            overwrite=overwrite,
            labels=labels,
            progress=progress,
        )
    check_out(out, overwrite, source, *data_paths(data), labels.labels_from)
    (evaluation,) = score_together([source], data, terms, progress)
    write(evaluation, out, overwrite, progress)
    return evaluation
