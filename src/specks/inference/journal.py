"""The file from which an unfinished prediction goes on. It lies beside the results.

Its lines are a digest of the model and options, the list of images, and then the fields of each finished job.
"""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.progress import Progress
from specks.core.version import __version__
from specks.images import ImageFile, Position
from specks.inference.jobs import Job
from specks.inference.scanning import Search
from specks.model.folder import model_digest
from specks.results.fields import Field
from specks.results.setup import Setup

_OPENING = b"specks predict "
_DIFFERENT = (
    "The images, the model or the options differ from those of the run to resume. "
    "Give the same ones, or start afresh with --overwrite."
)


def check_journal(file: Path, out: Path, *, resume: bool, overwrite: bool) -> None:
    """Refuse to resume nothing, to drop an unfinished run unasked, or to replace a file that is no journal."""
    if not file.exists():
        if resume:
            raise SpecksError(f"There is no unfinished run to resume: {file} does not exist. Leave out --resume.")
        return
    with file.open("rb") as lines:
        if not _OPENING.startswith(lines.read(len(_OPENING))):
            raise SpecksError(f"{file} is not from a prediction. Move it away, or choose another --out than {out}.")
    if not (resume or overwrite):
        raise SpecksError(f"{file} holds an unfinished run. Go on with --resume, or drop it with --overwrite.")


class Journal:
    """Records finished jobs, and replays them. A job that failed, or whose file has changed, is done again."""

    def __init__(self, file: Path, search: Search, files: Sequence[ImageFile], resume: bool) -> None:
        settings = f"{__version__}{model_digest(search.model)}{replace(search, model=Path())}"
        self._file, self._heading = file, _OPENING + _digest(settings).encode() + b"\n"
        self._offsets: dict[str, int] = {}
        self._length = 0
        self.files = files
        """Those that the run began with, so that one which has gone since fails by name."""
        if resume:
            self._read()

    def _read(self) -> None:
        with self._file.open("rb") as lines, suppress(ValueError):  # a kill, or a full disk, leaves a line unfinished
            if not self._heading.startswith(lines.readline()):
                raise SpecksError(_DIFFERENT)
            first, present = _parse(lines.readline()), {file.name: file for file in self.files}
            if present.keys() - first.keys():
                raise SpecksError(_DIFFERENT)
            self.files = [present.get(name) or ImageFile(name, Path(path)) for name, path in first.items()]
            self._length = lines.tell()
            for line in lines:
                self._offsets[_parse(line)["job"]] = self._length
                self._length += len(line)

    def run(
        self, jobs: Sequence[Job], work: Callable[[Sequence[Job]], Iterable[list[Field]]], progress: Progress
    ) -> Generator[list[Field], None, None]:
        """Yield each job's fields in order: from the file where it has them, and otherwise from `work`."""
        keys = [_key(job) for job in jobs]
        due = [job for job, key in zip(jobs, keys, strict=True) if key not in self._offsets]
        if len(due) < len(jobs):
            progress.say(f"Going on after {len(jobs) - len(due)} of {len(jobs)} images or regions.")
        fresh = iter(work(due))
        fresh = chain(list(islice(fresh, 1)), fresh)  # a run that cannot begin leaves no journal
        with self._file.open("ab") as new, self._file.open("rb") as old:
            new.truncate(self._length)
            if not self._length:
                new.write(self._heading + _line({file.name: os.fspath(file.path) for file in self.files}))
            for done, (job, key) in enumerate(zip(jobs, keys, strict=True), 1):
                if key in self._offsets:
                    old.seek(self._offsets[key])
                    fields = [_field(job.file, entry) for entry in _parse(old.readline())["fields"]]
                elif (fields := next(fresh))[0].failure is None:
                    new.write(_line({"job": key, "fields": [_entry(field) for field in fields]}))
                    new.flush()
                progress.update("Counting", done / len(jobs), f"{done} of {len(jobs)}")
                yield fields


def _digest(text: str) -> str:
    return blake2b(ascii(text).encode(), digest_size=16).hexdigest()


def _key(job: Job) -> str:
    with suppress(OSError):
        status = job.file.path.stat()
        unplaced = replace(job, file=replace(job.file, path=Path()))  # The same folder may be given by another path.
        return _digest(f"{unplaced, status.st_size, status.st_mtime_ns}")
    return _digest(job.file.name)


def _line(content: Any) -> bytes:
    return json.dumps(content).encode() + b"\n"


def _parse(line: bytes) -> Any:
    return json.loads(line[: line.index(b"\n")])


def _packed(values: np.ndarray) -> list[Any]:
    """Return float64 values as their shape and bytes. As text they would take longer to write than to find."""
    return [values.shape, b64encode(values.tobytes()).decode()]


def _unpacked(packed: list[Any]) -> np.ndarray:
    return np.frombuffer(b64decode(packed[1])).reshape(packed[0])


def _objects_entry(objects: Objects) -> dict[str, Any]:
    floats = {name: _packed(column) for name, column in vars(objects).items() if column.dtype == float}
    lists = objects.with_columns(outlines=None).to_lists()
    lists["outlines"] = [list(map(_packed, outline)) for outline in objects.outlines]
    return {"floats": floats, "lists": {name: column for name, column in lists.items() if name not in floats}}


def _objects(entry: dict[str, Any]) -> Objects:
    columns = entry["lists"] | {name: _unpacked(column) for name, column in entry["floats"].items()}
    return Objects.of(**columns | {"outlines": [list(map(_unpacked, outline)) for outline in columns["outlines"]]})


def _entry(field: Field) -> dict[str, Any]:
    return {name: value for name, value in vars(field).items() if name not in ("edits", "findings")} | {
        "sample": {name: getattr(field.sample, name) for name in ("width", "height", "frame", "pixel_size")},
        "objects": _objects_entry(field.objects),
        "faint": [_packed(field.faint.boxes), field.faint.classes.tolist(), field.faint.scores.tolist()],
        "setup": field.setup.model_dump(exclude_defaults=True),
        "affine": None if field.affine is None else field.affine.tolist(),
        "thumbnail_jpeg": b64encode(cast(bytes, field.thumbnail_jpeg)).decode(),
    }


def _field(file: ImageFile, entry: dict[str, Any]) -> Field:
    boxes, classes, scores = entry["faint"]
    typed: dict[str, Any] = {
        "sample": Sample(file.name, file.path, objects=_objects(entry.pop("objects")), **entry["sample"]),
        "faint": Objects.of(_unpacked(boxes), classes, scores),
        "setup": Setup(**entry["setup"]),
        "flags": tuple(entry["flags"]),
        "affine": entry["affine"] and np.array(entry["affine"]),
        "position": entry["position"] and Position(*entry["position"]),
        "stage": entry["stage"] and tuple(entry["stage"]),
        "thumbnail_jpeg": b64decode(entry["thumbnail_jpeg"]),
    }
    return Field(**entry | typed)
