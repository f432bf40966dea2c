"""Compute the scale, crop and batch from the labels and their images, and choose among the presets."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.images import ImageReader, Intensity, choose_intensity
from specks.model.card import Framing
from specks.nets.architectures import architecture
from specks.nets.trunk import LARGE_TRUNK
from specks.training.appearance import Appearance
from specks.training.plan import Optimiser, Plan, assign
from specks.training.presets import AUGMENTATIONS, BACKGROUNDS, NETWORKS, paper_recipe
from specks.training.settings import Overrides, Start

USUAL_SIZE = 24
"""The median object, in working pixels. Larger gains little and costs by the square."""
CAREFUL_SIZE = 28
"""The same for lesions, for long runs, and for few images, where the generalist's own size is worth keeping."""
SMALL_SIZE = 16
"""What the smallest objects need: two cells of the head."""
LARGE_SIZE = 256
MOST_ENLARGEMENT, MOST_FOR_THE_SMALLEST = 2.5, 1.6
"""For the median object, and for the smallest. Objects of 9 px gain up to 0.02 AP50 from the first over the second."""
TINY_SHARE = 0.85
"""Under this share of the size aimed at, an object has no top or bottom, and its box is alike at any angle."""
ROUND_RATIO = 1.5
"""Where nine boxes in ten are no longer than this, the ellipse in a box can stand for its object at any angle."""
FEW_IMAGES = 20
FEW_RATE_SHARE = 0.5
"""The share of the learning rate for few images, where the starting weights are worth keeping."""
FINE_SIZE, FINE_RANGE = 12, 5
"""Where the median object is under `FINE_SIZE` in the file and others are `FINE_RANGE` times as large, enlarging would
serve only the former. A head at stride 4 serves them at the file's own scale."""
DOTS_NMS_IOU = 0.35
"""Equal squares overlap by this much when their centres are half a side apart."""
SPARSE_OBJECTS = 0.1
"""With fewer objects in a random crop, most of the background would hardly be seen."""
LONG_STEPS = 25_000
"""A budget that allows `lite` this many steps is better spent on the large trunk, and on larger objects."""
WIDE_EVERY, ON_LARGE = 8, 0.6
"""The steps between two of wide crops, and the share of those crops that lie on large objects, if there are any."""
OVERSIZE_SHARE, FEWEST_OVERSIZE = 0.05, 5
"""A class needs wide crops where this share of it, and this many objects, hardly fit in the usual crop."""
SETTLED_SHARE = 0.2
"""A rare kind of background, such as a black corner, can wake channels that batch norm has learnt to amplify. The
statistics of a batch hide that from the loss, and prediction then finds objects all over it."""
OTHER_TRUNK_SHARE = 0.3
"""The share of the learning rate for a trunk other than the default, which would lose its pretraining at the full."""
MOSAIC_SHARE = 0.8
ALONE_SHARE = 0.25
"""A model that sees neighbouring slices learns to do without them too, as it may later be given single ones."""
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
    start: Start = Start(),
    dotted: bool = False,
    steps: float = 0,
    batch_factor: int = 1,
) -> Plan:
    """Choose every setting. The network and intensity rule of `parent`, the starting model's plan, are kept.

    `dotted` says that the boxes are squares round dots. `steps` are those that the budget would allow the default
    network, and `batch_factor` is how many times a CPU's batch the hardware is given.
    """
    family, pretrained, planned = architecture(arch), not start.no_pretrained, recipe == "planner"
    known = [sample.pixel_size for sample in samples if sample.pixel_size]
    framing = Framing(scale=1, pixel_size=float(np.median(known)) if known else None)
    look, unscaled = Appearance.of(samples, reader), working_objects(samples, framing)
    few, free = len(samples) < FEW_IMAGES and pretrained, arch == "lite" and not parent
    if parent:
        fine = parent.network.get("strides", [0])[0] == 4
    else:
        fine = free and _needs_fine_head(unscaled) and not any("strides" in one for one in overrides.assignments())
    large = look.lesions or (free and steps >= LONG_STEPS)
    aim = CAREFUL_SIZE if few or large or arch != "lite" else USUAL_SIZE
    fixed: dict[str, Any] = {
        "arch": arch,
        "scale": min(choose_scale(unscaled, aim), 1 if fine else math.inf),
        "pixel_size": framing.pixel_size,
        "intensity": parent.intensity if parent else _choose_intensity(samples, look.faint and planned),
        "neighbours": look.sliced and planned and not few,
        "nms_iou": DOTS_NMS_IOU if dotted else family.nms_iou,
        **({} if planned else paper_recipe(arch)),
    }

    def complete(**choices: Any) -> Plan:
        return assign(Plan.model_validate({"crop": 128, "batch": 16} | choices | fixed), overrides.assignments())

    # The crop and the network follow from the scale, and the rest from the crop, whoever chose those.
    draft = complete(network=asdict(family.settings))
    objects = working_objects(samples, draft)
    settings = family.parse(parent.network) if parent else family.fit(family.settings, objects)
    network = asdict(family.weigh(settings, objects.counts(class_count)))
    if free:
        large &= pretrained and not (few or start.trunk_file or start.imagenet)
        network |= NETWORKS["fine" if fine else "large" if large else "usual"]
        network["trunk"] = LARGE_TRUNK if large else network["trunk"]
    least = LEAST_CELLS * max(draft.network.get("strides", [0]))
    sized = complete(network=network, crop=max(choose_crop(objects), least))
    crop = sized.crop
    augmentation = choose_augmentation(objects, look, aim, traceable=few and not dotted)
    background = choose_background(samples, draft, crop) if planned else "unmined"
    oversize = planned and _has_oversize(objects, crop * aim / CAREFUL_SIZE)
    frozen = (family.frozen_for_tiny if augmentation == "tiny" else family.frozen_stride) * pretrained
    other_trunk = pretrained and sized.network.get("trunk") != asdict(family.settings).get("trunk")
    plan = complete(
        network=network,
        crop=crop,
        batch=int(np.clip(round(family.batch_pixels / crop**2), family.least_batch, 64)) * batch_factor,
        optimiser=Optimiser(
            rate=family.rate * (FEW_RATE_SHARE if few else 1),
            trunk_share=OTHER_TRUNK_SHARE if other_trunk else 1,
            frozen_stride=parent.optimiser.frozen_stride if parent else frozen,
            settled=SETTLED_SHARE,
        ),
        augment=dict(
            traced=augmentation == "round" and few and not dotted,
            elastic=family.elastic,
            alone=ALONE_SHARE * draft.neighbours,
            mosaic=choose_mosaic(objects, crop),
            **AUGMENTATIONS[augmentation],
        ),
        wide_every=WIDE_EVERY if oversize or background == "sparse" else 0,
        on_large=ON_LARGE if oversize else 0,
        **BACKGROUNDS[background],
    )
    return plan.model_copy(update={"network": asdict(family.parse(plan.network))})


def working_objects(samples: Sequence[Sample], framing: Framing) -> Objects:
    """Return all labels in working pixels."""
    return Objects.join(
        [
            Objects.of(s.objects.boxes * framing.factor(s.width, s.height, s.pixel_size), s.objects.classes)
            for s in samples
        ]
    )


def choose_scale(objects: Objects, aim: float = USUAL_SIZE) -> float:
    """Shrink as far as the small objects allow; where sizes differ widely, share the loss between both ends."""
    sizes = geometry.sizes(objects.boxes)
    class_medians = [np.median(sizes[objects.classes == label]) for label in np.unique(objects.classes)]
    small, usual, large = min(np.quantile(sizes, 0.05), *class_medians), np.median(sizes), np.quantile(sizes, 0.98)
    for_small = min(SMALL_SIZE / small, max(2 * aim / usual, SMALL_SIZE / 2 / small), MOST_FOR_THE_SMALLEST)
    scale = min(max(aim / usual, for_small), MOST_ENLARGEMENT, max(LARGE_SIZE / large, SMALL_SIZE / 2 / small))
    return float(f"{scale:.3g}")


def _needs_fine_head(objects: Objects) -> bool:
    usual, large = np.quantile(geometry.sizes(objects.boxes), [0.5, 0.98])
    return bool(usual < FINE_SIZE and large > FINE_RANGE * usual)


def _choose_intensity(samples: Sequence[Sample], faint: bool) -> Intensity:
    by_modality = choose_intensity([sample.path for sample in samples])
    return Intensity("flatten") if faint and by_modality == Intensity() else by_modality


def choose_crop(objects: Objects) -> int:
    """Leave room for a large object and its surroundings, and for the usual object of every class."""
    longer = geometry.extents(objects.boxes).max(1)
    largest_class = max(np.median(longer[objects.classes == label]) for label in np.unique(objects.classes))
    need = max(1.4 * np.quantile(longer, 0.95), 1.25 * largest_class)
    return int(np.clip(math.ceil(need / 32) * 32, 128, 512))


def _has_oversize(objects: Objects, room: float) -> bool:
    """Tell whether a class has objects that hardly fit in `room`, which shrinks with the size that is aimed at."""
    counts = np.bincount(objects.classes)
    over = objects[geometry.extents(objects.boxes).max(1) > 0.9 * room].counts(len(counts))
    return bool((over >= np.maximum(OVERSIZE_SHARE * counts, FEWEST_OVERSIZE)).any())


def choose_mosaic(objects: Objects, crop: int) -> float:
    """Choose the share of mosaics, which show up to four times the objects where those fit in a quarter."""
    fits = geometry.extents(objects.boxes).max(1) <= crop / 2
    return round(
        MOSAIC_SHARE * float(np.mean([fits[objects.classes == c].mean() for c in np.unique(objects.classes)])), 2
    )


def choose_augmentation(objects: Objects, look: Appearance, aim: float, *, traceable: bool) -> str:
    """Name the preset that says how crops may be turned. `traceable` objects get a shape to fit turned boxes to."""
    if np.median(geometry.sizes(objects.boxes)) < TINY_SHARE * aim:
        return "tiny"
    if look.upright:
        return "anatomy" if look.anatomy else "upright"
    sides = geometry.extents(objects.boxes)
    return "round" if traceable or np.quantile(sides.max(1) / sides.min(1).clip(1), 0.9) <= ROUND_RATIO else "usual"


def choose_background(samples: Sequence[Sample], framing: Framing, crop: int) -> str:
    """Name the preset that shows more of the background, where crops on objects would leave it unknown."""
    crops = sum(s.width * s.height * (framing.factor(s.width, s.height, s.pixel_size) / crop) ** 2 for s in samples)
    return "sparse" if sum(len(sample.objects) for sample in samples) < SPARSE_OBJECTS * crops else "usual"


def describe(plan: Plan, objects: Objects) -> list[str]:
    """Describe the plan in the words of the options that change it."""
    resize = f"longer side {plan.long_side} px" if plan.long_side else f"scale {plan.scale:g}"
    pixel = f" at {plan.pixel_size:g} um per pixel" if plan.pixel_size else ""
    fitted = ("anchors", "class_weights", "class_counts")
    network = ", ".join(f"{key} {value}" for key, value in plan.network.items() if key not in fitted)
    augment = ", ".join(
        key if value is True else f"{key} {value:g}" for key, value in plan.augment if value and key != "rotated"
    )
    background = f"  background on_decoys {plan.on_decoys:g}, wide_every {plan.wide_every}, on_large {plan.on_large:g}"
    return [
        f"  images     {resize}{pixel} (median object {np.median(geometry.sizes(objects.boxes)):.0f} px), "
        f"intensity {plan.intensity}{', with neighbours' * plan.neighbours}",
        f"  network    {plan.arch}: {network}",
        f"  steps      crop {plan.crop} px, batch {plan.batch}, {plan.optimiser.kind} at rate {plan.optimiser.rate:g}",
        *([background] if plan.on_decoys or plan.wide_every else []),
        f"  augment    {augment or 'none'}",
    ]
