"""Find the edits that bear on a folder: its own review's, and those of reviews of folders above and below it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from specks.core.errors import SpecksError
from specks.labels.edits.applied import Edits, with_nearer
from specks.labels.edits.records import ImageState, Key, Settings, digest, printable
from specks.labels.edits.store import DEFAULT_PLACE, Store

RUN_RECORD = "run.json"


def find_edits(folder: Path, file: Path | None = None) -> Edits | None:
    """Read the edits in `file`, or else of every review that covers the folder's images.

    Where two reviews hold an image, the later revision wins. The edits of a renamed image go under its new name.
    Return None if there are none that bear on a result.
    """
    if file is not None and not Path(file).is_file():
        raise SpecksError(f"--edits {file} does not exist. Give the file that 'specks review' wrote.")
    is_results, own = (folder / RUN_RECORD).is_file(), Path(file or folder / DEFAULT_PLACE)
    folder = folder.resolve()
    found = [_read(own)] if own.is_file() else []
    if not is_results and own.resolve() == (folder / DEFAULT_PLACE).resolve():
        others = [place for place in (*folder.parents, *_subfolders(folder)) if _has_review(place)]
        found += [_seen_from(folder, place, _read(place / DEFAULT_PLACE)) for place in others]
    if not (found := [edits for edits in found if _bears_on_results(edits) or edits.file == own]):
        return None
    edits = _merged(found)
    if not _bears_on_results(edits):
        return None
    return edits if is_results else replace(edits, pictures=_following_renames(folder, edits.pictures))


def _has_review(place: Path) -> bool:
    return os.access(place / DEFAULT_PLACE, os.R_OK) and not (place / RUN_RECORD).is_file()


def _bears_on_results(edits: Edits) -> bool:
    own = edits.settings
    return any((edits.pictures, edits.nested, own.pixel_size, own.splits, own.quantities, own.renamed, own.region))


def _read(file: Path) -> Edits:
    with Store(file) as store:
        return Edits(file, {picture.key: picture for picture in store.pictures()}, store.settings())


def walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder that is not hidden, with the names of its files."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield parent, names


def _subfolders(folder: Path) -> list[Path]:
    return [Path(parent) for parent, _ in walk(folder)][1:]


def _seen_from(folder: Path, place: Path, edits: Edits) -> Edits:
    """Return what a person did in the review of `place`, under the names that it has from `folder`."""
    is_below = place.is_relative_to(folder)
    prefix = printable((place.relative_to(folder) if is_below else folder.relative_to(place)).as_posix()) + "/"

    def moved(name: str) -> str | None:
        return prefix + name if is_below else name.removeprefix(prefix) if name.startswith(prefix) else None

    def specimen(name: str) -> str | None:
        """Images that lie in a review's own folder are a specimen with that folder's name."""
        if is_below:
            return prefix[:-1] if name == printable(place.name) else moved(name)
        return printable(folder.name) if name == prefix[:-1] else moved(name)

    old = edits.settings
    pictures = [replace(p, image=name) for p in edits.pictures.values() if p.edited and (name := moved(p.image))]
    settings = Settings(
        classes=old.classes,
        renamed=old.renamed,
        splits=tuple((name, page, split) for image, page, split in old.splits if (name := moved(image))),
        quantities={name: own for known, own in old.quantities.items() if (name := specimen(known))},
    )
    by_key = {picture.key: picture for picture in pictures}
    if not is_below:
        return Edits(edits.file, by_key, with_nearer(settings, old))
    return Edits(edits.file, by_key, settings, {prefix: old} if old.pixel_size or old.region else {})


def _merged(found: list[Edits]) -> Edits:
    """Merge reviews. Where their settings differ, the earlier in the list holds."""
    pictures: dict[Key, ImageState] = {}
    settings = found[0].settings
    for edits in found:
        pictures |= {k: p for k, p in edits.pictures.items() if k not in pictures or p.edited > pictures[k].edited}
        other = edits.settings
        settings = replace(
            with_nearer(settings, with_nearer(other, settings)),
            classes=tuple(dict.fromkeys(settings.classes + other.classes)),
            renamed=other.renamed | settings.renamed,
            splits=tuple(
                {(image, page): (image, page, split) for image, page, split in other.splits + settings.splits}.values()
            ),
            quantities=other.quantities | settings.quantities,
        )
    file = max(found, key=lambda edits: sum(bool(p.edited) for p in edits.pictures.values())).file
    return Edits(file, pictures, settings, {key: value for edits in found for key, value in edits.nested.items()})


def _following_renames(folder: Path, pictures: dict[Key, ImageState]) -> dict[Key, ImageState]:
    """Move the edits of each image that is no longer under its name to the one file that has its content."""
    edited = [picture for picture in pictures.values() if picture.edited]
    if not (lost := [one for one in edited if digest(folder / one.image) != one.digest]):
        return pictures
    settled = {one.image for one in edited} - {one.image for one in lost}
    lengths, files = {one.digest.rpartition("-")[2] for one in lost}, defaultdict(list)
    for path in (Path(parent, name) for parent, names in walk(folder) for name in names):
        name = printable(path.relative_to(folder).as_posix())
        if name not in settled and path.is_file() and str(path.stat().st_size) in lengths:
            files[digest(path)].append((name, digest(path, middle=True)))
    moved, gone = {}, set()
    known = {(one.digest, one.middle_digest) for one in edited if one.image in settled}
    for one in lost:
        names = [name for name, middle in files[one.digest] if one.middle_digest in ("", middle)]
        if len(names) == 1:
            moved[names[0], one.frame] = replace(one, image=names[0])
        if len(names) == 1 or (one.digest, one.middle_digest) in known:
            gone.add(one.key)
    return {key: one for key, one in pictures.items() if key not in gone} | moved
