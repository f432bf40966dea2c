"""Tell masks from the images among which they lie, and find the image and the class of each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from specks.core.errors import SpecksError
from specks.labels.folder import Folder
from specks.labels.formats.mask_pixels import looks_like_mask
from specks.labels.names import folded, listed, split_in, stem, words

_MASK = re.compile(r"\w*masks?|\w*labels?|gt|(ground)?truths?|segs?|segmentations?|annotations?")
_SURE = {"mask", "masks"}
_SEPARATOR = re.compile(r"[_\-. ]")
_LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm")
_IMAGE_WORDS = ("image", "img", "images", "raw", "original")


class MaskFile(NamedTuple):
    path: Path
    image: Path
    name: str | None
    """The class that its name or folder gives."""


def take_masks(folder: Folder) -> list[MaskFile]:
    """Remove all masks from the folder's images, and give those that have an image."""
    named = _named_as_masks(folder)
    sure = [batch for batch in named if _is_sure(folder, batch[0])]
    weak = [batch for batch in named if not _is_sure(folder, batch[0])]
    everything, gone, masks = folder.images, set[Path](), []

    def hide(batches: list[list[Path]]) -> None:
        hidden = gone.union(*batches)
        folder.keep_images(image for image in everything if image not in hidden)

    hide(named)
    unnamed = _named_after_images(folder)
    # The most doubtful come first, as those that turn out to be pictures may own later masks.
    for batches, later in ((unnamed, named), (weak, sure), (sure, [])):
        if batches:
            hide(batches + later)
        for batch in batches:
            if (found := _accept(folder, batch, named=batches is not unnamed)) is not None:
                masks += found
                gone.update(batch)
    hide([])
    return masks


def _is_sure(folder: Folder, path: Path) -> bool:
    return _given(folder) in path.parents or not _SURE.isdisjoint(words(folder.name(path)))


def _says_mask(name: str) -> bool:
    return any(map(_MASK.fullmatch, words(name)))


def _named_as_masks(folder: Folder) -> list[list[Path]]:
    """Batches of files whose name or folder has a word for a mask, or that `--labels-from` points at."""
    given = _given(folder)
    by_name = {image for image in folder.images if _says_mask(stem(image))}
    parents = {image.parent for image in folder.images}
    marked = {up for parent in parents for up in (parent, *parent.parents) if folder.root in up.parents}
    marked = {up for up in marked if _says_mask(up.name)}
    # A folder called `Segmentation` that holds one called `masks` is the data set, not its masks.
    marked -= {up for inner in {*marked, *(image.parent / "_" for image in by_name)} for up in inner.parents}
    batches = defaultdict(list)
    homes = {
        parent: next((up for up in (parent, *parent.parents) if up in marked or up == given), None)
        for parent in parents
    }
    for image in folder.images:
        if homes[image.parent] or image in by_name:
            batches[homes[image.parent] or image.parent, _is_sure(folder, image)].append(image)
    return list(batches.values())


def _given(folder: Folder) -> Path | None:
    labels = folder.options.labels_from
    return labels if labels and not folder.root.is_relative_to(labels) else None


def _named_after_images(folder: Folder) -> list[list[Path]]:
    """Batches of files such as `eye1_EX.tif` beside `eye1.jpg`, which only their pixels show to be masks."""
    batches = defaultdict(list)
    for image in folder.images:
        if image.suffix.lower() in _LOSSLESS:
            for key, rest in _readings(stem(image)):
                if any(other != image for other in folder.called(key)[:2]):
                    batches[image.parent, image.suffix, re.sub(r"\d", "", rest)].append(image)
                    break
    return [batch for batch in batches.values() if all(map(looks_like_mask, batch[:: max(len(batch) // 3, 1)]))]


def _accept(folder: Folder, batch: list[Path], named: bool) -> list[MaskFile] | None:
    """Those of the batch that have an image, or None if it is a batch of pictures after all."""
    found: list[MaskFile] = []
    doubts = {}
    for path in batch:
        try:
            found += filter(None, [_owner(folder, path, named)])
        except SpecksError as error:
            doubts[path] = str(error)
    first = batch[0]
    if not named:
        accepted = 2 * len(found) > len(batch) and not looks_like_mask(found[0].image)
    elif _is_sure(folder, first):
        accepted = bool(found) or (bool(folder.images) and looks_like_mask(first))
    else:
        accepted = any(looks_like_mask(mask.path) for mask in found[:3])
    if not accepted:
        return None
    for path, doubt in doubts.items():
        folder.note("error", "ambiguous-image", path, doubt)
    usual = max((folder.nearness(mask.image.parent, mask.path.parent)[0] for mask in found), default=0)
    found = [mask for mask in found if folder.nearness(mask.image.parent, mask.path.parent)[0] == usual]
    if lost := sorted(path.name for path in set(batch) - doubts.keys() - {mask.path for mask in found}):
        message = f"Masks for {len(lost)} images that are not here were passed over: {listed(lost)}."
        folder.note("warning", "missing-image", first.parent, message)
    return found


def _readings(name: str) -> Iterator[tuple[str, str]]:
    """Ways to read a mask's name as an image's name and a remainder, likeliest first."""
    yield name, ""
    cuts = [match.start() for match in _SEPARATOR.finditer(name)]
    yield from ((name[:cut], name[cut + 1 :]) for cut in reversed(cuts))
    if cuts and _says_mask(name[: cuts[0]]):
        yield name[cuts[0] + 1 :], ""
    for word in re.finditer(r"(?i)mask|label|seg|gt", name):
        yield from ((name[: word.start()] + other + name[word.end() :], "") for other in ("", *_IMAGE_WORDS))


def _owner(folder: Folder, path: Path, named: bool) -> MaskFile | None:
    # A folder named after the image may hold a mask for each object.
    folders = [(part, "") for part in reversed(folder.parts(path.parent)) if named]
    for key, rest in (*_readings(stem(path)), *folders):
        match = folder.match(key, path) if folder.called(key) else None
        if match and len({split_in(folder.parts(at.parent)) for at in (path, match.image)} - {None}) < 2:
            return MaskFile(path, match.image, _class(folder, path, match.image, rest))
    return None


def _class(folder: Folder, path: Path, image: Path, rest: str) -> str | None:
    if tokens := [token for token in _SEPARATOR.split(rest) if words(token) and not _says_mask(token)]:
        return "_".join(tokens)
    shared = {*map(folded, folder.parts(image.parent)), folded(stem(image))}
    given = _given(folder)
    parts = path.parent.relative_to(given).parts if given and given in path.parents else folder.parts(path.parent)
    for part in reversed(parts):
        if _says_mask(part):
            break
        if folded(part) not in shared and not split_in([part]) and folded(part) not in _IMAGE_WORDS:
            return re.sub(r"^\d+\. +", "", part)
    return None
