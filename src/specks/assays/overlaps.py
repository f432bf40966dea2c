"""Find the fields that show one place twice, so that neither its objects nor its area count twice.

Copies, however turned or scaled, come from the search for duplicates. That needs half of a picture in common, and a
stage that was moved too little leaves only a strip: such shifts are found by phase correlation.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np
import shapely
from scipy import fft

from specks.assays.specimens import Field, Overlap, Specimen
from specks.assays.tally import footprint
from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.progress import SILENT, Progress
from specks.labels.audit import Viewer, find_duplicates
from specks.labels.audit.alignment import compare

REACH = 30
"""A field is tried for a shift against this many of those before it."""
SIDE = 384
"""Fields are compared at this longer side."""
LEAST_SHARE = 0.04
LEAST_PEAK = 6.0
"""In standard deviations. Unrelated pictures reach about 4.5."""
PEAKS = 3
STILL = 4
"""Dust on the optics lines up at no shift, so shifts of up to this many pixels are left to the duplicate search."""

_Links = dict[tuple[int, int], np.ndarray]
"""(3, 3) from the coordinates of one field to those of another, by their indices."""


@dataclass(frozen=True, eq=False)
class _Thumbnail:
    index: int
    field: Field
    grey: np.ndarray
    phases: np.ndarray


def with_overlaps(specimens: Sequence[Specimen], viewer: Viewer, progress: Progress = SILENT) -> list[Specimen]:
    """The same specimens with their `overlaps` and `twins`. An image that cannot be opened is passed over."""
    places = [(s, f) for s, one in enumerate(specimens) for f, field in enumerate(one.fields) if field.failure is None]
    samples = tuple(specimens[s].fields[f].sample for s, f in places)
    links: list[_Links] = [{} for _ in specimens]
    twins: list[list[tuple[str, str]]] = [[] for _ in specimens]
    for pair in find_duplicates(Dataset(samples, ()), viewer, progress=progress):
        (first, a), (second, b) = places[pair.a], places[pair.b]
        if first == second:
            links[first][a, b] = np.vstack([pair.matrix, [0, 0, 1]])
        else:
            twins[first].append((samples[pair.a].name, samples[pair.b].name))
            twins[second].append((samples[pair.b].name, samples[pair.a].name))
    done = 0
    for specimen, own in zip(specimens, links, strict=True):
        before: deque[_Thumbnail] = deque(maxlen=REACH)
        for later in _thumbnails(specimen, viewer):
            for earlier in before:
                if (key := (earlier.index, later.index)) not in own and (shift := _shift(earlier, later)) is not None:
                    own[key] = shift
            before.append(later)
            progress.update("Looking for overlapping fields", (done := done + 1) / len(places))
    return [
        replace(specimen, overlaps=tuple(_overlaps(specimen.fields, own)), twins=tuple(others))
        for specimen, own, others in zip(specimens, links, twins, strict=True)
    ]


def _thumbnails(specimen: Specimen, viewer: Viewer) -> Iterator[_Thumbnail]:
    for index, field in enumerate(specimen.fields if len(specimen.fields) > 1 else ()):
        if field.failure is None and not field.is_crop:
            scale = min(1, SIDE / max(field.size))
            width, height = (cv2.getOptimalDFTSize(max(32, round(side * scale))) for side in field.size)
            try:
                with viewer.open(field.sample) as view:
                    grey = cv2.cvtColor(view.read(size=(width, height)), cv2.COLOR_RGB2GRAY)
            except SpecksError:
                continue
            pixels = grey.astype(np.float32)
            detail = pixels - cv2.GaussianBlur(pixels, (0, 0), 3)
            # Faint detail counts as much as bold, or any one cell would line up with any other.
            spectrum = fft.rfft2(detail / (cv2.blur(np.abs(detail), (9, 9)) + 0.5))
            across, down = np.fft.rfftfreq(width), np.fft.fftfreq(height)[:, None]
            weights = np.exp(-(across**2 + down**2) / 0.125).astype(np.float32)  # The finest detail is noise.
            yield _Thumbnail(index, field, grey, weights * spectrum / (np.abs(spectrum) + 1e-6))


def _shift(earlier: _Thumbnail, later: _Thumbnail) -> np.ndarray | None:
    if earlier.field.size != later.field.size:
        return None
    height, width = later.grey.shape
    surface = fft.irfft2(later.phases * earlier.phases.conj(), (height, width))
    near = np.arange(-STILL, STILL + 1)
    surface[np.ix_(near, near)] = 0
    least = LEAST_PEAK * surface.std()
    # The pages of one file that look alike are planes of focus.
    shifts = [(0, 0)] if earlier.field.sample.path == later.field.sample.path else []
    for _ in range(PEAKS):
        y, x = divmod(int(surface.argmax()), width)
        if surface[y, x] <= least:
            break
        surface[np.ix_((y + near) % height, (x + near) % width)] = 0
        shifts += product((x, x - width), (y, y - height))  # The transform wraps round.
    for x, y in shifts:
        if (1 - abs(x) / width) * (1 - abs(y) / height) >= LEAST_SHARE:
            seen = compare(earlier.grey, later.grey, np.array([[1.0, 0, x], [0, 1, y]]))
            if seen.correlation >= 0.7 and seen.even >= 0.55 and seen.grain >= 0.1:
                across, down = later.field.size
                return np.array([[1, 0, x * across / width], [0, 1, y * down / height], [0, 0, 1]])
    return None


def _overlaps(fields: Sequence[Field], links: _Links) -> list[Overlap]:
    """Every pair that shares some area, in order. Linked fields are laid out together, which shows the rest."""
    neighbours: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for (a, b), matrix in links.items():
        neighbours[a].append((b, np.linalg.inv(matrix)))
        neighbours[b].append((a, matrix))
    found: list[Overlap] = []
    placed: dict[int, np.ndarray] = {}
    for first in sorted(neighbours):
        if first in placed:
            continue
        placed[first], members = np.eye(3), [first]
        for index in members:
            for other, matrix in neighbours[index]:
                if other not in placed:
                    placed[other] = placed[index] @ matrix
                    members.append(other)
        members.sort()
        shapes = [footprint(fields[index], placed[index][:2]) for index in members]
        for i, j in shapely.STRtree(shapes).query(shapes).T.tolist():
            a, b = members[i], members[j]
            share = shapes[i].intersection(shapes[j]).area / shapes[j].area
            if a < b and share > 0.005:
                matrix = links.get((a, b), np.linalg.inv(placed[b]) @ placed[a])
                found.append(Overlap(a, b, matrix[:2], share))
    return sorted(found, key=lambda overlap: (overlap.later, overlap.earlier))
