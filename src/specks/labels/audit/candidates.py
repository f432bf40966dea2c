"""Propose pairs of images to align, without comparing every image with every other."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from specks.labels.audit.fingerprint import Fingerprint
from specks.labels.audit.neighbours import close_pairs

PATCH_BITS = 48
HASH_BITS = 40
LEAST_VOTES = 4
PER_IMAGE = 4
TURNS = 12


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
