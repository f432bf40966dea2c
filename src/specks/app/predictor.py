"""One model on one picture at a time, from the same parts as `specks predict`."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import numpy as np

from specks.app.originals import as_box, detailed
from specks.app.usefulness import FLOOR
from specks.core.objects import Objects
from specks.inference.familiarity import Look
from specks.inference.finder import Finder
from specks.inference.folder import GRAPH, Model, model_digest
from specks.inference.reading import Reading
from specks.inference.runtime import OnnxNetwork, core_count
from specks.inference.stages import SecondStage, Staged, open_stage
from specks.labels.edits.records import Item


@dataclass(frozen=True, eq=False)
class Found:
    items: list[Item]
    """What reaches the model's thresholds."""
    candidates: Objects
    """Of the detector, down to scores that only tell of its doubt."""
    flags: tuple[str, ...]


class Predictor:
    """The graphs load at the first picture, so that the page does not wait for them."""

    def __init__(self, model: Model) -> None:
        self.model, self.classes = model, model.card.classes
        self._threads = max(1, core_count() - 1)  # One core is left to the viewer.

    @cached_property
    def _finder(self) -> Finder:
        card = self.model.detector.card
        return Finder(card, OnnxNetwork(self.model.folder / GRAPH, len(card.classes), self._threads))

    @cached_property
    def _stage(self) -> SecondStage | None:
        return open_stage(self.model, self._threads)

    @cached_property
    def _content(self) -> bytes:
        return model_digest(self.model.folder).encode()

    def stamp(self, pixel_size: float | None) -> str:
        """The model's name, and a mark of all that its proposals depend on."""
        content = self._content + str(self.model.card.pixel_size and pixel_size).encode()
        return f"{self.model.name} ({blake2b(content, digest_size=4).hexdigest()})"

    def find(self, path: Path, page: int, reading: Reading) -> Found:
        card, look = self._finder.card, Look()
        cutoffs = card.cutoffs()
        with reading.view(path, page, card.intensity) as view:
            size, pixel_size = (view.source.width, view.source.height), reading.pixel_size or view.source.pixel_size
            candidates = self._finder.find(view, size, card.factor(*size, pixel_size), np.minimum(cutoffs, FLOOR), look)
            kept = candidates[candidates.scores >= cutoffs[candidates.classes]]
            staged = self._stage(view, size, pixel_size, kept) if self._stage else Staged(kept, ({},) * len(kept))
        rows = zip(staged.objects.classes, staged.objects.boxes, staged.objects.scores, staged.details, strict=True)
        items = [
            detailed(Item(str(n), self.classes[label], as_box(box), "proposed", "model", score=float(score)), cells)
            for n, (label, box, score, cells) in enumerate(rows)
        ]
        return Found(items, candidates, card.familiar.flags(look))
