"""Find and align the thumbnails that show one place, in time near linear in their number.

Each is reduced to binary descriptors of its blobs. Sorting those brings like ones together, pairs of pictures with
several in common are aligned by RANSAC, and only those are compared pixel by pixel. A thin strip holds too few
blobs for that, so pictures that were taken one after another are also tried by phase correlation, and by
comparing every blob with every other, which finds more of those that are turned.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import cv2
import numpy as np
from scipy import fft

from specks.labels.audit.candidates import close_pairs

UPRIGHT, TURNED = 240, 100
"""The keypoints described as they lie, and the strongest of them described in a frame of their own as well."""
TURNED_MATCHES = 24
RADIUS = 11
MOST_DIFFERENT_BITS = {0: 76, 20_000: 56, 60_000: 40, 150_000: 32, 400_000: 24}
"""By the number of descriptors: among more of them chance matches come closer, and would fill the memory."""
LEAST_MATCHES = 3
PARTNERS = 10
"""No picture is aligned with more than this many of its best partners."""
MOST_PERIODIC = 0.3
"""The autocorrelation away from no shift. Rulings reach more, and line up with any other part of the chamber."""
SMALL = 160, 120
"""Phase correlation works at this size, whatever a picture's shape."""
EVERY_PAIR = 12
"""`shifts` and `turns` try every pair of this many pictures, and among more, each with the two before it."""
LEAST_PEAK = 5.2
"""In standard deviations of the correlation surface. Unrelated pictures reach about 4.5."""
MARGIN = 5
"""Nearer to the edge than this, a filter sees different surroundings in two pictures."""

_random = np.random.default_rng(0)
_SAMPLES = RADIUS * np.sqrt(_random.uniform(0.05, 1, 256)) * np.exp(2j * np.pi * _random.random(256))


@dataclass(frozen=True, eq=False)
class Detail:
    """A thumbnail without its lighting."""

    grey: np.ndarray
    mask: np.ndarray
    """uint8: 1 where it is examined."""

    @cached_property
    def inside(self) -> np.ndarray:
        return cv2.erode(self.mask, np.ones((2 * MARGIN + 1,) * 2, np.uint8))

    @cached_property
    def bold(self) -> np.ndarray:
        return self.band_passed(0.9, 9)

    @cached_property
    def even(self) -> np.ndarray:
        """`bold` with faint detail as strong as any, or else any one cell would line up with any other."""
        return self.bold / (cv2.blur(np.abs(self.bold), (9, 9)) + 0.5)

    @cached_property
    def smooth(self) -> np.ndarray:
        """Like `even`, at a scale that noise disturbs less."""
        smooth = self.band_passed(1.4, 11)
        return smooth / (cv2.blur(np.abs(smooth), (11, 11)) + 1.5)

    def band_passed(self, sigma: float, side: int) -> np.ndarray:
        pixels = self.grey.astype(np.float32)
        return (cv2.GaussianBlur(pixels, (side - 4,) * 2, sigma) - cv2.blur(pixels, (side, side))) * self.inside


@dataclass(frozen=True, eq=False)
class Keypoints:
    points: np.ndarray
    """(N,) complex: x + iy."""
    mirrored: np.ndarray
    codes: np.ndarray
    """(N, 32) uint8."""

    def strongest(self) -> "Keypoints":
        """Return those that are described in their own frame, which are enough to find a copy by."""
        return Keypoints(*(column[:TURNED].copy() for column in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Likeness:
    """How two aligned pictures compare where they overlap."""

    matrix: np.ndarray
    """The alignment, refined to a fraction of a pixel."""
    correlation: float = 0
    coherence: float = 0
    """The mean cosine of the difference in phase. Rulings and look-alike cells agree at few frequencies."""
    varied: bool = False
    """Whether there is more to go by than a grid, or one or two things on a flat background."""


def keypoints(detail: Detail) -> Keypoints:
    """Describe the strongest maxima of the Hessian's determinant, which are blobs and not lines."""
    even = detail.smooth
    xx, yy, xy = (cv2.Sobel(even, -1, across, down, ksize=5) for across, down in ((2, 0), (0, 2), (1, 1)))
    blobs = xx * yy - xy * xy
    peaks = np.flatnonzero((blobs == cv2.dilate(blobs, np.ones((5, 5), np.uint8))) & (blobs > 1))
    y, x = np.divmod(peaks[np.argsort(-blobs.flat[peaks], kind="stable")[:UPRIGHT]], even.shape[1])
    points = (x + 1j * y).astype(np.complex64)
    if not len(points):
        return Keypoints(points, np.zeros(0, bool), np.zeros((0, 32), np.uint8))
    upright = _sample(even, points[:, None] + _SAMPLES.astype(np.complex64))
    # The first moment gives a direction, and the sign of the next a handedness.
    turns = np.exp(1j * np.angle(upright[:TURNED] @ _SAMPLES))
    mirrored = (upright[:TURNED] @ _SAMPLES**2 / turns**2).imag < 0
    offsets = turns[:, None] * np.where(mirrored[:, None], _SAMPLES.conj(), _SAMPLES)
    samples = np.vstack([_sample(even, (points[:TURNED, None] + offsets).astype(np.complex64)), upright])
    flags = np.concatenate([mirrored, np.zeros(len(points), bool)])
    return Keypoints(np.concatenate([points[:TURNED], points]), flags, np.packbits(samples > 0, 1))


def coarse_detail(detail: Detail) -> tuple[np.ndarray, float]:
    """Return the detail that focus hardly changes, as a unit vector, and the strength of the fine detail beside it."""
    small = cv2.resize(detail.grey, (80, 80), interpolation=cv2.INTER_AREA).astype(np.float32)
    inside = cv2.erode(cv2.resize(detail.mask, (80, 80)), np.ones((13, 13), np.uint8))
    coarse = ((cv2.GaussianBlur(small, (0, 0), 1.5) - cv2.blur(small, (11, 11))) * inside)[2::4, 2::4].ravel()
    strength = np.linalg.norm(coarse) + 1e-3
    return coarse / strength, float((np.linalg.norm(detail.bold) + 1e-3) / strength)


def _sample(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(pixels, places[..., None].view(np.float32), None, cv2.INTER_LINEAR)


def alignments(
    every: Sequence[Keypoints], owners: np.ndarray, pool: Executor, least: int = LEAST_MATCHES
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (a, b, matrix) for pictures of different `owners` that may overlap, the likeliest first.

    The (2, 3) matrix takes pixel indices of `a` to those of `b`.
    """
    pictures = np.repeat(np.arange(len(every)), [len(one.points) for one in every])
    points, mirrored, codes = (np.concatenate([getattr(one, name) for one in every]) for name in vars(every[0]))
    bits = min(most for fewest, most in MOST_DIFFERENT_BITS.items() if len(codes) >= fewest)
    i, j = close_pairs(codes, owners[pictures], bits, pool).T
    # Dust on the optics matches where it lies, and must not outvote a real shift.
    kind = np.where(mirrored[i] != mirrored[j], 2, np.abs(points[i] - points[j]) < 2)
    ballots = (pictures[i] * len(every) + pictures[j]) * 3 + kind
    order = np.argsort(ballots, kind="stable")
    i, j, ballots = i[order], j[order], ballots[order]
    _, starts, votes = np.unique(ballots, return_index=True, return_counts=True)
    # Chance matches scatter, and true ones have about the shift of another.
    steps = np.round((points[j] - points[i]) / 6)
    keys = (ballots * 512 + steps.real.astype(int) + 256) * 512 + steps.imag.astype(int) + 256
    _, inverse, alike = np.unique(keys, return_inverse=True, return_counts=True)
    merit = np.maximum.reduceat(alike[inverse], starts) + votes / 8 if len(starts) else votes
    tried = np.zeros(len(every), int)
    for at in np.argsort(-merit, kind="stable")[: (merit >= least).sum()].tolist():
        own = slice(starts[at], starts[at] + min(votes[at], 200))
        a, b, flip = int(pictures[i[own.start]]), int(pictures[j[own.start]]), ballots[own.start] % 3 == 2
        if min(tried[a], tried[b]) < PARTNERS:
            tried[[a, b]] += 1
            if (matrix := _fit(points[i[own]], points[j[own]], flip)) is not None:
                yield a, b, matrix


def shrunk(detail: Detail) -> np.ndarray:
    """Return what `shifts` needs of a picture."""
    return cv2.convertScaleAbs(cv2.resize(detail.even, SMALL, interpolation=cv2.INTER_AREA), alpha=40, beta=128)


def shifts(pictures: Sequence[np.ndarray], wanted: Callable[[int, int], bool]) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (a, b, shift) for `wanted` pairs of `shrunk` pictures that line up. The shift is a share of their sides."""
    width, height = SMALL

    @lru_cache(EVERY_PAIR)
    def phases(at: int) -> np.ndarray:
        spectrum = fft.rfft2(pictures[at].astype(np.float32) - 128)
        return spectrum / np.sqrt(np.abs(spectrum) + 1e-3)  # Half whitened: frequencies with only noise stay weak.

    def likeness(a: int, b: int, x: int, y: int) -> float:
        first = pictures[a][max(-y, 0) : height - max(y, 0), max(-x, 0) : width - max(x, 0)] - 128.0
        return float(
            np.sum(first * (pictures[b][max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)] - 128.0))
        )

    near = np.arange(-3, 4)
    for a, b in _successive(len(pictures), wanted):
        surface = fft.irfft2(phases(b) * phases(a).conj(), (height, width))
        surface[np.ix_(near, near)] = 0  # Dust on the optics lines up at no shift.
        y, x = divmod(int(surface.argmax()), width)
        if surface[y, x] > LEAST_PEAK * surface.std():
            # The transform wraps round, so the peak stands for four shifts.
            best = max(product((x, x - width), (y, y - height)), key=lambda shift: likeness(a, b, *shift))
            yield a, b, np.divide(best, SMALL)


def turns(every: Sequence[Keypoints], wanted: Callable[[int, int], bool]) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (a, b, matrix) for `wanted` pairs that line up at any angle, by comparing all their strongest keypoints."""
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    for a, b in _successive(len(every), wanted):
        first, second = every[a].strongest(), every[b].strongest()
        if len(first.points) and len(second.points):
            matches = sorted(matcher.match(first.codes, second.codes), key=lambda match: match.distance)
            i, j = np.array([(match.queryIdx, match.trainIdx) for match in matches[:TURNED_MATCHES]]).T
            if (matrix := _fit(first.points[i], second.points[j], mirrored=False)) is not None:
                yield a, b, matrix


def _successive(count: int, wanted: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
    for b in range(count):
        yield from ((a, b) for a in reversed(range(0 if count <= EVERY_PAIR else max(b - 2, 0), b)) if wanted(a, b))


def _fit(first: np.ndarray, second: np.ndarray, mirrored: bool) -> np.ndarray | None:
    """Fit a shift to matched points, or a similarity where that explains clearly more of them."""
    moves = second - first
    near = np.abs(moves[:, None] - moves) <= 1.5
    inliers = near[near.sum(1).argmax()] & (not mirrored)
    if len(moves) > max(1.2 * inliers.sum(), 5):
        flip = np.array([-1 if mirrored else 1, 1, 1], np.float32)
        a, b = (one[:, None].view(np.float32) for one in (first, second))
        matrix, fitting = cv2.estimateAffinePartial2D(a * flip[:2], b, ransacReprojThreshold=1.5, maxIters=100)
        distinct = 0 if matrix is None else len(set(first[fitting[:, 0] > 0].tolist()))
        if distinct > max(1.3 * inliers.sum(), 5) and 0.75 < np.hypot(*matrix[0, :2]) < 1.33:
            return matrix * flip
    if len(set(first[inliers].tolist())) < LEAST_MATCHES:
        return None
    shift = moves[inliers].mean()
    return np.array([[1, 0, shift.real], [0, 1, shift.imag]], float)


def agreement(a: Detail, b: Detail, matrix: np.ndarray, least_correlation: float) -> Likeness:
    """Compare two pictures, unless they correlate too little. `matrix` takes pixel indices of `a` to those of `b`."""
    shared = cv2.warpAffine(a.inside, matrix, b.grey.shape[::-1], flags=cv2.INTER_NEAREST) & b.inside
    x, y, width, height = cv2.boundingRect(shared)
    if min(width, height) < 8:
        return Likeness(matrix)
    region, into = np.s_[y : y + height, x : x + width], matrix - [[0, 0, x], [0, 0, y]]
    mask = shared[region]
    first, second = cv2.warpAffine(a.bold, into, (width, height)) * mask, b.bold[region] * mask
    correlation = np.vdot(first, second) / np.sqrt(np.vdot(first, first) * np.vdot(second, second) + 1e-9)
    if correlation < least_correlation:
        return Likeness(matrix, float(correlation))
    shape = cv2.getOptimalDFTSize(height), cv2.getOptimalDFTSize(width)
    cross = fft.rfft2(cv2.warpAffine(a.even, into, (width, height)) * mask, shape)
    spectrum = fft.rfft2(b.even[region] * mask, shape)
    cross *= spectrum.conj()
    frequencies = np.stack(np.meshgrid(np.fft.rfftfreq(shape[1]), np.fft.fftfreq(shape[0])), -1)
    band = np.square(frequencies).sum(-1) < 0.25**2  # The finest detail is noise.
    slopes, phases, weights = 2 * np.pi * frequencies[band], np.angle(cross[band]), np.abs(cross[band])
    # What is left of the shift is a slope in the phase.
    rest = np.linalg.solve((slopes.T * weights) @ slopes + 1e-6 * np.eye(2), slopes.T @ (weights * phases))
    coherence = np.mean(np.cos(phases - slopes @ rest) * (weights > 0))
    live = (np.abs(second) > 0.2).astype(np.uint8)
    varied = live.sum() > 0.25 * mask.sum() or cv2.connectedComponents(cv2.dilate(live, np.ones((9, 9))))[0] > 4
    itself = fft.irfft2(np.abs(spectrum) ** 2, shape)
    peak, near = itself[0, 0], np.arange(-8, 8)
    itself[np.ix_(near, near)] = 0
    varied = varied and itself.max() < MOST_PERIODIC * peak
    return Likeness(matrix + np.outer(rest, [0, 0, 1]), float(correlation), float(coherence), bool(varied))
