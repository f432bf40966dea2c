"""`specks measure`"""

from typing import Any

import specks
from specks.cli.options import command
from specks.cli.predict import FAILURES_SHOWN
from specks.cli.terminal import TerminalProgress, say, show_table


@command(specks.measure)
def run(**options: Any) -> int:
    with TerminalProgress() as progress:
        measured = specks.measure(**options, progress=progress)
    show_table(["Class", "Count"], measured.counts.items())
    for name, reason in list(measured.failed.items())[:FAILURES_SHOWN]:
        say(f"Failed: {name}: {reason}")
    say(f"The measures are in {measured.folder / 'objects.csv'}")
    return 1 if measured.failed else 0
