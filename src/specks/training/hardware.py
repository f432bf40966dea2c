"""Where and in which precision training runs."""

import ctypes
import platform
from dataclasses import dataclass

import torch

from specks.core.errors import SpecksError
from specks.core.parallel import core_count

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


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
        return "Apple GPU" if self.device.type == "mps" else f"CPU, {torch.get_num_threads()} threads"

    @property
    def sampling_threads(self) -> int:
        """On a CPU the network needs every core, so crops are cut between steps."""
        return 0 if self.device.type == "cpu" else min(4, core_count())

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
