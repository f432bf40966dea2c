"""The processes that train one model together under torchrun. Without it there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from specks.core.errors import SpecksError


@dataclass(frozen=True)
class Distributed:
    """This process's place among them."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this process keeps the clock and writes every file."""
        return self.rank == 0

    def wrap(self, network: nn.Module) -> nn.Module:
        """Return the module with its gradients averaged over all processes."""
        return DistributedDataParallel(network) if self.size > 1 else network

    def broadcast(self, value: float) -> float:
        """Wait for the main process, and return its value."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        distributed.broadcast(shared, 0)
        return float(shared)


@contextmanager
def process_group() -> Iterator[Distributed]:
    """Join the other processes of torchrun, if there are any."""
    size = int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    if size == 1:
        yield Distributed()
        return
    if cards := torch.cuda.device_count():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % cards)
    try:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if cards and distributed.is_nccl_available() else "gloo")
    except (RuntimeError, ValueError) as error:
        raise SpecksError(f"The {size} processes of torchrun could not join: {error}") from error
    try:
        yield Distributed(distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
