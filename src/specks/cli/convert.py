"""`specks convert`."""

from collections import defaultdict
from typing import Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show
from specks.core.progress import first_few


@command(specks.convert)
def run(**options: Any) -> int:
    with TerminalProgress() as progress:
        result = specks.convert(**options, progress=progress)
    dataset = result.dataset
    kinds = defaultdict(list)
    for note in dataset.notes:
        kinds[note.level, note.kind].append(": ".join(filter(None, (note.level, note.file, note.message))))
    for (level, _), lines in kinds.items():
        say("\n".join(lines if level == "error" else first_few(lines, "'specks inspect' lists them all.")))
    for sentence in result.lost:
        say(sentence)
    labelled = dataset.labelled()
    show(
        f"Wrote {sum(len(sample.objects) for sample in labelled)} objects in {len(labelled)} labelled images "
        f"to {result.out} as {options['to']}. {len(dataset.samples) - len(labelled)} images have no labels."
    )
    return int(any(note.level == "error" for note in dataset.notes))
