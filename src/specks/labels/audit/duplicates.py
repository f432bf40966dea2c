"""Find near-duplicates: pictures re-saved, cropped, resized, turned, mirrored or photographed again.

Every image is read once and described. An index proposes a few partners for each, and only those are aligned and
compared pixel by pixel, so the cost grows with the number of images and not with the number of pairs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, product
from typing import Literal

import cv2
import numpy as np

from specks.core.dataset import Dataset, Note, Sample
from specks.core.errors import SpecksError
from specks.core.parallel import thread_pool
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader, View
from specks.images.registration import PATCH, TILE, Features, Similarity, Thumbnail, best_fit, likely_pairs
from specks.images.surround import find_field_of_view
from specks.labels.splits import linked

AREA = 256 * 256
"""Images are compared at about this many pixels."""
LEAST_OVERLAP = 0.5
HELD_THUMBNAILS = 2000
"""About 130 MB. Other thumbnails are read again if they turn out to be needed."""


@dataclass(frozen=True, eq=False)
class Duplicate:
    a: int
    b: int
    """Indices into the data set's samples, with a < b."""
    similarity: float
    """The correlation of the two pictures' detail where they overlap. 1 is identical."""
    overlap: float
    """The share of the smaller picture that the other covers."""
    matrix: np.ndarray
    """(2, 3): from coordinates in `a` to coordinates in `b`."""


Verdict = Literal["copy", "repeat", "alike"]
"""Copies share even their faintest detail. Repeats share the bold detail of a good part, and `alike` pictures less."""


@dataclass(frozen=True, eq=False)
class _Described:
    """One sample at one scale."""

    index: int
    features: Features
    grey: np.ndarray | None

    def scaling(self, sample: Sample) -> np.ndarray:
        """Return the (3, 3) matrix from full-size coordinates, which start at a pixel's corner, to pixel indices."""
        width, height = self.features.size
        return np.array([[width / sample.width, 0, -0.5], [0, height / sample.height, -0.5], [0, 0, 1]])


def find_duplicates(
    dataset: Dataset,
    reader: ImageReader | None = None,
    *,
    labelled_only: bool = False,
    progress: Progress = SILENT,
    unreadable: Callable[[Note], None] = lambda note: None,
) -> list[Duplicate]:
    """Find pairs of samples from different files that show one picture over at least half of the smaller.

    Among many copies of one picture not every pair is listed, but the pairs link them all. An image whose pixels
    cannot be read is passed to `unreadable`, and the rest go on.
    """
    samples = dataset.samples
    reader = reader or ImageReader().suited_to(sample.path for sample in samples)
    wanted = [index for index, sample in enumerate(samples) if sample.labelled or not labelled_only]
    if not wanted:
        return []
    usual_area = np.percentile([samples[index].width * samples[index].height for index in wanted], 80)
    held = set(wanted[:HELD_THUMBNAILS])

    def read(indices: list[int]) -> list[_Described]:
        sample, found = samples[indices[0]], []
        try:
            with reader.open(sample.path) as source:
                for index, size in product(indices, _sizes(sample, usual_area)):
                    grey = _grey(reader.view_of(source, samples[index].frame), size)
                    found.append(_Described(index, Features.of(_masked(grey)), grey if index in held else None))
        except SpecksError as error:
            unreadable(Note("error", "unreadable-image", sample.name, str(error).removeprefix(f"{sample.path}: ")))
        return found

    @lru_cache(maxsize=64)
    def picture(one: _Described) -> Thumbnail:
        if one.grey is not None:
            return _masked(one.grey)
        with reader.view_sample(samples[one.index]) as view:
            return _masked(_grey(view, one.features.size))

    def attempt(trial: tuple[int, int, np.ndarray]) -> tuple[Duplicate, Verdict | None]:
        a, b = thumbnails[trial[0]], thumbnails[trial[1]]
        first, second = picture(a), picture(b)
        seen = best_fit(first, second, trial[2])
        full = np.linalg.inv(b.scaling(samples[b.index])) @ seen.matrix @ a.scaling(samples[a.index])
        pair = Duplicate(a.index, b.index, min(seen.correlation, 1), seen.overlap, full[:2])
        return pair, _verdict(first, second, seen)

    by_file = [list(indices) for _, indices in groupby(wanted, lambda index: samples[index].path)]
    thumbnails, fits = list[_Described](), []
    with thread_pool() as pool:
        for done, found in enumerate(pool.map(read, by_file)):
            progress.update("Looking for duplicates", done / len(by_file))
            thumbnails += found
        files = np.unique([str(samples[thumbnail.index].path) for thumbnail in thumbnails], return_inverse=True)[1]
        trials = list(likely_pairs([thumbnail.features for thumbnail in thumbnails], files))
        for done, fit in enumerate(pool.map(attempt, trials)):
            progress.update("Comparing similar images", done / len(trials))
            if fit[1]:
                fits.append(fit)
    return _decide(fits, len(samples))


def _sizes(sample: Sample, usual_area: float) -> Iterable[tuple[int, int]]:
    """Return the sizes of a sample's thumbnails. Images of about the usual size share one scale.

    A much smaller one may be a crop or a shrunken copy, so it is taken both at that scale and at its own.
    """
    area = sample.width * sample.height
    own, usual = (
        (max(round(sample.width * scale), PATCH), max(round(sample.height * scale), PATCH))
        for scale in np.minimum(np.sqrt(AREA / np.array([area, usual_area])), 1.5).tolist()
    )
    ratio = max(usual) / max(own)
    return (usual,) if 0.7 <= ratio <= 1.25 else (own, usual) if 0.2 < ratio < 0.7 else (own,)


def _grey(view: View, size: tuple[int, int]) -> np.ndarray:
    return cv2.cvtColor(view.read(size=size), cv2.COLOR_RGB2GRAY)


def _masked(grey: np.ndarray) -> Thumbnail:
    if (field := find_field_of_view(grey)) is None:
        return Thumbnail(grey, np.ones_like(grey))
    lit = cv2.fillConvexPoly(np.zeros_like(grey), field.round().astype(np.int32), (1,))
    return Thumbnail(grey, cv2.erode(lit, np.ones((11, 11), np.uint8)))


def _verdict(a: Thumbnail, b: Thumbnail, seen: Similarity) -> Verdict | None:
    if seen.overlap < LEAST_OVERLAP or seen.correlation < 0.7:
        return None
    # A phone resolves the dirt in an eyepiece, which is faint detail that different fields share.
    least = 0.75 if a.mask.all() and b.mask.all() else 0.9
    if seen.correlation > 0.9999 or (seen.correlation >= least and seen.coherence >= 0.55):
        return "copy"
    centres = np.mgrid[TILE // 2 : a.grey.shape[1] : TILE, TILE // 2 : a.grey.shape[0] : TILE].reshape(2, -1).T
    tiles = seen.within(centres, np.full(len(centres), TILE / 2))
    agreeing = np.sum(tiles > 0.8) / max(np.isfinite(tiles).sum(), 1)
    if seen.correlation >= 0.8 and agreeing >= 0.12 and seen.coherence >= 0.06:
        return "repeat"
    return "alike" if agreeing >= 0.12 else None


def _decide(fits: list[tuple[Duplicate, Verdict | None]], count: int) -> list[Duplicate]:
    """Keep the copies, and the repeats unless their detail recurs in other pictures too, as dust or a grid does."""
    fits = sorted(fits, key=lambda fit: fit[0].similarity)
    copies, repeats = ([pair for pair, verdict in fits if verdict == kind] for kind in ("copy", "repeat"))
    pictures = _clusters(copies, count)
    scenes = _clusters([pair for pair, _ in fits], count)
    variety = np.bincount(scenes[np.unique(pictures, return_index=True)[1]])
    found = {(pair.a, pair.b): pair for pair in [*(p for p in repeats if variety[scenes[p.a]] <= 2), *copies]}
    return [found[key] for key in sorted(found)]


def _clusters(pairs: Iterable[Duplicate], count: int) -> np.ndarray:
    """Return each sample's connected component under `pairs`."""
    numbers = np.zeros(count, int)
    for number, members in enumerate(linked([()] * count, [(pair.a, pair.b) for pair in pairs])):
        numbers[members] = number
    return numbers
