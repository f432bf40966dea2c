"""Output that appears whole or not at all, and never on top of a user's files."""

import codecs
import errno
import glob
import hashlib
import json
import re
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from specks.core import migration
from specks.core.errors import SpecksError

MANIFEST = ".specks-output.json"
"""The checksum of each file that specks wrote into a folder, so that replacing the folder loses nothing else."""
REVIEW = ".specks"
"""The folder of a review. `predict` carries it over to the results that replace reviewed ones."""
Kind = Literal["demo", "model", "prediction", "report", "evaluation", "inspection", "explanation", "data set"]
_MARKERS: dict[str, Kind] = {
    "faecal/report.json": "demo",
    "model.json": "model",
    "run.json": "prediction",
    "report.json": "report",
    "evaluation.json": "evaluation",
    "inspection.json": "inspection",
    "explanation.json": "explanation",
}
"""The first of these files that an output holds tells its kind. With none, it is a converted data set."""
RENAME_PAUSES = (0.1, 0.2, 0.5, 1, 2, 3, 3)
"""Seconds between tries. An antivirus lets go of a new file within a few."""
_LITTER = re.compile(
    r"(^|/)(@eaDir/.*|(\.DS_Store|\._[^/]*|Icon\r|Thumbs\.db|desktop\.ini|~\$[^/]*|\.~lock\.[^/]*#))$", re.IGNORECASE
)
"""What Finder, Explorer, a NAS and spreadsheets leave in any folder that they show."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RESERVED: ContextVar[frozenset[Path]] = ContextVar("reserved", default=frozenset())
"""The outputs that this thread holds."""
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def checksum(file: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def check_unreserved(out: Path) -> None:
    """Refuse an output folder that another run is writing."""
    if out.resolve() not in _RESERVED.get() and _lock_path(out).exists():
        with _locked(out):
            pass


def check_destination(out: Path, kind: Kind, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output folder whose replacement would lose anything. Call it before long work.

    Only an unchanged output of the same `kind` that holds none of `inputs` is replaced, and only with `overwrite`.
    A folder that another run is writing is refused too.
    """
    check_unreserved(out)
    if not out.exists():
        return
    real = out.resolve()
    for source in inputs:
        if source.resolve().is_relative_to(real):
            raise SpecksError(f"--out {out} holds the input {source}. Choose another folder.")
    if not out.is_dir():
        raise SpecksError(f"--out {out} is a file. Give a folder.")
    if not (present := _files(out) - {MANIFEST}):
        return
    try:
        written = json.loads((out / MANIFEST).read_bytes())
    except (OSError, ValueError):
        raise SpecksError(
            f"--out {out} already holds files that specks did not write. Choose another folder."
        ) from None
    if (found := next((found for name, found in _MARKERS.items() if name in written), "data set")) != kind:
        raise SpecksError(f"--out {out} holds an earlier {found}, which no {kind} replaces. Choose another folder.")
    if kind == "prediction":
        present = {name for name in present if not name.startswith(f"{REVIEW}/")}
    if foreign := sorted(present.difference(written)):
        raise SpecksError(f"{out} holds {foreign[0]}, which specks did not write. Move it, or choose another --out.")
    if not overwrite:
        raise SpecksError(f"{out} already exists. Choose another --out, or pass --overwrite to replace it.")
    if (changed := migration.changed_files(out / MANIFEST, written, sorted(present))) is None:
        changed = [name for name in sorted(present) if checksum(out / name) != written[name]]
    if changed:
        raise SpecksError(f"{out / changed[0]} has changed since specks wrote it. Move it, or choose another --out.")


@contextmanager
def reserved(out: Path) -> Iterator[None]:
    """Keep other runs from `out` during the block, and clear what killed runs left beside it.

    `staged` does this itself. A run that writes beside `out` before it stages, such as to a checkpoint, holds
    this round all of it. A full disk in the block becomes a `SpecksError`.
    """
    real = out.resolve()
    if real in _RESERVED.get():
        yield
        return
    token = _RESERVED.set(_RESERVED.get() | {real})
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with _locked(out) as alone:
            if alone:
                _drop_leftovers(real)
            yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise SpecksError(
            f"{out} could not be written: {error.strerror}. Free some space, or choose an --out on another disk."
        ) from error
    finally:
        _RESERVED.reset(token)


@contextmanager
def staged(out: Path, kind: Kind, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a hidden folder to write into, which becomes `out` only if the block succeeds."""
    check_destination(out, kind, overwrite=overwrite, inputs=inputs)
    with reserved(out), _hidden_folder(out.resolve(), kind, overwrite) as folder:
        yield folder


@contextmanager
def _hidden_folder(out: Path, kind: Kind, overwrite: bool) -> Iterator[Path]:
    # Not mkdtemp: on Windows, whatever is made in its folder stays private to its maker.
    holder = out.with_name(f".{out.name}.{secrets.token_hex(4)}.partial")
    new, old = holder / "new", holder / "old"
    try:
        new.mkdir(parents=True)
        yield new
        checksums = {name: checksum(new / name) for name in sorted(_files(new)) if not name.startswith(f"{REVIEW}/")}
        (new / MANIFEST).write_text(json.dumps(checksums), encoding="utf-8")
    except BaseException:
        shutil.rmtree(holder, ignore_errors=True)
        raise
    try:
        check_destination(out, kind, overwrite=overwrite)
        if out.exists():
            rename(out, old)
        rename(new, out)
    except (OSError, SpecksError) as error:
        raise SpecksError(
            f"The {kind} is finished, but could not be moved to {out}: {str(error).rstrip('.')}. It is kept in {new}. "
            "Close any program that has either folder's files open, and move it."
        ) from error
    finally:
        if old.exists() and not out.exists():
            with suppress(OSError):
                rename(old, out)
    shutil.rmtree(holder, ignore_errors=True)


def rename(source: Path, target: Path) -> None:
    """Move `source` onto `target`, and try again while Windows refuses because a program holds a file."""
    for pause in RENAME_PAUSES:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(pause)
    source.replace(target)


def checkpoint_path(out: Path) -> Path:
    """The file beside `out` from which a killed run goes on."""
    out = out.resolve()
    return out.with_name(f"{out.name}.checkpoint")


def _drop_leftovers(out: Path) -> None:
    """Remove what `staged` left when its process was killed, but never an output that is finished and not yet moved."""
    for holder in out.parent.glob(f".{glob.escape(out.name)}.{'?' * 8}.partial"):
        with suppress(OSError):  # another user's, which cannot be looked into
            if not (holder / "new" / MANIFEST).exists():
                shutil.rmtree(holder)


def _lock_path(out: Path) -> Path:
    out = out.resolve()
    return out.parent / f".{out.name}.lock"


@contextmanager
def _locked(out: Path) -> Iterator[bool]:
    """Hold the system's lock on `out`, which ends with its process. Yield False on a share that has no locks."""
    file = _lock_path(out)
    lock = FileLock(file, timeout=0.3, mode=0o666)  # a colleague on a shared drive must be able to try it too
    try:
        lock.acquire()
    except Timeout:
        if file.exists():  # Windows also times out in a folder that cannot be written, which the caller then finds
            raise SpecksError(f"Another specks is writing {out}. Wait for it, or choose another --out.") from None
    except (OSError, NotImplementedError):
        pass
    try:
        yield lock.is_locked
    finally:
        with suppress(OSError):  # Windows refuses, and there releasing the lock removes its file
            file.unlink()
        lock.release()


def mark_as_utf8(table: Path) -> None:
    """Start a table with a byte order mark unless it is all ASCII. Without one, Excel garbles its text."""
    marked = table.with_suffix(".marked")
    with table.open("rb") as source:
        if all(block.isascii() for block in iter(lambda: source.read(1 << 20), b"")):
            return
        source.seek(0)
        with marked.open("wb") as target:
            target.write(codecs.BOM_UTF8)
            shutil.copyfileobj(source, target)
    rename(marked, table)


def path_cell(path: str) -> str:
    """A relative path that a spreadsheet will not take for a formula, and that still names the file."""
    return f"./{path}" if _FORMULA.match(path) else path


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if _FORMULA.match(text.lstrip("'")) else text


def cell_text(cell: str) -> str:
    """The inverse of `text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell.lstrip("'")) else cell


def _files(folder: Path) -> set[str]:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    return {name for name in names if not _LITTER.search(name)}
