"""`training.json`: how a model was trained, and on which images."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Annotated, Any, Self

from pydantic import Field

from specks.core.dataset import Sample
from specks.core.stored import FORMAT_VERSION, Stored

_HASHED_BYTES = 1 << 22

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
