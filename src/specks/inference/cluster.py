"""Spread jobs over Dask workers, which read the model and the images from the paths that the caller has."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from specks.core.errors import SpecksError, require_extra
from specks.core.progress import Progress
from specks.core.version import __version__
from specks.inference.jobs import Job
from specks.inference.scanning import Scanner, Search
from specks.model.folder import model_digest
from specks.results.fields import Field

FILES_IN_A_TASK = 8
TASKS_AHEAD = 1024
"""Results are taken in order, so this bounds what waits in memory."""
CONNECT_SECONDS = 10
MOST_WORKERS = 256


def check_cluster(address: str | None, workers: int | None) -> None:
    """Refuse options that cannot be met, before any work."""
    if address is not None and workers is not None:
        raise SpecksError("Give --cluster or --workers, not both.")
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise SpecksError(f"--workers must be from 1 to {MOST_WORKERS}, not {workers}.")
    if address is not None or workers is not None:
        require_extra("cluster", "Spreading work", "distributed", "cryptography")


def spread(
    search: Search, jobs: Sequence[Job], address: str | None, workers: int | None, progress: Progress
) -> Iterator[list[Field]]:
    """Yield each job's fields in order. Dask gives the tasks of a worker that dies to another."""
    from distributed import KilledWorker

    search, digest = replace(search, model=search.model.resolve()), model_digest(search.model)
    with ExitStack() as stack:
        client = _connect(address, workers, stack)
        if not client.nthreads():
            progress.say("Waiting for the cluster's first worker.")
        tasks, pending = _tasks(jobs), deque[Any]()
        while True:
            for task in islice(tasks, TASKS_AHEAD - len(pending)):
                pending.append((task, client.submit(_work, search, digest, __version__, Path.cwd(), task, pure=False)))
            if not pending:
                return
            task, future = pending.popleft()
            try:
                yield from future.result()
            except SpecksError:
                raise
            except KilledWorker as error:
                raise SpecksError(
                    f"Workers keep dying at {task[0].file.name}. Give them more memory, then go on with --resume."
                ) from error
            except Exception as error:  # a lost scheduler, a cancelled task or a worker's own fault
                raise SpecksError(f"The cluster failed: {error!r}. Mend it, then go on with --resume.") from error


def _connect(address: str | None, workers: int | None, stack: ExitStack) -> Any:
    from distributed import Client, LocalCluster

    if address is None:
        # Whoever reaches a scheduler can run code on it, so even this one takes only its own temporary certificate.
        local = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(Client(stack.enter_context(local), set_as_default=False))
    try:
        return stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError, TypeError) as error:
        raise SpecksError(f"No Dask scheduler answers at {address}: {error}") from error


def _tasks(jobs: Sequence[Job]) -> Iterator[tuple[Job, ...]]:
    """Batch files into tasks, as a task costs about as much as a small image."""
    size, task = min(FILES_IN_A_TASK, 1 + len(jobs) // 64), []
    for job in jobs:
        task.append(job)
        if job.region or len(task) == size:
            yield tuple(task)
            task.clear()
    if task:
        yield tuple(task)


def _work(search: Search, digest: str, version: str, folder: Path, task: tuple[Job, ...]) -> list[list[Field]]:
    if version != __version__:
        raise SpecksError(f"A worker has specks {__version__}, not {version}. Install the same on every machine.")
    scanner = _scanner(search, digest)
    return [scanner(replace(job, file=replace(job.file, path=folder / job.file.path))) for job in task]


@lru_cache(maxsize=2)
def _scanner(search: Search, digest: str) -> Scanner:
    from distributed import get_worker

    if not search.model.is_dir() or model_digest(search.model) != digest:
        raise SpecksError(f"A worker does not see the same model at {search.model}. Put it on a shared file system.")
    return Scanner(search, streams=get_worker().state.nthreads, threads=1)
