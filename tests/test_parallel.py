import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specks.core import parallel
from specks.core.workers import Workers

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from specks.core.parallel import one_blas_thread

def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

held = one_blas_thread(threads)
assert held() <= {1}
before = threads()
with ThreadPoolExecutor(1) as pool:
    assert pool.submit(held).result() <= {1}
assert threads() == before
"""


def test_blas_is_held_to_one_thread_whichever_thread_asks():
    """In a process of its own, as any earlier use of threadpoolctl would keep the say."""
    assert subprocess.run([sys.executable, "-c", SCRIPT], check=False).returncode == 0


@pytest.fixture
def workers():
    with closing(Workers(int)) as workers:
        workers.start(1)
        while not workers._idle:
            time.sleep(0.01)
        yield workers


def in_turn(workers, *calls):
    return list(workers.map(eval, calls, threads=1))


PID = "__import__('os').getpid()"


def test_a_process_does_the_work_whatever_it_prints_and_ends_with_its_pool(workers):
    (process,) = workers._processes
    assert in_turn(workers, "print('noise', flush=True)", PID) == [None, process.pid]
    workers.close()
    assert process.poll() is not None and in_turn(workers, PID) == [os.getpid()]


def test_the_work_of_a_process_that_dies_is_done_here(workers):
    assert in_turn(workers, f"{PID} == {os.getpid()} or __import__('os')._exit(1)", PID) == [True, os.getpid()]


def test_an_error_is_raised_as_it_would_be_without_processes(workers):
    with pytest.raises(ZeroDivisionError):
        in_turn(workers, "1 / 0")


def test_a_process_ends_when_its_parent_has_gone(workers):
    (process,) = workers._processes
    process.stdin.close()
    assert process.wait(30) is not None


def test_the_work_is_done_where_no_interpreter_starts(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "none"))
    with closing(Workers(int)) as workers:
        workers.start(2)
        assert list(workers.map(partial(pow, 2), range(4), threads=3)) == [1, 2, 4, 8]


@given(st.integers(1, 200), st.integers(0, 1000))
def test_every_core_is_used_and_none_twice(cores, images):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "core_count", lambda: cores)
        streams, threads = parallel.share_cores(images)
    assert streams >= 1 and streams + threads - 1 == cores and (images < 2 * cores or threads == 1)


@given(st.lists(st.sampled_from([0, 10**5, 5 * 10**6, float("inf")]), max_size=200), st.integers(1, 20))
def test_batches_keep_the_order_and_a_large_image_has_its_own(pixels, streams):
    batches = list(parallel.in_batches(range(len(pixels)), pixels, streams))
    assert [at for batch in batches for at in batch] == list(range(len(pixels)))
    assert all(len(batch) == 1 or 0 <= sum(pixels[at] for at in batch) <= parallel.BATCH_PIXELS for batch in batches)
    assert len(batches) >= min(streams, len(pixels))
