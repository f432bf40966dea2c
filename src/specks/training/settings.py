"""What the planner decides, and how a user overrides it. No torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specks.model.card import Card

_BUILT_ON = "Built on weights that credit "


@dataclass(frozen=True)
class Overrides:
    """Each field replaces one of the planner's choices."""

    scale: float | None = None
    """Factor by which images are resized for the network."""
    crop: int | None = None
    """Side of a training crop, in resized pixels."""
    batch: int | None = None
    """Crops in a step."""
    strides: str | None = None
    """The trunk's strides that `lite` uses, such as 4,8,16."""
    trunk: str | None = None
    """The name of a timm network, for `lite` and `ecnn`."""
    intensity: str | None = None
    """as-is, bit-depth, percentile, window:LOW,HIGH, equalise, clahe or flatten."""
    set: tuple[str, ...] = ()
    """KEY=VALUE for any other part of the plan, such as augment.rotation=0 or network.nam=false. May be repeated."""

    def assignments(self) -> list[str]:
        named = {
            "scale": self.scale,
            "crop": self.crop,
            "batch": self.batch,
            "network.strides": self.strides,
            "network.trunk": self.trunk,
            "intensity": self.intensity,
        }
        return [*(f"{key}={value}" for key, value in named.items() if value is not None), *self.set]


@dataclass(frozen=True)
class Start:
    """Where the first weights come from. By default `lite` starts from the bundled generalist."""

    offline: bool = False
    """Download nothing. The trunk must be in the cache, or given as a file."""
    trunk_file: str | None = None
    """A safetensors file with the trunk's pretrained weights."""
    no_pretrained: bool = False
    """Start from random weights."""
    imagenet: bool = False
    """Start `lite` from its trunk's ImageNet weights, which are downloaded once, and not from the generalist."""


@dataclass(frozen=True)
class About:
    """Words that travel with the model."""

    description: str = ""
    """What the model is for."""
    credit: str = ""
    """Who made the training data."""
    licence: str = ""
    """The terms under which the model may be used."""

    def built_on(self, start: "About | Card") -> "About":
        """Add the credit and the terms of the weights that a model starts from. Neither is said twice."""
        own, *older = (part.strip(" .") for text in (self.credit, start.credit) for part in text.split(_BUILT_ON))
        credits = [own, *(_BUILT_ON + part for part in dict.fromkeys(older) if part not in ("", own))]
        terms = dict.fromkeys(term for text in (self.licence, start.licence) for term in text.split(" AND ") if term)
        return About(self.description, ". ".join(filter(None, credits)), " AND ".join(terms))
