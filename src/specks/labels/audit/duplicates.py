"""Find near-duplicates: pictures re-saved, cropped, resized, turned, mirrored or photographed again.

Every image is read once and fingerprinted. An index proposes a few partners for each, and only those are aligned and
compared pixel by pixel, so the cost grows with the number of images and not with the number of pairs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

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
class _Indexed:
    """One sample at one scale."""

    index: int
    print: Fingerprint
    grey: np.ndarray | None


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
    reader = reader or ImageReader().suited_to(sample.path for sample in dataset.samples)
    wanted = [index for index, sample in enumerate(samples) if sample.labelled or not labelled_only]
    with thread_pool() as pool:
        entries = _fingerprint_all(samples, wanted, reader, pool, progress, unreadable) if wanted else []
        if len(entries) < 2:
            return []
        prints = [entry.print for entry in entries]
        files = np.unique([str(samples[entry.index].path) for entry in entries], return_inverse=True)[1]
        trials = [(a, b, None) for a, b in candidates.by_hash(prints, files, pool).tolist()]
        trials += candidates.by_keypoints(prints, files, pool).tolist()

        @lru_cache(maxsize=64)
        def grey(entry: _Indexed) -> np.ndarray:
            if entry.grey is not None:
                return entry.grey
            with reader.view_sample(samples[entry.index]) as view:
                return _grey(view, entry.print.size)

        def attempt(trial: Sequence) -> tuple[Duplicate, Similarity] | None:
            a, b = sorted((entries[trial[0]], entries[trial[1]]), key=lambda entry: entry.index)
            matrix = stretch(a.print.size, b.print.size) if trial[2] is None else align(a.print, b.print, trial[2])
            if matrix is None:
                return None
            matrix, agreement = _best_fit(grey(a), grey(b), matrix)
            full = np.linalg.inv(_to_thumbnail(b, samples)) @ np.vstack([matrix, [0, 0, 1]]) @ _to_thumbnail(a, samples)
            return Duplicate(a.index, b.index, min(agreement.correlation, 1), agreement.overlap, full[:2]), agreement

        fits = []
        for done, fit in enumerate(pool.map(attempt, trials)):
            progress.update("Comparing similar images", done / len(trials))
            if fit and fit[1].overlap >= LEAST_OVERLAP:
                fits.append(fit)
    return _decide(fits, len(samples))


def _fingerprint_all(
    samples: Sequence[Sample],
    wanted: Sequence[int],
    reader: ImageReader,
    pool: Executor,
    progress: Progress,
    unreadable: Callable[[Note], None],
) -> list[_Indexed]:
    by_file: dict[Path, list[int]] = defaultdict(list)
    for index in wanted:
        by_file[samples[index].path].append(index)
    usual_area = np.percentile([samples[index].width * samples[index].height for index in wanted], 80)
    held = set(wanted[:HELD_THUMBNAILS])

    def read(indices: list[int]) -> list[_Indexed] | Note:
        entries = []
        try:
            with reader.open(samples[indices[0]].path) as source:
                for index in indices:
                    view = reader.view_of(source, samples[index].frame)
                    for size in _sizes(samples[index], usual_area):
                        grey = _grey(view, size)
                        entries.append(_Indexed(index, fingerprint(grey), grey if index in held else None))
        except SpecksError as error:
            sample = samples[indices[0]]
            return Note("error", "unreadable-image", sample.name, str(error).removeprefix(f"{sample.path}: "))
        return entries

    entries = []
    for done, result in enumerate(pool.map(read, by_file.values())):
        progress.update("Looking for duplicates", done / len(by_file))
        if isinstance(result, Note):
            unreadable(result)
        else:
            entries += result
    return entries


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


def _to_thumbnail(entry: _Indexed, samples: Sequence[Sample]) -> np.ndarray:
    """Return the map from full-size coordinates, which start at a pixel's corner, to thumbnail pixel indices."""
    sample, (width, height) = samples[entry.index], entry.print.size
    return np.array([[width / sample.width, 0, -0.5], [0, height / sample.height, -0.5], [0, 0, 1]])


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
        if seen.correlation > 0.9999 or (seen.correlation >= 0.75 and seen.even >= 0.6 and seen.grain >= 0.5):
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
