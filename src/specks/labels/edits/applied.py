"""A review's edits as other commands read them, and how much they cover."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from specks.core.errors import SpecksError
from specks.labels.edits.records import ImageState, Key, Settings
from specks.labels.edits.store import DEFAULT_PLACE, Store


@dataclass(frozen=True)
class Reviewed:
    """How much of a set of images a person has reviewed. `str` gives it as a sentence."""

    images: int
    finished: int = 0
    """Images that a person marked as done or as empty."""
    begun: int = 0
    """Images that a person edited and did not finish."""
    accepted: int = 0
    """Objects of a model or a label file that a person confirmed as they were. The next three are corrections."""
    added: int = 0
    changed: int = 0
    removed: int = 0

    @classmethod
    def of(cls, pictures: Iterable[ImageState], images: int) -> "Reviewed":
        edited = [picture for picture in pictures if picture.edited]
        objects = [item for picture in edited for item in picture.items if item.kind == "object"]
        accepted = [item for item in objects if item.state == "accepted"]
        return cls(
            images,
            finished=sum(picture.done for picture in edited),
            begun=sum(not picture.done for picture in edited),
            accepted=sum(item.source != "person" for item in accepted),
            added=sum(item.origin == "person" for item in accepted),
            changed=sum(item.first is not None for item in accepted),
            removed=sum(item.state == "rejected" for item in objects),
        )

    def __str__(self) -> str:
        partly = f", and {self.begun} in part" if self.begun else ""
        return (
            f"A person reviewed {self.finished} of {self.images} images in full{partly}. Objects: {self.accepted} "
            f"accepted, {self.added} added, {self.changed} changed, {self.removed} removed."
        )


@dataclass(frozen=True)
class Edits:
    file: Path
    pictures: dict[Key, ImageState]
    settings: Settings


def find_edits(folder: Path, file: Path | None = None) -> Edits | None:
    """Read the edits in `file`, or else the folder's own. Return None if there are none that bear on a result."""
    if file is not None and not Path(file).is_file():
        raise SpecksError(f"--edits {file} does not exist. Give the file that 'specks review' wrote.")
    file = Path(file or folder / DEFAULT_PLACE)
    if not file.is_file():
        return None
    with Store(file) as store:
        edits = Edits(file, {picture.key: picture for picture in store.pictures()}, store.settings())
    return edits if edits.pictures or replace(edits.settings, classes=(), inputs=()) != Settings() else None
