"""All that lives while one folder is being reviewed, and how a route of the API asks for it."""

from contextlib import ExitStack, suppress
from typing import Annotated

from fastapi import Depends, Query, Request

from specks.app.models import ModelChoice
from specks.app.pixels import Pixels
from specks.app.proposer import Proposer
from specks.app.reporter import Reporter
from specks.app.trainer import Trainer
from specks.app.workspace import Workspace
from specks.core.errors import SpecksError
from specks.labels.edits.records import Key
from specks.model.folder import Model


class Session:
    def __init__(self, workspace: Workspace, model: Model | None, held: ExitStack) -> None:
        """`held` is released when the session closes."""
        self.workspace, self.pixels, self.proposer = workspace, Pixels(workspace), Proposer(workspace)
        self.models = ModelChoice(workspace, self.proposer, model)
        self.trainer = Trainer(workspace, self.proposer)
        self.reporter, self._held = Reporter(workspace, self.proposer, self.trainer), held

    def close(self) -> None:
        self.trainer.stop()
        self.reporter.worker.stop()
        self.proposer.stop()
        with suppress(SpecksError, OSError):  # The answers are safe, and the next start saves their model.
            self.proposer.predictor.model()
        self.pixels.close()
        self._held.close()


async def _session(request: Request) -> Session:
    return request.app.state.session


async def _workspace(request: Request) -> Workspace:
    return request.app.state.session.workspace


async def _key(image: Annotated[str, Query(description="As in /api/images.")], frame: int = 0) -> Key:
    return image, frame


Current = Annotated[Session, Depends(_session)]
Open = Annotated[Workspace, Depends(_workspace)]
Which = Annotated[Key, Depends(_key)]
"""An image goes by its name and frame, and only names in the folder's own list ever become paths."""
