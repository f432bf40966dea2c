"""Cross-validation: train a model for each fold, score what it held out, and pool the scores."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.output import rename
from specks.core.progress import Progress
from specks.evaluation.data import digest_of
from specks.evaluation.results import Evaluation
from specks.metrics.boxes import BoxMetrics
from specks.model.folder import Model, open_model

DIGEST = "folds.digest"
"""In the folder of an unfinished run: the digest of its data and options."""


def run_folds(
    parts: Sequence[Dataset],
    folder: Path,
    train: Callable[[Dataset, Path], object],
    score: Callable[[Model, Dataset], Evaluation],
    progress: Progress,
) -> list[Evaluation]:
    """Train each part's model into `folder`, unless it is there already, and score it."""
    results, scratch = [], folder / "training"
    for number, part in enumerate(parts, 1):
        model = folder / f"fold-{number}"
        progress.say(f"Fold {number} of {len(parts)}{' was trained earlier' if model.exists() else ''}.")
        if not model.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            train(part, scratch / model.name)
            rename(scratch / model.name, model)
        results.append(score(open_model(model), part))
    return results


@contextmanager
def folds_folder(out: Path | None, parts: Sequence[Dataset], settings: object, overwrite: bool) -> Iterator[Path]:
    """Yield a folder beside `out` that keeps the finished folds if the run stops. With no `out`, nothing is kept.

    A later run goes on from them if its `parts`, and the `repr` of its `settings`, are the same.
    """
    if out is None:
        with TemporaryDirectory() as temporary:
            yield Path(temporary)
        return
    folder, digest = out.resolve().with_name(f"{out.resolve().name}.folds"), digest_of(parts, settings).encode()
    if folder.exists() and not (folder / DIGEST).is_file():
        raise SpecksError(f"{folder} is needed for the unfinished folds. Move it, or choose another --out.")
    if folder.exists() and (folder / DIGEST).read_bytes() != digest:
        if not overwrite:
            raise SpecksError(
                f"{folder} holds an unfinished cross-validation with other data or options. Repeat its command to "
                "finish it, or drop it with --overwrite."
            )
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DIGEST).write_bytes(digest)
    try:
        yield folder
    except BaseException:
        if not any(folder.glob("fold-*")):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def pool(folds: Sequence[Evaluation], name: str, facts: dict[str, str]) -> Evaluation:
    """Join the folds' evaluations into one, in which every image is scored once."""
    keys = dict.fromkeys(key for fold in folds for key in fold.sections)
    sections = {key: [fold.sections[key] for fold in folds if key in fold.sections] for key in keys}
    boxes = [fold.boxes for fold in folds if fold.boxes]
    return replace(
        folds[0],
        model=name,
        split="all",
        seen={sample: seen for fold in folds for sample, seen in fold.seen.items()},
        boxes=BoxMetrics.join(boxes) if boxes else None,
        sections={key: parts[0].join(parts) for key, parts in sections.items()},  # type: ignore[arg-type]
        failed={image: reason for fold in folds for image, reason in fold.failed.items()},
        warnings=[f"{fold.model}: {warning}" for fold in folds for warning in fold.warnings],
        facts=folds[0].facts | {"Training": "; ".join(fold.facts["Training"] for fold in folds)} | facts,
        curve=(),
        folds=tuple(folds),
        known_groups=frozenset().union(*((f.known_groups or set()) & {s.group for s in f.seen} for f in folds)),
    )
