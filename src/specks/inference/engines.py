"""The ways to run a model's detector, and the choice among them."""

import platform
from importlib.util import find_spec

from specks.core.errors import SpecksError, require_extra
from specks.inference.runtime import OnnxNetwork, OpenVinoNetwork, offers_cuda
from specks.model.folder import GRAPH, INT8_GRAPH, Model

ENGINES = ("onnx", "onnx-int8", "openvino", "openvino-int8")


def offered_engines(model: Model) -> list[str]:
    """Return those that are installed and that the model has a graph for, the fastest first."""
    # OpenVINO is no faster and starts later, and its 8 bits pay only on x86.
    ranked = ["onnx-int8", "openvino-int8", "onnx", "openvino"]
    if offers_cuda():
        ranked = ["onnx", "onnx-int8", "openvino-int8", "openvino"]
    elif platform.machine().lower() not in ("x86_64", "amd64"):
        ranked = ["onnx-int8", "onnx", "openvino-int8", "openvino"]
    if model.card.class_calibration is None:  # ONNX Runtime can run version 1's 8-bit graphs slower than float32.
        ranked.append(ranked.pop(ranked.index("onnx-int8")))
    if not (model.folder / INT8_GRAPH).is_file():
        ranked = [name for name in ranked if not name.endswith("int8")]
    return [name for name in ranked if name.startswith("onnx") or find_spec("openvino")]


def choose_engine(model: Model, asked: str | None = None) -> str:
    """Return `asked` or the fastest. The choice never depends on the images, so an image gives the same rows alone."""
    if asked is None:
        return offered_engines(model)[0]
    if asked not in ENGINES:
        raise SpecksError(f"--runtime is one of {', '.join(ENGINES)}, not {asked!r}.")
    if asked.startswith("openvino"):
        require_extra("fast", f"--runtime {asked}", "openvino")
    if asked not in offered_engines(model):
        raise SpecksError(
            f"{model.name} has no 8-bit graph, as training could not show that one gives the same scores."
        )
    return asked


def open_network(model: Model, engine: str | None, streams: int, threads: int) -> OnnxNetwork | OpenVinoNetwork:
    classes, engine = len(model.card.detector_classes), choose_engine(model, engine)
    graph, precision = (INT8_GRAPH, "int8") if engine.endswith("int8") else (GRAPH, "float32")
    if engine.startswith("onnx"):
        return OnnxNetwork(model.file(graph), classes, threads, precision)
    return OpenVinoNetwork(model.file(graph), classes, streams, threads, precision)
