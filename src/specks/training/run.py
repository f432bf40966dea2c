"""One run of `train`, from a request and a data set to a model's folder.

Until it ends, a run lives in MODEL.checkpoint: its request, a copy of the model that it goes on from, and a
checkpoint for each task.
"""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from specks.core.dataset import SPLITS, Dataset
from specks.core.errors import SpecksError
from specks.core.output import checkpoint_path, rename, staged
from specks.core.progress import SILENT, Progress
from specks.core.stored import write_stored
from specks.evaluation.data import digest_of
from specks.images import ImageReader
from specks.model.card import SPERM_HEAD, Card
from specks.model.folder import Model, open_model, write_model
from specks.model.record import Record, fingerprints
from specks.training.checkpoint import Checkpoint, FitState
from specks.training.distributed import Distributed, process_group
from specks.training.fit import Length, fit
from specks.training.request import PARENT, REQUEST, Request
from specks.training.task import Task

_PRESETS = {SPERM_HEAD: "specks.training.sperm.preset:train_sperm"}
"""The architectures that are more than a detector, each with its `Preset`."""
_DETECTOR = "specks.training.detector:train_detector"


@dataclass(frozen=True)
class Training:
    """What a preset is given: the request, a clock, and a `fit` that keeps checkpoints."""

    request: Request
    parent: Model | None
    folder: Path
    """Where the model's files go."""
    scratch: Path
    device: str | None
    began: float
    """`time.monotonic()` at the start of the command, moved back by what its earlier starts took."""
    progress: Progress
    distributed: Distributed
    checkpoint: Callable[[str], Checkpoint]

    @property
    def seed(self) -> int:
        """The seed for the first weights and the batches."""
        return self.request.seed or 0

    def spent(self) -> float:
        """Return the seconds since the run began."""
        return time.monotonic() - self.began

    def fit(self, task: Task, length: Length) -> FitState:
        """Train one task. In a resumed run, one that had finished only gets its weights back."""
        return fit(task, length, self.progress, self.checkpoint(task.name), self.distributed)


Preset = Callable[[Training, Dataset, ImageReader], tuple[Card, Record] | None]
"""Trains a model's tasks and writes its graphs and weights. Under torchrun, only the main process gets a result."""


def train_model(
    request: Request,
    dataset: Dataset,
    reader: ImageReader,
    out: Path,
    *,
    parent: Model | None,
    device: str | None,
    overwrite: bool,
    began: float,
    progress: Progress,
) -> Model:
    """Carry out a request from `open_request`. `began` is `time.monotonic()` at the start of the command."""
    work, digest = checkpoint_path(out), digest_of([dataset])
    if (resumed := bool(request.data)) and request.data != digest:
        raise SpecksError("The images, labels or splits differ from those of the run to resume. Give the same ones.")
    began -= request.spent

    def keep_request() -> None:
        if not work.exists():
            work.mkdir()
            write_stored(work / REQUEST, request.model_copy(update={"data": digest}))
            if parent:
                shutil.copytree(parent.folder, work / PARENT, copy_function=shutil.copyfile)
        write_stored(work / "new.json", request.model_copy(update={"data": digest, "spent": time.monotonic() - began}))
        rename(work / "new.json", work / REQUEST)

    def checkpoint(task: str) -> Checkpoint:
        return Checkpoint(work / f"{task}.safetensors", keep_request)

    preset: Preset = resolve_name(_PRESETS.get(request.arch or "", _DETECTOR))
    with process_group() as group:
        place = staged(out, "model", overwrite=overwrite) if group.is_main else TemporaryDirectory()
        with place as folder, TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
            if group.is_main and not resumed:
                shutil.rmtree(work, ignore_errors=True)
            group.broadcast(0)
            progress = progress if group.is_main else SILENT
            training = Training(
                request, parent, Path(folder), Path(scratch), device, began, progress, group, checkpoint
            )
            if trained := preset(training, dataset, reader):
                write_model(Path(folder), trained[0], _completed(trained[1], training, dataset))
        if group.is_main:
            shutil.rmtree(work, ignore_errors=True)
        group.broadcast(0)  # the others wait here until the model is written
    return open_model(out)


def with_request(training: Training, **changes: object) -> Training:
    """Return the run with some fields of its request changed, for one part of a preset."""
    return replace(training, request=training.request.model_copy(update=changes))


def _completed(record: Record, training: Training, dataset: Dataset) -> Record:
    """Add the images of each split. The preset's record lists those of val that it learnt from too."""
    images = {split: fingerprints(dataset.labelled(split)) for split in SPLITS}
    images["train"] = tuple(sorted((*images["train"], *record.images.get("train", ()))))
    record = record.model_copy(update={"images": images, "seconds": round(training.spent(), 1)})
    return record.after(training.parent.read_record()) if training.parent else record
