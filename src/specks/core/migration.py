"""What differs in an output folder of format version 1."""

from pathlib import Path


def changed_files(manifest: Path, written: object, names: list[str]) -> list[str] | None:
    """Return the files that changed after a manifest of version 1, which has no checksums. For a later one, None."""
    if not isinstance(written, list):
        return None
    return [name for name in names if (manifest.parent / name).stat().st_mtime > manifest.stat().st_mtime]
