"""Find the edits that bear on a folder: its own review's, and those of reviews of folders above and below it."""

import os
import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from specks.core.errors import SpecksError
from specks.labels.edits.applied import Edits, with_nearest
from specks.labels.edits.digests import matches
from specks.labels.edits.records import ImageState, Key, Settings, printable
from specks.labels.edits.store import DEFAULT_PLACE, Store

RUN_RECORD = "run.json"


def find_edits(folder: Path, file: Path | None = None, *, follow_renames: bool = True) -> Edits | None:
    """Read the edits in `file`, or else of every review that covers the folder's images. Results have only their own.

    Where two reviews hold an image, the later revision wins. With `follow_renames`, which reads every edited image,
    the edits of a renamed one go under its new name. Return None if there are none that bear on a result.
    """
    if file is not None and not Path(file).is_file():
        raise SpecksError(f"--edits {file} does not exist. Give the file that 'specks review' wrote.")
    own, folder = Path(file or folder / DEFAULT_PLACE), folder.resolve()
    edits = _read(own) if own.is_file() else Edits(own, {}, Settings())
    for place in filter(_has_review, _nested(folder, own)):
        edits = _merged(edits, _seen_from(folder, place, _read(place / DEFAULT_PLACE)))
    if not _bears_on_results(edits):
        return None
    if follow_renames and not (folder / RUN_RECORD).is_file():
        edits = replace(edits, pictures=_following_renames(folder, edits.pictures))
    return edits


@contextmanager
def owning(folder: Path, file: Path) -> Iterator[None]:
    """Keep reviews of the folders above and below from running during the block, or refuse to run beside one.

    A review takes up the others' edits when it starts, so each image has one line of revisions.
    """
    with ExitStack() as held:
        if places := _nested(folder.resolve(), file):
            held.enter_context(_locked(file.with_name(f"open-{secrets.token_hex(4)}.lock")))
        for place in places:
            try:
                for lock in (place / DEFAULT_PLACE).parent.glob("open-*.lock"):
                    with _locked(lock):
                        pass
            except Timeout:
                raise SpecksError(
                    f"{place} is being reviewed, and it shares images with {folder}. Use that review, or stop it."
                ) from None
        yield


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """Hold the system's lock on a file, where its disk has locks, and then remove the file."""
    lock = FileLock(file, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise
    except (OSError, NotImplementedError):
        pass
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            file.unlink()


def _nested(folder: Path, file: Path) -> list[Path]:
    """List the folders of images above and below, whose reviews share edits with the one in `file`."""
    if (folder / RUN_RECORD).is_file() or file.resolve() != (folder / DEFAULT_PLACE).resolve():
        return []
    below = [Path(parent) for parent, _ in _walk(folder)][1:]
    return [place for place in (*folder.parents, *below) if not os.access(place / RUN_RECORD, os.F_OK)]


def _has_review(place: Path) -> bool:
    return os.access(place / DEFAULT_PLACE, os.R_OK)


def _bears_on_results(edits: Edits) -> bool:
    own = edits.settings
    return any((edits.pictures, edits.others, own.pixel_size, own.quantities, own.renamed, own.region))


def _read(file: Path) -> Edits:
    with Store(file) as store:
        settings = store.settings()
        return Edits(file, {one.key: one.renamed(settings.renamed) for one in store.pictures()}, settings)


def _walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder that is not hidden, with the names of its files."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield parent, names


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
    pictures = [replace(p, image=name) for p in edits.pictures.values() if p.revision and (name := moved(p.image))]
    settings = Settings(
        classes=old.classes,
        renamed=old.renamed,
        quantities={
            assay: {name: own for known, own in entered.items() if (name := specimen(known))}
            for assay, entered in old.quantities.items()
        },
    )
    others = {prefix if is_below else "": old} if old.pixel_size or old.region else {}
    return Edits(edits.file, {picture.key: picture for picture in pictures}, settings, others)


def _merged(edits: Edits, more: Edits) -> Edits:
    """Add another review's edits. Where their settings differ, the first's hold."""
    own, other = edits.settings, more.settings
    later = {
        k: p for k, p in more.pictures.items() if k not in edits.pictures or p.revision > edits.pictures[k].revision
    }
    settings = replace(
        own,
        classes=tuple(dict.fromkeys(own.classes + other.classes)),
        renamed=other.renamed | own.renamed,
        quantities={
            assay: other.quantities.get(assay, {}) | own.quantities.get(assay, {})
            for assay in other.quantities | own.quantities
        },
    )
    others = edits.others | {key: with_nearest(one, [edits.others.get(key, one)]) for key, one in more.others.items()}
    is_fuller = len(later) > len(edits.pictures) or not (edits.file.is_file() or edits.pictures)
    return Edits(more.file if is_fuller else edits.file, edits.pictures | later, settings, others)


def _following_renames(folder: Path, pictures: dict[Key, ImageState]) -> dict[Key, ImageState]:
    """Move the edits of each image that is no longer under its name to the one file that has its content."""
    edited = [picture for picture in pictures.values() if picture.edited]
    if not (lost := [one for one in edited if not matches(one.digest, folder / one.image)]):
        return pictures
    settled, by_length = {one.image for one in edited} - {one.image for one in lost}, defaultdict(list)
    for path in (Path(parent, name) for parent, names in _walk(folder) for name in names):
        if path.is_file():
            by_length[str(path.stat().st_size)].append(path)
    moved, gone = {}, set()
    for one in lost:
        twins = (path for path in by_length[one.digest.rpartition("-")[2]] if matches(one.digest, path))
        names = {printable(path.relative_to(folder).as_posix()) for path in twins}
        if len(free := list(names - settled)) == 1:
            moved[free[0], one.frame] = replace(one, image=free[0])
        if len(free) == 1 or names & settled:
            gone.add(one.key)
    return {key: one for key, one in pictures.items() if key not in gone} | moved
