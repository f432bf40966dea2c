"""A review's edits as other commands read them, and how much they cover."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from specks.labels.edits.records import Box, ImageState, Key, Settings


@dataclass(frozen=True)
class Reviewed:
    """How much of a set of images a person has reviewed. `str` gives it in sentences."""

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
    from_files: int = 0
    """Images in which the objects of label files took the place of a model's."""

    @classmethod
    def of(cls, pictures: Collection[ImageState], images: int, of_results: bool = False) -> "Reviewed":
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
            removed=sum(item.state == "rejected" and item.origin != "person" for item in objects),
            from_files=sum(of_results and picture.labelled for picture in pictures),
        )

    @property
    def edited(self) -> int:
        return self.finished + self.begun

    def __bool__(self) -> bool:
        return bool(self.edited or self.from_files)

    def __str__(self) -> str:
        taken = f"{self.from_files} of {self.images} images took their objects from label files, not from the model."
        if not self.edited:
            return taken if self.from_files else "No image's marks were changed."
        partly = f", and {self.begun} in part" if self.begun else ""
        return (
            f"A person reviewed {self.finished} of {self.images} images in full{partly}. Objects: {self.accepted} "
            f"accepted, {self.added} added, {self.changed} changed, {self.removed} removed."
        ) + (f" {taken}" if self.from_files else "")


@dataclass(frozen=True)
class Edits:
    """The edits that bear on one folder, with images named from that folder."""

    file: Path
    pictures: dict[Key, ImageState]
    settings: Settings
    others: dict[str, Settings] = field(default_factory=dict)
    """The settings of the reviews of subfolders, by their path with a final slash, and under "" of folders above."""

    def settings_of(self, image: str) -> Settings:
        """Return the settings with the pixel size and the region of the nearest review of an image that has them."""
        below = [self.others[prefix] for prefix in sorted(self.others) if prefix and image.startswith(prefix)]
        return with_nearest(self.settings, [self.others.get("", self.settings), self.settings, *below])

    def regions(self, key: Key, size: tuple[int, int]) -> tuple[Box, ...]:
        """Return the boxes in which the objects of an image of `size` count. With none, all of it counts."""
        return self.settings_of(key[0]).regions(size, self.pictures.get(key))


def with_nearest(settings: Settings, reviews: Iterable[Settings]) -> Settings:
    """Return the settings with the pixel size and the region of the last of `reviews` that has each."""
    for one in reviews:
        if one.pixel_size:
            settings = replace(settings, pixel_size=one.pixel_size)
        if one.region:
            settings = with_region_of(settings, one)
    return settings


def with_region_of(settings: Settings, other: Settings) -> Settings:
    """Return the settings with another's shared region, or with none if that has none."""
    return replace(settings, region=other.region, region_names=other.region_names, region_size=other.region_size)
