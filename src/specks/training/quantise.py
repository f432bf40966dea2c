"""An 8-bit copy of an exported graph, and whether it keeps the results."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from specks.inference.runtime import import_onnxruntime
from specks.metrics.scores import Scores

FEWEST_OBJECTS = 100
"""With fewer in validation, a loss of accuracy could pass unseen."""
MOST_AP50_LOSS, MOST_AP_LOSS, MOST_COUNT_CHANGE = 0.005, 0.01, 0.02
EXACT_LAYERS = (0, 3)
"""How many first layers stay in float32, tried in turn.
Faint objects are rounded away mostly in the first layers, where brightness still fills the range."""


def quantise(graph: Path, out: Path, crops: Sequence[np.ndarray], exact_layers: int) -> None:
    """Quantise a graph, calibrated on `crops`. The first `exact_layers` and the output layers stay in float32."""
    import_onnxruntime()
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    feeds = ({"images": crop[None]} for crop in crops)

    class Crops(CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    layers = [node.name for node in onnx.load(graph).graph.node if node.op_type == "Conv"]
    logging.disable(logging.WARNING)  # the quantiser gives advice through the root logger
    try:
        quantize_static(
            graph,
            out,
            Crops(),
            op_types_to_quantize=["Conv", "Relu"],
            nodes_to_exclude=[*layers[:exact_layers], *(name for name in layers if "/outputs." in name)],
            per_channel=True,
            reduce_range=True,  # 7-bit weights: sums of 8-bit products overflow on processors with only AVX2
            activation_type=QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)


def holds(exact: Scores, rounded: Scores) -> bool:
    """Tell whether the 8-bit graph's scores are as good as the float32 graph's."""
    return (
        (exact.ap50 or 0) - (rounded.ap50 or 0) <= MOST_AP50_LOSS
        and (exact.ap or 0) - (rounded.ap or 0) <= MOST_AP_LOSS
        and abs(exact.found - rounded.found) <= MOST_COUNT_CHANGE * exact.found
        and (rounded.false_per_empty_image or 0) <= (exact.false_per_empty_image or 0)
    )
