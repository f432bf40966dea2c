"""A field: one image, page or slice with its objects. Prediction writes fields, and reports and the app read them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import checksum
from specks.images import ImageReader, Position, View
from specks.images.field_of_view import FieldOfView
from specks.model.ood import BLANK
from specks.results.regions import allowed_area, centred_in, named_areas
from specks.results.setup import Setup, shape_of
from specks.results.thumbnails import THUMBNAIL_SIDE, decode_thumbnail, encode_thumbnail

if TYPE_CHECKING:
    import shapely

    from specks.labels.edits.records import ImageState
    from specks.results.findings import Finding


@dataclass(frozen=True, eq=False)
class Field:
    """One image, page or slice, and all that is known of it."""

    sample: Sample
    """Its objects are those that count. Its frame is the page within the file."""
    failure: str | None = None
    """Why it has no count."""
    flags: tuple[str, ...] = ()
    """How it differs from the images of training."""
    reviewed: bool = False
    """Whether a person said that all its objects are marked."""
    edits: "ImageState | None" = None
    """What a review holds of it."""
    number: int | None = None
    """Its place in a stack or a DICOM series."""
    volume: str | None = None
    """The name of the scan that it is a slice of."""
    affine: np.ndarray | None = None
    """(3, 3) from (x, y, 1) to patient coordinates (LPS) in mm."""
    position: Position | None = None
    """Its scene, depth and time, in a stack or a series."""
    stage: tuple[float, float] | None = None
    """The x and y at which it was taken, in micrometres, where its file states them."""
    study: str | None = None
    """A digest of a DICOM file's patient and study."""
    frame_of_reference: str | None = None
    """A digest that is shared by the scans whose patient coordinates can be compared."""
    lit_wkt: str = ""
    """The field of view in pixels, as well-known text. Empty for the whole frame."""
    examined_wkt: str = ""
    """The field of view less overlays and all outside the chosen regions. Empty for the whole lit field."""
    setup: Setup = Setup()
    """How it was read and counted."""
    faint: Objects = field(default_factory=Objects.of)
    """The model's candidates under their thresholds, which are not counted. A spot check samples them."""
    sha256: str = ""
    """Of its file when it was counted, or empty where that is not known."""
    thumbnail_jpeg: bytes | Callable[[], bytes] = b""
    """The thumbnail, or what reads it."""
    replicate: str = ""
    findings: tuple["Finding", ...] = ()
    """One for each object of a slice, after `with_findings`."""

    @classmethod
    def of(cls, sample: Sample, classes: Sequence[str], *, failure: str | None = None, **facts: Any) -> Self:
        """Build a field from labels. A point is an object with no extent, and a class folder's image is one object."""
        setup = Setup(pixel_size=sample.pixel_size, pixel_size_source="file" if sample.pixel_size else None)
        facts = {"setup": setup, **facts}
        if failure or not sample.labelled:
            return cls(replace(sample, objects=Objects.of()), failure or "It has no labels.", **facts)
        parts = [sample.objects]
        if known := [at for at, name in enumerate(sample.point_classes) if name in classes]:
            labels = [classes.index(sample.point_classes[at]) for at in known]
            parts.append(Objects.of(geometry.squares(sample.points[known], 0), labels))
        tag = sample.tag if sample.tag in classes and not any(map(len, parts)) else None
        if tag is not None:
            parts.append(Objects.of([0, 0, sample.width, sample.height], [classes.index(tag)]))
        objects = Objects.join(
            parts
        )  # An ignore region is not in the examined area, so what lies in it does not count.
        objects = objects[~np.asarray(geometry.contains(sample.ignore, geometry.centres(objects.boxes)).any(0))]
        return cls(replace(sample, objects=objects, tag=tag), **facts)

    @classmethod
    def failed(cls, name: str, reason: str, path: Path | None = None, volume: str | None = None) -> Self:
        """Build the field of a file that could not be counted."""
        return cls(Sample(name, path or Path(name), 0, 0, labelled=False), reason, volume=volume)

    def with_sample(self, **changes: Any) -> Self:
        """Return a copy with some attributes of its sample replaced. A new `pixel_size` counts as stated."""
        setup = self.setup
        if changes.get("pixel_size") not in (None, self.sample.pixel_size):
            setup = setup.model_copy(update={"pixel_size": changes["pixel_size"], "pixel_size_source": "stated"})
        return replace(self, sample=replace(self.sample, **changes), setup=setup)

    @property
    def name(self) -> str:
        return self.sample.name

    @property
    def key(self) -> tuple[str, int]:
        """Its `image` and `frame` in tables and reviews."""
        return self.name, self.number or 0

    @property
    def label(self) -> str:
        """Its name for a reader."""
        return self.name if self.number is None else f"{self.name}, frame {self.number}"

    @property
    def objects(self) -> Objects:
        return self.sample.objects

    @property
    def size(self) -> tuple[int, int]:
        return self.sample.width, self.sample.height

    @property
    def lit(self) -> "shapely.Geometry":
        """What the frame shows of the specimen, in pixels. Only the edge of this cuts objects."""
        import shapely

        return shapely.from_wkt(self.lit_wkt) if self.lit_wkt else shapely.box(0, 0, *self.size)

    @property
    def is_blank(self) -> bool:
        """Whether it shows no specimen at all."""
        return BLANK in self.flags and not len(self.objects)

    @property
    def is_wholly_examined(self) -> bool:
        return not (self.lit_wkt or self.examined_wkt or self.is_blank or len(self.sample.ignore))

    @property
    def examined(self) -> "shapely.Geometry":
        """The area in which objects count, in pixels. Ignore regions are not in it, and a blank frame has none."""
        import shapely

        if self.is_blank:
            return shapely.Polygon()
        area = self._chosen_area
        return area & allowed_area(self.size, (), self.sample.ignore) if len(self.sample.ignore) else area

    @property
    def examined_px2(self) -> float:
        return self.sample.width * self.sample.height if self.is_wholly_examined else self.examined.area

    @property
    def at_edge(self) -> np.ndarray:
        """(N,) whether the edge of the field of view cuts each object."""
        boxes = self.objects.boxes
        if not self.lit_wkt:
            return np.asarray(geometry.cut_sides(boxes, self.size).any(1))
        import shapely

        reach = geometry.extents(boxes) / 2 + np.maximum(1, geometry.EDGE_SHARE * geometry.sizes(boxes))[:, None]
        turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        x, y = geometry.centres(boxes).T[..., None] + reach.T[..., None] * [[np.cos(turns)], [np.sin(turns)]]
        return ~shapely.contains_xy(self.lit, x, y).all(1)

    @property
    def regions(self) -> np.ndarray:
        """(N,) the name of the region that holds each object's centre, or empty. On a border it is the first's."""
        names = np.full(len(self.objects), "", object)
        if self.setup.regions:
            import shapely

            for name, area in reversed(named_areas(self.setup.regions, self.setup.region_names).items()):
                names[shapely.intersects_xy(area, geometry.centres(self.objects.boxes))] = name
        return names

    def within(self, regions: Sequence[ArrayLike] | np.ndarray) -> Self:
        """Return the field cut to any `regions`, which are (K, 2) polygons."""
        if not len(regions):
            return self
        allowed = allowed_area(self.size, regions, ())
        stated = tuple(tuple(map(tuple, np.asarray(region, float).tolist())) for region in regions)
        return replace(
            self.examined_in(allowed).with_sample(objects=centred_in(self.objects, allowed)),
            faint=centred_in(self.faint, allowed),
            setup=self.setup.model_copy(update={"regions": self.setup.regions or stated}),
        )

    def examined_in(self, area: "shapely.Geometry") -> Self:
        """Return the field with its examined area cut to another. Its objects stay."""
        import shapely

        return replace(self, examined_wkt=shapely.to_wkt(self._chosen_area.intersection(area), rounding_precision=2))

    def of_region(self, name: str) -> Self:
        """Return the field cut to one named region. Where it has none of that name, nothing of it is examined."""
        import shapely

        area = named_areas(self.setup.regions, self.setup.region_names).get(name, shapely.Polygon())
        cut = self.with_sample(objects=self.objects[self.regions == name])
        return self if self.failure else replace(cut, examined_wkt=self._chosen_area.intersection(area).wkt)

    @property
    def _chosen_area(self) -> "shapely.Geometry":
        import shapely

        return shapely.make_valid(shapely.from_wkt(self.examined_wkt)) if self.examined_wkt else self.lit

    def unchanged(self) -> bool:
        """Return whether its file is there and, as far as is known, is the one that was counted."""
        if self.sha256 and self.sample.frame:  # A clip is not read whole again for each frame that is shown.
            from specks.labels.edits.digests import digest

            return digest(self.sample.path).startswith(self.sha256)
        try:
            return checksum(self.sample.path) == self.sha256 if self.sha256 else self.sample.path.is_file()
        except OSError:
            return False

    @contextmanager
    def view(self, reader: ImageReader) -> Iterator[View]:
        """Yield a view of its image, or refuse one that has gone or has been replaced."""
        with reader.view_sample(self.sample) as view:
            if view.size != self.size or not self.unchanged():
                raise SpecksError(f"{self.sample.path} is no longer the image that was counted as {self.name}.")
            yield view

    def inspected(self, reader: ImageReader) -> Self:
        """Return a field that lacks a thumbnail, as one of labels does, with that and its field of view.

        Any other field, and one whose image cannot be read, is returned as it is.
        """
        if self.sha256 or self.thumbnail_jpeg or self.failure or self.affine is not None or self.is_crop:
            return self
        try:
            with self.view(reader) as view:
                lit = FieldOfView.of(view, scale=THUMBNAIL_SIDE / max(view.size))
                setup = self.setup.model_copy(update={"field_of_view": shape_of(lit)})
                seen = replace(self, lit_wkt=lit.wkt, setup=setup, thumbnail_jpeg=encode_thumbnail(lit.view))
        except SpecksError:
            return self
        return replace(seen, examined_wkt=self._chosen_area.intersection(seen.lit).wkt) if self.examined_wkt else seen

    def thumbnail(self, reader: ImageReader) -> np.ndarray | None:
        """Return the box round the field of view as a small grey image. Scans, crops and predicted slides have none."""
        stored = self.inspected(reader).thumbnail_jpeg
        return decode_thumbnail(stored() if callable(stored) else stored) if stored else None

    @property
    def is_crop(self) -> bool:
        """Whether the image is its one object, whose place in it is unknown."""
        return self.sample.tag is not None


@dataclass(frozen=True, eq=False)
class FieldSet:
    """Fields, and the class names that their objects index."""

    fields: tuple[Field, ...]
    classes: tuple[str, ...]
    review: str | None = None
    """Which review's edits are applied, and how much they cover."""
    quantities: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    """What a person entered in the review, by assay and then by specimen, such as its `faeces_g`."""
    warnings: tuple[str, ...] = ()
    """What a reader of the counts should know, such as that some edits were not used."""

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)
