"""`training.json`: how a model was trained, and on which images."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from specks.core.dataset import Sample
from specks.inference.card import Stored

_HASHED_BYTES = 1 << 22


class Point(Stored):
    """One point of the training curve."""

    step: int
    seconds: float
    loss: float
    validation_loss: float


class Record(Stored):
    plan: dict[str, Any]
    seed: int
    steps: int
    seconds: float
    device: str
    precision: str
    curve: tuple[Point, ...]
    images: dict[str, tuple[str, ...]]
    """The fingerprints of each split's images. They reveal no name and no pixel."""


def fingerprint(sample: Sample) -> str:
    """The same for a picture wherever its file is moved. A large file is known by its start and its length."""
    with sample.path.open("rb") as file:
        digest = blake2b(file.read(_HASHED_BYTES), digest_size=8)
    digest.update(f"{sample.path.stat().st_size}:{sample.frame}".encode())
    return digest.hexdigest()


def fingerprints(samples: Iterable[Sample]) -> tuple[str, ...]:
    return tuple(sorted(map(fingerprint, samples)))
