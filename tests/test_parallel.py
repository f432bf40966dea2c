import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
from fakes import save, squares
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core import parallel
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.workers import Workers
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline
from specks.training.validation import Validation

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


@pytest.mark.parametrize(("largest", "streams"), [(0, 64), (10**6, 64), (10**8, 5), (10**10, 1)])
def test_fewer_large_images_are_worked_on_at_once(largest, streams, monkeypatch):
    monkeypatch.setattr(parallel, "core_count", lambda: 64)
    assert parallel.share_cores(1000, largest) == (streams, 65 - streams)


def test_evaluation_and_validation_hold_no_more_pixels_than_prediction(square_model, tmp_path, monkeypatch):
    samples = []
    for number in range(8):
        path = save(tmp_path / f"{number}.png", squares([(20, 20 + number)]))
        path.with_suffix(".txt").write_text("0 0.17 0.25 0.1 0.1")
        samples.append(Sample(path.name, path, 160, 120, Objects.of()))
    (tmp_path / "classes.txt").write_text("red")
    streams, run = [], Pipeline.run_samples
    monkeypatch.setattr(Pipeline, "run_samples", lambda self, *given: streams.append(self.streams) or run(self, *given))
    monkeypatch.setattr(parallel, "core_count", lambda: 4)
    monkeypatch.setattr(parallel, "MOST_PIXELS", 2 * 160 * 120)
    specks.evaluate(square_model, tmp_path, split="all")
    validation = Validation(samples, [], False, ImageReader(), float("inf"), specks.Progress())
    validation._predict(specks.open_model(square_model), samples, 1)
    assert streams == [2, 2]


def limited(monkeypatch, *limits):
    """Stand in for a system with a soft and a hard limit on open files. Like macOS, it refuses a very high one."""

    def setrlimit(_, new):
        if not 0 < new[0] <= 10240:
            raise ValueError
        now[:] = new

    now = list(limits)
    system = SimpleNamespace(RLIMIT_NOFILE=7, RLIM_INFINITY=-1, getrlimit=lambda _: tuple(now), setrlimit=setrlimit)
    monkeypatch.setitem(sys.modules, "resource", system)
    return now


@pytest.mark.parametrize(
    ("soft", "hard", "raised"), [(256, -1, 8192), (1024, 4096, 4096), (256, 256, 256), (10**5, -1, 10**5), (-1, -1, -1)]
)
def test_threads_may_open_as_many_files_as_the_system_gives(soft, hard, raised, monkeypatch):
    limits = limited(monkeypatch, soft, hard)
    assert list(parallel.in_order(lambda _: limits.copy(), [0], 1)) == [[raised, hard]]


@pytest.mark.parametrize(("hard", "size"), [(-1, 16), (1024, 5), (256, 1), (64, 1)])
def test_batches_shrink_only_where_their_files_could_not_all_be_open(hard, size, monkeypatch):
    limited(monkeypatch, 64, hard)
    assert len(next(parallel.in_batches(range(1000), [1] * 1000, 24))) == size


def test_batches_are_whole_on_a_system_without_such_limits(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    assert len(next(parallel.in_batches(range(1000), [1] * 1000, 24))) == parallel.BATCH_IMAGES
