"""`specks explain`"""

from typing import Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show


@command(specks.explain)
def run(**options: Any) -> None:
    from specks.results.explanation import PAGE

    with TerminalProgress() as progress:
        result = specks.explain(**options, progress=progress)
    if (share := result.attention.in_labels) and share.attention is not None:
        show(
            f"{share.attention:.1%} of the attention is in labelled regions, which are {share.chance:.1%} of the area."
        )
    for warning in result.warnings:
        say(f"Warning: {warning}")
    say(f"Explained {len(result.objects)} of {result.found} detections. Open {options['out'] / PAGE}")
