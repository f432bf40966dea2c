"""Shapes that mark no object: rulers, arrows and texts."""

from specks.labels.folder import Folder
from specks.labels.marks import ImageLabels


def note_rulers(folder: Folder, entries: list[ImageLabels], skipped: int) -> list[ImageLabels]:
    """Return one file's labels, and note how many of its shapes were `skipped`. Those alone make no negative."""
    message = f"{skipped} rulers, arrows or texts were passed over, as they outline no object."
    if skipped and any(entry.marks for entry in entries):
        folder.note("warning", "unread-shapes", entries[0].source, message)
    elif skipped:
        entries[0].error = entries[0].error or f"{message} It holds nothing else. Outline or click each object."
    return entries
