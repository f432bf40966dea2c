"""Run an exported graph on OpenVINO, whose 8-bit kernels are the fastest on a CPU."""

import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.errors import SpecksError

_CONVERTER = "openvino.tools.ovc"


def _import_openvino() -> Any:
    """Without its model converter, which sends a telemetry event as it loads."""
    hidden = _CONVERTER not in sys.modules
    if hidden:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules[_CONVERTER]
    return openvino


class OpenVinoNetwork:
    """A `Network`. `streams` threads may call it at once."""

    def __init__(self, graph: Path, class_count: int, streams: int, threads: int, precision: str) -> None:
        openvino = _import_openvino()
        settings = {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams + threads - 1,
            "INFERENCE_PRECISION_HINT": "f32",  # left alone it takes bfloat16, which moves boxes by whole pixels
            "ENABLE_CPU_PINNING": False,
        }
        self._own = threading.local()
        try:
            core = openvino.Core()
            # From memory, so that a stranger's graph cannot name a file to take its weights from.
            self._compiled = core.compile_model(core.read_model(graph.read_bytes()), "CPU", settings)
            # OpenVINO's bindings set themselves up in their first call, and deadlock if two threads make it at once.
            width = self(np.zeros((128, 128, 3), np.uint8))[1].shape[1]
        except (OSError, RuntimeError) as error:
            raise SpecksError(f"{graph} cannot be loaded by OpenVINO. Try --runtime onnx. {error}") from error
        if width != class_count:
            raise SpecksError(f"{graph} is not the detector of {class_count} classes that its model.json describes.")
        self.name = f"OpenVINO {openvino.__version__.partition('-')[0]}, CPU, {precision}"

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(self._own, "request"):
            self._own.request = self._compiled.create_infer_request()
        outputs = self._own.request.infer([pixels[None]], share_inputs=True)
        return outputs["boxes"][0], outputs["scores"][0]
