"""Find near neighbours by Hamming distance, in n log n time."""

from concurrent.futures import Executor

import numpy as np

ORDERINGS = 24
REACH = 2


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
