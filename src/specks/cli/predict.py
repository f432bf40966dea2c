"""`specks predict`"""

from typing import Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show_table

FAILURES_SHOWN = 20


@command(specks.predict)
def run(**options: Any) -> int:
    with TerminalProgress() as progress:
        results = specks.predict(**options, progress=progress)
    read = results.run.images - len(results.failed)
    if read:
        show_table(["Class", "Count"], results.counts.items())
    for warning in results.run.warnings:
        say(f"Warning: {warning}")
    for name, reason in list(results.failed.items())[:FAILURES_SHOWN]:
        say(f"Failed: {name}: {reason}")
    if "tracks.csv" in results.run.checksums:
        say("A clip's counts are sums over its frames. 'specks report' gives the count of one frame.")
    say(f"Counted {read} of {results.run.images} images in {results.run.seconds:.1f} s. Open {results.page}")
    return 1 if results.failed else 0
