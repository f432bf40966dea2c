"""`training.json`: how a model was trained, and on which images."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Annotated, Any, Self

import cv2
import numpy as np
from pydantic import Field

from specks.core.dataset import Sample
from specks.core.stored import FORMAT_VERSION, Stored

_HASHED_BYTES = 1 << 22

_SIDE = 64
_RIM = 16
"""The border that is cut from a 256 px thumbnail. A frame or number that a camera burns in would make all its
sparse fields alike."""
_WAVES = np.array([(u, v) for u in range(6, 22) for v in range(6, 22) if (u + v) % 2]).T
"""Half of a middle band of the cosine transform. Slower waves are the lamp's; faster ones are lost in resizing."""
_FLAT = 0.5
"""A picture whose waves are weaker than this shows nothing by which to know it."""
MOST_DIFFERENT = 14
"""The largest Hamming distance between copies. Unrelated pictures differ in about 64 of the 128 bits."""

PerceptualHash = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class CurvePoint(Stored):
    """One point of the training curve."""

    step: int
    seconds: float
    loss: float
    validation_loss: float | None


class Record(Stored):
    format_version: int = FORMAT_VERSION
    plan: dict[str, Any]
    seed: int
    steps: int
    seconds: float = 0
    device: str
    precision: str
    curve: tuple[CurvePoint, ...]
    images: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The fingerprints of each split's images. They reveal no name and no pixel."""
    perceptual_hashes: dict[str, tuple[PerceptualHash, ...]] = Field(default_factory=dict)
    """For train and val, 128 bits an image that survive re-saving and resizing. No picture can be drawn from so few."""

    def after(self, parent: "Record") -> Self:
        """Add the images of the model that training started from."""

        def united(own: dict[str, tuple[str, ...]], older: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
            return own | {
                split: tuple(sorted({*own.get(split, ()), *older.get(split, ())})) for split in ("train", "val")
            }

        both = {
            "images": united(self.images, parent.images),
            "perceptual_hashes": united(self.perceptual_hashes, parent.perceptual_hashes),
        }
        return self.model_copy(update=both)


def fingerprint(sample: Sample) -> str:
    """Hash an image's content, whatever its path. Of a large file, only the start and the length count."""
    with sample.path.open("rb") as file:
        digest = blake2b(file.read(_HASHED_BYTES), digest_size=8)
    digest.update(f"{sample.path.stat().st_size}:{sample.frame}".encode())
    return digest.hexdigest()


def fingerprints(samples: Iterable[Sample]) -> tuple[str, ...]:
    """Return the sorted fingerprints of the samples."""
    return tuple(sorted(map(fingerprint, samples)))


def perceptual_hashes(pictures: Iterable[np.ndarray]) -> tuple[str, ...]:
    """Hash (H, W, 3) uint8 pictures of any size. Blank ones get no hash."""
    return tuple(sorted(bits.tobytes().hex() for pixels in pictures for bits in _bits([_thumbnail(pixels)])))


class HashIndex:
    """Tells whether a picture is one of those with these perceptual hashes, also turned or mirrored."""

    def __init__(self, known: Sequence[str]) -> None:
        self._known = np.frombuffer(bytes.fromhex("".join(known)), np.uint64).reshape(-1, 1, 2)

    def distance(self, pixels: np.ndarray) -> int:
        """Return the Hamming distance to the nearest known hash."""
        grey = _thumbnail(pixels)
        poses = _bits([np.rot90(side, turns) for side in (grey, grey.T) for turns in range(4)]).view(np.uint64)
        return int(np.bitwise_count(self._known ^ poses).sum(2).min(initial=128))

    def __contains__(self, pixels: np.ndarray) -> bool:
        return self.distance(pixels) <= MOST_DIFFERENT


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    # Whole grey levels are too coarse for the last step: a faint field has little else.
    larger = cv2.resize(grey, (4 * _SIDE, 4 * _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.resize(larger[_RIM:-_RIM, _RIM:-_RIM], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _bits(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (N, 16) uint8 hashes of the thumbnails that are not flat."""
    waves = np.array([cv2.dct(np.ascontiguousarray(grey))[_WAVES[0], _WAVES[1]] for grey in thumbnails])
    return np.packbits(waves[np.median(np.abs(waves), 1) >= _FLAT] > 0, 1)
