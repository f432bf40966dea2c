"""Prediction sources, which are scored against a data set's labels: models, or other labels for the same images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.evaluation.data import say_notes
from specks.labels import LabelOptions
from specks.labels.loading import load_all
from specks.model.card import SPERM_HEAD
from specks.model.folder import CARD, RECORD, Model, bundled_names, open_model
from specks.model.record import Record

Scored = Model | Path | Dataset
"""A model, or labels or their path."""


@dataclass(frozen=True)
class PredictionSource:
    name: str
    origin: Model | Dataset
    record: Record | None = None
    """How a model was trained, where that is known."""

    @property
    def model(self) -> Model | None:
        return self.origin if isinstance(self.origin, Model) else None

    @property
    def is_sperm(self) -> bool:
        return self.model is not None and self.model.card.arch == SPERM_HEAD

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of its boxes. Sperm heads are scored as one class, however they are then classified."""
        if isinstance(self.origin, Dataset):
            return self.origin.classes
        return self.origin.card.detector_classes if self.is_sperm else self.origin.card.classes

    def relabelled(self, change: Callable[[Dataset], Dataset]) -> "PredictionSource":
        """Return a source of labels with `change` applied to them, or a model as it is."""
        return replace(self, origin=change(self.origin)) if isinstance(self.origin, Dataset) else self


def open_scored(scored: str | Scored) -> Scored:
    """Open a model's folder or name. Any other existing path is taken for labels."""
    if isinstance(scored, Model | Dataset):
        return scored
    path = Path(scored)
    is_labels = path.exists() and not (path / CARD).exists() and str(scored) not in bundled_names()
    return path if is_labels else open_model(scored)


def input_paths(scored: Sequence[Scored], data: Sequence[Path] | Dataset, options: LabelOptions) -> list[Path]:
    """Return the files and folders that an evaluation reads, which its output must not replace."""
    inputs = [*scored, *([] if isinstance(data, Dataset) else data), options.labels_from]
    return [one.folder if isinstance(one, Model) else one for one in inputs if isinstance(one, Model | Path)]


def load_sources(
    scored: Sequence[Scored], data: Sequence[Path] | Dataset, options: LabelOptions, progress: Progress
) -> tuple[Dataset, list[PredictionSource]]:
    """Load the reference labels, and a source for each of `scored`."""
    others, read = [one for one in scored if isinstance(one, Path)], list[Dataset]()
    if not isinstance(data, Dataset):
        mixed = all(isinstance(one, Model) and one.card.renames for one in scored)
        data, *read = _load_together(data, others, options, mixed)
    elif others:
        raise SpecksError(f"{others[0]} is no model. Beside a loaded Dataset, give other labels as a Dataset too.")
    say_notes(dict.fromkeys(note for dataset in (data, *read) for note in dataset.notes), progress)
    sources = []
    for one, name in zip(scored, _names(scored), strict=True):
        record = one.read_record() if isinstance(one, Model) and (one.folder / RECORD).is_file() else None
        sources.append(PredictionSource(name, read[others.index(one)] if isinstance(one, Path) else one, record))
    return data, sources


def _names(sources: Sequence[Scored]) -> list[str]:
    """Return the shortest names that keep the sources apart."""
    places = (source.folder if isinstance(source, Model) else source for source in sources)
    paths = [place.resolve() if isinstance(place, Path) else Path("labels") for place in places]
    for parts in (1, 2):
        names = [Path(*path.parts[-parts:]).as_posix() for path in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{path.name} ({place})" for path, place in zip(paths, ("first", "second"), strict=True)]


def _load_together(data: Sequence[Path], others: Sequence[Path], options: LabelOptions, mixed: bool) -> list[Dataset]:
    """Load the images of `data` with their own labels, then with each of `others`."""
    # A review's edits and the choice of format belong to the data's own labels.
    each = [options, *(replace(options, labels_from=path, format=None, edits=None, no_edits=True) for path in others)]
    datasets = load_all(data, each, mixed)
    for path, dataset in zip(others, datasets[1:], strict=True):
        if not (dataset.labelled() and dataset.formats):
            raise SpecksError(
                f"{path} is neither a model folder (one with a {CARD}) nor labels for the images of {data[0]}. "
                "Give the model first and the data second."
            )
    return datasets
