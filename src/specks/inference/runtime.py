"""Run an exported graph on ONNX Runtime or OpenVINO, with their telemetry off."""

import os
import sys
import threading
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.errors import SpecksError

Network = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""(H, W, 3) uint8 RGB to candidate boxes (N, 4) and their raw scores (N, classes)."""


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def offers_cuda() -> bool:
    """Told by the package's name, as loading the library would slow a start that does not need it."""
    return any(distributions(name="onnxruntime-gpu"))


def open_session(graph: Path | bytes, threads: int) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # a pattern is kept for every input size, and doubles the peak
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores decode images meanwhile
    offered = onnxruntime.get_available_providers()
    providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in offered]
    # TF32 keeps 10 bits of each value, which moves counts.
    settings = [{"use_tf32": "0"} if name.startswith("CUDA") else {} for name in providers]
    try:
        return onnxruntime.InferenceSession(graph, options, providers=providers, provider_options=settings)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        name = "The network" if isinstance(graph, bytes) else graph
        raise SpecksError(f"{name} cannot be loaded: {error}") from error


class OnnxNetwork:
    """A `Network` on ONNX Runtime. Several threads may call it at once."""

    def __init__(self, graph: Path, class_count: int, threads: int, precision: str = "float32") -> None:
        self._session = open_session(graph, threads)
        inputs = [node.name for node in self._session.get_inputs()]
        outputs = {node.name: node.shape[-1:] for node in self._session.get_outputs()}
        if inputs != ["images"] or "boxes" not in outputs or outputs.get("scores") != [class_count]:
            raise SpecksError(f"{graph} is not the detector of {class_count} classes that its model.json describes.")
        device = self._session.get_providers()[0].removesuffix("ExecutionProvider")
        self.name = f"ONNX Runtime {import_onnxruntime().__version__}, {device}, {precision}"

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = self._session.run(["boxes", "scores"], {"images": pixels[None]})
        return boxes[0], scores[0]


def _import_openvino() -> Any:
    """Import OpenVINO without its model converter, which sends a telemetry event as it loads."""
    converter = "openvino.tools.ovc"
    sys.modules.setdefault(converter, None)  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if sys.modules[converter] is None:
            del sys.modules[converter]
    return openvino


class OpenVinoNetwork:
    """A `Network` on OpenVINO. `streams` threads may call it at once."""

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
