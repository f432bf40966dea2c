"""The Train button: `specks train` in the background, and the models that it leaves beside the edits."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Thread
from typing import Literal

from specks.app import commands
from specks.app.workspace import Workspace
from specks.core.dataset import Sample
from specks.core.errors import SpecksError, require_training
from specks.inference.model import CARD, WEIGHTS, Model, bundled_names, open_model
from specks.inference.record import fingerprint
from specks.labels.edits.changes import Conflict
from specks.labels.edits.records import Settings

CURRENT, PRETRAINED, RANDOM = "current", "pretrained", "random"
"""The starts that are not the name of a bundled model."""

_PROGRESS = re.compile(r"([A-Z][a-z -]+?) +(\d+)% (.*)")


@dataclass
class Training:
    phase: Literal["idle", "running", "finished", "stopped", "failed"] = "idle"
    task: str = ""
    fraction: float = 0
    detail: str = ""
    """How far it is, how well the model did, or why there is none."""
    warning: str | None = None
    log: list[str] = field(default_factory=list)


def models_folder(edits: Path) -> Path:
    return edits.absolute().with_name(f"{edits.stem}-models")


def latest_round(edits: Path) -> Path | None:
    return max(_rounds(edits).items(), default=(0, None))[1]


def missing_extra() -> str | None:
    try:
        require_training("Training")
    except SpecksError as error:
        return str(error)
    return None


def starts(current: Model | None) -> list[str]:
    """The best first."""
    bundled = [name for name in bundled_names() if _can_go_on(open_model(name))]
    return [*[CURRENT] * _can_go_on(current), PRETRAINED, *bundled, RANDOM]


class Trainer:
    def __init__(self, workspace: Workspace, on_trained: Callable[[Model], None]) -> None:
        self._workspace, self._on_trained, self._lock = workspace, on_trained, Lock()
        self._process: subprocess.Popen[str] | None = None
        self._thread: Thread | None = None
        self._stopping = False
        self.state = Training()

    def start(self, minutes: float | None, steps: int | None, start: str | None, current: Model | None) -> None:
        self._workspace.wait()
        if missing := missing_extra():
            raise SpecksError(missing)
        offered = starts(current)
        if (start := start or offered[0]) not in offered:
            raise SpecksError(f"Training can start from: {', '.join(offered)}.")
        if sum(picture.is_complete for picture in list(self._workspace.pictures.values())) < 2:
            raise SpecksError("Mark at least two images as done: one to learn from, and one to check the model on.")
        parent = {CURRENT: current and current.folder.absolute(), PRETRAINED: None, RANDOM: None}.get(start, start)
        options = {"minutes": minutes, "steps": steps, "from": parent, "no_pretrained": start == RANDOM}
        with self._lock:
            if self.state.phase == "running":
                raise Conflict("A training is running already. Stop it, or wait for it.")
            self.state, self._stopping = Training("running", "Starting"), False
            self._thread = Thread(target=self._run, args=(options,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            if self._process:
                self._process.terminate()
        if self._thread:
            self._thread.join()

    def _run(self, options: dict[str, object]) -> None:
        state = self.state
        try:
            model = self._train(options)
            if model is None:
                state.phase, state.detail = "stopped", "Stopped. The model is the one from before."
                return
            splits = model.read_record().images
            self._keep_splits(splits)
            self._on_trained(model)
            scores = model.card.validation
            ap50 = scores.ap50 if scores else None
            checked = "" if ap50 is None else f" AP50 {ap50:.2f} on the images held out ({len(splits['val'])})."
            state.phase, state.detail = "finished", f"Trained {model.name}.{checked}"
        except Exception as error:
            state.phase, state.detail = "failed", str(error)
            if not isinstance(error, SpecksError | OSError):
                raise

    def _train(self, options: dict[str, object]) -> Model | None:
        edits, log = self._workspace.store.file, self.state.log
        options = self._reading() | options
        models_folder(edits).mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=".training-", dir=models_folder(edits)) as scratch:
            options["out"] = out = Path(scratch, "model")
            failed = self._follow(options)
            if failed and not self._stopping and "could not be downloaded" in commands.last_words(log):
                self.state.warning = "The pretrained trunk could not be downloaded, so this began from random weights."
                failed = self._follow(options | {"no_pretrained": True})
            if self._stopping:
                return None
            if failed:
                raise SpecksError(commands.last_words(log))
            return open_model(out.rename(models_folder(edits) / f"round-{max(_rounds(edits), default=0) + 1}"))

    def _reading(self) -> dict[str, object]:
        workspace = self._workspace
        given = workspace.opened.results and workspace.opened.results.run.reader.pixel_size
        return {"pixel_size": None if workspace.settings.pixel_size else given} | commands.label_options(workspace)

    def _follow(self, options: dict[str, object]) -> int:
        state = self.state
        with self._lock:
            if self._stopping:
                return 1
            process = self._process = commands.start("train", self._workspace, options)
        with process:
            for line in process.stdout or ():
                if progress := _PROGRESS.fullmatch(line.rstrip("\n")):
                    state.task, state.fraction = progress[1], int(progress[2]) / 100
                    state.detail = progress[3].strip().replace("  ", ", ")
                elif line.strip() and not line.startswith("Wrote "):
                    state.log.append(line.rstrip())
        return process.returncode

    def _keep_splits(self, fingerprints: dict[str, tuple[str, ...]]) -> None:
        """The next round goes on from this model, and must not be checked on what this one learnt from."""
        workspace = self._workspace
        roles = {mark: split for split, own in fingerprints.items() for mark in own}
        splits = {}
        for picture in list(workspace.pictures.values()):
            original = workspace.originals.by_key[picture.key]
            if picture.is_complete and original.path:
                frame = picture.page if workspace.opened.options.plane is None else 0
                role = roles.get(fingerprint(Sample(picture.image, original.path, 0, 0, frame=frame)))
                if role and role != original.split:
                    splits[picture.image, picture.page] = role

        def joined(old: Settings) -> Settings:
            every = {(image, page): split for image, page, split in old.splits} | splits
            return replace(old, splits=tuple((*place, split) for place, split in every.items()))

        workspace.change_settings(joined, by_model=True)


def _rounds(edits: Path) -> dict[int, Path]:
    named = {card.parent.name.removeprefix("round-"): card.parent for card in models_folder(edits).glob(f"*/{CARD}")}
    return {int(number): folder for number, folder in named.items() if number.isdecimal()}


def _can_go_on(model: Model | None) -> bool:
    """A model of two stages is trained on outlines, which are not drawn here."""
    return model is not None and (model.folder / WEIGHTS).is_file() and not model.card.renames
