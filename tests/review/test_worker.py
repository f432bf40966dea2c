import os
import subprocess
import sys
from functools import partial

import pytest

import specks
from specks import Progress, SpecksError
from specks.app.worker import Worker


class Heard(Progress):
    def __init__(self):
        self.updates = []

    def update(self, task, fraction, detail=""):
        self.updates.append((task, fraction))


@pytest.mark.slow
def test_progress_results_and_errors_come_as_objects(bare, square_model, tmp_path):
    heard, predict = Heard(), partial(specks.predict, square_model, bare, tmp_path / "out")
    assert Worker().call(predict, heard).counts == {"red": 6, "green": 0}
    assert heard.updates[-1] == ("Counting", 1)
    with pytest.raises(SpecksError, match="--overwrite"):
        Worker().call(predict)


def test_the_worker_runs_neither_the_script_nor_the_working_directory_and_ends_with_the_app(tmp_path):
    for folder in ("data", "code"):
        (tmp_path / folder).mkdir()
    (tmp_path / "data" / "pickle.py").write_text("raise SystemExit('imported from the working directory')")
    (tmp_path / "code" / "job.py").write_text(
        "import time\ndef work(progress):\n    print('noise')\n    progress.say('working')\n    time.sleep(600)"
    )
    (tmp_path / "code" / "script.py").write_text(
        "import job, specks.app.worker\nprint('script')\nprogress = specks.Progress()\nprogress.say = print\n"
        "specks.app.worker.Worker().call(job.work, progress)"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path / "code"), os.environ.get("PYTHONPATH")]))
    options = {"cwd": tmp_path / "data", "env": os.environ | {"PYTHONPATH": path}, "text": True}
    command = [sys.executable, "-u", tmp_path / "code" / "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as app:
        lines = [app.stdout.readline(), app.stdout.readline()]
        app.kill()
        _, errors = app.communicate(timeout=60)  # The worker holds this pipe open for as long as it lives.
    assert lines == ["script\n", "working\n"] and "script" not in errors
