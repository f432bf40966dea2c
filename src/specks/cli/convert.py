"""`specks convert`."""

from collections import Counter
from typing import Any

import specks
from specks.cli.options import command
from specks.cli.terminal import TerminalProgress, say, show

_NOTES_OF_A_KIND = 5


@command(specks.convert)
def run(**options: Any) -> int:
    with TerminalProgress() as progress:
        result = specks.convert(**options, progress=progress)
    dataset = result.dataset
    seen: Counter[str] = Counter()
    for note in dataset.notes:
        seen[note.kind] += 1
        if note.level == "error" or seen[note.kind] <= _NOTES_OF_A_KIND:
            say(": ".join(filter(None, (note.level, note.file, note.message))))
        elif seen[note.kind] == _NOTES_OF_A_KIND + 1:
            say(f"{note.level}: there are more like this; 'specks inspect' lists them.")
    for sentence in result.lost:
        say(sentence)
    labelled = dataset.labelled()
    show(
        f"Wrote {sum(len(sample.objects) for sample in labelled)} objects in {len(labelled)} labelled images "
        f"to {result.out} as {options['to']}. {len(dataset.samples) - len(labelled)} images have no labels."
    )
    return int(any(note.level == "error" for note in dataset.notes))
