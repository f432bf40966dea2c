"""The perceptual hash: 128 bits of a picture that survive re-saving and resizing.

Models store these hashes in `training.json`, so the way in which they are computed must not change.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

_SIDE = 64
_WAVES = np.array([(u, v) for u in range(6, 22) for v in range(6, 22) if (u + v) % 2]).T
"""Half of a middle band of the cosine transform. Slower waves are the lamp's; faster ones are lost in resizing."""
_FLAT = 0.5
"""A picture whose waves are weaker than this shows nothing by which to know it."""
MOST_DIFFERENT = 14
"""The largest Hamming distance between copies. Unrelated pictures differ in about 64 of the 128 bits."""


def perceptual_hash(pixels: np.ndarray, every_pose: bool = False) -> np.ndarray:
    """Hash a grey or RGB uint8 picture of any size, and with `every_pose` its turned and mirrored forms too.

    Returns:
        (N, 16) uint8, with a row for each pose. A blank picture has none.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    # Whole grey levels are too coarse for the last step: a faint field has little else.
    larger = cv2.resize(grey, (4 * _SIDE, 4 * _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    rim = _SIDE // 4  # A frame or number that a camera burns in would make all its sparse fields alike.
    small = cv2.resize(larger[rim:-rim, rim:-rim], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    poses = [np.rot90(side, turns) for side in (small, small.T) for turns in range(4)] if every_pose else [small]
    waves = np.array([cv2.dct(np.ascontiguousarray(pose))[_WAVES[0], _WAVES[1]] for pose in poses])
    return np.packbits(waves[np.median(np.abs(waves), 1) >= _FLAT] > 0, 1)


def perceptual_hashes(pictures: Iterable[np.ndarray]) -> tuple[str, ...]:
    """Return the sorted hashes of some pictures, in hexadecimal."""
    return tuple(sorted(bits.tobytes().hex() for pixels in pictures for bits in perceptual_hash(pixels)))


class HashIndex:
    """Tells whether a picture is one of those with these perceptual hashes, also turned or mirrored."""

    def __init__(self, known: Sequence[str]) -> None:
        self._known = np.frombuffer(bytes.fromhex("".join(known)), np.uint64).reshape(-1, 1, 2)

    def distance(self, pixels: np.ndarray) -> int:
        """Return the Hamming distance to the nearest known hash."""
        poses = perceptual_hash(pixels, every_pose=True).view(np.uint64)
        return int(np.bitwise_count(self._known ^ poses).sum(2).min(initial=128))

    def __contains__(self, pixels: np.ndarray) -> bool:
        return self.distance(pixels) <= MOST_DIFFERENT
