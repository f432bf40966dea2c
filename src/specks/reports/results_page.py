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

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.reports.page import write_page
from specks.reports.pictures import MOST_DRAWN, Overlay, crop, overlay

if TYPE_CHECKING:
    from specks.images import View

ROWS = 500
FAILURES = 200
FLAGS = 30
CLASS_COLUMNS = 12
OVERLAYS = 8
CROPS = 200
CROPS_PER_CLASS = 20
CROPS_PER_IMAGE = 5
"""Of one class, while other images have more to show."""

Reopen = Callable[[object], AbstractContextManager["View"]]


@dataclass(frozen=True, eq=False)
class _Image:
    order: int
    name: str
    frame: int | None
    size: tuple[int, int]
    counts: np.ndarray
    flags: tuple[str, ...]
    key: object

    @property
    def label(self) -> str:
        return self.name if self.frame is None else f"{self.name}, frame {self.frame}"

    @property
    def total(self) -> int:
        return int(self.counts.sum())


class _Draw:
    """The `limit` images with the lowest tickets, each with some of its objects."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.kept: list[tuple[float, _Image, Objects]] = []

    def wants(self, ticket: float) -> bool:
        return len(self.kept) < self.limit or ticket < self.kept[-1][0]

    def keep(self, ticket: float, image: _Image, objects: Objects) -> None:
        insort(self.kept, (ticket, image, objects), key=lambda entry: entry[0])
        del self.kept[self.limit :]


class ResultsPage:
    """Call `add` or `add_failure` for each image or frame, then `write`."""

    def __init__(self, classes: Sequence[str], heads: bool = False) -> None:
        """With `heads`, the objects are sperm heads, and the last class is of those left unclassified."""
        self._classes, self._heads = tuple(classes), heads
        self._random = np.random.default_rng(0)
        self._images = self._empty = self._failed = 0
        self._counts = np.zeros(len(classes), np.int64)
        self._images_with = np.zeros(len(classes), np.int64)
        self._rows: list[_Image] = []
        self._failures: list[tuple[str, str]] = []
        self._flags: Counter[str] = Counter()
        self._overlays = _Draw(OVERLAYS)
        self._crops = [_Draw(max(1, min(CROPS_PER_CLASS, CROPS // len(classes)))) for _ in classes]

    def add(
        self, name: str, frame: int | None, size: tuple[int, int], objects: Objects, flags: Sequence[str], key: object
    ) -> None:
        """`size` is (width, height). `key` is what `write` will pass to `picture` to reopen this image or frame."""
        image = _Image(self._images, name, frame, size, objects.counts(len(self._classes)), tuple(flags), key)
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

    def add_failure(self, name: str, reason: str) -> None:
        self._failed += 1
        if len(self._failures) < FAILURES:
            self._failures.append((name, reason))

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
        """`facts` describe the run, such as the model. `true_counts`, by image name, stand beside the found counts."""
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
            heads=self._heads,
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
        """The overlays, the crops of each class from the highest score down, and what could not be shown."""
        cut: Callable[..., Overlay] = crop
        if self._heads:
            from specks.reports.sperm_crops import aligned_crop  # loads SciPy, which would double a cold start

            cut = aligned_crop
        whole = {image: objects for _, image, objects in self._overlays.kept}
        chosen = self._chosen_crops()
        overlays, gallery, lost = [], defaultdict(list), []
        for image in sorted({*whole, *chosen}, key=lambda image: image.order):
            try:
                with picture(image.key) as view:
                    if image in whole:
                        overlays.append((image, overlay(view, image.size, whole[image])))
                    for one in chosen.get(image, ()):
                        index, score = int(one.classes[0]), float(one.scores[0])
                        gallery[index].append(
                            (score, image, cut(view, image.size, one.boxes[0], index, outline=one.outlines[0]))
                        )
            except (SpecksError, OSError) as error:
                lost.append(f"{image.label} was counted, but could not be opened again to be shown: {error}")
        return overlays, {i: sorted(gallery[i], key=lambda entry: -entry[0]) for i in sorted(gallery)}, lost
