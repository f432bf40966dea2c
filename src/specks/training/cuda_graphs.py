"""Replay a training step on CUDA. Launching these small networks' kernels takes longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

from specks.nets.detector import Targets

_WARM_STEPS = 3
"""Run in the ordinary way first, so that optimiser state and library workspaces exist before a capture."""


class Replayer:
    """Captures `step` once, and again whenever a batch has more labels than the capture has room for."""

    def __init__(self, step: Callable[[Tensor, Targets], Tensor]) -> None:
        self._step = step
        self._calls = self._room = 0
        self._stream = torch.cuda.Stream()

    def __call__(self, pixels: Tensor, targets: Targets) -> Tensor:
        self._calls += 1
        if self._calls <= _WARM_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss = self._step(pixels, targets)
            torch.cuda.current_stream().wait_stream(self._stream)
            return loss
        boxes, regions = targets.boxes.shape[1], targets.ignore.shape[1]
        if max(boxes, regions) > self._room:
            self._capture(pixels, 2 * max(boxes, regions, 16))
        self._pixels.copy_(pixels, non_blocking=True)
        self._targets.boxes.zero_()[:, :boxes] = targets.boxes.to("cuda", non_blocking=True)
        self._targets.classes.fill_(-1)[:, :boxes] = targets.classes.to("cuda", non_blocking=True)
        self._targets.ignore.zero_()[:, :regions] = targets.ignore.to("cuda", non_blocking=True)
        self._graph.replay()
        return self._loss.clone()

    def _capture(self, pixels: Tensor, room: int) -> None:
        self._room = room
        self._pixels = pixels.cuda()
        boxes = torch.zeros(len(pixels), room, 4, device="cuda")
        self._targets = Targets(boxes, torch.zeros_like(boxes[..., 0], dtype=torch.long), boxes.clone())
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._loss = self._step(self._pixels, self._targets)
