"""Processes that take work over from threads, which Python's lock would keep from using many cores.

Each is a fresh interpreter that exchanges pickles with this one. `multiprocessing` would run the user's script again in
it. Whatever no process is free for, or fails in one, is done in the calling thread. So nothing waits for a process to
start, errors are raised as they would be without any, and the results are the same.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any

from specks.core.parallel import Item, Result, in_order

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_LOST = (EOFError, OSError, ValueError, pickle.UnpicklingError)
"""What talking to a process raises once it has ended, or its pipes are closed."""


class Workers:
    """Some processes, each of which calls `prepare` before it is given work. `close` ends them."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self._prepare, self._processes, self._idle = prepare, list[Any](), deque[Any]()

    def start(self, count: int) -> None:
        """Start processes until there are `count`. A frozen application has no interpreter to start."""
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        with suppress(OSError):
            while len(self._processes) < count and not hasattr(sys, "frozen"):
                process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
                self._processes.append(process)
                Thread(target=self._greet, args=[process], daemon=True).start()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
        """Do as `in_order` does. The work, the items and the results must be picklable."""
        return in_order(partial(self._call, work), items, threads)

    def close(self) -> None:
        for process in self._processes:
            with suppress(OSError), process:
                process.kill()

    def _greet(self, process: Any) -> None:
        with suppress(*_LOST):
            self._ask(process, self._prepare)

    def _call(self, work: Callable[[Item], Result], item: Item) -> Result:
        with suppress(IndexError, *_LOST):
            return self._ask(self._idle.popleft(), partial(work, item))
        return work(item)

    def _ask(self, process: Any, call: Callable[[], Result]) -> Result:
        process.stdin.write(pickle.dumps(call))
        process.stdin.flush()
        result = pickle.load(process.stdout)
        self._idle.append(process)
        return result


if __name__ == "__main__":  # Any error ends a worker, and so does the end of its input when its parent is killed.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library that prints must not write into the replies.
    while True:
        replies.write(pickle.dumps(pickle.load(sys.stdin.buffer)()))
        replies.flush()
