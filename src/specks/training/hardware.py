"""Where and in which precision training runs."""

import ctypes
import math
import platform
from dataclasses import dataclass

import torch

from specks.core.errors import SpecksError
from specks.core.parallel import core_count

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
CORE_STEPS, MOST_CORES = 22, 6
"""The steps of `lite` that one core takes in a second in bfloat16. More cores add by the square root, up to so many."""
GPU_BATCH_FACTOR, GPU_STEPS = 8, 40
"""Launching a step's kernels takes longer than a GPU needs to run them, so it is given this many times the crops."""


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool

    def __str__(self) -> str:
        return f"{self.name} in {self.precision}"

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        threads = torch.get_num_threads()
        return "Apple GPU" if self.device.type == "mps" else f"CPU, {threads} thread{'s' * (threads > 1)}"

    @property
    def sampling_threads(self) -> int:
        """On a CPU the network needs every core, so crops are cut between steps."""
        return 0 if self.device.type == "cpu" else min(4, core_count())

    @property
    def batch_factor(self) -> int:
        return GPU_BATCH_FACTOR if self.device.type == "cuda" else 1

    @property
    def steps_a_second(self) -> float:
        """Roughly how fast `lite` learns here, in steps of the batch that a CPU takes."""
        if self.device.type != "cpu":
            return GPU_STEPS * self.batch_factor
        return CORE_STEPS * math.sqrt(min(torch.get_num_threads(), MOST_CORES)) / (1 if self.bfloat16 else 2)

    @property
    def spare_bytes(self) -> int:
        """The memory that training images may take on a GPU, which then cuts the crops itself."""
        return torch.cuda.mem_get_info()[0] // 4 if self.device.type == "cuda" else 0

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)


def choose_hardware(device: str | None, precision: str) -> Hardware:
    """Choose `device`, or else a GPU where there is one, with bfloat16 where it is native."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    offered = [name for name, here in present.items() if here]
    device = device or offered[0]
    if device not in offered:
        raise SpecksError(f"--device {device} is not on this machine. Choose from {', '.join(offered)}.")
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:  # emulated bfloat16 is several times slower than float32
        native = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return Hardware(torch.device(device), native if precision == "auto" else precision == "bfloat16")


def keep_freed_memory() -> None:
    """Stop glibc handing each feature map back to the system, only to fault its pages in again at the next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
