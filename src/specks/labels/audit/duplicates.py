"""Find near-duplicates: pictures re-saved, cropped, resized, turned, mirrored or photographed again.

Every image is read once and fingerprinted. An index proposes a few partners for each, and only those are aligned and
compared pixel by pixel, so the cost grows with the number of images and not with the number of pairs.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, product

import cv2
import numpy as np

from specks.core.dataset import Dataset, Note, Sample
from specks.core.errors import SpecksError
from specks.core.parallel import thread_pool
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader, View
from specks.labels.audit import candidates
from specks.labels.audit.alignment import Similarity, align, compare, refine, stretch
from specks.labels.audit.fingerprint import Fingerprint, fingerprint, thumbnail_size
from specks.labels.splits import linked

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


@dataclass(frozen=True, eq=False)
class _Thumbnail:
    """One sample at one scale."""

    index: int
    print: Fingerprint
    grey: np.ndarray | None
    scaling: np.ndarray
    """(3, 3): from full-size coordinates, which start at a pixel's corner, to the thumbnail's pixel indices."""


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

    def read(indices: list[int]) -> list[_Thumbnail]:
        sample, found = samples[indices[0]], []
        try:
            with reader.open(sample.path) as source:
                for index, size in product(indices, _sizes(sample, usual_area)):
                    grey = _grey(reader.view_of(source, samples[index].frame), size)
                    scaling = np.array(
                        [[size[0] / sample.width, 0, -0.5], [0, size[1] / sample.height, -0.5], [0, 0, 1]]
                    )
                    found.append(_Thumbnail(index, fingerprint(grey), grey if index in held else None, scaling))
        except SpecksError as error:
            unreadable(Note("error", "unreadable-image", sample.name, str(error).removeprefix(f"{sample.path}: ")))
        return found

    @lru_cache(maxsize=64)
    def pixels(thumbnail: _Thumbnail) -> np.ndarray:
        if thumbnail.grey is not None:
            return thumbnail.grey
        with reader.view_sample(samples[thumbnail.index]) as view:
            return _grey(view, thumbnail.print.size)

    def attempt(trial: Sequence) -> tuple[Duplicate, Similarity] | None:
        a, b = sorted((thumbnails[trial[0]], thumbnails[trial[1]]), key=lambda thumbnail: thumbnail.index)
        matrix = stretch(a.print.size, b.print.size) if trial[2] is None else align(a.print, b.print, trial[2])
        if matrix is None:
            return None
        matrix, seen = _best_fit(pixels(a), pixels(b), matrix)
        full = np.linalg.inv(b.scaling) @ np.vstack([matrix, [0, 0, 1]]) @ a.scaling
        return Duplicate(a.index, b.index, min(seen.correlation, 1), seen.overlap, full[:2]), seen

    by_file = [list(indices) for _, indices in groupby(wanted, lambda index: samples[index].path)]
    thumbnails, fits = list[_Thumbnail](), []
    with thread_pool() as pool:
        for done, found in enumerate(pool.map(read, by_file)):
            progress.update("Looking for duplicates", done / len(by_file))
            thumbnails += found
        if len(thumbnails) < 2:
            return []
        prints = [thumbnail.print for thumbnail in thumbnails]
        files = np.unique([str(samples[thumbnail.index].path) for thumbnail in thumbnails], return_inverse=True)[1]
        trials = [(a, b, None) for a, b in candidates.by_hash(prints, files, pool).tolist()]
        trials += candidates.by_keypoints(prints, files, pool).tolist()
        for done, fit in enumerate(pool.map(attempt, trials)):
            progress.update("Comparing similar images", done / len(trials))
            if fit and fit[1].overlap >= LEAST_OVERLAP:
                fits.append(fit)
    return _decide(fits, len(samples))


def _sizes(sample: Sample, usual_area: float) -> Iterable[tuple[int, int]]:
    """Return the sizes of a sample's thumbnails. Images of about the usual size share one scale.

    A much smaller one may be a crop or a shrunken copy, so it is taken both at that scale and at its own.
    """
    area = sample.width * sample.height
    own, usual = (thumbnail_size(sample.width, sample.height, scale) for scale in (area, usual_area))
    ratio = max(usual) / max(own)
    return (usual,) if 0.7 <= ratio <= 1.25 else (own, usual) if 0.2 < ratio < 0.7 else (own,)


def _grey(view: View, size: tuple[int, int]) -> np.ndarray:
    return cv2.cvtColor(view.read(size=size), cv2.COLOR_RGB2GRAY)


def _best_fit(a: np.ndarray, b: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, Similarity]:
    fits = [(matrix, rough := compare(a, b, matrix))]
    if rough.overlap >= LEAST_OVERLAP and rough.grain > 0.3 and rough.correlation < 0.9:
        fits.append((finer := refine(a, b, matrix), compare(a, b, finer)))
    return max(fits, key=lambda fit: fit[1].correlation)


def _decide(fits: list[tuple[Duplicate, Similarity]], count: int) -> list[Duplicate]:
    """Keep the pairs that are near-duplicates.

    Pictures that share even their faintest detail are copies. Those that share only bold detail are two photographs
    of one thing, unless it recurs in other pictures too: then it is dust on the optics, or a grid.
    """
    copies, alike, repeats = [], [], []
    for pair, seen in sorted(fits, key=lambda fit: fit[1].correlation):
        # A phone resolves the dirt in an eyepiece, which is faint detail that different fields share.
        least = 0.88 if seen.surround else 0.75
        if seen.correlation > 0.9999 or (seen.correlation >= least and seen.even >= 0.6 and seen.grain >= 0.5):
            copies.append(pair)
        elif seen.correlation >= 0.7 and seen.even >= 0.3:
            alike.append(pair)
            bold = seen.correlation >= 0.85 and seen.even >= 0.45 and seen.area >= 0.12
            if bold or (seen.correlation >= 0.98 and seen.overlap >= 0.9):
                repeats.append(pair)
    pictures = _clusters(copies, count)
    scenes = _clusters(copies + alike, count)
    variety = np.bincount(scenes[np.unique(pictures, return_index=True)[1]])
    found = {(pair.a, pair.b): pair for pair in [*(p for p in repeats if variety[scenes[p.a]] <= 2), *copies]}
    return [found[key] for key in sorted(found)]


def _clusters(pairs: Iterable[Duplicate], count: int) -> np.ndarray:
    """Return each sample's connected component under `pairs`."""
    numbers = np.zeros(count, int)
    for number, members in enumerate(linked([()] * count, [(pair.a, pair.b) for pair in pairs])):
        numbers[members] = number
    return numbers
