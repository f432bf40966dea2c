"""A detector and its stages under a setup: the only way from an image to objects."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.layouts import LAYOUTS, LayoutName
from specks.core.objects import Objects
from specks.core.parallel import core_count, in_batches, in_order, on_batch
from specks.images import ImageReader, View, find_overlays
from specks.images.field_of_view import FieldOfView
from specks.inference.detection import Search, TiledDetector, calibrated
from specks.inference.runtime import Device, open_network
from specks.inference.scale import SURE, ScaleEstimator
from specks.inference.stages import Stage, open_stages, with_limits
from specks.inference.survey import Header, Mapper, read_headers, survey
from specks.inference.tiling import Tile
from specks.model.card import Card
from specks.model.folder import Model
from specks.model.ood import BLANK, OFF_SCALE, UNFAMILIAR, ImageStatistics
from specks.results.regions import Polygon, Regions, allowed_area, centred_in, parse_regions, region_names
from specks.results.setup import Setup, shape_of

if TYPE_CHECKING:
    import shapely


@dataclass(frozen=True, kw_only=True)
class PipelineOptions:
    """What a user states about the images, which specks never overrides, and about how a model runs."""

    runtime: str | None = None
    """The default is the faster."""
    min_score: float | None = None
    """Replaces every stored threshold."""
    scale: float | None = None
    """A further factor on the model's scale. The default is inferred."""
    size: float | None = None
    """The usual size of an object in the images' pixels, from which the scale follows."""
    regions: tuple[Polygon, ...] = ()
    """Objects count only inside these, if there are any."""
    region_names: tuple[str, ...] = ()
    layout: LayoutName | None = None
    frame_rate: float | None = None
    centred: bool = False
    """Skip the detector, and take each image as one object."""
    outlines: bool = True
    """Whether the outliner runs."""
    limits: tuple[str, ...] = ()
    """NAME=LOW,HIGH in place of the model's own limits for a normal sperm head."""

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise SpecksError(f"--min-score must be from 0 to 1, not {self.min_score}.")
        for name, value in {"--scale": self.scale, "--size": self.size, "--frame-rate": self.frame_rate}.items():
            if value is not None and not 0 < value < math.inf:
                raise SpecksError(f"{name} must be a number above 0, not {value}.")
        if self.scale and self.size:
            raise SpecksError("--scale and --size each set the scale. Keep one.")
        if self.layout not in (None, *LAYOUTS):
            raise SpecksError(f"--layout is one of {', '.join(LAYOUTS)}, not {self.layout!r}.")

    def within(self, regions: Regions) -> Self:
        """Return the options with some regions, given as `--region` takes them."""
        return replace(self, regions=parse_regions(regions), region_names=region_names(regions))


@dataclass(frozen=True, eq=False)
class Found:
    """The objects that a model finds in one image. Classes are numbered as in its card."""

    objects: Objects
    """Those that are counted, best first, after every stage."""
    faint: Objects
    """Detections under their threshold, down to the floor that was asked for."""

    @property
    def ranked(self) -> Objects:
        """Both together, as average precision needs them."""
        return Objects.join([self.objects, self.faint])


@dataclass(frozen=True, eq=False)
class Prediction(Found):
    """Those objects, and how the image was read."""

    setup: Setup
    """What was applied, with every fact settled."""
    field_of_view: FieldOfView
    flags: tuple[str, ...] = ()
    """How the image differs from those of training."""
    allowed: "shapely.Geometry | None" = None
    """What regions and overlays leave of the frame, if there are any."""


@dataclass(eq=False)
class _Passage:
    """One image on its way through the pipeline."""

    view: View
    setup: Setup
    lit: FieldOfView
    scale: float = 1
    statistics: ImageStatistics | None = None
    objects: Objects = Objects.of()
    faint: Objects = Objects.of()

    def prediction(self, flags: tuple[str, ...]) -> Prediction:
        """Move the objects from the field of view to the frame, and keep those in the examined area."""
        (objects, faint), setup, allowed = map(self.lit.to_frame, (self.objects, self.faint)), self.setup, None
        if setup.regions or setup.overlays:
            allowed = allowed_area(self.view.size, setup.regions, setup.overlays)
            objects, faint = centred_in(objects, allowed), centred_in(faint, allowed)
        return Prediction(objects, faint, setup, self.lit, flags, allowed)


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
        device: Device = "gpu" if options.runtime == "gpu" else threads or core_count()
        self.network: Any
        self.network, self.stages = parts or (
            open_network(model, options.runtime, device) if model.card.detects else _NoNetwork(),
            open_stages(model, device, outlines=options.outlines),
        )
        self.detector = TiledDetector(model.card.without_stages(), self.network)
        self.cutoffs = self.detector.card.cutoffs(options.min_score)
        """For each of the detector's classes."""
        floors = [getattr(stage, "floor", None) or 1 for stage in self.stages]
        self._lowest_staged = np.r_[self.cutoffs, floors].min(initial=1)
        """A stage that takes a second look sees what scores its `floor`, and may lift that over a threshold."""
        self._scales = ScaleEstimator(self.detector.card, self._find_in_tile)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the model from its folder, once, and runs it on one thread."""
        return kept_pipeline, (self.model.folder.resolve(), self.card.model_dump_json(), self.options, 1)

    def scale_of(self, view: View, setup: Setup = Setup()) -> float:
        """Return the working pixels for each pixel of an image."""
        return self.card.factor(*view.size, view.pixel_size, self._stated_scale(view) or setup.scale)

    def survey(
        self, paths: Iterable[Path], reader: ImageReader, measured: Mapping[Path, float | None] = {}
    ) -> dict[Path, Setup]:
        """Return the setup that each file shares with others of its folder. `measured` are their pixel sizes."""
        paths, reader = list(paths), self.card.reader(reader)
        return dict.fromkeys(paths, Setup()) | self.survey_headers(read_headers(paths, reader, measured), reader)

    def survey_headers(
        self, headers: Mapping[Path, Header], reader: ImageReader, mapper: Mapper | None = None
    ) -> dict[Path, Setup]:
        """Do the same for files whose headers have been read."""
        return survey(headers, reader, self._shared_setup, mapper or partial(in_order, threads=self.streams))

    def run(self, view: View, setup: Setup = Setup(), floor: float = 1.0, lit: FieldOfView | None = None) -> Prediction:
        """Find, classify and outline the objects in an image's examined area.

        Args:
            view: The image, from the reader that `card.reader` gives.
            setup: What `survey` gave for its file. Without one, the image is judged alone.
            floor: Detections from this score up to their threshold are kept as `faint`.
            lit: The image's field of view, if it has been found already.
        """
        return self.run_batch([view], [setup], floor, fields=[lit] if lit else [])[0]

    def run_batch(
        self,
        views: Sequence[View],
        setups: Sequence[Setup],
        floor: float = 1.0,
        tiles: slice = slice(None),
        most_faint: int | None = None,
        fields: Sequence[FieldOfView] = (),
    ) -> list[Prediction]:
        """Give what `run` gives for each of some images, and sooner, as each step takes them all in turn.

        `tiles` picks a part of a slide. Each tile gives at most `most_faint` faint detections, which bounds their cost.
        """
        setups = list(map(self._with_stated, views, setups))
        if self.options.centred:
            wholes = [Objects.of([0, 0, *view.size]) for view in views]
            images = [_Passage(v, s, FieldOfView(v), objects=o) for v, s, o in zip(views, setups, wholes, strict=True)]
            _run_stages(self.stages, images)
            return [one.prediction(()) for one in images]
        self.model.check_detects()
        fields = fields or FieldOfView.of_each(views, list(map(self.scale_of, views, setups)))
        images = list(map(_Passage, views, setups, fields))
        for one in images:
            shaped = one.setup.model_copy(update={"field_of_view": shape_of(one.lit)})
            one.setup = self._scales.first_guess(one.lit, shaped)
        self._search(shown := [one for one in images if not one.lit.is_blank], floor, tiles, most_faint)
        for one in shown if tiles == slice(None) else ():
            tried = one.setup
            one.setup = self._scales.reconsider(one.lit, tried, self._as_detected(one.objects), one.view.source.frames)
            if (one.setup.scale, one.setup.coarser) != (tried.scale, tried.coarser):
                self._search([one], floor, tiles, most_faint)
        self._name(shown, floor)
        return [one.prediction(self._flags(one)) for one in images]

    def run_samples(
        self, samples: Sequence[Sample], reader: ImageReader, floor: float = 1.0
    ) -> Iterator[Prediction | SpecksError]:
        """Yield each sample's prediction in order, or why its image could not be read."""
        reader = self.card.reader(reader)
        setups = self.survey((one.path for one in samples), reader, {one.path: one.pixel_size for one in samples})

        def run(batch: list[Sample]) -> Sequence[Prediction | SpecksError]:
            try:
                with ExitStack() as stack:
                    views = [stack.enter_context(reader.view_sample(one)) for one in batch]
                    return self.run_batch(views, [setups[one.path] for one in batch], floor)
            except SpecksError as error:
                return [run([one])[0] for one in batch] if len(batch) > 1 else [error]

        batches = in_batches(samples, [one.width * one.height for one in samples], self.streams)
        return chain.from_iterable(in_order(run, batches, self.streams))

    def _with_stated(self, view: View, setup: Setup) -> Setup:
        """Add what the user and the file state. A pixel size that is known for model and image settles the scale."""
        options, from_file = self.options, view.pixel_size == view.source.pixel_size_of(view.frame)
        pixel_size_source = ("file" if from_file else "stated") if view.pixel_size else None
        facts: dict[str, Any] = {"pixel_size": view.pixel_size, "pixel_size_source": pixel_size_source}
        facts |= {"regions": options.regions or setup.regions, "layout": options.layout}
        facts["region_names"] = options.region_names if options.regions else setup.region_names
        if frame_rate := options.frame_rate or view.source.frame_rate:
            facts |= {"frame_rate": frame_rate, "frame_rate_source": "stated" if options.frame_rate else "file"}
        if scale := self._stated_scale(view):
            facts |= {"scale": scale, "scale_source": "stated", "object_size": options.size}
        elif self.card.pixel_size and view.pixel_size:
            facts |= {"scale_source": pixel_size_source}
        return setup.model_copy(update=facts).with_channels(view.source)

    def _stated_scale(self, view: View) -> float | None:
        if self.options.size and self.card.detects:
            usual = median(self.card.object_sizes.values()) / self.card.factor(*view.size, view.pixel_size)
            return usual / self.options.size
        return self.options.scale

    def _shared_setup(self, views: Sequence[View]) -> Setup:
        """Find the overlays and the scale of some images of one folder. The scale of a lone image is left to `run`."""
        if self.options.centred or not views:
            return Setup()
        self.model.check_detects()
        if len(views) == 1 and not views[0].source.tiled and views[0].source.frames == 1:
            return Setup()
        fields = [FieldOfView.of(view, self.scale_of(view)) for view in views]
        setup = Setup(overlays=tuple(map(tuple, find_overlays(views, fields).tolist())))
        if self._with_stated(views[0], setup).scale_source:
            return setup
        return self._scales.settle(fields, setup, may_differ=self.options.layout in (None, "fields"))

    def _search(self, images: list[_Passage], floor: float, tiles: slice, most_faint: int | None) -> None:
        """Give each image all that scores `floor` or reaches a threshold, with its final score."""
        for one in images:
            one.scale = self.scale_of(one.lit.view, one.setup)
            one.statistics = None if one.lit.is_round else ImageStatistics()
        searches = [
            Search(self.card.shown(one.lit.view), one.scale, one.statistics, one.setup.coarser) for one in images
        ]
        lowest, rescores = min(self._lowest_staged, floor), bool(self.card.stage_floor)
        cutoffs = np.full_like(self.cutoffs, self.card.stage_floor or lowest)
        limit = None if most_faint is None or rescores else (self._lowest_staged, most_faint)
        found = replace(self.detector, faint_limit=limit).find_in_batch(searches, cutoffs, tiles)
        for one, objects in zip(images, found, strict=True):
            one.objects = objects
        _run_stages(self.stages[:rescores], images)
        for one in images:
            one.objects = one.objects[one.objects.scores >= lowest]

    def _find_in_tile(self, view: View, tile: Tile, scale: float) -> Objects:
        pixels = self.card.shown(view).read(tile.region, tile.size)
        found = self.detector.find_in_tile(tile, pixels, self.card.stage_floor or SURE)
        found = calibrated(found, self.detector.card)
        return self._as_detected(self.stages[0](view, found, scale) if self.card.stage_floor else found)

    def _as_detected(self, found: Objects) -> Objects:
        """Return candidates under the detector's classes. A model that scores them anew detects only one."""
        return found.with_columns(classes=None) if self.card.stage_floor else found

    def _name(self, images: list[_Passage], floor: float) -> None:
        """Run the remaining stages, and part the objects that are counted from those that are faint."""
        stages, cutoffs = self.stages[bool(self.card.stage_floor) :], self.card.cutoffs(self.options.min_score)
        for one in images:
            is_likely = one.objects.scores >= self._lowest_staged
            one.objects, one.faint = one.objects[is_likely], one.objects[~is_likely]
            if self.card.renames and not self.card.stage_floor:
                unnamed = np.full(len(one.faint), len(self.card.classes) - 1)
                one.faint = one.faint.with_columns(classes=unnamed, probabilities=None)
        # A stage may give an object another class, and so another threshold. The outliner does not, so it can wait.
        early = len(stages) - bool(stages and getattr(stages[-1], "only_outlines", False))
        _run_stages(stages[:early], images)
        for one in images:
            counted = one.objects.scores >= cutoffs[one.objects.classes]
            one.faint = Objects.join([one.objects[~counted & (one.objects.scores >= floor)], one.faint])
            one.objects = one.objects[counted]
        _run_stages(stages[early:], images)

    def _flags(self, image: _Passage) -> tuple[str, ...]:
        if image.lit.is_blank or image.setup.other_scale:
            return (BLANK,) if image.lit.is_blank else (OFF_SCALE,)
        if self.card.neighbours and not image.lit.view.between_neighbours:
            return (UNFAMILIAR,)
        return self.card.ood_check.flags(image.statistics or ImageStatistics.inside(image.lit, image.scale))


def _run_stages(stages: list[Stage], images: list[_Passage]) -> None:
    views, scales = [one.lit.view for one in images], [one.scale for one in images]
    for stage in stages if images else ():
        for one, objects in zip(images, on_batch(stage, views, [one.objects for one in images], scales), strict=True):
            one.objects = objects


@lru_cache(maxsize=4)
def kept_pipeline(folder: Path, card: str, options: PipelineOptions, threads: int | None = None) -> Pipeline:
    """Keep a model loaded between calls. The card's JSON tells a retrained model from the one that it replaced."""
    return Pipeline(Model(folder, Card.model_validate_json(card)), options, threads=threads)
