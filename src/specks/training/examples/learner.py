"""Learn from a few examples, quickly enough to follow a person's clicks."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import staged
from specks.core.parallel import core_count, one_blas_thread
from specks.core.version import __version__
from specks.images import ImageReader, View
from specks.inference.crop_classifier import CROP_CLASSIFIER, CropClassifier
from specks.inference.crop_encoder import BUNDLED_ENCODER, CropEncoder
from specks.inference.outliner import OUTLINER, OutlinerStage
from specks.inference.pipeline import Found, Pipeline, PipelineOptions
from specks.inference.probe import LinearProbe
from specks.inference.stages import Stage
from specks.metrics.errors import measure_errors
from specks.metrics.matching import match, under_every_class
from specks.metrics.scores import score
from specks.metrics.thresholds import Threshold
from specks.model.card import Card, Framing
from specks.model.folder import BUNDLED, GRAPH, WEIGHTS, Model, open_model, write_model
from specks.model.ood import OodCheck
from specks.model.record import fingerprints
from specks.training.classifier import write_stage
from specks.training.examples.evidence import PROPOSAL_FLOOR, ArrayCache, Evidence, image_key
from specks.training.examples.graph import OpenedGraph
from specks.training.examples.lesson import fit_lesson
from specks.training.settings import About

THRESHOLD, FAINTEST = 0.5, 0.02
MOST_ENLARGEMENT = 4
LARGER = 1.15
"""Examples are brought to this times the base model's usual size, which gives the refitted head more cells."""
RESCALED = 1.25
"""The scale follows the examples' size only once that has changed by this factor, as all features depend on it."""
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
    head: LinearProbe
    classifier: CropClassifier
    evidence: Evidence
    candidates: ArrayCache
    marked: Sequence[Sample]
    pool: Sequence[Sample]

    @cached_property
    def answers(self) -> int:
        return sum(len(sample.objects) + len(sample.rejected) for sample in self.marked)


class Learner:
    """A model that is refitted after each answer. It keeps the features of what it has seen, so a refit is quick.

    Any thread may call `propose` while one calls `fit`.

    Args:
        reader: Reads the images.
        base: A one-class `lite` detector to build on, in place of the generalist.

    Example:
        >>> learner = Learner(ImageReader())
        >>> learner.fit(["egg"], [replace(first, objects=Objects.of([10, 10, 42, 38]), labelled=False)], pool=others)
        >>> found = learner.propose(others[0]).objects
        >>> model = learner.save("eggs")
    """

    def __init__(self, reader: ImageReader, base: Model | None = None) -> None:
        self._reader, self._base = reader, base or open_model(BUNDLED / "generalist")
        self._fitted: _Fit | None = None

    @cached_property
    def _networks(self) -> tuple[OpenedGraph, CropEncoder, OutlinerStage]:
        threads = core_count()
        return OpenedGraph(self._base.file(GRAPH), threads), CropEncoder(threads=threads), OutlinerStage()

    @one_blas_thread
    def load(self) -> None:
        """Load the networks and libraries now, which the first `fit` would otherwise wait for."""
        self._networks  # noqa: B018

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
            marked: Images whose `objects` are examples, and whose `rejected` boxes are none. One that is `labelled`
                is finished: only there is an unmarked object taken for background.
            pool: Any images of the folder. A few are looked at, to learn what objects must stand out from.
        """
        if not any(len(sample.objects) for sample in marked):
            raise SpecksError("There is no example to learn from. Mark a few objects of each class in 'specks review'.")
        framing, last = self._framing(marked), self._fitted
        if last and _is_near(framing, last.evidence.framing):
            evidence, candidates = last.evidence, last.candidates
        else:
            evidence, candidates = Evidence(framing, self._reader, *self._networks[:2]), ArrayCache()
        self._fitted = self._fit_to(tuple(classes), marked, pool, evidence, candidates)

    @one_blas_thread
    def propose(self, sample: Sample, *, quick: bool = False) -> Found:
        """Find the objects of an image, marked ones too, as the saved model would.

        With `quick` they have no outlines, and the candidates of the image's last search are only scored anew,
        until the answers have doubled since then.
        """
        fit = self._fit
        kept = fit.candidates.get(image_key(sample)) if quick else None
        if not kept or fit.answers >= 2 * kept[-1]:
            return self._search(fit, sample, quick)
        boxes, scores, features, _ = kept
        found = fit.classifier.rename(Objects.of(boxes, scores=scores), features.astype(np.float32))
        found = found[np.argsort(-found.scores, kind="stable")]
        return Found(found[found.scores >= THRESHOLD], found[(found.scores >= FAINTEST) & (found.scores < THRESHOLD)])

    def save(self, out: str | Path, *, overwrite: bool = False, about: About = About()) -> Model:
        """Write an ordinary model's folder. It is validated if enough images are finished."""
        fit, base = self._fit, self._base
        words = {"credit": base.card.credit, "licence": base.card.licence}
        words |= {key: text for key, text in asdict(about).items() if text}
        record = base.read_record()
        plan = record.plan | fit.evidence.framing.model_dump(mode="json")
        images = {"train": fingerprints(fit.marked)}
        with staged(Path(out), "model", overwrite=overwrite) as folder:
            (folder / GRAPH).write_bytes(fit.evidence.graph.with_head(fit.head))
            shutil.copyfile(base.file(WEIGHTS), folder / WEIGHTS)  # where full training starts
            write_stage(folder, fit.classifier, BUNDLED_ENCODER)
            record = record.model_copy(update={"plan": plan, "steps": 0, "seconds": 0, "curve": (), "images": images})
            write_model(folder, self._validated(fit).model_copy(update=words), record)
        return open_model(out)

    def _framing(self, marked: Sequence[Sample]) -> Framing:
        """Bring the classes' usual sizes, on average, to about the size at which the base model is best."""
        marked = [sample for sample in marked if len(sample.objects)]
        stated = np.array([self._reader.pixel_size or sample.pixel_size or np.nan for sample in marked])
        unit = float(np.median(stated)) if np.isfinite(stated).all() else None
        zooms = stated / unit if unit else np.ones(len(marked))
        sizes = np.concatenate([geometry.sizes(s.objects.boxes) * zoom for s, zoom in zip(marked, zooms, strict=True)])
        classes = np.concatenate([sample.objects.classes for sample in marked])
        usual = math.exp(np.mean([np.log(np.median(sizes[classes == label]).clip(1)) for label in np.unique(classes)]))
        scale = min(LARGER * max(self._base.card.object_sizes.values()) / usual, MOST_ENLARGEMENT)
        return Framing(scale=round(scale, 4), pixel_size=unit, intensity=self._reader.intensity)

    def _fit_to(
        self,
        classes: tuple[str, ...],
        marked: Sequence[Sample],
        pool: Sequence[Sample],
        evidence: Evidence,
        candidates: ArrayCache,
    ) -> _Fit:
        head, classifier, glances = fit_lesson(evidence, len(classes), marked, pool)
        changes = dict(evidence.framing) | {
            "specks_version": __version__,
            "classes": classes,
            "any_size": False,
            "object_sizes": {name: LARGER * size for name, size in self._base.card.object_sizes.items()},
            "stages": (CROP_CLASSIFIER, OUTLINER),
            "stage_floor": PROPOSAL_FLOOR,
            "thresholds": dict.fromkeys(classes, Threshold(THRESHOLD, True, 0, 0, None)),
            "ood_check": OodCheck.of([glance.statistics for glance in glances]),
            "validation": None,
            "errors": None,
            "description": "Learnt from examples",
        }
        return _Fit(self._base.card.model_copy(update=changes), head, classifier, evidence, candidates, marked, pool)

    def _search(self, fit: _Fit, sample: Sample, quick: bool) -> Found:
        seen: list[tuple[np.ndarray, np.ndarray]] = []

        def classify(view: View, objects: Objects, scale: float) -> Objects:
            features = fit.evidence.crop_features(sample, view, objects.boxes, scale)
            seen.append((objects.scores, features))
            # The pipeline moves boxes from the lit field to the frame. Their ids tell which features they had.
            named = fit.classifier.rename(replace(objects, ids=np.arange(len(objects))), features)
            return named[np.argsort(-named.scores, kind="stable")]

        stages: list[Stage] = [classify] if quick else [classify, self._networks[2]]
        parts = fit.evidence.network(fit.head, keep=not quick), stages
        with self._reader.view_sample(sample) as view:
            found = Pipeline(Model(self._base.folder, fit.card), PipelineOptions(scale=1), parts=parts).run(
                view, floor=FAINTEST
            )
        ranked, (scores, features) = found.ranked, seen[0]
        kept = ranked.boxes, scores[ranked.ids], features[ranked.ids].astype(np.float16)
        fit.candidates.put(image_key(sample), *kept, np.array(fit.answers))
        return replace(found, objects=found.objects.with_columns(ids=None), faint=found.faint.with_columns(ids=None))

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
            other = self._fit_to(card.classes, rest, fit.pool, fit.evidence, ArrayCache())
            found |= {sample: self._search(other, sample, quick=True).ranked for sample in held}
        samples, objects, count = list(found), list(found.values()), len(card.classes)
        ranking = match(samples, list(map(under_every_class, objects)), count)
        scores = score(match(samples, objects, count), card.cutoffs(), ranking)[0]
        errors = measure_errors(samples, objects, card.classes, card.cutoffs())
        return card.model_copy(update={"validation": scores, "errors": errors})


def _is_near(new: Framing, old: Framing) -> bool:
    if (new.pixel_size is None) != (old.pixel_size is None):
        return False
    ratio = new.scale / old.scale * (old.pixel_size or 1) / (new.pixel_size or 1)
    return 1 / RESCALED < ratio < RESCALED
