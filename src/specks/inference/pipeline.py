"""A detector and its stages: the only way to run a model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import core_count, in_order
from specks.images import ImageReader, View
from specks.images.field_of_view import FieldOfView
from specks.inference.detection import TiledDetector
from specks.inference.engines import open_network
from specks.inference.stages import Stage, open_stages, with_limits
from specks.model.folder import Model
from specks.model.ood import UNFAMILIAR, ImageStatistics


@dataclass(frozen=True, kw_only=True)
class PipelineOptions:
    """What a user may change about how a model runs."""

    runtime: str | None = None
    """The default is the fastest that is installed."""
    min_score: float | None = None
    """Replaces every stored threshold."""
    scale: float = 1.0
    """A further factor on the model's scale."""
    centred: bool = False
    """Skip the detector, and take each image as one object."""
    outlines: bool = True
    """Whether the outliner runs."""
    limits: tuple[str, ...] = ()
    """NAME=LOW,HIGH in place of the model's own limits for a normal sperm head."""

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise SpecksError(f"--min-score must be from 0 to 1, not {self.min_score}.")
        if not 0 < self.scale < math.inf:
            raise SpecksError(f"--scale must be a number above 0, not {self.scale}.")


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model makes of one image. Classes are numbered as in its card."""

    objects: Objects
    """Those that are counted, best first, after every stage."""
    faint: Objects = field(default_factory=Objects.of)
    """Detections under their threshold, down to the floor that was asked for."""
    flags: tuple[str, ...] = ()
    """How the image differs from those of training."""
    lit: np.ndarray | None = None
    """The (K, 2) polygon of the lit field, or None where that is the whole frame."""

    @property
    def ranked(self) -> Objects:
        """Both together, as average precision needs them."""
        return Objects.join([self.objects, self.faint])


class _NoNetwork:
    """Stands where a classifier of crops has no detector."""

    name = "ONNX Runtime"

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((0, 4)), np.zeros((0, 0))


class Pipeline:
    """A loaded model. `streams` threads may run it at once, and each run uses `threads`: by default, every core.

    `parts` are the network and the stages of a model that is still in memory, in place of those in its folder.
    """

    def __init__(
        self,
        model: Model,
        options: PipelineOptions = PipelineOptions(),
        streams: int = 1,
        threads: int | None = None,
        parts: tuple[Any, list[Stage]] | None = None,
    ) -> None:
        if options.centred and not model.card.renames:
            raise SpecksError(f"--centred needs a model with a classifier, and {model.name} is only a detector.")
        model = with_limits(model, options.limits)
        self.model, self.card, self.options, self.streams = model, model.card, options, streams
        threads = threads or core_count()
        self.network: Any
        self.network, self.stages = parts or (
            open_network(model, options.runtime, streams, threads) if model.card.detects else _NoNetwork(),
            open_stages(model, threads, outlines=options.outlines),
        )
        self.detector = TiledDetector(model.card.without_stages(), self.network)
        self.cutoffs = self.detector.card.cutoffs(options.min_score)
        """For each of the detector's classes."""

    def scale_of(self, view: View) -> float:
        """Return the working pixels for each pixel of an image."""
        return self.card.factor(*view.size, view.pixel_size, self.options.scale)

    def run(self, view: View, floor: float = 1.0, tiles: slice = slice(None), zoom: float = 1.0) -> Prediction:
        """Run the detector and every stage on an image that is read under the model's intensity rule.

        Detections from `floor` up to their threshold are kept as `faint`. `tiles` picks part of a slide, and `zoom`
        is a further factor on the scale. Only the lit field is searched.
        """
        if self.options.centred:
            return Prediction(self._staged(view, Objects.of([0, 0, *view.size]), 1))
        self.model.check_detects()
        lit = FieldOfView.of(view, zoom * self.scale_of(view)) if tiles == slice(None) else FieldOfView(view)
        view, statistics, scale = lit.view, ImageStatistics(), zoom * self.scale_of(lit.view)
        lowest, rescored = self.cutoffs.min(), bool(self.card.stage_floor)
        least = np.full_like(self.cutoffs, self.card.stage_floor or min(lowest, floor))
        found = self.detector.find(view, scale, least, statistics, tiles)
        if rescored:
            found = self.stages[0](view, found, scale)
            found = found[found.scores >= min(lowest, floor)]
        # A stage may give an object another class, and so another threshold.
        staged, faint = self._staged(view, found[found.scores >= lowest], scale, rescored), found[found.scores < lowest]
        if self.card.renames and not rescored:
            faint = faint.with_columns(classes=np.full(len(faint), len(self.card.classes) - 1), probabilities=None)
        counted = staged.scores >= self.card.cutoffs(self.options.min_score)[staged.classes]
        faint = Objects.join([staged[~counted & (staged.scores >= floor)], faint])
        flags = self.card.ood_check.flags(ImageStatistics.inside(lit, scale) if lit.is_round else statistics)
        if not (flags or rescored or (self.card.pixel_size and view.pixel_size)):
            sure = found[found.scores >= 0.5]
            sizes = self.card.size_ratios(sure.boxes * scale, sure.classes)
            flags = (UNFAMILIAR,) * self.card.ood_check.is_off_size(sizes[np.isfinite(sizes)])
        return Prediction(lit.to_frame(staged[counted]), lit.to_frame(faint), flags, lit.polygon)

    def run_samples(
        self, samples: Sequence[Sample], reader: ImageReader, floor: float = 1.0
    ) -> Iterator[Prediction | SpecksError]:
        """Yield each sample's prediction in order, or why its image could not be read."""
        reader = reader.under(self.card.intensity)

        def run(sample: Sample) -> Prediction | SpecksError:
            try:
                with reader.view_sample(sample) as view:
                    return self.run(view, floor)
            except SpecksError as error:
                return error

        return in_order(run, samples, self.streams)

    def _staged(self, view: View, objects: Objects, scale: float, first: int = 0) -> Objects:
        for stage in self.stages[first:]:
            objects = stage(view, objects, scale)
        return objects
