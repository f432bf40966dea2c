"""Call a function of the API in a process of its own, which can be stopped and leaves the server responsive.

The worker is a fresh interpreter that exchanges pickles with the app. `multiprocessing` would run the user's script
again in it, and import from the working directory, which may be a stranger's data.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread
from typing import Any, BinaryIO, TypeVar

from specks.core.errors import SpecksError
from specks.core.progress import SILENT, Progress

Returned = TypeVar("Returned")


class Stopped(SpecksError):
    """The worker was stopped on request."""


class Worker:
    """Runs one call at a time, until it is stopped."""

    def __init__(self) -> None:
        self._lock, self._stopped = Lock(), False
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Returned], progress: Progress = SILENT) -> Returned:
        """Return `function(progress=progress)`, or raise its `SpecksError` or `OSError`. It must be picklable."""
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        with self._lock:
            if self._stopped:
                raise Stopped("Stopped.")
            process = self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), process:
            assert process.stdin and process.stdout
            pickle.dump(function, process.stdin)
            process.stdin.flush()
            while (message := pickle.load(process.stdout))[0] in ("say", "update"):
                getattr(progress, message[0])(*message[1:])
            if message[0] == "return":
                return message[1]
            raise message[1]
        if self._stopped:
            raise Stopped("Stopped.")
        raise SpecksError(f"The work ended unexpectedly (exit code {process.returncode}). The terminal may say why.")

    def stop(self) -> None:
        """End the call in hand, and refuse later ones."""
        with self._lock:
            self._stopped = True
            if self._process:
                self._process.terminate()


class _Relay(Progress):
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._lock = pipe, Lock()

    def send(self, *message: Any) -> None:
        with self._lock:
            self._pipe.write(pickle.dumps(message))
            self._pipe.flush()

    def say(self, message: str) -> None:
        self.send("say", message)

    def update(self, task: str, fraction: float, detail: str = "") -> None:
        self.send("update", task, fraction, detail)


def serve() -> None:
    """Run the call that comes on standard input, in the worker process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the app's to handle.
    # The pipes are moved out of reach of libraries that print, or that look at standard input as they load.
    requests, relay = os.fdopen(os.dup(0), "rb"), _Relay(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    function = pickle.load(requests)

    def end_with_app() -> None:
        os.read(requests.fileno(), 1)  # It returns when the app closes its end, or is killed.
        os._exit(0)

    Thread(target=end_with_app, daemon=True).start()
    try:
        relay.send("return", function(progress=relay))
    except (SpecksError, OSError) as error:
        relay.send("raise", error)
