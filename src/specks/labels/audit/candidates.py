"""Propose pairs of images to align, without comparing every image with every other."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from specks.labels.audit.fingerprint import Fingerprint

PATCH_BITS = 48
HASH_BITS = 40
LEAST_VOTES = 4
PER_IMAGE = 4
TURNS = 12
ORDERINGS = 24
REACH = 2


def by_keypoints(prints: Sequence[Fingerprint], files: np.ndarray, pool: Executor) -> np.ndarray:
    """Return rows (a, b, mirrored), a < b, of images that share ORB descriptors at about one rotation."""
    counts = np.array([len(one.points) for one in prints])
    images = np.repeat(np.arange(len(prints)), 2 * counts)
    mirrored = np.repeat(np.tile([False, True], len(prints)), np.repeat(counts, 2))
    angles = np.concatenate([np.concatenate([one.angles, 180 - one.angles]) for one in prints])
    codes = np.concatenate([one.descriptors.reshape(-1, 32) for one in prints])
    i, j = close_pairs(codes, files[images], PATCH_BITS, pool).T
    turn = (angles[j] - angles[i]) * np.where(mirrored[i], -1, 1)
    pair = (images[i] * len(prints) + images[j]) * 2 + (mirrored[i] ^ mirrored[j])
    ballots, votes = np.unique(pair * TURNS + np.rint(turn * TURNS / 360).astype(int) % TURNS, return_counts=True)
    pair, flip = np.divmod(ballots[votes >= LEAST_VOTES] // TURNS, 2)
    return _best(np.stack([*np.divmod(pair, len(prints)), flip], 1), votes[votes >= LEAST_VOTES])


def by_hash(prints: Sequence[Fingerprint], files: np.ndarray, pool: Executor) -> np.ndarray:
    """Return rows (a, b), a < b, of images with close perceptual hashes."""
    codes = np.stack([one.phash for one in prints])
    pairs = close_pairs(codes, files, HASH_BITS, pool)
    return _best(pairs, 256 - np.bitwise_count(codes[pairs[:, 0]] ^ codes[pairs[:, 1]]).sum(1, dtype=int))


def _best(pairs: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Keep the rows that are among the best `PER_IMAGE` of either of their images."""
    images = pairs[:, :2].ravel()
    order = np.lexsort((-np.repeat(merit, 2), images))
    rank = np.arange(len(order)) - np.searchsorted(images[order], images[order])
    return np.unique(pairs[order[rank < PER_IMAGE] // 2], axis=0)


def close_pairs(codes: np.ndarray, owners: np.ndarray, distance: int, pool: Executor) -> np.ndarray:
    """Return (M, 2) pairs of rows of `codes` (N, 32) uint8, of different `owners`, within `distance` bits.

    The rows are sorted by a few of their bytes, many times over, and each is compared with the next `REACH`. Close
    rows nearly always meet, and a row that occurs thousands of times costs no more than any other.
    """
    words = codes.view(np.uint64)
    columns = np.ascontiguousarray(codes.T)

    def meetings(chosen: np.ndarray) -> np.ndarray:
        keys = np.empty((len(codes), 2), "<u4")
        keys[:, 0] = np.arange(len(codes))
        for place, column in enumerate(chosen):
            keys.view(np.uint8)[:, 4 + place] = columns[column]
        order = (np.sort(keys.view("<i8")[:, 0]) & 0xFFFFFFFF).astype(np.intp)
        ranked = words.take(order, 0)
        found = []
        for step in range(1, REACH + 1):
            bits = np.bitwise_count(ranked[step:] ^ ranked[:-step])
            near = np.flatnonzero(bits[:, 0].astype(np.uint16) + bits[:, 1] + bits[:, 2] + bits[:, 3] <= distance)
            a, b = order[near], order[near + step]
            found.append((np.minimum(a, b) << 32 | np.maximum(a, b))[owners[a] != owners[b]])
        return np.concatenate(found)

    random = np.random.default_rng(0)
    choices = np.concatenate([random.permutation(32) for _ in range(ORDERINGS // 8)]).reshape(-1, 4)
    pairs = np.sort(np.concatenate(list(pool.map(meetings, choices))))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return np.stack([pairs >> 32, pairs & 0xFFFFFFFF], 1)
