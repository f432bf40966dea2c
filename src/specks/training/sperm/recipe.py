"""Every setting of a run, in two sizes."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from specks.inference.sperm.card import Windowing
from specks.model.card import SPERM_HEAD
from specks.nets.architectures import parse_settings
from specks.nets.sperm.network import SpermSettings
from specks.training.plan import Optimiser, Share, assign
from specks.training.settings import Overrides

Count = Annotated[int, Field(ge=0, le=1_000_000)]


class Recipe(Windowing):
    arch: str = SPERM_HEAD
    network: dict[str, Any] = asdict(SpermSettings())
    batch: Annotated[int, Field(ge=1, le=1024)] = 16
    steps: dict[str, PositiveInt] = Field(default={"outlines": 3000, "classes": 400, "together": 20, "detector": 3000})
    """--steps and --minutes are shared out in these proportions."""
    epochs: Annotated[int, Field(ge=1)] | None = None
    """If set, each phase passes this often over its heads instead."""
    outlines: Optimiser = Optimiser(kind="muon", rate=4e-3, weight_decay=0.02)
    classes: Optimiser = Optimiser(kind="adamw", rate=3e-4, warmup=0.05)
    together: Optimiser = Optimiser(kind="adamw", rate=1e-4, warmup=0.05)
    simulated: Count = 120
    """Fields, which add outlines, acrosomes and debris to every set."""
    detector_fields: Annotated[int, Field(ge=4, le=100_000)] = 360
    """Simulated for the detector where the data has no whole fields."""
    drawn: Count = 192
    """The most heads of one set that SAM outlines."""
    centre_prompts: Share = 0.5
    """The share of prompts at the window's centre, as in prediction. The rest are random points in the head."""
    smoothing: Share = 0.1
    shape_share: Share = 0.3
    """The share of a class's log probability that comes from a logistic regression on the outline."""

    @property
    def settings(self) -> SpermSettings:
        return parse_settings(SpermSettings, self.network)


_PAPER_NETWORK = SpermSettings(
    trunk="repvit_m1",
    strides=(16, 32),
    size=1024,
    tune_upscaling=False,
    pose_side=64,
    pose_width=32,
    class_trunk=None,
    last_width=512,
    last_blocks=2,
)
_PAPER_OPTIMISER = Optimiser(kind="adamw", rate=1e-4, weight_decay=0.01, schedule="steps", warmup=0)
PAPER = Recipe(
    window=201,
    padding="reflect",
    network=asdict(_PAPER_NETWORK),
    batch=8,
    epochs=30,
    outlines=_PAPER_OPTIMISER,
    classes=_PAPER_OPTIMISER,
    together=_PAPER_OPTIMISER,
    centre_prompts=0,
    smoothing=0,
    shape_share=0,
)


def choose_recipe(name: str, overrides: Overrides, parent: Recipe | None = None) -> tuple[Recipe, Overrides]:
    """The recipe, and the overrides that are the detector's: --scale, --crop, --intensity and --set detector.KEY."""
    theirs = tuple(item.removeprefix("detector.") for item in overrides.set if item.startswith("detector."))
    ours = tuple(item for item in overrides.set if not item.startswith("detector."))
    own = Overrides(batch=overrides.batch, strides=overrides.strides, trunk=overrides.trunk, set=ours)
    recipe = PAPER if name == "paper" else Recipe()
    if parent:
        recipe = recipe.model_copy(update={"network": parent.network, "window": parent.window})
    recipe = assign(recipe, own.assignments())
    recipe = recipe.model_copy(update={"network": asdict(recipe.settings)})
    return recipe, Overrides(scale=overrides.scale, crop=overrides.crop, intensity=overrides.intensity, set=theirs)
