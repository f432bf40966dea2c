"""What is scored against a data set's labels: a model, or another set of labels on the same images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import share_cores
from specks.images import ImageReader
from specks.inference.detection import RANKING_FLOOR
from specks.inference.engines import choose_engine
from specks.inference.model import CARD, RECORD, Model, bundled_names, open_model
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.inference.record import Record
from specks.labels import LabelOptions, load

Scored = str | Path | Model | Dataset


@dataclass(frozen=True)
class ModelEntrant:
    name: str
    model: Model
    record: Record | None
    engine: str

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.card.classes

    def cutoffs(self, min_score: float | None) -> np.ndarray:
        return self.model.card.cutoffs(min_score)

    def find(
        self, samples: Sequence[Sample], reader: ImageReader, options: PipelineOptions
    ) -> Iterator[Objects | SpecksError]:
        pipeline = Pipeline(self.model, replace(options, runtime=self.engine), *share_cores(len(samples)))
        predictions = pipeline.run_samples(samples, reader, RANKING_FLOOR)
        return (one if isinstance(one, SpecksError) else one.ranked for one in predictions)


class LabelEntrant:
    def __init__(self, name: str, dataset: Dataset) -> None:
        self.name, self.classes = name, dataset.classes
        self._objects = {(sample.name, sample.frame): sample.objects for sample in dataset.labelled()}

    def covers(self, sample: Sample) -> bool:
        return (sample.name, sample.frame) in self._objects

    def cutoffs(self, min_score: float | None) -> np.ndarray:
        return np.full(len(self.classes), min_score or 0.0)

    def find(
        self, samples: Sequence[Sample], reader: ImageReader, options: PipelineOptions
    ) -> Iterator[Objects | SpecksError]:
        return (self._objects[sample.name, sample.frame] for sample in samples)


Entrant = ModelEntrant | LabelEntrant


def opened(scored: Scored) -> Model | Path | Dataset:
    """A model, or else the labels or their path."""
    if isinstance(scored, Model | Dataset):
        return scored
    path = Path(scored)
    is_labels = path.exists() and not (path / CARD).exists() and str(scored) not in bundled_names()
    return path if is_labels else open_model(scored)


def enter(
    sources: Sequence[Model | Path | Dataset],
    data: Sequence[Path] | Dataset,
    options: LabelOptions,
    runtime: str | None,
) -> tuple[Dataset, list[Entrant], list[Dataset]]:
    """The reference labels, an entrant for each source, and the other sets of labels that were read."""
    others = [source for source in sources if isinstance(source, Path)]
    if not isinstance(data, Dataset):
        data, *read = _load_together(data, others, options)
    elif others:
        raise SpecksError(f"{others[0]} is no model. Beside a loaded Dataset, give other labels as a Dataset too.")
    else:
        read = []
    labels = dict(zip(others, read, strict=True))
    entrants: list[Entrant] = []
    for source, name in zip(sources, _names(sources), strict=True):
        if isinstance(source, Model):
            record = source.read_record() if (source.folder / RECORD).is_file() else None
            entrants.append(ModelEntrant(name, source, record, choose_engine(source, runtime)))
        else:
            entrants.append(LabelEntrant(name, labels[source] if isinstance(source, Path) else source))
    return data, entrants, read


def _names(sources: Sequence[Model | Path | Dataset]) -> list[str]:
    """As short as keeps them apart."""
    places = (source.folder if isinstance(source, Model) else source for source in sources)
    paths = [place.resolve() if isinstance(place, Path) else Path("labels") for place in places]
    for parts in (1, 2):
        names = [Path(*path.parts[-parts:]).as_posix() for path in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{path.name} ({place})" for path, place in zip(paths, ("first", "second"), strict=True)]


def _load_together(data: Sequence[Path], others: Sequence[Path], options: LabelOptions) -> list[Dataset]:
    """The images of `data` with their own labels, then with each of `others`."""
    # A review's edits and the choice of format belong to the data's own labels.
    each = [options, *(replace(options, labels_from=path, format=None, edits=None, no_edits=True) for path in others)]

    def read(own: LabelOptions) -> Dataset:
        dataset = load(data, own)
        if own.labels_from in others and not (dataset.labelled() and dataset.formats):
            raise SpecksError(
                f"{own.labels_from} is neither a model folder (one with a {CARD}) nor labels for the images of "
                f"{data[0]}. Give the model first and the data second."
            )
        return dataset

    if others and (options.rename or options.ignore or options.drop):
        plain = [read(replace(own, rename=(), ignore=(), drop=(), one_class=None)) for own in each]
        known = [{*d.classes, *(name for s in d.samples for name in s.point_classes)} for d in plain]
        each = [_without(own, set.union(*known) - names) for own, names in zip(each, known, strict=True)]
    return list(map(read, each))


def _without(options: LabelOptions, foreign: set[str]) -> LabelOptions:
    """An option may name a class that only the other set has, which is no mistake."""
    renames = {old: new for old, new in options.renames().items() if old not in foreign}
    foreign = foreign - set(renames.values())
    return replace(
        options,
        rename=tuple(f"{old}={new}" for old, new in renames.items()),
        ignore=tuple(name for name in options.ignore if name not in foreign),
        drop=tuple(name for name in options.drop if name not in foreign),
    )
