"""Each paper's own training settings, for `--recipe paper`."""

from typing import Any

from specks.core.errors import SpecksError
from specks.training.plan import PLAIN, Augment, Optimiser

_PLAIN = PLAIN.model_copy(update={"mirror": True})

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
    "augment": Augment(transpose=False, rotation=180, zoom=0.2, brightness=0.2, saturation=0.1, hue=0, noise=0.02),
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
    """Return the fields of a plan that the paper fixes."""
    if arch not in _PAPERS:
        raise SpecksError(f"{arch} comes from no paper. --recipe paper is for {', '.join(_PAPERS)}.")
    return dict(_PAPERS[arch])
