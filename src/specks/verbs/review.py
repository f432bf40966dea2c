"""Label and correct in the browser."""

from contextlib import ExitStack
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from specks.assays.quantities import Grouping
from specks.core.errors import SpecksError, require_extra
from specks.labels import LabelOptions

if TYPE_CHECKING:
    from specks.app.server import Review
    from specks.model.folder import Model


def review(
    folder: str | Path,
    *,
    model: "str | Path | Model | None" = None,
    sheet: str | Path | None = None,
    by: Grouping | None = None,
    port: int = 0,
    browser: bool = True,
    follow_links: bool = False,
    labels: LabelOptions = LabelOptions(),
) -> "Review":
    """Label and correct in the browser.

    The app is served on this machine only. Edits are saved as they are made, in the folder's `.specks`.

    Args:
        folder: Bare images, a labelled set, or the results of 'specks predict'.
        model: Show this model's predictions as proposals. The default is the one last chosen in this review.
            Bare images begin by learning from the objects that you click.
        sheet: A CSV or xlsx table of the specimens, with their images and quantities, as for 'specks report'.
        by: Make each folder a specimen, which is the default, or each image or scan. See also --group-pattern.
        port: The port on 127.0.0.1. With 0, any that is free.
        browser: Open the link in the default browser.
        follow_links: Also show files that links in the folder bring in from elsewhere.
        labels: How to read the folder's labels, and where to keep the edits.

    Returns:
        The running server, with its `url`. It runs until `close()`, or the end of a `with` block.

    Example:
        >>> with specks.review("fields", model="my-model", browser=False) as review:
        ...     print(review.url)
        ...     review.wait()
    """
    require_extra("review", "Reviewing", "fastapi", "uvicorn", "python_multipart")
    import webbrowser

    from specks.app.originals import ReviewFolder
    from specks.app.server import Review, listen
    from specks.app.session import Session
    from specks.app.workspace import Workspace
    from specks.labels.edits.finding import owning
    from specks.labels.edits.store import DEFAULT_PLACE, Store
    from specks.model.folder import open_model

    if labels.no_edits:
        raise SpecksError("A review always keeps edits. To begin afresh, give a new file with --edits.")
    edits = Path(labels.edits or Path(folder, DEFAULT_PLACE))
    proposing = open_model(model) if model else None
    opened = ReviewFolder(Path(folder), labels, follow_links, Path(sheet).absolute() if sheet else None, by)
    with ExitStack() as undo:
        listener, held = undo.enter_context(listen(port)), undo.enter_context(ExitStack())
        held.enter_context(owning(Path(folder), edits))
        store = held.enter_context(Store(edits, create=True))
        running = Review(Session(Workspace(opened, store), proposing, held), listener)
        undo.pop_all()
    if browser:
        # Some browsers hold their caller until they are closed.
        Thread(target=webbrowser.open, args=(running.url,), daemon=True).start()
    return running
