"""The file from which an unfinished prediction goes on. It lies beside the results.

Its lines are a digest of the model and options, the list of images, and then the key and the rows of each finished job.
"""

import json
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, islice
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.core.version import __version__
from specks.images import ImageFile
from specks.inference.jobs import Job
from specks.results.tables import FieldRows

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

    def __init__(self, file: Path, settings: object, files: Sequence[ImageFile], resume: bool) -> None:
        """The text of `settings` must say all that the user chose. A run with other settings is refused."""
        self._file, self._heading = file, _OPENING + _digest((__version__, settings)) + b"\n"
        self._offsets: dict[bytes, int] = {}
        self._length = 0
        self.files = files
        """Those that the run began with, so that one which has gone since fails by name."""
        if resume:
            self._read()

    def _read(self) -> None:
        with self._file.open("rb") as lines, suppress(ValueError):  # a kill, or a full disk, leaves a line unfinished
            if not self._heading.startswith(lines.readline()):
                raise SpecksError(_DIFFERENT)
            first, present = json.loads(_whole(lines.readline())), {file.name: file for file in self.files}
            if present.keys() - first.keys():
                raise SpecksError(_DIFFERENT)
            self.files = [present.get(name) or ImageFile(name, Path(path)) for name, path in first.items()]
            self._length = lines.tell()
            for line in lines:
                key, rows = _whole(line).split(b" ", 1)
                json.loads(rows)
                self._offsets[key] = self._length + len(key)
                self._length += len(line)

    def run(
        self, jobs: Sequence[Job], plan: object, work: Callable[[Sequence[Job]], Iterable[bytes]], progress: Progress
    ) -> Generator[list[FieldRows], None, None]:
        """Yield each job's rows in order: from the file where it has them, and otherwise from the JSON of `work`.

        The text of `plan` must say all else that rows depend on, such as their columns and the runtime that was chosen.
        Rows that were made under another plan are made again.
        """
        shared = _digest(plan)
        keys = [_key(job, shared) for job in jobs]
        due = [job for job, key in zip(jobs, keys, strict=True) if key not in self._offsets]
        if len(due) < len(jobs):
            progress.say(f"Going on after {len(jobs) - len(due)} of {len(jobs)} images or regions.")
        fresh = iter(work(due))
        fresh = chain(list(islice(fresh, 1)), fresh)  # a run that cannot begin leaves no journal
        with self._file.open("ab") as new, self._file.open("rb") as old:
            new.truncate(self._length)
            if not self._length:
                listed = json.dumps({file.name: os.fspath(file.path) for file in self.files})
                new.write(self._heading + listed.encode() + b"\n")
            for done, key in enumerate(keys, 1):
                if is_old := key in self._offsets:
                    old.seek(self._offsets[key])
                line = old.readline() if is_old else next(fresh)
                pages = [FieldRows(*rows) for rows in json.loads(line)]
                if not (is_old or pages[0].failed):
                    new.write(b"%s %s\n" % (key, line))
                    new.flush()
                progress.update("Counting", done / len(jobs), f"{done} of {len(jobs)}")
                yield pages


def _whole(line: bytes) -> bytes:
    """Return a line without its end, or raise a ValueError if it has none."""
    return line[: line.index(b"\n")]


def _digest(value: object) -> bytes:
    return blake2b(ascii(value).encode(), digest_size=16).hexdigest().encode()


_shared_digest = lru_cache(_digest)


def _key(job: Job, plan: bytes) -> bytes:
    """Identify a job without its path, as the same folder may be given by another."""
    file, state = job.file, None
    with suppress(OSError):
        status = file.path.stat()
        state = status.st_size, status.st_mtime_ns
    place = file.name, file.series, file.number, file.position, job.pages, job.tiles
    return _digest((place, state, _shared_digest(job.setup), plan))
