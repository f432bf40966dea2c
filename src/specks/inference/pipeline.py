"""A detector and its stages under a setup: the only way from an image to objects."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, get_args

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import core_count, in_order
from specks.images import ImageReader, View, find_overlays
from specks.images.field_of_view import FieldOfView
from specks.inference.detection import TiledDetector, calibrated
from specks.inference.runtime import open_network
from specks.inference.scale import SURE, ScaleEstimator
from specks.inference.stages import Stage, open_stages, with_limits
from specks.inference.survey import Header, read_headers, survey
from specks.inference.tiling import Tile
from specks.model.folder import Model
from specks.model.ood import BLANK, OFF_SCALE, ImageStatistics
from specks.results.regions import Polygon, allowed_area, centred_in
from specks.results.setup import Layout, Setup, shape_of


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
    layout: Layout | None = None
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
        if self.layout not in (None, *get_args(Layout)):
            raise SpecksError(f"--layout is one of {', '.join(get_args(Layout))}, not {self.layout!r}.")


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
            open_network(model, options.runtime, threads) if model.card.detects else _NoNetwork(),
            open_stages(model, threads, outlines=options.outlines),
        )
        self.detector = TiledDetector(model.card.without_stages(), self.network)
        self.cutoffs = self.detector.card.cutoffs(options.min_score)
        """For each of the detector's classes."""
        self._scales = ScaleEstimator(self.detector.card, self._find_in_tile)

    def scale_of(self, view: View, setup: Setup = Setup()) -> float:
        """Return the working pixels for each pixel of an image."""
        return self.card.factor(*view.size, view.pixel_size, self._stated_scale(view) or setup.scale)

    def survey(
        self, paths: Iterable[Path], reader: ImageReader, measured: Mapping[Path, float | None] = {}
    ) -> dict[Path, Setup]:
        """Return the setup that each file shares with others of its folder. `measured` are their pixel sizes."""
        paths, reader = list(paths), self.card.reader(reader)
        return dict.fromkeys(paths, Setup()) | self.survey_headers(read_headers(paths, reader, measured), reader)

    def survey_headers(self, headers: Mapping[Path, Header], reader: ImageReader) -> dict[Path, Setup]:
        """Do the same for files whose headers have been read."""
        shared = {} if self.options.centred else survey(headers, reader, self._shared_setup, self.streams)
        return {
            path: shared.get(path, Setup()).model_copy(update={"channels": header.channels})
            for path, header in headers.items()
        }

    def run(
        self,
        view: View,
        setup: Setup = Setup(),
        floor: float = 1.0,
        tiles: slice = slice(None),
        most_faint: int | None = None,
        lit: FieldOfView | None = None,
    ) -> Prediction:
        """Find, classify and outline the objects in an image's examined area.

        Args:
            view: The image, from the reader that `card.reader` gives.
            setup: What `survey` gave for its file. Without one, the image is judged alone.
            floor: Detections from this score up to their threshold are kept as `faint`.
            tiles: Picks a part of a slide.
            most_faint: Keep only this many of the faint detections in each tile, which bounds their cost.
            lit: The image's field of view, if it has been found already.
        """
        setup = self._with_stated(view, setup)
        if self.options.centred:
            whole = self._staged(view, Objects.of([0, 0, *view.size]), 1)
            return Prediction(whole, Objects.of(), setup, FieldOfView(view))
        self.model.check_detects()
        lit = lit or FieldOfView.of(view, self.scale_of(view, setup))
        setup = setup.model_copy(update={"field_of_view": shape_of(lit)})
        if lit.is_blank:
            return Prediction(Objects.of(), Objects.of(), setup, lit, (BLANK,))
        if self.card.any_size and not setup.scale_source:
            setup = self._scales.settle([lit], setup)
        found, statistics = self._candidates(lit, setup, floor, tiles, most_faint)
        is_open = setup.scale_source is None or (setup.scale_source == "inferred" and not self._is_of_a_series(view))
        if is_open and tiles == slice(None):
            tried, setup = setup, self._scales.reconsider(lit, setup, self._as_detected(found))
            if (setup.scale, setup.coarser) != (tried.scale, tried.coarser):
                found, statistics = self._candidates(lit, setup, floor, tiles, most_faint)
        objects, faint = map(lit.to_frame, self._named(lit.view, found, self.scale_of(lit.view, setup), floor))
        if setup.regions or setup.overlays:
            allowed = allowed_area(view.size, setup.regions, setup.overlays)
            objects, faint = centred_in(objects, allowed), centred_in(faint, allowed)
        flags = (OFF_SCALE,) if setup.other_scale else self.card.ood_check.flags(statistics)
        return Prediction(objects, faint, setup, lit, flags)

    def run_samples(
        self, samples: Sequence[Sample], reader: ImageReader, floor: float = 1.0
    ) -> Iterator[Prediction | SpecksError]:
        """Yield each sample's prediction in order, or why its image could not be read."""
        reader = self.card.reader(reader)
        setups = self.survey((one.path for one in samples), reader, {one.path: one.pixel_size for one in samples})

        def run(sample: Sample) -> Prediction | SpecksError:
            try:
                with reader.view_sample(sample) as view:
                    return self.run(view, setups[sample.path], floor)
            except SpecksError as error:
                return error

        return in_order(run, samples, self.streams)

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
        self.model.check_detects()
        setup = Setup(overlays=tuple(map(tuple, find_overlays(views).tolist())))
        if not views or (len(views) == 1 and not views[0].source.tiled and views[0].source.frames == 1):
            return setup
        if self._with_stated(views[0], setup).scale_source:
            return setup
        fields = [FieldOfView.of(view, self.scale_of(view)) for view in views]
        return self._scales.settle(fields, setup, may_differ=self.options.layout in (None, "fields"))

    def _is_of_a_series(self, view: View) -> bool:
        """Tell whether an image shares its magnification with others for certain, as the frames of one file do."""
        return view.source.frames > 1 or self.options.layout not in (None, "fields")

    def _candidates(
        self, lit: FieldOfView, setup: Setup, floor: float, tiles: slice, most_faint: int | None
    ) -> tuple[Objects, ImageStatistics]:
        """Return all that scores `floor` or reaches a threshold, with its final score, and the image's statistics."""
        scale, statistics = self.scale_of(lit.view, setup), ImageStatistics()
        lowest = min(self.cutoffs.min(), floor)
        cutoffs = np.full_like(self.cutoffs, self.card.stage_floor or lowest)
        limit = None if most_faint is None or self.card.stage_floor else (self.cutoffs.min(), most_faint)
        card = self.detector.card.model_copy(update={"coarser": max(self.card.coarser, setup.coarser)})
        found = replace(self.detector, card=card, faint_limit=limit).find(lit.view, scale, cutoffs, statistics, tiles)
        if self.card.stage_floor:
            found = self.stages[0](lit.view, found, scale)
        return found[found.scores >= lowest], ImageStatistics.inside(lit, scale) if lit.is_round else statistics

    def _find_in_tile(self, view: View, tile: Tile, scale: float) -> Objects:
        found = self.detector.find_in_tile(tile, view.read(tile.region, tile.size), self.card.stage_floor or SURE)
        found = calibrated(found, self.detector.card)
        return self._as_detected(self.stages[0](view, found, scale) if self.card.stage_floor else found)

    def _as_detected(self, found: Objects) -> Objects:
        """Return candidates under the detector's classes. A model that scores them anew detects only one."""
        return found.with_columns(classes=None) if self.card.stage_floor else found

    def _named(self, view: View, found: Objects, scale: float, floor: float) -> tuple[Objects, Objects]:
        """Run the remaining stages, and return the objects that are counted and those that are faint."""
        rescored, is_likely = bool(self.card.stage_floor), found.scores >= self.cutoffs.min()
        # A stage may give an object another class, and so another threshold.
        staged, faint = self._staged(view, found[is_likely], scale, rescored), found[~is_likely]
        if self.card.renames and not rescored:
            faint = faint.with_columns(classes=np.full(len(faint), len(self.card.classes) - 1), probabilities=None)
        counted = staged.scores >= self.card.cutoffs(self.options.min_score)[staged.classes]
        return staged[counted], Objects.join([staged[~counted & (staged.scores >= floor)], faint])

    def _staged(self, view: View, objects: Objects, scale: float, first: int = 0) -> Objects:
        for stage in self.stages[first:]:
            objects = stage(view, objects, scale)
        return objects
