"""Run an exported graph on ONNX Runtime, with its telemetry off."""

import os
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.errors import SpecksError
from specks.model.folder import GRAPH, INT8_GRAPH, Model

Network = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""(H, W, 3) uint8 RGB to candidate boxes (N, 4) and their raw scores (N, classes)."""


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def prepare_process() -> None:
    """Load the runtime, and have the process keep the memory that it frees."""
    import_onnxruntime()
    # glibc hands back to the system no block that is smaller than the largest it has freed, up to 32 MB. Otherwise the
    # pages of every decoded image would have to be cleared and mapped anew.
    np.empty(30 << 20, np.uint8)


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


def choose_runtime(model: Model, asked: str | None = None) -> str:
    """Return `asked` or the faster. The choice never depends on the images, so an image gives the same rows alone."""
    has_int8 = (model.folder / INT8_GRAPH).is_file()
    if asked is None:
        return "onnx-int8" if has_int8 and not (offers_cuda() or model.card.prefers_float32) else "onnx"
    if asked not in ("onnx", "onnx-int8"):
        raise SpecksError(f"--runtime is onnx or onnx-int8, not {asked!r}. Leave it out to get the faster.")
    if asked == "onnx-int8" and not has_int8:
        raise SpecksError(
            f"{model.name} has no 8-bit graph, as training could not show that one gives the same scores."
        )
    return asked


def open_network(model: Model, runtime: str | None, threads: int) -> OnnxNetwork:
    """Load a model's detector."""
    graph, precision = (GRAPH, "float32") if choose_runtime(model, runtime) == "onnx" else (INT8_GRAPH, "int8")
    return OnnxNetwork(model.file(graph), len(model.card.detector_classes), threads, precision)
