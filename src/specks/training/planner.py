"""Read the labels and choose how to train. Nothing here depends on anything but the labels and the images."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader, Intensity, choose_intensity
from specks.inference.card import Framing
from specks.nets.architectures import architecture
from specks.training.hard_negatives import rare_classes
from specks.training.plan import Augment, Optimiser, Plan, assign
from specks.training.recipes import paper_recipe
from specks.training.settings import Overrides

USUAL_SIZE = 28
"""The median object, in working pixels, as the generalist knows it. Larger gains little and costs by the square."""
SMALL_SIZE = 16
"""What the smallest objects need: two cells of the head."""
LARGE_SIZE = 256
MOST_ENLARGEMENT = 1.6
TINY_SIZE = 24
"""Under this median size an object has no top or bottom, and its box is nearly the same at any angle."""
FOR_TINY: dict[str, Any] = {"rotation": 180, "zoom": 0.25, "stretch": 0.15}
ROUND_RATIO = 1.5
"""Where nine boxes in ten are no longer than this, the ellipse in a box can stand for its object at any angle."""
FOR_ROUND: dict[str, Any] = {"rotation": 180, "rotated": 0.5}
FEW_IMAGES = 20
FOR_FEW: dict[str, Any] = {
    "zoom": 0.3,
    "stretch": 0.1,
    "brightness": 0.3,
    "contrast": 0.4,
    "saturation": 0.4,
    "hue": 0.04,
}
FEW_RATE_SHARE = 0.5
"""Few images show little of how fields vary, so augmentation must, and the start is worth keeping."""
DOTS_NMS_IOU = 0.35
"""Equal squares overlap by this much when their centres are half a side apart."""
SPARSE_OBJECTS = 0.1
"""With fewer objects in a random crop, most of the background would hardly be seen."""
VAST_CROPS = 32
"""With more crops in an image, some of its parts would hardly be seen."""
FOR_SPARSE = {"on_objects": 0.5, "on_decoys": 0.25, "wide_every": 8}
FOR_VAST = {"on_decoys": 0.05}
FOR_RARE = {"on_decoys": 0.15}
"""What only looks like a rare class, such as an unlabelled white cell among parasites, is as seldom seen."""
SETTLED_SHARE = 0.3
"""A rare kind of background, such as a black corner, can wake channels that batch norm has learnt to amplify. The
statistics of a batch hide that from the loss, and prediction then finds objects all over it."""
OTHER_TRUNK_SHARE = 0.3
"""The share of the learning rate for a trunk other than the default, which would lose its pretraining at the full."""
MOSAIC_SHARE = 0.8
LEAST_CELLS = 8
"""The fewest cells across a crop's coarsest map. With fewer, every cell sees padding, and the inside of a whole image
is so unfamiliar that a pretrained trunk's activations run away."""


def make_plan(
    samples: Sequence[Sample],
    class_count: int,
    reader: ImageReader,
    *,
    arch: str,
    recipe: str,
    overrides: Overrides,
    parent: Plan | None,
    pretrained: bool = True,
    dotted: bool = False,
) -> Plan:
    """Choose every setting. The network and intensity rule of `parent`, the starting model's plan, are kept.

    `dotted` says that the boxes are squares round dots.
    """
    if recipe not in ("planner", "paper"):
        raise SpecksError(f"--recipe is planner or paper, not {recipe!r}.")
    family = architecture(arch)
    known = [sample.pixel_size for sample in samples if sample.pixel_size]
    framing = Framing(scale=1, pixel_size=float(np.median(known)) if known else None)
    fields: dict[str, Any] = {
        "arch": arch,
        "scale": choose_scale(working_objects(samples, framing)),
        "pixel_size": framing.pixel_size,
        "intensity": parent.intensity if parent else choose_intensity([sample.path for sample in samples]),
        "nms_iou": DOTS_NMS_IOU if dotted else family.nms_iou,
    }
    fields |= paper_recipe(arch) if recipe == "paper" else {}

    def complete(choices: dict[str, Any]) -> Plan:
        return assign(Plan(**(choices | fields)), overrides.assignments())

    # The crop and the network follow from the scale, and the rest from the crop, whoever chose those.
    draft = complete({"network": asdict(family.settings), "crop": 128, "batch": 16})
    objects = working_objects(samples, draft)
    settings = family.parse(parent.network) if parent else family.fit(family.settings, objects)
    network = asdict(family.weigh(settings, objects.counts(class_count)))
    least = LEAST_CELLS * max(draft.network.get("strides", [0]))
    sized = complete({"network": network, "crop": max(choose_crop(objects), least), "batch": 16})
    crop = sized.crop

    tiny = np.median(geometry.sizes(objects.boxes)) < TINY_SIZE
    few = len(samples) < FEW_IMAGES and pretrained
    rare = recipe == "planner" and rare_classes(objects.counts(class_count)).any()
    upright = not tiny and _is_upright(samples, reader)
    sides = geometry.extents(objects.boxes)
    turns = not (upright or tiny) and np.quantile(sides.max(1) / sides.min(1).clip(1), 0.9) <= ROUND_RATIO
    frozen = (family.frozen_for_tiny if tiny else family.frozen_stride) * pretrained
    frozen = parent.optimiser.frozen_stride if parent else frozen
    other_trunk = pretrained and sized.network.get("trunk") != asdict(family.settings).get("trunk")
    background = choose_background(samples, draft, crop) if recipe == "planner" else {}
    choices = {
        "network": network,
        "crop": crop,
        "batch": int(np.clip(round(family.batch_pixels / crop**2), family.least_batch, 64)),
        "optimiser": Optimiser(
            rate=family.rate * (FEW_RATE_SHARE if few else 1),
            trunk_share=OTHER_TRUNK_SHARE if other_trunk else 1,
            frozen_stride=frozen,
            settled=SETTLED_SHARE * bool(background),
        ),
        "augment": Augment(
            flip=not upright,
            transpose=not upright,
            elastic=family.elastic,
            mosaic=choose_mosaic(objects, crop),
            **(FOR_ROUND if turns else {}) | (FOR_FEW if few or rare else {}) | (FOR_TINY if tiny else {}),
        ),
    }
    plan = complete(choices | (FOR_RARE if rare else {}) | background)
    return plan.model_copy(update={"network": asdict(family.parse(plan.network))})


def working_objects(samples: Sequence[Sample], framing: Framing) -> Objects:
    """Return all labels in working pixels."""
    return Objects.join(
        [
            Objects.of(s.objects.boxes * framing.factor(s.width, s.height, s.pixel_size), s.objects.classes)
            for s in samples
        ]
    )


def choose_scale(objects: Objects) -> float:
    """Shrink as far as the small objects allow; where sizes differ widely, share the loss between both ends."""
    sizes = geometry.sizes(objects.boxes)
    class_medians = [np.median(sizes[objects.classes == label]) for label in np.unique(objects.classes)]
    small, usual, large = min(np.quantile(sizes, 0.05), *class_medians), np.median(sizes), np.quantile(sizes, 0.98)
    scale = max(USUAL_SIZE / usual, min(SMALL_SIZE / small, max(2 * USUAL_SIZE / usual, SMALL_SIZE / 2 / small)))
    scale = min(scale, MOST_ENLARGEMENT, max(LARGE_SIZE / large, SMALL_SIZE / 2 / small))
    return float(f"{scale:.3g}")


def choose_crop(objects: Objects) -> int:
    """Leave room for a large object and its surroundings, and for the usual object of every class."""
    longer = geometry.extents(objects.boxes).max(1)
    largest_class = max(np.median(longer[objects.classes == label]) for label in np.unique(objects.classes))
    need = max(1.4 * np.quantile(longer, 0.95), 1.25 * largest_class)
    return int(np.clip(math.ceil(need / 32) * 32, 128, 512))


def choose_mosaic(objects: Objects, crop: int) -> float:
    """Choose the share of mosaics, which show up to four times the objects where those fit in a quarter."""
    fits = geometry.extents(objects.boxes).max(1) <= crop / 2
    return round(
        MOSAIC_SHARE * float(np.mean([fits[objects.classes == c].mean() for c in np.unique(objects.classes)])), 2
    )


def choose_background(samples: Sequence[Sample], framing: Framing, crop: int) -> dict[str, float]:
    """Choose settings that show more of the background, where crops on objects would leave it unknown."""
    crops = sum(s.width * s.height * (framing.factor(s.width, s.height, s.pixel_size) / crop) ** 2 for s in samples)
    if sum(len(sample.objects) for sample in samples) < SPARSE_OBJECTS * crops:
        return FOR_SPARSE
    return FOR_VAST if crops > VAST_CROPS * len(samples) else {}


def _is_upright(samples: Sequence[Sample], reader: ImageReader) -> bool:
    """Tell whether these are scans, which have a top and a bottom: grey, and with a mean that a turn changes."""
    thumbnails = []
    for sample in samples[:: max(1, len(samples) // 16)]:
        with reader.under(Intensity()).view_sample(sample) as view:
            pixels = view.read(size=(16, 16)).astype(float)
        if pixels.std(2).mean() > 2:
            return False
        thumbnails.append(pixels.mean(2))
    mean = np.mean(thumbnails, 0)
    return bool(np.abs(mean - mean[::-1]).mean() > 12 or np.abs(mean - mean.T).mean() > 12)


def describe(plan: Plan, objects: Objects) -> list[str]:
    """Describe the plan in the words of the options that change it."""
    resize = f"longer side {plan.long_side} px" if plan.long_side else f"scale {plan.scale:g}"
    pixel = f" at {plan.pixel_size:g} um per pixel" if plan.pixel_size else ""
    fitted = ("anchors", "class_weights", "class_counts")
    network = ", ".join(f"{key} {value}" for key, value in plan.network.items() if key not in fitted)
    augment = ", ".join(
        key if value is True else f"{key} {value:g}" for key, value in plan.augment if value and key != "rotated"
    )
    background = f"  background on_decoys {plan.on_decoys:g}, wide_every {plan.wide_every}"
    return [
        f"  images     {resize}{pixel} (median object {np.median(geometry.sizes(objects.boxes)):.0f} px), "
        f"intensity {plan.intensity}",
        f"  network    {plan.arch}: {network}",
        f"  steps      crop {plan.crop} px, batch {plan.batch}, {plan.optimiser.kind} at rate {plan.optimiser.rate:g}",
        *([background] if plan.on_decoys or plan.wide_every else []),
        f"  augment    {augment or 'none'}",
    ]
