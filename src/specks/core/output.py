"""Output that appears whole or not at all, and never on top of a user's files."""

import glob
import hashlib
import json
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from specks.core.errors import SpecksError

MANIFEST = ".specks-output.json"
"""The checksum of each file that specks wrote into a folder, so that replacing the folder loses nothing else."""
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
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def checksum(file: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def check_destination(out: Path, kind: Kind, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output folder whose replacement would lose anything. Call it before long work.

    Only an unchanged output of the same `kind` that holds none of `inputs` is replaced, and only with `overwrite`.
    """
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
    if foreign := sorted(present.difference(written)):
        raise SpecksError(f"{out} holds {foreign[0]}, which specks did not write. Move it, or choose another --out.")
    if not overwrite:
        raise SpecksError(f"{out} already exists. Choose another --out, or pass --overwrite to replace it.")
    for name in sorted(present):
        if isinstance(written, list):  # version 1 has only names, and its manifest was written last
            changed = (out / name).stat().st_mtime > (out / MANIFEST).stat().st_mtime
        else:
            changed = checksum(out / name) != written[name]
        if changed:
            raise SpecksError(f"{out / name} has changed since specks wrote it. Move it, or choose another --out.")


@contextmanager
def staged(out: Path, kind: Kind, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a hidden folder to write into, which becomes `out` only if the block succeeds."""
    check_destination(out, kind, overwrite=overwrite, inputs=inputs)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    holder = Path(mkdtemp(prefix=f".{out.name}.", suffix=".partial", dir=out.parent))
    new, old = holder / "new", holder / "old"
    try:
        new.mkdir()
        yield new
        checksums = {name: checksum(new / name) for name in sorted(_files(new))}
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


def drop_leftovers(out: Path) -> None:
    """Remove what `staged` left when its process was killed, but never a finished output, new or old."""
    out = out.resolve()
    for holder in out.parent.glob(f".{glob.escape(out.name)}.{'?' * 8}.partial"):
        if [path.name for path in holder.iterdir()] == ["new"] and not (holder / "new" / MANIFEST).exists():
            shutil.rmtree(holder, ignore_errors=True)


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
    paths = (p for p in folder.rglob("*") if not p.is_dir() and p.name not in (".DS_Store", "Thumbs.db"))
    return {p.relative_to(folder).as_posix() for p in paths}
