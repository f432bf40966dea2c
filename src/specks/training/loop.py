"""The training loop that all detectors share."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.inference.record import CurvePoint
from specks.training.checkpoint import Run, save_checkpoint
from specks.training.learner import Learner
from specks.training.sampler import Batch, Sampler
from specks.training.team import Distributed

CURVE_POINTS = 12
CHECKPOINT_SECONDS = 10.0
CHECKPOINT_SHARE = 0.02
"""Saving takes at most this share of the time."""


@dataclass(frozen=True)
class Clock:
    began: float
    """`time.monotonic()` at the start of the command, moved back by what its earlier starts took."""
    reserve: Callable[[float], float]
    """The seconds to keep for export and validation, given those that a step takes."""

    def spent(self) -> float:
        return time.monotonic() - self.began


class Loop:
    def __init__(
        self, learner: Learner, sampler: Sampler, held_out: list[Batch], epoch_steps: int, team: Distributed
    ) -> None:
        self._team = team
        self._learner, self._sampler, self._held_out, self._epoch_steps = learner, sampler, held_out, epoch_steps
        self._best: dict[str, Tensor] = {}

    def restore(self, state: dict[str, Tensor]) -> None:
        self._learner.restore(state)
        self._best = {key.removeprefix("best/"): value for key, value in state.items() if key.startswith("best/")}
        if self._sampler.decoys:
            self._sampler.decoys.table = state["decoys"].numpy()

    def _state(self) -> dict[str, Tensor]:
        state = self._learner.state() | {f"best/{key}": value for key, value in self._best.items()}
        return state | ({"decoys": torch.from_numpy(self._sampler.decoys.table)} if self._sampler.decoys else {})

    def train(self, run: Run, clock: Clock, checkpoint: Path, progress: Progress) -> Run:
        """Leaves the weights to keep in the learner's average."""
        step, done, curve, patience = run.step, run.done, list(run.curve), run.plan.patience
        losses: list[Tensor] = []
        start, next_save = clock.spent(), 0.0
        batches = self._sampler.batches(step, self._team.rank, self._team.size)
        while done < 1:
            if self._sampler.decoys:
                self._sampler.decoys.search(self._learner.detect, step, done)
            losses.append(self._learner.step(next(batches), step, done))
            step, before, now = step + 1, done, clock.spent()
            if run.seconds is None:
                done = step / (run.steps or 1)
            else:
                left = run.seconds - clock.reserve((now - start) / (step - run.step)) - start
                # The first step is slow, and says too little about the reserve to end a run that has time left.
                left = left if step - run.step > 2 else run.seconds - start
                done = min(1, max(done, run.done + (1 - run.done) * (now - start) / max(left, 1e-9)))
            done = self._team.agree(done)
            due = step % self._epoch_steps == 0 if patience else int(done * CURVE_POINTS) > int(before * CURVE_POINTS)
            if due or done >= 1:
                curve.append(self._measure(losses, step, now))
                losses.clear()
                if patience and self._stalled(curve, patience):
                    progress.say(f"The validation loss has not fallen for {patience} epochs. Stopping.")
                    done = 1
                done = self._team.agree(done)
            state = run.model_copy(update={"step": step, "done": done, "spent": now, "curve": tuple(curve)})
            if now >= next_save and done < 1 and self._team.leads:
                try:
                    save_checkpoint(checkpoint, state, self._state())
                except SpecksError as error:
                    progress.say(f"Warning: {error}. Training goes on.")
                next_save = now + max(CHECKPOINT_SECONDS, (clock.spent() - now) / CHECKPOINT_SHARE)
            progress.update("Training", done, f"step {step}" + (f", loss {curve[-1].loss:.3f}" if curve else ""))
        if self._best:
            self._learner.average.load_state_dict(self._best)
        return state

    def _measure(self, losses: list[Tensor], step: int, seconds: float) -> CurvePoint:
        loss, validation = float(torch.stack(losses).mean()), self._learner.validation_loss(self._held_out)
        if not math.isfinite(loss + validation):
            raise SpecksError(f"Training diverged by step {step}. Try a lower rate: --set optimiser.rate=0.001.")
        return CurvePoint(
            step=step, seconds=round(seconds, 1), loss=round(loss, 5), validation_loss=round(validation, 5)
        )

    def _stalled(self, curve: list[CurvePoint], patience: int) -> bool:
        since_best = len(curve) - 1 - min(range(len(curve)), key=lambda index: curve[index].validation_loss)
        if since_best == 0:
            self._best = {key: value.clone() for key, value in self._learner.average.state_dict().items()}
        return since_best >= patience
