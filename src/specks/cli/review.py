"""`specks review`"""

import signal
from contextlib import suppress
from typing import Any

import specks
from specks.cli.options import command
from specks.cli.terminal import say, show


@command(specks.review, without=("browser",))
def run(*, no_browser: bool = False, **options: Any) -> None:
    """Serve until Ctrl+C.

    Args:
        no_browser: Only print the link.
    """
    with specks.review(**options, browser=not no_browser) as review, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        say(f"Edits are saved to {review.edits} as they are made. Ctrl+C stops the server. Open:")
        show(review.url)
        review.wait()
