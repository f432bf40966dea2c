"""Spread work over Dask workers, which read the model and the images from the paths that the caller has."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from specks.core.errors import SpecksError
from specks.core.output import checksum
from specks.core.parallel import Item, Result
from specks.core.progress import Progress
from specks.core.version import __version__
from specks.model.folder import Model

TASKS_AHEAD = 1024
"""Results are taken in order, so this bounds what waits in memory."""
CONNECT_SECONDS = 10


def with_checksums(model: Model) -> Model:
    """Give an older card the checksums that it lacks, by which a worker knows that its files are the caller's."""
    own = {file.name: checksum(file) for kind in ("*.json", "*.onnx") for file in model.folder.glob(kind)}
    return Model(model.folder, model.card.model_copy(update={"checksums": own | model.card.checksums}))


def spread(address: str, progress: Progress, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `work` over `items`, and yield the results in order. Dask gives a dead worker's tasks to another."""
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise SpecksError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        if not client.nthreads():
            progress.say("Waiting for the cluster's first worker.")
        tasks = (client.submit(_call, __version__, pickle.dumps(partial(work, item)), pure=False) for item in items)
        pending = deque(islice(tasks, TASKS_AHEAD))
        while pending:
            try:
                result = pending.popleft().result()
                pending.extend(islice(tasks, 1))
            except SpecksError:
                raise
            except KilledWorker as error:
                raise SpecksError("Workers keep dying. Give them more memory, then go on with --resume.") from error
            except Exception as error:  # a lost scheduler, a cancelled task or a worker's own fault
                raise SpecksError(f"The cluster failed: {error!r}. Mend it, then go on with --resume.") from error
            yield result


def _call(version: str, call: bytes) -> Any:
    """Unpickle a call only here, where that loads the model, and not in the scheduler."""
    if version != __version__:
        raise SpecksError(f"A worker has specks {__version__}, not {version}. Install the same on every machine.")
    try:
        function = pickle.loads(call)
    except SpecksError as error:
        raise SpecksError(f"A worker does not see the same model. Put it on a shared file system. {error}") from error
    return function()
