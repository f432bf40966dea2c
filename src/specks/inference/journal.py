"""The file from which a killed prediction goes on: a line for each finished job. It lies beside the results."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.version import __version__
from specks.images import ImageFile
from specks.inference.jobs import Job
from specks.inference.model import model_digest
from specks.inference.scanning import Failure, Frame, Outcome, Search

_OPENING = b"specks predict "


def check_journal(file: Path, out: Path, *, resume: bool, overwrite: bool) -> None:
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
    def __init__(self, file: Path, search: Search, jobs: Sequence[Job], resume: bool) -> None:
        self._file, self._jobs = file, jobs
        self._heading = _OPENING + _digest(search, jobs).encode() + b"\n"
        self.finished = self._length = 0
        """The jobs that earlier starts finished, and the bytes that hold them."""
        if resume:
            self._measure()

    def _measure(self) -> None:
        with self._file.open("rb") as lines:
            if not self._heading.startswith(heading := lines.readline()):
                raise SpecksError(
                    "The images, the model or the options differ from those of the run to resume. "
                    "Give the same ones, or start afresh with --overwrite."
                )
            self._length = len(heading)
            with suppress(ValueError):  # a kill, or a full disk, leaves a line unfinished
                for line in lines:
                    json.loads(line[: line.index(b"\n")])
                    self.finished, self._length = self.finished + 1, self._length + len(line)

    def outcomes(self, work: Callable[[Sequence[Job]], Iterable[Outcome]]) -> Iterator[Outcome]:
        """Those of the finished jobs, then those that `work` gives for the rest."""
        if self.finished:
            os.truncate(self._file, self._length)
            with self._file.open("rb") as lines:
                lines.readline()
                yield from (_outcome(job.file, json.loads(line)) for line, job in zip(lines, self._jobs, strict=False))
        fresh = iter(work(self._jobs[self.finished :]))
        first = list(islice(fresh, 1))  # a run that cannot begin leaves no journal
        with self._file.open("ab" if self.finished else "wb") as lines:
            lines.write(b"" if self.finished else self._heading)
            for outcome in chain(first, fresh):
                lines.write(json.dumps(_entry(outcome)).encode() + b"\n")
                lines.flush()
                yield outcome


def _digest(search: Search, jobs: Sequence[Job]) -> str:
    digest = blake2b(
        f"{__version__}{model_digest(search.model)}{replace(search, model=Path())}".encode(), digest_size=16
    )
    for job in jobs:
        digest.update(ascii((job.file.name, job.region)).encode())
        with suppress(OSError):
            status = job.file.path.stat()
            digest.update(f"{status.st_size}:{status.st_mtime_ns}".encode())
    return digest.hexdigest()


def _entry(outcome: Outcome) -> Any:
    if isinstance(outcome, Failure):
        return outcome.reason
    entries = []
    for frame in outcome:
        affine = None if frame.affine is None else frame.affine.tolist()
        entries.append(vars(frame) | {"file": None, "objects": frame.objects.to_lists(), "affine": affine})
    return entries


def _outcome(file: ImageFile, entry: Any) -> Outcome:
    if isinstance(entry, str):
        return Failure(file, entry)
    frames = []
    for fields in entry:
        objects = Objects.of(**fields["objects"])
        affine = None if fields["affine"] is None else np.array(fields["affine"])
        tuples = {name: tuple(fields[name]) for name in ("size", "flags")}
        frames.append(Frame(**fields | tuples | {"file": file, "objects": objects, "affine": affine}))
    return frames
