"""Run an exported graph on ONNX Runtime, with its telemetry off: on the CPU, or on a GPU through its WebGPU plug-in."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from threading import Lock
from timeit import repeat
from typing import Any, Literal

import numpy as np

from specks.core.errors import SpecksError, require_extra
from specks.core.parallel import keep_freed_memory
from specks.model.folder import GRAPH, INT8_GRAPH, Model

Network = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""(H, W, 3) uint8 RGB to candidate boxes (N, 4) and their raw scores (N, classes)."""
Device = int | Literal["gpu"]
"""A number of threads of the CPU, or the GPU."""

GPU_BATCH = 16
"""A batch on the GPU is this many times one on the CPU, which must fit in the processor's cache."""
GPU_FROM_SECONDS, GPU_LEAD = 30, 1.5
"""The GPU is tried if the detector would keep the CPU this long, and taken if it is this many times as fast."""
_TRIAL_TILE = 512, 512, 3
_PLUGIN = "onnxruntime_ep_webgpu"
_GPU_LOCK = Lock()
"""The plug-in's sessions share one queue of commands."""


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def prepare_process() -> None:
    """Make a worker process ready to run a model."""
    import_onnxruntime()
    keep_freed_memory()


@cache
def gpu_devices() -> list[Any]:
    """Load the plug-in, and return the first GPU that it offers, if any."""
    require_extra("gpu", "--runtime gpu", _PLUGIN)
    onnxruntime, plugin = import_onnxruntime(), import_module(_PLUGIN)
    onnxruntime.register_execution_provider_library(_PLUGIN, plugin.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()][:1]


def open_session(graph: Path | bytes, device: Device) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if device == "gpu" else device
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # a pattern is kept for every input size, and doubles the peak
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores decode images meanwhile
    if device == "gpu":
        if not gpu_devices():
            raise SpecksError("No GPU was found. Install its driver, and on Linux Vulkan, or leave out --runtime gpu.")
        options.add_provider_for_devices(gpu_devices(), {})
    try:
        providers = None if device == "gpu" else ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        name = "The network" if isinstance(graph, bytes) else graph
        raise SpecksError(f"{name} cannot be loaded: {error}") from error


class OnnxGraph:
    """A graph of one input, whose first axis is a batch. Several threads may run it at once."""

    def __init__(self, file: Path, device: Device) -> None:
        self._session, self._on_gpu = open_session(file, device), device == "gpu"
        self.inputs = {node.name: node.shape for node in self._session.get_inputs()}
        self.outputs = {node.name: node.shape for node in self._session.get_outputs()}

    def run(self, batch: np.ndarray) -> list[np.ndarray]:
        with _GPU_LOCK if self._on_gpu else nullcontext():
            return self._session.run(None, dict.fromkeys(self.inputs, batch))

    def batches(self, count: int, size: int) -> Iterator[slice]:
        """Divide some inputs into batches, of `size` on the CPU. An older detector's graph takes only one."""
        size = size * GPU_BATCH if self._on_gpu and next(iter(self.inputs.values()))[0] != 1 else size
        return (slice(start, start + size) for start in range(0, count, size))


class OnnxNetwork(OnnxGraph):
    """A `Network` on ONNX Runtime."""

    def __init__(self, graph: Path, class_count: int, device: Device, precision: str = "float32") -> None:
        super().__init__(graph, device)
        if [*self.inputs, *self.outputs] != ["images", "boxes", "scores"] or self.outputs["scores"][-1] != class_count:
            raise SpecksError(f"{graph} is not the detector of {class_count} classes that its model.json describes.")
        provider = self._session.get_providers()[0].removesuffix("ExecutionProvider")
        self.name = f"ONNX Runtime {import_onnxruntime().__version__}, {provider}, {precision}"

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return next(self.batch([pixels]))

    def batch(self, tiles: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield what each tile gives. Neighbours of one size go to a GPU together."""
        for alike in (list(own) for _, own in groupby(tiles, np.shape)):
            for own in (alike[part] for part in self.batches(len(alike), 1)):
                yield from zip(*self.run(np.stack(own) if len(own) > 1 else own[0][None]), strict=True)


def choose_runtime(model: Model, asked: str | None = None) -> str:
    """Return `asked`, or the faster on the CPU."""
    has_int8 = (model.folder / INT8_GRAPH).is_file()
    if asked is None:
        return "onnx-int8" if has_int8 and not model.card.prefers_float32 else "onnx"
    if asked not in ("onnx", "onnx-int8", "gpu"):
        raise SpecksError(f"--runtime is onnx, onnx-int8 or gpu, not {asked!r}. Leave it out to get the fastest.")
    if asked == "onnx-int8" and not has_int8:
        raise SpecksError(
            f"{model.name} has no 8-bit graph, as training could not show that one gives the same scores."
        )
    return asked


def open_network(model: Model, runtime: str | None, device: Device) -> OnnxNetwork:
    """Load a model's detector."""
    graph, precision = (INT8_GRAPH, "int8") if choose_runtime(model, runtime) == "onnx-int8" else (GRAPH, "float32")
    return OnnxNetwork(model.file(graph), len(model.card.detector_classes), device, precision)


def gpu_is_faster(model: Model, tiles: int, cores: int) -> bool:
    """Tell whether a GPU would search some tiles sooner than all cores together. Only a long run is worth a trial."""

    def seconds(network: OnnxNetwork, count: int) -> float:
        batch = [np.zeros(_TRIAL_TILE, np.uint8)] * count
        return tiles * min(repeat(lambda: list(network.batch(batch)), repeat=2, number=1)) / count

    with suppress(Exception):  # A GPU that fails its trial, in whatever way, is not used.
        if find_spec(_PLUGIN) and (on_cpu := seconds(open_network(model, None, 1), 1) / cores) > GPU_FROM_SECONDS:
            return GPU_LEAD * seconds(open_network(model, "gpu", "gpu"), GPU_BATCH) < on_cpu
    return False
