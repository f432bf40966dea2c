"""Digests of image files, by which edits stay with the image that they were made on."""

from functools import lru_cache
from pathlib import Path

from specks.core.output import checksum
from specks.labels.edits import migration


def digest(image: Path) -> str:
    """Return a file's SHA-256 and its length, or an empty string if it cannot be read."""
    try:
        status = image.stat()
        return _digest(image, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
    except OSError:
        return ""


def matches(stored: str, image: Path, sha256: str = "") -> bool:
    """Return whether a stored digest is that of an image. Where its `sha256` is known, the file is not read."""
    if stored.startswith(migration.PARTIAL):
        return migration.matches_in_part(stored, image)
    return stored.startswith(sha256) if sha256 else bool(stored) and stored == digest(image)


@lru_cache(2**16)
def _digest(image: Path, length: int, *_times: int) -> str:
    return f"{checksum(image)}-{length}"
