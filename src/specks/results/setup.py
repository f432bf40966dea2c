"""The few facts about an image on which its count rests, and where each came from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import NonNegativeInt, PositiveFloat

from specks import images
from specks.core.layouts import LayoutName
from specks.core.stored import Stored
from specks.images.field_of_view import FieldOfView
from specks.results.regions import Polygon

Source = Literal["stated", "file", "inferred"]
Shape = Literal["frame", "border", "round"]
"""Whether the specimen fills the frame, or lies inside a border or a rim."""


def shape_of(field: FieldOfView) -> Shape:
    return "round" if field.is_round else "frame" if field.polygon is None else "border"


class Fact(NamedTuple):
    """One part of a setup, as a report names it."""

    name: str
    value: str
    source: Source


class Setup(Stored):
    """How one image is read and counted. A fact that has no source is unknown, or is not settled yet."""

    pixel_size: PositiveFloat | None = None
    """In micrometres."""
    pixel_size_source: Source | None = None
    frame_rate: PositiveFloat | None = None
    """In frames a second."""
    frame_rate_source: Source | None = None
    scale: PositiveFloat = 1.0
    """The factor by which the image is resized, beyond what the model and the pixel sizes call for."""
    scale_source: Source | None = None
    object_size: PositiveFloat | None = None
    """The usual size of an object in pixels, where the scale follows from that."""
    coarser: PositiveFloat = 1.0
    """If above 1, a second kind of object is this many times as large, and is sought at a scale of its own."""
    other_scale: PositiveFloat | None = None
    """A second reading of the scale, which the image alone cannot rule out."""
    field_of_view: Shape = "frame"
    overlays: tuple[tuple[float, ...], ...] = ()
    """The boxes of stamps and scale bars, in which nothing counts."""
    regions: tuple[Polygon, ...] = ()
    """Objects count only inside these, if there are any."""
    region_names: tuple[str, ...] = ()
    """A name for each region, or none where they go by their numbers from 1."""
    channel: NonNegativeInt | None = None
    """The one channel in which objects were sought. None is all of them together."""
    channel_source: Source | None = None
    channels: tuple[str, ...] = ()
    """The name, or else the number, of each channel. Objects are measured in all of them."""
    channel_files: tuple[str, ...] = ()
    """The marks in the names of files that are, or may be, a channel each."""
    channel_files_source: Source | None = None
    layout: LayoutName | None = None
    """As it was stated to `predict`. Otherwise a report settles it, since only that knows the specimens."""

    @property
    def doubts(self) -> tuple[str, ...]:
        """A message for each fact that has two readings. It names both, and what settles it."""
        return (*self.doubts_of_channels, *self._doubts_of_scale)

    @property
    def doubts_of_channels(self) -> tuple[str, ...]:
        """Those of the `doubts` that no review of the objects can settle."""
        if not self.channel_files or self.channel_files_source:
            return ()
        return (
            f"Files whose names differ only in {', '.join(self.channel_files)} may be the channels of one field, or "
            f"separate images. Predict again with --channel-files {','.join(self.channel_files)} if they are channels, "
            "and with --channel-files none if they are not.",
        )

    def with_channels(self, image: "images.Source") -> Self:
        """Return the setup with the channels of an open image."""
        facts: dict[str, Any] = {"channels": image.channel_labels, "channel": image.channel}
        facts["channel_source"] = "file" if image.channel is None else "stated"
        if files := image.channel_files:
            facts |= {"channel_files": files.marks, "channel_files_source": files.source}
        return self.model_copy(update=facts)

    @property
    def _doubts_of_scale(self) -> tuple[str, ...]:
        if not self.other_scale:
            return ()
        return (
            f"The objects look {self.scale / self.other_scale:.2g} times the size that the model knows. Either the "
            "magnification is another, or they are objects of another kind. Predict again with "
            f"--scale {self.other_scale:g} if it is the magnification, and with --scale {self.scale:g} if it is not.",
        )

    def facts(self) -> Iterator[Fact]:
        """Yield what is known of the pixel size, the scale, the examined area and the channels, in words."""
        if self.pixel_size and self.pixel_size_source:
            yield Fact("Pixel size", f"{self.pixel_size:.4g} um", self.pixel_size_source)
        if self.frame_rate and self.frame_rate_source:
            yield Fact("Frame rate", f"{self.frame_rate:.4g} a second", self.frame_rate_source)
        if self.scale_source:
            yield Fact("Scale", self._scale_in_words(), self.scale_source)
        areas = {"frame": "the whole frame", "border": "inside a border", "round": "inside a round rim"}
        overlays = ", without a stamp or a scale bar" if self.overlays else ""
        yield Fact("Examined area", areas[self.field_of_view] + overlays, "inferred")
        if self.regions:
            yield Fact("Region", "only a chosen part of the image", "stated")
        if self.channel_source:
            label = self.channels[self.channel or 0] if self.channels else self.channel
            chosen = "all" if self.channel is None else f"channel {label}"
            yield Fact("Channels", chosen, self.channel_source)
        if self.channel_files_source:
            yield Fact("Channel files", f"{', '.join(self.channel_files)} make one field", self.channel_files_source)

    def sizes_in_words(self) -> str:
        """Name `object_size`, and the larger size if there are two."""
        size = self.object_size or 0
        return f"{size:g} and {size * self.coarser:.0f}" if self.coarser > 1 else f"{size:g}"

    def _scale_in_words(self) -> str:
        if self.object_size:
            return f"objects about {self.sizes_in_words()} px across"
        if self.other_scale:
            return "in doubt"
        return "the model's own" if self.scale == 1 else f"resized by {self.scale:.3g}"


def in_words(setups: Mapping[Setup, int]) -> dict[str, str]:
    """Name each fact of some images, given how many have each setup. Where they differ, the commonest are named."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for setup, count in setups.items():
        for name, value, source in setup.facts():
            values[name][f"{value} ({'from the file' if source == 'file' else source})"] += count
    total = sum(setups.values())

    def listed(counts: Counter[str]) -> str:
        return "; ".join(text if n == total else f"{text} in {n} of {total}" for text, n in counts.most_common(3))

    return {name: listed(counts) for name, counts in values.items()}
