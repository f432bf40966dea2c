"""The page of a prediction run.

Results stream past once. The page keeps exact totals and a bounded, seeded sample of images and objects, and reads
pixels only for that sample, at the end.
"""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import UNCLASSIFIED, Objects
from specks.inference.fields import Field
from specks.reports.page import write_page
from specks.reports.pictures import MOST_DRAWN, Overlay, overlay, turned_crop

if TYPE_CHECKING:
    from specks.images import View
    from specks.inference.results import RunRecord

ROWS = 500
FAILURES = 200
FLAGS = 30
CLASS_COLUMNS = 12
OVERLAYS = 8
CROPS = 200
CROPS_PER_CLASS = 20
CROPS_PER_IMAGE = 5
"""Of one class, while other images have more to show."""

Reopen = Callable[[Sample], AbstractContextManager["View"]]


@dataclass(frozen=True, eq=False)
class _Image:
    order: int
    field: Field
    """Without its objects."""
    counts: np.ndarray

    @property
    def total(self) -> int:
        return int(self.counts.sum())


class _Reservoir:
    """A reservoir sample: the `limit` images with the lowest random tickets, each with some of its objects."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.kept: list[tuple[float, _Image, Objects]] = []

    def wants(self, ticket: float) -> bool:
        return len(self.kept) < self.limit or ticket < self.kept[-1][0]

    def keep(self, ticket: float, image: _Image, objects: Objects) -> None:
        insort(self.kept, (ticket, image, objects), key=lambda entry: entry[0])
        del self.kept[self.limit :]


class ResultsPage:
    """Call `add` for each field, then `write`."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes, self._turned, self._nothing = tuple(classes), False, Objects.of()
        self._random = np.random.default_rng(0)
        self._images = self._empty = self._failed = 0
        self._counts = np.zeros(len(classes), np.int64)
        self._images_with = np.zeros(len(classes), np.int64)
        self._rows: list[_Image] = []
        self._failures: list[tuple[str, str]] = []
        self._flags: Counter[str] = Counter()
        self._overlays = _Reservoir(OVERLAYS)
        self._crops = [_Reservoir(max(1, min(CROPS_PER_CLASS, CROPS // len(classes)))) for _ in classes]

    def add(self, field: Field) -> None:
        """Count a field in the totals, and keep what the page may show of it."""
        if field.failure:
            self._failed += 1
            if len(self._failures) < FAILURES:
                self._failures.append((field.name, field.failure))
            return
        objects, flags = field.objects, field.flags
        image = _Image(self._images, field.with_sample(objects=self._nothing), objects.counts(len(self._classes)))
        self._images += 1
        self._empty += not len(objects)
        self._counts += image.counts
        self._images_with += image.counts > 0
        self._flags.update(flag for flag in flags if flag in self._flags or len(self._flags) < FLAGS)
        if len(self._rows) < ROWS:
            self._rows.append(image)
        # One ticket serves every draw, so they favour the same images and few have to be opened again.
        ticket = self._random.random() + (not len(objects))
        if self._overlays.wants(ticket):
            self._overlays.keep(ticket, image, self._some(objects, np.arange(len(objects)), MOST_DRAWN))
        for index in np.flatnonzero(image.counts):
            if (draw := self._crops[index]).wants(ticket):
                draw.keep(ticket, image, self._some(objects, np.flatnonzero(objects.classes == index), draw.limit))

    def write(
        self,
        path: Path,
        *,
        picture: Reopen,
        title: str,
        facts: Mapping[str, str],
        thresholds: Mapping[str, float],
        warnings: Sequence[str] = (),
        notice: str | None = None,
        true_counts: Mapping[str, int] | None = None,
    ) -> None:
        """Write the page. `picture` reopens an image, and `true_counts`, by name, stand beside the found counts."""
        overlays, gallery, lost = self._pictures(picture)
        write_page(
            path,
            "results.html",
            title=title,
            notice=notice,
            facts=facts,
            thresholds=thresholds,
            warnings=[*warnings, *lost],
            true_counts=true_counts,
            classes=self._classes,
            unclassified=self._classes[-1] == UNCLASSIFIED,
            turned=self._turned,
            images=self._images,
            empty=self._empty,
            counts=self._counts.tolist(),
            images_with=self._images_with.tolist(),
            failed=self._failed,
            failures=self._failures,
            flags=self._flags.most_common(),
            rows=self._rows,
            columns=sorted(np.argsort(-self._counts, kind="stable")[:CLASS_COLUMNS].tolist()),
            overlays=overlays,
            gallery=gallery,
            most_drawn=MOST_DRAWN,
        )

    def _some(self, objects: Objects, among: np.ndarray, limit: int) -> Objects:
        return objects[self._random.choice(among, min(limit, len(among)), replace=False)]

    def _chosen_crops(self) -> dict[_Image, list[Objects]]:
        chosen = defaultdict(list)
        for index in np.argsort(-self._counts, kind="stable")[:CROPS]:
            draw = self._crops[index]
            offered = [
                (i // CROPS_PER_IMAGE, ticket, image, objects[i : i + 1])
                for ticket, image, objects in draw.kept
                for i in range(len(objects))
            ]
            for *_, image, one in sorted(offered, key=lambda entry: entry[:2])[: draw.limit]:
                chosen[image].append(one)
        return chosen

    def _pictures(
        self, picture: Reopen
    ) -> tuple[list[tuple[_Image, Overlay]], dict[int, list[tuple[float, _Image, Overlay]]], list[str]]:
        """Return the overlays, the crops of each class from the highest score down, and what could not be shown."""
        whole = {image: objects for _, image, objects in self._overlays.kept}
        chosen = self._chosen_crops()
        overlays, gallery, lost = [], defaultdict(list), []
        for image in sorted({*whole, *chosen}, key=lambda image: image.order):
            try:
                with picture(image.field.sample) as view:
                    if image in whole:
                        overlays.append((image, overlay(view, image.field.size, whole[image])))
                    for one in chosen.get(image, ()):
                        self._turned |= bool(np.isfinite(one.directions[0]))
                        shown = turned_crop(view, image.field.size, one)
                        gallery[int(one.classes[0])].append((float(one.scores[0]), image, shown))
            except (SpecksError, OSError) as error:
                lost.append(f"{image.field.label} was counted, but could not be opened again to be shown: {error}")
        return overlays, {i: sorted(gallery[i], key=lambda entry: -entry[0]) for i in sorted(gallery)}, lost


def run_facts(run: "RunRecord") -> dict[str, str]:
    """Return the facts at the foot of a run's page."""
    card, reader = run.model, run.reader
    facts = {
        "Model": f"{run.model_name} ({card.arch})",
        "Training data": card.credit,
        "Thresholds": "stored in the model" if run.min_score is None else "set by --min-score",
        "False positives in validation": f"{card.validation.false_per_image:.2f} per image at the stored thresholds"
        if card.validation
        else "",
        "Pixel size": f"{reader.pixel_size:g} um, as given" if reader.pixel_size else "",
        "Scale factor": f"{run.scale:g}" if run.scale != 1 else "",
        "Bit depth": f"{reader.depth}, for 16-bit files that state none" if reader.depth else "",
        "Runtime": run.runtime,
        "Made": run.created,
    }
    return {name: value for name, value in facts.items() if value}
