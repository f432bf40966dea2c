"""Work on several threads whose results come back in order, in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager, suppress
from functools import cache, cached_property
from importlib import import_module
from itertools import islice
from threading import Lock
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCH_IMAGES, BATCH_PIXELS = 16, 2**23
"""The most images, and the most pixels in them, that go through a model together."""
MOST_PIXELS = 2**29
"""In the images that are worked on at once. Where each is very large, further cores work inside the network."""
OPEN_FILES = 8192
"""Windows lets a process open this many files. Other systems start lower, and give this many when they are asked."""
FILES_AN_IMAGE = 8
"""What an image in a batch may keep open, as each of its channels can be a file."""


def core_count() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_cores(images: float, largest: int = 0) -> tuple[int, int]:
    """Return how many images to work on at once, and the threads of the runtime.

    One stream a core is the fastest, if memory holds that many of the `largest` image, which is given in pixels.
    """
    cores = core_count()
    streams = int(min(cores, max(images / 2, 1), max(MOST_PIXELS / max(largest, 1), 1)))
    return streams, cores - streams + 1


def allow_open_files() -> int:
    """Raise this process's limit on open files towards `OPEN_FILES`, and return how many it may then have."""
    allowed = OPEN_FILES
    with suppress(ImportError, OSError, ValueError):  # Windows has no such module, and a system may refuse.
        resource = import_module("resource")
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed, most = (sys.maxsize if one == resource.RLIM_INFINITY else one for one in limits)
        if allowed < (wanted := min(most, OPEN_FILES)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, limits[1]))
            allowed = wanted
    return allowed


def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield lists of `size` items, and then the rest."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def in_batches(images: Sequence[Item], pixels: Sequence[float], streams: int) -> Iterator[list[Item]]:
    """Gather images of so many `pixels` each, and no more than all streams together can keep open.

    Batches shrink towards the end, so that all streams finish together.
    """
    batch, total, most = list[Item](), 0.0, min(BATCH_IMAGES, allow_open_files() // (streams * FILES_AN_IMAGE))
    for at, (image, own) in enumerate(zip(images, pixels, strict=True)):
        if batch and (total + own > BATCH_PIXELS or len(batch) >= min(most, (len(images) - at) / streams / 2)):
            yield batch
            batch, total = [], 0
        batch.append(image)
        total += own
    if batch:
        yield batch


def on_batch(step: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
    """Map a network or a stage over lists of its arguments. One that has a method `batch` takes them all at once."""
    return list(step.batch(*columns) if hasattr(step, "batch") else map(step, *columns))


@cache
def keep_freed_memory() -> None:
    """Spare the system from clearing and mapping the pages of every image anew, which can take a third of the time.

    glibc keeps for reuse any block that is smaller than the largest it has freed, up to 32 MB.
    """
    bytes(30 << 20)


def in_order(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Map `work` over `items` on a thread pool, and yield the results in order. Few items run ahead."""
    keep_freed_memory()
    allow_open_files()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def opencv_threads(count: int) -> Iterator[None]:
    """Limit OpenCV's own pool, whose threads spin while they wait and so take the cores from other work."""
    import cv2

    before = cv2.getNumThreads()
    cv2.setNumThreads(min(count, before))
    try:
        yield
    finally:
        cv2.setNumThreads(before)


class _OneBlasThread(ContextDecorator):
    """Holds NumPy's and SciPy's BLAS to one thread while any thread is inside.

    Each has its own pool, whose threads spin between small products. On two cores a fit then takes four times as long.
    """

    def __init__(self) -> None:
        self._lock, self._inside = Lock(), 0

    @cached_property
    def _pools(self) -> list[Any]:
        import_module("scipy.linalg")  # Only what is loaded can be limited.
        return import_module("threadpoolctl").ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = [pool.num_threads for pool in self._pools]
                self._set([1] * len(self._pools))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        """Set each pool's threads. threadpoolctl obeys only the first thread that asks, for as long as that lives."""
        with ThreadPoolExecutor(1) as passing:
            for pool, count in zip(self._pools, counts, strict=True):
                passing.submit(pool.set_num_threads, count).result()
                if pool.num_threads != count:  # The caller's own thread may have been the first.
                    pool.set_num_threads(count)


one_blas_thread = _OneBlasThread()


def thread_pool() -> ThreadPoolExecutor:
    """Return a pool for decoders, OpenCV and NumPy."""
    return ThreadPoolExecutor(core_count())
