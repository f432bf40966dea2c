"""`specks review`"""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import specks
from specks.cli.terminal import say, show
from specks.labels.options import LabelOptions


def run(
    folder: Path,
    /,
    *,
    model: str | None = None,
    port: int = 0,
    no_browser: bool = False,
    follow_links: bool = False,
    labels: Annotated[LabelOptions, Parameter(name="*", group="Reading labels")] = LabelOptions(),
) -> None:
    """Label and correct in the browser.

    Args:
        folder: Bare images, a labelled set, or the results of 'specks predict'.
        model: Show this model's predictions as proposals. The default is the last one trained in this review.
        port: The port on 127.0.0.1. With 0, any that is free.
        no_browser: Only print the link.
        follow_links: Also show files that links in the folder bring in from elsewhere.
    """
    options = {"model": model, "port": port, "browser": not no_browser, "follow_links": follow_links, "labels": labels}
    with specks.review(folder, **options) as review, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        say(f"Edits are saved to {review.edits} as they are made. Ctrl+C stops the server. Open:")
        show(review.url)
        review.wait()
