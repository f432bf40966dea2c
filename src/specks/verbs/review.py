"""Label and correct in the browser."""

import webbrowser
from contextlib import ExitStack
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from specks.core.errors import SpecksError, require_extra
from specks.inference.model import Model, open_model
from specks.labels import LabelOptions

if TYPE_CHECKING:
    from specks.app.server import Review


def review(
    folder: str | Path,
    *,
    model: str | Path | Model | None = None,
    port: int = 0,
    browser: bool = True,
    follow_links: bool = False,
    labels: LabelOptions = LabelOptions(),
) -> "Review":
    """Serve `folder` on this machine until the result is closed. Edits go to `labels.edits`, or into the folder.

    With no `model`, the last one that was trained in this review makes the proposals.
    """
    require_extra("review", "Reviewing", "fastapi", "uvicorn", "python_multipart")
    from specks.app.originals import Opened
    from specks.app.server import Review, listen
    from specks.app.session import Session
    from specks.app.trainer import latest_round
    from specks.app.workspace import Workspace
    from specks.labels.edits.store import DEFAULT_PLACE, Store

    if labels.no_edits:
        raise SpecksError("A review always keeps edits. To begin afresh, give a new file with --edits.")
    edits = Path(labels.edits or Path(folder, DEFAULT_PLACE))
    model = model or latest_round(edits)
    proposing = open_model(model) if model else None
    opened = Opened(Path(folder), labels, follow_links)
    with ExitStack() as undo:
        listener = undo.enter_context(listen(port))
        store = undo.enter_context(Store(edits, create=True))
        running = Review(Session(Workspace(opened, store), proposing), listener)
        undo.pop_all()
    if browser:
        # Some browsers hold their caller until they are closed.
        Thread(target=webbrowser.open, args=(running.url,), daemon=True).start()
    return running
