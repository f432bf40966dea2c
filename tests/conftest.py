import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores, and threads that spin would starve each other
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets beside the checkout. Tests that need them skip without them."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is not here")
    return folder


@pytest.fixture
def run(capsys):
    """Run a command in this process; gives its exit code, stdout and stderr."""
    from specks.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def square_model(tmp_path_factory):
    from fakes import fake_model

    return fake_model(tmp_path_factory.mktemp("models") / "squares")


@pytest.fixture(scope="session")
def fields(tmp_path_factory):
    """Ten small simulated fields with YOLO labels and no split."""
    from specks.simulate import write_fields

    folder = tmp_path_factory.mktemp("data") / "fields"
    write_fields(folder, 10, seed=3, size=(384, 320))
    return folder
