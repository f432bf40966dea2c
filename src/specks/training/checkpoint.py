"""The file from which a killed run goes on. It lies beside the model's folder until the run ends."""

from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save_file
from torch import Tensor

from specks.core.errors import SpecksError
from specks.core.output import rename
from specks.core.stored import Stored
from specks.inference.record import CurvePoint, Record
from specks.training.plan import Plan
from specks.training.settings import About


class Run(Stored):
    """What is fixed when a run begins, and how far it has come."""

    plan: Plan
    classes: tuple[str, ...]
    data: str
    """A digest of the images and labels."""
    seed: int
    steps: int | None
    seconds: float | None
    """Exactly one of `steps` and `seconds` bounds the run."""
    about: About
    parent: Record | None = None
    """Of the model that the run went on from, whose images the new one has seen too."""
    step: int = 0
    done: float = 0
    """The share of the schedule that has passed."""
    spent: float = 0
    """Seconds since the command began, over all its starts."""
    curve: tuple[CurvePoint, ...] = ()


def save_tensors(tensors: dict[str, Tensor], file: Path, metadata: dict[str, str] | None = None) -> None:
    save_file({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}, file, metadata)


def load_tensors(file: Path) -> dict[str, Tensor]:
    try:
        return load(file.read_bytes())
    except (OSError, SafetensorError) as error:
        raise SpecksError(f"{file} cannot be read: {error}") from error


def save_checkpoint(file: Path, run: Run, state: dict[str, Tensor]) -> None:
    partial = file.with_name(f".{file.name}.partial")
    try:
        save_tensors(state, partial, {"run": run.model_dump_json()})
        rename(partial, file)
    except (OSError, SafetensorError) as error:
        raise SpecksError(f"{file} cannot be written: {error}") from error
    finally:
        partial.unlink(missing_ok=True)


def read_run(file: Path) -> Run:
    try:
        with safe_open(file, "pt") as content:
            return Run.model_validate_json((content.metadata() or {}).get("run", ""))
    except (OSError, SafetensorError, ValidationError) as error:
        raise SpecksError(f"{file} is not a checkpoint of this specks. Move it away to start afresh.") from error
