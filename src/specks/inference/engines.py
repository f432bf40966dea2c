"""The ways to run a model's detector, and the choice among them."""

import platform
from importlib.util import find_spec

from specks.core.errors import SpecksError, require_extra
from specks.inference.model import GRAPH, INT8_GRAPH, Model
from specks.inference.runtime import OnnxNetwork, OpenVinoNetwork, offers_cuda

ENGINES = ("onnx", "openvino", "openvino-int8")


def offered_engines(model: Model) -> list[str]:
    """Return those that are installed and that the model has a graph for, the fastest first."""
    if not find_spec("openvino"):
        return ["onnx"]
    if not (model.folder / INT8_GRAPH).is_file():
        return ["onnx", "openvino"]  # in float32 they are level, and ONNX Runtime starts sooner
    if offers_cuda() or platform.machine().lower() not in ("x86_64", "amd64"):
        return ["onnx", "openvino-int8", "openvino"]
    return ["openvino-int8", "onnx", "openvino"]


def choose_engine(model: Model, asked: str | None = None) -> str:
    """Return `asked` or the fastest. The choice never depends on the images, so an image gives the same rows alone."""
    if asked is None:
        return offered_engines(model)[0]
    if asked not in ENGINES:
        raise SpecksError(f"--runtime is one of {', '.join(ENGINES)}, not {asked!r}.")
    if asked != "onnx":
        require_extra("fast", f"--runtime {asked}", "openvino")
    if asked not in offered_engines(model):
        raise SpecksError(f"{model.name} has no 8-bit graph, as its validation could not vouch for one.")
    return asked


def open_network(model: Model, engine: str | None, streams: int, threads: int) -> OnnxNetwork | OpenVinoNetwork:
    classes, engine = len(model.card.detector_classes), choose_engine(model, engine)
    if engine == "onnx":
        return OnnxNetwork(model.file(GRAPH), classes, threads)
    graph, precision = (INT8_GRAPH, "int8") if engine == "openvino-int8" else (GRAPH, "float32")
    return OpenVinoNetwork(model.file(graph), classes, streams, threads, precision)
