"""Image registration: find the thumbnails that may show one place, align them, and measure how well they agree.

An index of ORB descriptors and perceptual hashes proposes a few partners for each picture, so the cost grows with the
number of pictures and not with the number of pairs. RANSAC aligns them. A strip that two tiles share holds too few
keypoints for that, and is aligned by phase correlation. Matrices are (3, 3), and act on pixel indices.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from scipy import fft

from specks.images.hashing import perceptual_hash

PATCH = 31
"""The side in pixels of what an ORB descriptor describes."""
CLOSE_BITS = 0.2
"""The share of their bits in which two descriptors or hashes of one thing may differ."""
LEAST_MATCHES = 4
PARTNERS = 4
"""The most that the index proposes for a picture."""
TILE = 16
"""The side in pixels of the squares in which aligned pictures are compared."""
RULED = 0.25
"""A ruled picture correlates this well with a shifted copy of itself."""
MATCHED_BITS, INLIER_PIXELS, MOST_ZOOM = 0.3, 2.5, 3.3
"""For RANSAC: the share of bits in which matched descriptors may differ, how far a match may lie from its place, and
the most that two pictures may differ in magnification."""
UNSHIFTED, PEAK_DEVIATIONS = 0.1, 6
"""An alignment is worth a comparison if pictures correlate this well as they lie, or if their phase correlation has
a peak of so many standard deviations. Chance reaches about five."""
PROMISING, CLOSE, AS_GOOD = 0.25, 0.9, 0.02
"""An alignment is refined if its correlation lies between the first two, and kept unless it falls by the third."""
PLAIN_SHIFT, LEAST_SHIFT = 0.03, 0.3
"""A turn or zoom by less than this share is taken for none, and so is a shift by fewer pixels than this."""
REFINING_STEPS = 4
SHRUNK, ENLARGED = 0.98, 1.1
"""The ratio of areas under which two pictures change places, and the zoom from which the finer is filtered anew."""
FLAT = 0.1
"""Detail of fewer grey levels is none."""
HIGHEST_FREQUENCY = 0.25
"""In cycles a pixel. Finer detail is noise."""


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A small grey copy of an image."""

    grey: np.ndarray
    mask: np.ndarray
    """uint8: 1 where it shows the specimen. An eyepiece's rim is the same in every photograph, and is left out."""

    @cached_property
    def detail(self) -> np.ndarray:
        """The picture without its lighting and its finest noise."""
        return _band_pass(self.grey, 1)

    @cached_property
    def even(self) -> np.ndarray:
        """The detail at one contrast everywhere, so that burnt-in text or one bold cell does not outweigh the rest."""
        return self.detail / (cv2.blur(np.abs(self.detail), (TILE - 1, TILE - 1)) + 0.5) * self.mask

    @cached_property
    def is_ruled(self) -> bool:
        """Whether it lines up with itself after a shift, as a chamber's rulings do with any other part of them."""
        itself = fft.irfft2(np.abs(fft.rfft2(self.even)) ** 2)
        peak, near = itself[0, 0], np.arange(-TILE // 2, TILE // 2)
        itself.put(np.ravel_multi_index(np.ix_(near, near), itself.shape, "wrap"), 0)
        return bool(itself.max() > RULED * peak)


@dataclass(frozen=True, eq=False)
class Features:
    """What the index knows of a thumbnail."""

    size: tuple[int, int]
    poses: np.ndarray
    """(N, 3) the x, y and direction in degrees of its keypoints."""
    descriptors: np.ndarray
    """(2, N, 32) uint8: ORB's 256 bits for each keypoint, as it is and as it looks in a mirror."""
    phash: np.ndarray

    @classmethod
    def of(cls, picture: Thumbnail, any_size: bool = True) -> "Features":
        """Describe a thumbnail. Without `any_size` that is quicker, and serves only pictures of one magnification."""
        # A smaller patch fits in the strip that two tiles share.
        keypoints, levels, patch = (256, 7, PATCH) if any_size else (160, 1, 21)
        height, width = picture.grey.shape
        even = cv2.addWeighted(picture.even, 32, picture.even, 0, 128, dtype=cv2.CV_8U)
        orb = cv2.ORB.create(keypoints, 1.2, levels, edgeThreshold=patch // 2, patchSize=patch, fastThreshold=30)
        found, plain = orb.detectAndCompute(even, None) if min(width, height) >= PATCH else ((), None)
        descriptors = np.zeros((2, 0, 32), np.uint8)
        if found:
            flipped = [cv2.KeyPoint(width - 1 - k.pt[0], k.pt[1], k.size, 180 - k.angle, 0, k.octave) for k in found]
            orb.setEdgeThreshold(0)  # Rounding at the border must not drop a keypoint from one list alone.
            descriptors = np.array([plain, orb.compute(cv2.flip(even, 1), flipped)[1]], np.uint8)
        poses = np.array([(*k.pt, k.angle) for k in found], np.float32).reshape(-1, 3)
        return cls((width, height), poses, descriptors, perceptual_hash(picture.grey))


def likely_pairs(features: Sequence[Features], owners: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (a, b, matrix from a to b), with a < b, for the pictures of different `owners` that may overlap."""
    if len(features) < 2:
        return
    hashed = np.flatnonzero([len(one.phash) for one in features])
    hashes = np.concatenate([one.phash for one in features])
    i, j = close_pairs(hashes, owners[hashed]).T
    distances = np.bitwise_count(hashes[i] ^ hashes[j]).sum(1, dtype=int)
    for a, b in _best(np.stack([hashed[i], hashed[j]], 1), -distances):
        yield a, b, stretch(features[a].size, features[b].size)
    # Each pair of like descriptors is a vote for its two pictures, at its rotation to the nearest 30 degrees.
    counts = np.array([len(one.poses) for one in features])
    pictures = np.repeat(np.arange(len(features)), 2 * counts)
    mirrored = np.repeat(np.tile([False, True], len(features)), np.repeat(counts, 2))
    angles = np.concatenate([side for one in features for side in (one.poses[:, 2], 180 - one.poses[:, 2])])
    i, j = close_pairs(np.concatenate([one.descriptors.reshape(-1, 32) for one in features]), owners[pictures]).T
    turns = np.rint((angles[j] - angles[i]) * np.where(mirrored[i], -1, 1) / 30).astype(int) % 12
    shape = len(features), len(features), 2, 12
    ballots = np.ravel_multi_index((pictures[i], pictures[j], mirrored[i] ^ mirrored[j], turns), shape)
    ballots, votes = np.unique(ballots, return_counts=True)
    rows = np.stack(np.unravel_index(ballots, shape)[:3], 1)
    for a, b, flip in _best(rows[votes >= LEAST_MATCHES], votes[votes >= LEAST_MATCHES]):
        if (matrix := align(features[a], features[b], bool(flip))) is not None:
            yield a, b, matrix


def _best(pairs: np.ndarray, merit: np.ndarray) -> list[list[int]]:
    """Keep the rows that are among the best `PARTNERS` of either of their pictures."""
    pictures = pairs[:, :2].ravel()
    order = np.lexsort((-np.repeat(merit, 2), pictures))
    rank = np.arange(len(order)) - np.searchsorted(pictures[order], pictures[order])
    return np.unique(pairs[order[rank < PARTNERS] // 2], axis=0).tolist()


def close_pairs(codes: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return (M, 2) pairs of rows of uint8 `codes` that have different `owners`, and nearly the same bits.

    The rows are sorted by each four of their bytes in turn, and each is compared with the next two. Close rows nearly
    always meet, and a row that occurs thousands of times costs no more than any other.
    """
    words, random, found = codes.view(np.uint64), np.random.default_rng(0), []
    for chosen in np.concatenate([random.permutation(codes.shape[1]) for _ in range(3)]).reshape(-1, 4):
        keys = codes.take(chosen, 1).view(np.uint32)[:, 0].astype(np.int64) << 32 | np.arange(len(codes))
        order = np.sort(keys) & 0xFFFFFFFF
        ranked = words.take(order, 0)
        for step in (1, 2):
            bits = sum(np.bitwise_count(ranked[step:] ^ ranked[:-step]).T, np.uint16(0))
            near = np.flatnonzero(bits <= CLOSE_BITS * 8 * codes.shape[1])
            a, b = order[near], order[near + step]
            found.append((np.minimum(a, b) << 32 | np.maximum(a, b))[owners[a] != owners[b]])
    pairs = np.sort(np.concatenate(found))
    return np.stack(np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], 1 << 32), 1)


def align(a: Features, b: Features, mirrored: bool = False) -> np.ndarray | None:
    """Estimate the similarity transform from a's keypoints to b's by RANSAC, or return None."""
    if not (len(a.poses) and len(b.poses)):
        return None
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(a.descriptors[int(mirrored)], b.descriptors[0])
    matches = np.array([(m.queryIdx, m.trainIdx) for m in nearest if m.distance <= MATCHED_BITS * 256])
    if len(matches) <= LEAST_MATCHES:
        return None
    flip = np.array([-1 if mirrored else 1, 1, 1], np.float32)
    first, second = a.poses[matches[:, 0], :2] * flip[:2], b.poses[matches[:, 1], :2]
    matrix, inliers = cv2.estimateAffinePartial2D(
        first, second, ransacReprojThreshold=INLIER_PIXELS, maxIters=len(a.poses) * 2
    )
    if matrix is None or inliers.sum() <= LEAST_MATCHES or not 1 / MOST_ZOOM < np.hypot(*matrix[0, :2]) < MOST_ZOOM:
        return None
    return np.vstack([matrix * flip, [0, 0, 1]])


class Edges:
    """The four edges of a picture, ready for phase correlation with the opposite edges of another."""

    def __init__(self, picture: Thumbnail, width: float, step: int = 1) -> None:
        """Take the share `width` of the longer side, at every `step`th pixel. It finds overlaps up to 1.5 of that."""
        self._step, self._sides, self.even = step, [], cv2.blur(picture.even, (step, step))[::step, ::step]
        side = max(round(width * max(self.even.shape)), 1)
        # With as many zeros beside a strip, a shift does not wrap round.
        self._shape = cv2.getOptimalDFTSize(max(self.even.shape)), cv2.getOptimalDFTSize(2 * side)
        for pixels in (self.even, self.even.T):
            strips, length, side = np.zeros((2, *self._shape), np.float32), len(pixels), min(side, *pixels.shape)
            strips[:, :length, :side] = pixels[:, :side], pixels[:, -side:]
            spectra = fft.rfft2(strips)
            # They are only half whitened, so that frequencies with nothing but noise stay weak.
            self._sides.append((spectra / np.sqrt(np.abs(spectra) + 1e-3), pixels.shape[1] - side))

    def shifts(self, other: "Edges") -> Iterator[np.ndarray]:
        """Yield the matrices of the shifts at which this picture lines up with another, which may be no shift."""
        alike = np.vdot(self.even, other.even) if self.even.shape == other.even.shape else 0
        if alike > UNSHIFTED * np.linalg.norm(self.even) * np.linalg.norm(other.even):
            yield np.eye(3)
        if (shape := self._shape) != other._shape:
            return
        for axis, ((own, own_start), (theirs, their_start)) in enumerate(zip(self._sides, other._sides, strict=True)):
            surfaces = fft.irfft2([own[1] * theirs[0].conj(), theirs[1] * own[0].conj()], shape)
            for sign, start, surface in zip((-1, 1), (own_start, their_start), surfaces, strict=True):
                _, peak, _, place = cv2.minMaxLoc(surface)
                if peak > PEAK_DEVIATIONS * cv2.norm(surface) / surface.size**0.5:
                    across, along = ((at + n // 2) % n - n // 2 for at, n in zip(place, shape[::-1], strict=True))
                    yield shift(sign * self._step * np.roll([start + across, along], axis))


def stretch(a: Sequence[float], b: Sequence[float]) -> np.ndarray:
    """Return the matrix between the pixel indices of one picture at two sizes."""
    x, y = b[0] / a[0], b[1] / a[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def shift(step: np.ndarray) -> np.ndarray:
    """Return the matrix of an (x, y) shift."""
    return np.array([[1, 0, step[0]], [0, 1, step[1]], [0, 0, 1]], float)


def best_fit(a: Thumbnail, b: Thumbnail, matrix: np.ndarray) -> "Similarity":
    """Compare two pictures under a rough alignment, which is refined where it is promising and not yet close."""
    rough = seen = Similarity(a, b, matrix)
    if rough.correlation < PROMISING:
        return rough
    # A stage only shifts, so a plain shift is preferred wherever it fits as well. It is taken in the overlap.
    if np.abs(matrix[:2, :2] - np.eye(2)).max() < PLAIN_SHIFT:
        first, second = (np.append(np.divide(one.grey.shape[::-1], 2), 1) for one in (a, b))
        middle = (first + np.linalg.solve(matrix, second)) / 2
        step = (matrix @ middle - middle)[:2]
        seen = seen.shifted(step * (np.abs(step) > LEAST_SHIFT))
        seen = seen if seen.correlation >= CLOSE else seen.shifted(seen.matrix[:2, 2] + seen.residual())
    elif rough.correlation < CLOSE and rough.coherence > 0:
        start, steps = matrix[:2].astype(np.float32), (cv2.TERM_CRITERIA_COUNT, REFINING_STEPS, 0)
        with suppress(cv2.error):  # It did not converge.
            finer = cv2.findTransformECC(a.detail, b.detail, start, cv2.MOTION_AFFINE, steps)[1]
            seen = Similarity(a, b, np.vstack([finer, [0, 0, 1]]))
    return seen if seen.correlation >= rough.correlation - AS_GOOD else rough


class Similarity:
    """How two aligned pictures agree where they overlap, at the coarser of their scales."""

    def __init__(self, a: Thumbnail, b: Thumbnail, matrix: np.ndarray) -> None:
        self.matrix, self._pictures, from_a = matrix, (a, b), np.eye(3)
        if abs(np.linalg.det(matrix)) < SHRUNK:
            a, b, matrix, from_a = b, a, np.linalg.inv(matrix), matrix
        # Only the box round the overlap is worked on, which between tiles is a small part of either.
        height, width = b.grey.shape
        corners = np.linalg.inv(matrix)[:2] @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        low = np.floor(corners.min(1)).clip(0, np.subtract(a.grey.shape[::-1], 1)).astype(int)
        high = np.ceil(corners.max(1)).clip(low + 1, a.grey.shape[::-1]).astype(int)
        box, matrix, self._from_a = np.s_[low[1] : high[1], low[0] : high[0]], matrix @ shift(low), shift(-low) @ from_a
        zoom, covered = abs(np.linalg.det(matrix)) ** 0.5, a.mask[box] & _warped(b.mask, matrix, high - low)
        smaller = min(np.count_nonzero(a.mask), np.count_nonzero(b.mask) / zoom**2)
        self.overlap = min(1.0, np.count_nonzero(covered) / max(smaller, 1))
        """The share of the smaller picture that the other covers."""
        # Near either picture's edge the filter sees different surroundings.
        self._inside = cv2.erode(covered, np.ones((5, 5), np.uint8), borderValue=(0,))
        self._x = a.detail[box] * self._inside
        self._y = _warped(b.detail if zoom < ENLARGED else _band_pass(b.grey, zoom), matrix, high - low) * self._inside
        first, second = (float(np.vdot(one, one)) ** 0.5 + 1e-6 for one in (self._x, self._y))
        self.correlation = float(np.vdot(self._x, self._y)) / (first * second)
        """Of their band-passed grey levels. 1 is identical."""
        self.contrast = max(first / second, second / first)
        """How many times stronger the detail of one is, as it is beside another plane of focus."""

    def shifted(self, step: np.ndarray) -> "Similarity":
        """Compare the same pictures under an (x, y) shift."""
        return self if (shift(step) == self.matrix).all() else Similarity(*self._pictures, shift(step))

    def residual(self) -> np.ndarray:
        """Return the further (x, y) shift to the nearest peak of the correlation, to a fraction of a pixel."""
        x, y, units = self._x.ravel(), self._y.ravel(), np.array([1, self._x.shape[1]])

        @cache
        def product(lag: int) -> float:  # The overlap's border is zero, so a row may run on into the next.
            return float(x[:-lag] @ y[lag:] if lag > 0 else x[-lag:] @ y[: max(len(y) + lag, 0)])

        moves, at = np.array([(0, 0), (-1, 0), (0, -1), (1, 0), (0, 1)]), np.zeros(2, int)
        for _ in range(2 * REFINING_STEPS):
            products = np.array([product(lag) for lag in ((at + moves) @ units).tolist()])
            if not products.argmax():
                before, after = products[1:3], products[3:]
                peak = at + (after - before) / 2 / (2 * products[0] - before - after + 1e-9)  # of a parabola
                return peak * (np.abs(peak).max() > LEAST_SHIFT / 2)
            at += moves[products.argmax()]
        return at

    @property
    def is_bare(self) -> bool:
        """Whether most of the overlap is quite flat, so that any one thing there lines up with any like it."""
        return bool(np.count_nonzero(np.abs(self._x) > FLAT) < np.count_nonzero(self._inside) / 4)

    @cached_property
    def coherence(self) -> float:
        """The mean cosine of the difference in phase, less what chance gives in an overlap of this size.

        Rulings, dust and look-alike cells agree at few frequencies, and one place at nearly all.
        """
        x, y, width, height = cv2.boundingRect(self._inside)
        if min(width, height) < 2:
            return 0
        shape = cv2.getOptimalDFTSize(height), cv2.getOptimalDFTSize(width)
        parts = (one[y : y + height, x : x + width] for one in (self._x, self._y))
        first, second = (fft.rfft2(one / (cv2.blur(np.abs(one), (9, 9)) + 0.5), shape) for one in parts)
        band = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) < HIGHEST_FREQUENCY
        cross = (first * second.conj())[band]
        return float(np.mean(cross.real / (np.abs(cross) + 1e-9))) - 2 / len(cross) ** 0.5

    def within(self, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Return the correlation in some squares, given in pixels of the first picture. NaN is outside the overlap."""
        centres = centres @ self._from_a[:2, :2].T + self._from_a[:2, 2]
        radii = np.maximum(radii * abs(np.linalg.det(self._from_a)) ** 0.5, TILE / 4)[:, None]
        corners = (np.rint(centres + sign * radii).astype(int).clip(0, self._x.shape[::-1]).T for sign in (-1, 1))
        (left, top), (right, bottom) = corners
        products = self._inside, self._x * self._y, self._x**2, self._y**2
        tables = (cv2.integral(one, sdepth=cv2.CV_64F) for one in products)
        area, xy, xx, yy = (t[bottom, right] - t[top, right] - t[bottom, left] + t[top, left] for t in tables)
        return np.where(area > 2 * radii[:, 0] ** 2, xy / np.sqrt(np.abs(xx * yy) + 1e-9), np.nan)


def _warped(pixels: np.ndarray, matrix: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return a picture of `size` with the pixels to which `matrix` takes its own. Only real values are interpolated."""
    left, top = step = matrix[:2, 2].astype(int)
    if min(step) >= 0 and (matrix == shift(step)).all() and (step + size <= pixels.shape[::-1]).all():
        return pixels[top : top + size[1], left : left + size[0]]
    between = cv2.INTER_LINEAR if pixels.dtype.kind == "f" else cv2.INTER_NEAREST
    return cv2.warpAffine(pixels, matrix[:2], size.tolist(), flags=cv2.WARP_INVERSE_MAP | between)


def _band_pass(grey: np.ndarray, zoom: float) -> np.ndarray:
    pixels = grey.astype(np.float32)
    narrow, wide = (2 * round(2.5 * sigma) + 1 for sigma in (zoom, 3 * zoom))
    return cv2.GaussianBlur(pixels, (narrow, narrow), zoom) - cv2.GaussianBlur(pixels, (wide, wide), 3 * zoom)
