"""Named departures from the one recipe, which is the defaults of `Plan`.

The planner takes one preset from each table. No two tables set the same field, so their order decides nothing.
"""

from typing import Any

from specks.core.errors import SpecksError
from specks.training.plan import Augment, Optimiser

_UPRIGHT = {"flip": False, "transpose": False}

AUGMENTATIONS: dict[str, dict[str, Any]] = {
    "usual": {},
    "round": {"rotation": 180, "rotated": 0.5},
    "tiny": {"rotation": 180, "zoom": 0.25, "stretch": 0.15},
    "upright": _UPRIGHT,
    # Bodies and probes differ more than a microscope's fields do.
    "anatomy": _UPRIGHT | {"rotation": 15, "zoom": 0.35, "stretch": 0.2},
}

NETWORKS: dict[str, dict[str, Any]] = {
    "usual": {},
    "large": {"width": 64},
    "fine": {"strides": (4, 8, 16), "heads": 3, "favour_rare": 0.3},
}
"""The settings of `lite`."""

BACKGROUNDS: dict[str, dict[str, Any]] = {
    "unmined": {},
    "usual": {"on_decoys": 0.1},
    "sparse": {"on_decoys": 0.25, "on_objects": 0.5},
}
"""Where crops are placed."""

_PLAIN = Augment(
    flip=False,
    transpose=False,
    camera=1,
    camera_until=1,
    blur=0,
    brightness=0,
    cast=0,
    contrast=0,
    saturation=0,
    hue=0,
    noise=0,
)

_YOLOV5 = {
    "long_side": 640,
    "crop": 640,
    "batch": 64,
    "epochs": 300,
    "nms_iou": 0.45,
    "optimiser": Optimiser(kind="sgd", rate=0.01, momentum=0.937, weight_decay=5e-4, schedule="linear", warmup=3 / 300),
    "augment": _PLAIN.model_copy(
        update={"mosaic": 1, "shift": 0.1, "zoom": 0.5, "hue": 0.015, "saturation": 0.7, "brightness": 0.4}
    ),
}
# The paper names its augmentations but gives a range only for the scale.
_YOLO_GA = _YOLOV5 | {
    "batch": 16,
    "epochs": 100,
    "optimiser": Optimiser(kind="adam", rate=1e-3, weight_decay=5e-4, schedule="linear", warmup=3 / 100),
    "augment": _PLAIN.model_copy(
        update={
            "flip": True,
            "rotation": 180,
            "zoom": 0.2,
            "brightness": 0.2,
            "contrast": 0.2,
            "saturation": 0.1,
            "noise": 0.02,
        }
    ),
}
_ECNN = {
    "long_side": 512,
    "crop": 512,
    "batch": 16,
    "epochs": 100,
    "patience": 10,
    "nms_iou": 0.4,
    "optimiser": Optimiser(kind="adam", rate=1e-4, weight_decay=0, schedule="steps", warmup=0),
    "augment": _PLAIN.model_copy(update={"flip": True, "rotation": 20, "zoom": 0.2, "elastic": 0.5}),
}
_PAPERS = {"yolov5s": _YOLOV5, "dp-yolo": _YOLOV5, "yolo-ga": _YOLO_GA, "ecnn": _ECNN}


def paper_recipe(arch: str) -> dict[str, Any]:
    """Return the fields of a plan that an architecture's paper fixes, for `--recipe paper`.

    These values are not the papers': YOLO-GA's size, decay, schedule and NMS IoU, which are YOLOv5's; and ECNN's
    optimiser and its share of elastic images. Unlike the papers, every recipe has class-blind NMS with box voting,
    averaged weights, clipped gradients and calibrated thresholds, and ECNN's input is standardised as ImageNet's.
    """
    if arch not in _PAPERS:
        raise SpecksError(f"{arch} comes from no paper. --recipe paper is for {', '.join(_PAPERS)}.")
    return _PAPERS[arch] | {"holdout": 1}
