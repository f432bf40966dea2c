"""Work on several threads whose results come back in order, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_STREAMS = 4
"""Each stream holds a tile's feature maps. Further cores help inside the network instead."""


def core_count() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_cores(images: float) -> tuple[int, int]:
    """How many images to work on at once, and the threads of the runtime. One stream a core is the fastest."""
    cores = core_count()
    streams = min(cores, MOST_STREAMS) if images >= 2 * min(cores, MOST_STREAMS) else 1
    return streams, cores - streams + 1


def in_order(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Map `work` over `items` on a thread pool, and yield the results in order. Few items run ahead."""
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


def one_blas_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function with one BLAS thread. Further ones spin between small products, and make a fit slower."""

    @wraps(function)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with _thread_pools().limit(limits=1, user_api="blas"):
            return function(*arguments, **options)

    return limited


@cache
def _thread_pools() -> Any:
    import_module("scipy.linalg")  # Only what is loaded can be limited.
    return import_module("threadpoolctl").ThreadpoolController()


def thread_pool() -> ThreadPoolExecutor:
    """Return a pool for decoders, OpenCV and NumPy. Each thread may hold a whole image, so they are few."""
    return ThreadPoolExecutor(min(core_count(), MOST_STREAMS))
