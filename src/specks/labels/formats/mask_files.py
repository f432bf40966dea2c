"""Tell masks from the images among which they lie, and find the image and the class of each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from specks.core.errors import SpecksError
from specks.labels.folder import Folder
from specks.labels.formats.mask_pixels import LOSSLESS, looks_like_mask
from specks.labels.names import folded, says_labels, split_in, stem, words

_SEPARATOR = re.compile(r"[_\-. ]")
_IMAGE_WORDS = ("image", "img", "images", "raw", "original")

CELLPOSE_PICKLE = (
    "It is Cellpose's own file, a pickle, which can run code when it is opened, so specks does not. In Cellpose, "
    "choose File > Save masks as PNG/tif, or run it with --save_png."
)


def is_cellpose_pickle(path: Path) -> bool:
    return path.name.lower().endswith("_seg.npy")


class MaskFile(NamedTuple):
    path: Path
    image: Path
    name: str | None
    """The class that its name or folder gives."""


def take_masks(folder: Folder) -> list[MaskFile]:
    """Remove all masks from the folder's images, and return those that have an image.

    A file is a mask if it is named after an image and its path says `mask`, or its pixels are flat areas. The files
    of a folder are judged together.
    """
    everything, labels = folder.images, folder.options.labels_from
    given = labels if labels and not folder.root.is_relative_to(labels) else None
    named = [b for (_, sure), b in _named_as_masks(folder, given).items() if sure or any(_flat(b))]
    _set_aside(folder, everything, named)
    unnamed = [batch for batch in _named_after_images(folder) if all(_flat(batch))]
    _set_aside(folder, everything, named + unnamed)
    masks: list[MaskFile] = []
    accepted = []
    for batch, by_word in [(batch, False) for batch in unnamed] + [(batch, True) for batch in named]:
        found, doubts = list[MaskFile](), {}
        for path in batch:
            try:
                found += filter(None, [_with_image(folder, path, given, by_word)])
            except SpecksError as error:
                doubts[path] = str(error)
        if by_word:
            has_images = folder.images and "mask" in folded(folder.name(batch[0]))
            is_masks = bool(found or doubts or (has_images and any(_flat(batch))))
        else:
            is_masks = 2 * len(found) > len(batch) and not looks_like_mask(found[0].image)
        if is_masks:
            masks += found
            accepted.append(batch)
            for path, doubt in doubts.items():
                folder.note("error", "ambiguous-image", path, doubt)
            lost = set(batch) - doubts.keys() - {mask.path for mask in found}
            folder.note_missing(batch[0].parent, sorted(path.name for path in lost))
        elif not by_word:
            folder.add_images(batch)  # Pictures after all, which may have masks of their own.
    _set_aside(folder, everything, accepted)
    return masks


def _set_aside(folder: Folder, everything: list[Path], batches: list[list[Path]]) -> None:
    hidden = set[Path]().union(*batches)
    if (images := [image for image in everything if image not in hidden]) != folder.images:
        folder.keep_images(images)


def _flat(batch: list[Path]) -> Iterator[bool]:
    return map(looks_like_mask, batch[:: max(len(batch) // 3, 1)])


def _named_as_masks(folder: Folder, given: Path | None) -> dict[tuple[Path, bool], list[Path]]:
    """Batch the files whose name or folder has a word for labels, by folder and by whether that word is `mask`."""
    by_name = {image for image in folder.images if says_labels(stem(image))}
    parents = {image.parent for image in folder.images}
    above = {up for parent in parents for up in (parent, *parent.parents)}
    marked = {up for up in above if folder.root in up.parents and says_labels(up.name)}
    # A folder called `Segmentation` that holds one called `masks` is the data set, not its masks.
    marked -= {up for inner in marked | by_name for up in inner.parents}
    homes = {p: next((up for up in (p, *p.parents) if up in marked or up == given), None) for p in parents}
    batches = defaultdict(list)
    for image in folder.images:
        if (home := homes[image.parent]) or image in by_name:
            sure = given in image.parents or not {"mask", "masks"}.isdisjoint(words(folder.name(image)))
            batches[home or image.parent, sure].append(image)
    return batches


def _named_after_images(folder: Folder) -> list[list[Path]]:
    """Batch the files such as `eye1_EX.tif` beside `eye1.jpg`, by folder and by what their names add."""
    batches = defaultdict(list)
    for image in folder.images:
        for key, rest in _image_names(stem(image)) if image.suffix.lower() in LOSSLESS else ():
            if len(namesakes := folder.called(key)) > (image in namesakes):
                batches[image.parent, image.suffix, re.sub(r"\d", "", rest)].append(image)
                break
    return list(batches.values())


def _image_names(name: str) -> Iterator[tuple[str, str]]:
    """Yield the ways to read a mask's name as an image's name and a remainder, likeliest first."""
    yield name, ""
    yield from ((name[: cut.start()], name[cut.end() :]) for cut in reversed([*_SEPARATOR.finditer(name)]))
    yield from ((re.sub(r"(?i)mask|label|seg|gt", word, name).strip("_-. "), "") for word in ("", *_IMAGE_WORDS))


def _with_image(folder: Folder, path: Path, given: Path | None, named: bool) -> MaskFile | None:
    # A folder named after the image may hold a mask for each object.
    folders = [(part, "") for part in reversed(folder.parts(path.parent)) if named]
    for key, rest in (*_image_names(stem(path)), *folders):
        if folder.called(key) and (image := folder.match(key, path)):
            rest = rest.removesuffix("cp_masks")  # Cellpose's suffix names no class.
            if tokens := [token for token in _SEPARATOR.split(rest) if words(token) and not says_labels(token)]:
                return MaskFile(path, image, "_".join(tokens))
            return MaskFile(path, image, _folder_class(folder, path, image, given))
    return None


def _folder_class(folder: Folder, path: Path, image: Path, given: Path | None) -> str | None:
    """Return the class that a folder below the masks' own names, as in `masks/nucleus/a.png`."""
    shared = {*map(folded, folder.parts(image.parent)), folded(stem(image)), *_IMAGE_WORDS}
    parts = path.parent.relative_to(given).parts if given and given in path.parents else folder.parts(path.parent)
    for part in reversed(parts):
        if says_labels(part):
            break
        if folded(part) not in shared and not split_in([part]):
            return re.sub(r"^\d+\. +", "", part)
    return None
