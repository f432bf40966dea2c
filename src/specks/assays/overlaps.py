"""Find the fields that show one place twice, so that neither its objects nor its area count twice.

Copies, however turned or scaled, come from the search for duplicates. That needs half of a picture in common, and a
stage that was moved too little leaves only a strip: such shifts are found by phase correlation.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from scipy import fft

from specks.assays.specimens import Overlap, Specimen
from specks.assays.tally import footprint
from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.inference.fields import Field
from specks.labels.audit import find_duplicates
from specks.labels.audit.alignment import compare

REACH = 30
"""A field is tried for a shift against this many of those before it."""
SIDE = 384
"""Fields are compared at this longer side."""
LEAST_SHARE = 0.04
LEAST_PEAK = 6.0
"""In standard deviations of the correlation surface. Unrelated pictures reach about 4.5."""
LEAST_COHERENCE = 0.11
"""Of the peak that identical pixels over the shared area would give. A chamber's rulings alone give less."""
STILL = 10
"""Dust on the optics lines up at no shift, so shifts of up to this many pixels are left to the duplicate search."""

_Links = dict[tuple[int, int], np.ndarray]
"""(3, 3) from the coordinates of one field to those of another, by their indices."""


@dataclass(frozen=True, eq=False)
class _Thumbnail:
    index: int
    field: Field
    grey: np.ndarray
    phases: np.ndarray

    @property
    def from_field(self) -> np.ndarray:
        """(3, 3) from the field's coordinates to the indices of `grey`."""
        across, down = np.divide(self.grey.shape[::-1], self.field.size)
        return np.array([[across, 0, -0.5], [0, down, -0.5], [0, 0, 1]])


def with_overlaps(specimens: Sequence[Specimen], reader: ImageReader, progress: Progress = SILENT) -> list[Specimen]:
    """Return the specimens with their `overlaps` and `twins`. An image that cannot be opened is passed over."""
    places = [(s, f) for s, one in enumerate(specimens) for f, field in enumerate(one.fields) if field.failure is None]
    samples = tuple(specimens[s].fields[f].sample for s, f in places)
    links: list[_Links] = [{} for _ in specimens]
    twins: list[list[tuple[str, str]]] = [[] for _ in specimens]
    unsure = set()
    for pair in find_duplicates(Dataset(samples, ()), reader, progress=progress):
        (first, a), (second, b) = places[pair.a], places[pair.b]
        if first == second:
            links[first][a, b] = np.vstack([pair.matrix, [0, 0, 1]])
            if pair.similarity < 0.995:
                unsure.add((first, a, b))
        else:
            twins[first].append((samples[pair.a].name, samples[pair.b].name))
            twins[second].append((samples[pair.b].name, samples[pair.a].name))
    done = 0
    for at, (specimen, own) in enumerate(zip(specimens, links, strict=True)):
        before: deque[_Thumbnail] = deque(maxlen=REACH)
        for later in _thumbnails(specimen, reader):
            for earlier in before:
                key = earlier.index, later.index
                if (at, *key) in unsure and not _share_grain(earlier, later, own[key]):
                    del own[key]
                if key not in own and (shift := _shift(earlier, later)) is not None:
                    own[key] = shift
            before.append(later)
            progress.update("Looking for overlapping fields", (done := done + 1) / len(places))
    return [
        replace(specimen, overlaps=tuple(_overlaps(specimen.fields, own)), twins=tuple(others))
        for specimen, own, others in zip(specimens, links, twins, strict=True)
    ]


def _thumbnails(specimen: Specimen, reader: ImageReader) -> Iterator[_Thumbnail]:
    for index, field in enumerate(specimen.fields if len(specimen.fields) > 1 else ()):
        if field.failure is None and not field.is_crop:
            scale = min(1, SIDE / max(field.size))
            width, height = (cv2.getOptimalDFTSize(max(32, round(side * scale))) for side in field.size)
            try:
                with reader.view_sample(field.sample) as view:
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
    if earlier.field.sample.path == later.field.sample.path and _alike(earlier, later, 0, 0):
        return np.eye(3)  # Two planes of focus.
    height, width = later.grey.shape
    surface = fft.irfft2(later.phases * earlier.phases.conj(), (height, width))
    near = np.arange(-STILL, STILL + 1)
    surface[np.ix_(near, near)] = 0
    y, x = divmod(int(surface.argmax()), width)
    peak, noise = surface[y, x], surface.std()
    surface[np.ix_((y + near) % height, (x + near) % width)] = 0
    # Rulings, and cells that all look the same, line up in many ways. One place lines up with itself in one.
    if peak <= LEAST_PEAK * noise or surface.max() > max(0.92 * LEAST_PEAK * noise, peak / 8):
        return None
    # The transform wraps round, so the peak stands for four shifts.
    shares = {(i, j): (1 - abs(i) / width) * (1 - abs(j) / height) for i in (x, x - width) for j in (y, y - height)}
    for (x, y), share in sorted(shares.items(), key=lambda item: -item[1]):
        if share >= LEAST_SHARE and _alike(earlier, later, x, y):
            if peak < LEAST_COHERENCE * share * np.mean(np.abs(later.phases) ** 2):
                return None
            return np.linalg.inv(later.from_field) @ [[1, 0, x], [0, 1, y], [0, 0, 1]] @ earlier.from_field
    return None


def _share_grain(earlier: _Thumbnail, later: _Thumbnail, matrix: np.ndarray) -> bool:
    """Test whether two fields share their noise, which tells copies from empty fields of one ruled chamber."""
    between = later.from_field @ matrix @ np.linalg.inv(earlier.from_field)
    return compare(earlier.grey, later.grey, between[:2]).grain >= 0.15


def _alike(earlier: _Thumbnail, later: _Thumbnail, x: int, y: int) -> bool:
    """Test whether two fields agree at a shift: strongly in coarse detail, and a little in fine detail."""
    seen = compare(earlier.grey, later.grey, np.array([[1.0, 0, x], [0, 1, y]]))
    return seen.correlation >= 0.55 and seen.even >= 0.2 and seen.grain >= 0.05


def _overlaps(fields: Sequence[Field], links: _Links) -> list[Overlap]:
    """Place linked fields in one mosaic, and return every pair that shares some area, in order."""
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
