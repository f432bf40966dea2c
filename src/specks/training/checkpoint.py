"""Tensors on disk, and the file from which a killed task goes on."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from specks.core.errors import SpecksError
from specks.core.output import rename
from specks.core.progress import Progress
from specks.core.stored import Stored
from specks.model.record import CurvePoint

CHECKPOINT_SECONDS = 10.0
CHECKPOINT_SHARE = 0.02
"""Saving takes at most this share of the time."""


class FitState(Stored):
    """How far a task has come."""

    step: int = 0
    done: float = 0
    """The share of the schedule that has passed."""
    seconds: float = 0
    """In the loop, over all its starts."""
    curve: tuple[CurvePoint, ...] = ()


def save_tensors(tensors: dict[str, Tensor], file: Path, metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file. The library's own writer would make it private to its owner."""
    file.write_bytes(save({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}, metadata))


def load_tensors(file: Path) -> dict[str, Tensor]:
    """Read a safetensors file."""
    try:
        return load(file.read_bytes())
    except (OSError, SafetensorError) as error:
        raise SpecksError(f"{file} cannot be read: {error}") from error


@dataclass
class Checkpoint:
    """One task's checkpoint. `on_save` is called first, each time."""

    file: Path
    on_save: Callable[[], None] = lambda: None
    _next: float = 0

    def is_due(self) -> bool:
        """Tell whether enough time has passed since the last save."""
        return time.monotonic() >= self._next

    def save(self, state: FitState, tensors: dict[str, Tensor], progress: Progress) -> None:
        """Replace the file. A failure costs only the chance to resume, so it does not end training."""
        began, partial = time.monotonic(), self.file.with_suffix(".partial")
        try:
            self.on_save()
            save_tensors(tensors, partial, {"state": state.model_dump_json()})
            rename(partial, self.file)
        except OSError as error:
            partial.unlink(missing_ok=True)
            progress.say(f"Warning: {self.file} cannot be written: {error}. Training goes on.")
        self._next = began + max(CHECKPOINT_SECONDS, (time.monotonic() - began) / CHECKPOINT_SHARE)

    def read_state(self) -> FitState:
        """Read how far the task had come."""
        try:
            with safe_open(self.file, "pt") as content:
                return FitState.model_validate_json((content.metadata() or {}).get("state", ""))
        except (OSError, SafetensorError, ValidationError) as error:
            raise SpecksError(f"{self.file} is damaged. Start afresh with --overwrite.") from error
