import subprocess
import sys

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
