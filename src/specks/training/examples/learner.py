"""Learn from a few examples, quickly enough to follow a person's clicks."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import staged
from specks.core.parallel import core_count, one_blas_thread
from specks.core.version import __version__
from specks.images import ImageReader
from specks.images.field_of_view import FieldOfView
from specks.inference.crop_classifier import CROP_CLASSIFIER, CropClassifierStage
from specks.inference.crop_encoder import BUNDLED_ENCODER, CropEncoder, snapped
from specks.inference.outliner import OUTLINER, OutlinerStage
from specks.inference.pipeline import Found, Pipeline, PipelineOptions
from specks.inference.stages import Stage
from specks.metrics.errors import measure_errors
from specks.metrics.matching import match, under_every_class
from specks.metrics.scores import outcome_counts, score
from specks.metrics.thresholds import Threshold
from specks.model.card import Card, Framing
from specks.model.folder import BUNDLED, GRAPH, WEIGHTS, Model, open_model, write_model
from specks.model.ood import OodCheck
from specks.model.record import fingerprints
from specks.training.classifier import write_stage
from specks.training.crop_probe import feature_scale
from specks.training.examples.features import CachedEncoder, FeatureStore, image_key
from specks.training.examples.graph import OpenedGraph
from specks.training.examples.layers import Layers, fit_layers, teaching
from specks.training.examples.strays import StrayFinder
from specks.training.settings import About

GENERALIST = BUNDLED / "generalist"
THRESHOLD, FAINTEST = 0.5, 0.02
ENLARGEMENT = 2 / 3
"""Small objects are enlarged by only this power of the factor that they call for, as the cost grows by its square."""
LARGER = 1.15
"""Examples are brought to this times the base model's usual size, which gives the refitted head more cells."""
COARSER, SPREAD = 3, 2.5
"""Larger objects are sought in a copy that is shrunk by the first, if the examples' sizes span the second factor."""
SCALE_STEP = 2 ** (1 / 3)
"""The scale is a power of this, so that most answers leave it, and with it all features, as they are."""
MOST_CHECKED = 30
CHECKING_IMAGES, CHECKING_OBJECTS = 3, 20
"""A model is validated once this many finished images hold this many objects."""


def uncertainty(objects: Objects) -> np.ndarray:
    """Return, from 0 to 1, how much a person's answer about each object would settle."""
    naming = 1 - objects.probabilities.max(1, initial=0) if objects.probabilities.size else 0
    return np.maximum(2 * np.minimum(objects.scores, 1 - objects.scores), objects.scores * 2 * naming).clip(0, 1)


@dataclass(frozen=True, eq=False)
class _Fit:
    """A model in memory, and what it was fitted to."""

    card: Card
    layers: Layers
    store: FeatureStore
    marked: Sequence[Sample]
    pool: Sequence[Sample]


class Learner:
    """A model that is refitted after each answer. It keeps the features of what it has seen, so a refit is quick.

    The model depends on the answers alone, and not on earlier fits. Any thread may call `propose` while one
    calls `fit`.

    Args:
        reader: Reads the images.
        base: A fine-tuned copy of the generalist to build on, in its place.

    Example:
        >>> learner = Learner(ImageReader())
        >>> learner.fit(["egg"], [replace(first, objects=Objects.of([10, 10, 42, 38]), labelled=False)], pool=others)
        >>> found = learner.propose(others[0]).objects
        >>> model = learner.save("eggs")
    """

    def __init__(self, reader: ImageReader, base: Model | None = None) -> None:
        self.reader, self._base = reader, base or open_model(GENERALIST)
        self._usual = open_model(GENERALIST).card
        self._fitted: _Fit | None = None
        self._last_field: tuple[object, FieldOfView | None] = None, None

    @cached_property
    def _networks(self) -> tuple[OpenedGraph, CropEncoder, OutlinerStage]:
        threads = core_count()
        return OpenedGraph(self._base.file(GRAPH), threads), CachedEncoder(threads), OutlinerStage()

    @one_blas_thread
    def warm_up(self) -> None:
        """Load the networks and libraries that a fit needs, which takes longer than a fit does."""
        import_module("scipy.optimize")
        _ = self._networks

    @cached_property
    def strays(self) -> StrayFinder:
        """Tells which examples `fit` leaves out, because they mark bare background."""
        return StrayFinder(self.reader, self._networks[2])

    @property
    def _fit(self) -> _Fit:
        if self._fitted is None:
            raise SpecksError("Nothing has been learnt yet. Mark an example first.")
        return self._fitted

    @one_blas_thread
    def fit(self, classes: Sequence[str], marked: Sequence[Sample], pool: Sequence[Sample] = ()) -> None:
        """Fit to all answers so far. To take one back or change it, fit again without it.

        Args:
            classes: The names of the classes.
            marked: Images whose `objects` are examples, and whose `rejected` boxes are none. Only in one that
                is `labelled`, and in its `finished` parts, is an unmarked object taken for background.
            pool: Any images of the folder. A few are looked at, to learn what objects must stand out from.
        """
        marked = list(map(teaching, marked))
        if not any(len(sample.objects) for sample in marked):
            raise SpecksError("There is no example to learn from. Mark a few objects of each class in 'specks review'.")
        marked = [replace(s, objects=s.objects[~stray]) for s, stray in zip(marked, self.strays(marked), strict=True)]
        framing, last = self._framing(marked), self._fitted
        if last and last.store.card == framing:
            store = last.store
        else:
            store = FeatureStore(framing, self.reader, *self._networks[:2])
        self._fitted = self._fit_to(tuple(classes), marked, pool, store)

    @one_blas_thread
    def propose(self, sample: Sample, *, outlines: bool = True) -> Found:
        """Find the objects of an image at the examples' magnification, marked ones too."""
        return self._search(self._fit, sample, outlines)

    def worth(self, sample: Sample, objects: Objects) -> np.ndarray:
        """Return how much an answer about each of an image's objects would teach.

        Most comes of a likely or doubtful object that is unlike all that were answered, as one of a new class is, and
        whose class has few examples. An image's objects are often alike, so all but its best count half.
        """
        fit = self._fit  # Another thread may have made it since the objects were found, and with fewer classes.
        store, answered = fit.store, fit.layers.answered
        with self.reader.view_sample(sample) as view:
            own = store.encoder(view, snapped(objects.boxes), store.scale(sample))
        own, answered = (crops / feature_scale(answered) for crops in (own, answered))
        distances = np.square(own).sum(1) + (np.square(answered).sum(1) - 2 * own @ answered.T).min(1)
        counts = Objects.join([one.objects for one in fit.marked]).counts(len(fit.card.classes))
        rarity = np.sqrt(counts.min().clip(1) / counts.clip(1)).take(objects.classes, mode="clip")
        worth = distances * np.maximum(uncertainty(objects), objects.scores) * rarity
        return np.where(worth < worth.max(initial=0), worth / 2, worth)

    @property
    def features(self) -> FeatureStore:
        """The features of the latest fit, which know its scale."""
        return self._fit.store

    def pipeline(self) -> Pipeline:
        """Return the latest fit as a pipeline, which finds what the saved model does."""
        return self._pipeline(self._fit, PipelineOptions())

    def save(self, out: str | Path, *, overwrite: bool = False, about: About = About()) -> Model:
        """Write an ordinary model's folder. It is validated if enough images are finished."""
        fit, base = self._fit, self._base
        words = {key: text for key, text in asdict(about.built_on(base.card)).items() if text}
        record = base.read_record()
        plan = record.plan | fit.card.model_dump(mode="json", include=set(Framing.model_fields))
        images = {"train": fingerprints(fit.marked)}
        with staged(Path(out), "model", overwrite=overwrite) as folder:
            (folder / GRAPH).write_bytes(fit.store.graph.with_head(fit.layers.head))
            shutil.copyfile(base.file(WEIGHTS), folder / WEIGHTS)  # where full training starts
            write_stage(folder, fit.layers.classifier, BUNDLED_ENCODER)
            record = record.model_copy(update={"plan": plan, "steps": 0, "seconds": 0, "curve": (), "images": images})
            write_model(folder, self._validated(fit).model_copy(update=words), record)
        return open_model(out)

    def _framing(self, marked: Sequence[Sample]) -> Card:
        """Bring the classes' usual sizes, on average, to about the size at which the base model is best.

        Sizes that lie too far apart for that are divided between two scales.
        """
        marked = [sample for sample in marked if len(sample.objects)]
        stated = np.array([self.reader.pixel_size or sample.pixel_size or np.nan for sample in marked])
        unit = float(np.median(stated)) if np.isfinite(stated).all() else None
        zooms = stated / unit if unit else np.ones(len(marked))
        sizes = np.concatenate([geometry.sizes(s.objects.boxes) * zoom for s, zoom in zip(marked, zooms, strict=True)])
        classes = np.concatenate([sample.objects.classes for sample in marked])
        base, shares = self._usual, 1 / np.bincount(classes)[classes]  # so that a rare class's size counts too
        small, large = np.quantile(sizes.clip(1), [0.1, 0.9], weights=shares, method="inverted_cdf")
        if has_two_sizes := large > SPREAD * small:
            scale = max(base.object_sizes.values()) / math.sqrt(small * large / COARSER)
        else:
            usual = np.mean([np.log(np.median(sizes[classes == label]).clip(1)) for label in np.unique(classes)])
            scale = LARGER * max(base.object_sizes.values()) / math.exp(usual)
        ideal = SCALE_STEP ** round(math.log(scale, SCALE_STEP))
        scale = min(ideal, ideal**ENLARGEMENT)
        changes = {
            "scale": round(scale, 4),
            "pixel_size": unit,
            "intensity": self.reader.intensity,
            "object_sizes": {name: round(LARGER * size * scale / ideal, 1) for name, size in base.object_sizes.items()},
            "coarser": COARSER if has_two_sizes else 1,
        }
        return base.model_copy(update=changes)

    def _fit_to(
        self, classes: tuple[str, ...], marked: Sequence[Sample], pool: Sequence[Sample], store: FeatureStore
    ) -> _Fit:
        layers = fit_layers(store, len(classes), marked, pool)
        changes = {
            "specks_version": __version__,
            "classes": classes,
            "any_size": False,
            "channel": self.reader.channel,
            "stages": (CROP_CLASSIFIER, OUTLINER),
            "stage_floor": layers.floor,
            "thresholds": dict.fromkeys(classes, Threshold(THRESHOLD, True, 0, 0, None)),
            "ood_check": OodCheck.of(layers.statistics),
            "validation": None,
            "errors": None,
            "description": "Learnt from examples",
        }
        return _Fit(store.card.model_copy(update=changes), layers, store, marked, pool)

    def _pipeline(self, fit: _Fit, options: PipelineOptions) -> Pipeline:
        stages: list[Stage] = [CropClassifierStage(fit.layers.classifier, fit.store.encoder)]
        stages += [self._networks[2]] if options.outlines else []
        return Pipeline(Model(self._base.folder, fit.card), options, parts=(fit.store.network(fit.layers.head), stages))

    def _search(self, fit: _Fit, sample: Sample, outlines: bool) -> Found:
        """Search an image. The last one's field of view is kept, as a person gives many answers in one image."""
        pipeline, (key, lit) = self._pipeline(fit, PipelineOptions(scale=1, outlines=outlines)), self._last_field
        with self.reader.view_sample(sample) as view:
            if lit and lit.polygon is None:  # Only what lies inside a polygon is held in memory.
                lit = replace(lit, view=view)
            found = pipeline.run(view, floor=FAINTEST, lit=lit if key == image_key(sample) else None)
        self._last_field = image_key(sample), found.field_of_view
        return found

    def _validated(self, fit: _Fit) -> Card:
        """Check the model on each half of the finished images, after fitting it to all answers but theirs."""
        card, finished = fit.card, [sample for sample in fit.marked if sample.labelled][:MOST_CHECKED]
        if len(finished) < CHECKING_IMAGES or sum(len(sample.objects) for sample in finished) < CHECKING_OBJECTS:
            return card
        found: dict[Sample, Objects] = {}
        for held in (finished[::2], finished[1::2]):
            rest = [sample for sample in fit.marked if sample not in held]
            if not any(len(sample.objects) for sample in rest):
                return card
            other = self._fit_to(card.classes, rest, fit.pool, fit.store)
            found |= {sample: self._search(other, sample, outlines=False).ranked for sample in held}
        samples, objects, count = list(found), list(found.values()), len(card.classes)
        ranking = match(samples, list(map(under_every_class, objects)), count)
        scores = score(matches := match(samples, objects, count), card.cutoffs(), ranking)[0]
        outcomes = zip(matches.true_counts.sum(0), outcome_counts(matches, card.cutoffs())[1].mean(0), strict=True)
        measured = (Threshold(THRESHOLD, True, int(total), float(false), None) for total, false in outcomes)
        errors = measure_errors(samples, objects, card.classes, card.cutoffs())
        thresholds = dict(zip(card.classes, measured, strict=True))
        return card.model_copy(update={"validation": scores, "errors": errors, "thresholds": thresholds})
