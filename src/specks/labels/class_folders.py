"""Folders that name the class of the images in them."""

from collections.abc import Iterable
from pathlib import Path

from specks.labels.folder import Folder
from specks.labels.names import folded, split_in

_CONTAINERS = {"images", "image", "imgs", "img", "jpegimages", "data"}


def telling_folders(parts: Iterable[str]) -> list[str]:
    """Return the folder names that are no split or mere container, and so name a class or a specimen."""
    return [part for part in parts if folded(part) not in _CONTAINERS and not split_in([part])]


def folder_tags(folder: Folder) -> dict[Path, str]:
    """Return each image's innermost folder that is no split or container, if that makes two classes or more."""
    names = {}
    for parent in {image.parent for image in folder.images}:
        if telling := telling_folders(folder.parts(parent)):
            names[parent] = telling[-1]
    if len(set(names.values())) < (1 if folder.options.format == "folders" else 2):
        return {}
    return {image: names[image.parent] for image in folder.images if image.parent in names}


def named_folders(folder: Folder) -> dict[Path, str]:
    """Return class folders beside other labels, where folders more often stand for patients or days.

    They count only if no folder is numbered and the files repeat its name, as `benign/benign (1).png` does.
    """
    tags = folder_tags(folder)
    numbered = any(character.isdigit() for tag in set(tags.values()) for character in tag)
    repeating = sum(folded(image.name).startswith(folded(tag)) for image, tag in tags.items())
    return tags if not numbered and repeating > 0.9 * len(folder.images) else {}
