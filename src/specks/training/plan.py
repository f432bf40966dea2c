"""Every setting of one training run."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, ValidationError

from specks.core.errors import SpecksError
from specks.core.stored import Schema, Stored, first_fault
from specks.images import Intensity
from specks.model.card import Framing

Share = Annotated[float, Field(ge=0, le=1)]


class Augment(Stored):
    """Ranges are the largest change either way. Zero turns one off."""

    mirror: bool = True
    flip: bool = True
    """Whether crops may be turned upside down."""
    transpose: bool = True
    rotation: Annotated[float, Field(ge=0, le=180)] = 0
    """The largest angle, in degrees."""
    rotated: Share = 1
    """The share of crops that `rotation` turns."""
    traced: bool = False
    """Whether the outliner gives the shape that a turned box is fitted to. Otherwise it is the ellipse in the box."""
    zoom: Annotated[float, Field(ge=0, lt=1)] = 0.15
    stretch: Annotated[float, Field(ge=0, lt=1)] = 0
    shift: Share = 0
    """The shift of a whole image, as a share of its side. Crops are placed at random anyway."""
    mosaic: Share = 0
    """The share of crops that are pieced together from four images."""
    elastic: Share = 0
    """The share of crops that get an elastic deformation."""
    camera: Share = 0.85
    """The share of crops that get the changes below."""
    camera_until: Share = 0.9
    """The share of a detector's run that gets them. Ending on the images as they are tightens its boxes."""
    blur: Annotated[float, Field(ge=0, le=16)] = 1.2
    """The widest Gaussian, in pixels, by which a crop is blurred or sharpened."""
    brightness: Share = 0.3
    cast: Share = 0.12
    """The change of each of red, green and blue, as by another lamp."""
    contrast: Annotated[float, Field(ge=0, le=9)] = 1.5
    """Contrast is multiplied or divided by up to 1 plus this."""
    saturation: Share = 0.75
    hue: Share = 0.02
    """The shift of hue, as a share of a full turn. It is small, so that a stain's colour can still tell a class."""
    noise: Share = 0.035
    """The deviation of noise, as a share of each pixel's value, so that it does not drown what is dim."""
    alone: Share = 0
    """The share of those crops whose slice loses its neighbours. Half of the rest get them in the other order."""


PLAIN = Augment(mirror=False, flip=False, transpose=False, zoom=0, camera=0)


class Optimiser(Stored):
    """The optimiser and its schedule."""

    kind: Literal["muon", "adamw", "adam", "sgd"] = "muon"
    rate: Annotated[float, Field(gt=0, le=1)] = 4e-3
    trunk_share: Share = 1
    """The trunk's rate, as a share of `rate`."""
    weight_decay: Share = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    block: Annotated[int, Field(ge=1)] = 64
    """The most rows that Muon makes orthogonal together."""
    schedule: Literal["cosine", "linear", "steps"] = "cosine"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.03
    """The share of the run over which the rate rises."""
    frozen_stride: Annotated[int, Field(ge=0)] = 0
    """The trunk's layers up to this stride do not learn, which shortens a step."""
    settled: Share = 0
    """The last share of the run, in which batch norm keeps its statistics and so acts as it will in prediction."""


class Plan(Framing):
    """The settings of a detector's training. `--set` reaches each by its dotted path."""

    arch: str
    network: dict[str, Any]
    """The fields of the architecture's own settings."""
    crop: Annotated[int, Field(ge=32, le=4096)]
    batch: Annotated[int, Field(ge=2, le=1024)]
    on_objects: Share = 0.75
    """The share of crops that are placed on an object. The rest fall anywhere, empty images included."""
    on_decoys: Share = 0
    """The share of crops that are placed on hard negatives (recent false positives), before `on_objects`."""
    wide_every: Annotated[int, Field(ge=0)] = 0
    """One step in so many takes a quarter as many crops, of twice the side and mostly background. 0 for none."""
    on_large: Share = 0
    """The share of those wide crops that are placed on an object which the usual crops seldom show whole."""
    balance: Share = 0.7
    """An object is drawn with weight 1 / (count of its class) ** balance."""
    augment: Augment = Augment()
    optimiser: Optimiser = Optimiser()
    holdout: Share = 0.6
    """The share of the run for which a val that specks took out of train stays out. At 1 it is never learnt."""
    nms_iou: Annotated[float, Field(gt=0, lt=1)] = 0.5
    epochs: Annotated[int, Field(ge=1)] | None = None
    """The length of a run that is given neither minutes nor steps."""
    patience: Annotated[int, Field(ge=1)] | None = None
    """Stop once the validation loss has not fallen for this many epochs, and keep the best weights."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"


def assign(plan: Schema, assignments: Iterable[str]) -> Schema:
    """Apply KEY=VALUE pairs, where a key is a dotted path into the plan."""
    content = plan.model_dump()
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        section, _, key = path.strip().replace("-", "_").rpartition(".")
        target = content.get(section) if section else content
        if not equals or not isinstance(target, dict) or key not in target or path == "arch":
            keys = [name for name in (target if isinstance(target, dict) else content) if name != "arch"]
            raise SpecksError(
                f"{assignment!r} is no setting of {content['arch']}. Give KEY=VALUE with one of: {', '.join(keys)}."
            )
        try:
            if path == "intensity":
                target[key] = asdict(Intensity.parse(text))
            else:
                target[key] = yaml.safe_load(f"[{text}]" if isinstance(target[key], tuple | list) else text)
        except yaml.YAMLError as error:
            raise SpecksError(f"The value in {assignment!r} cannot be read.") from error
        if path == "scale":
            content["long_side"] = None
    try:
        return plan.model_validate(content)
    except ValidationError as error:
        raise SpecksError(f"Bad setting, {first_fault(error)}") from error
