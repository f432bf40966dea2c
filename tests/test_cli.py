import inspect
import subprocess
import sys

import docstring_parser
import pytest

import specks
from specks.cli import COMMANDS


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from specks.cli import build_app; build_app().help_print(['train']);"
        "sys.exit(bool({'torch', 'cv2', 'onnxruntime', 'matplotlib', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_a_function(command, run):
    code, output, _ = run(command, "--help")
    assert code == 0 and command in output and callable(getattr(specks, command))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "no-such-model", "."], "neither a model folder"),
        (["predict", "blood-cells", "missing.png"], "missing.png"),
        (["predict", "blood-cells", ".", "--min-score", "2"], "from 0 to 1"),
        (["predict", "blood-cells", ".", "--pixel-size", "0"], "above 0"),
        (["train", "missing"], "missing"),
        (["train", "data", "--minutes", "1", "--steps", "5"], "not both"),
        (["train", "data", "--resume"], "no unfinished run"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(arguments, message, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _, messages = run(*arguments, "--out", "out")
    assert code == 1 and message in messages and not list(tmp_path.iterdir())


def test_training_without_its_extra_names_it(fields, run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    code, _, messages = run("train", fields, "--out", tmp_path / "model")
    assert code == 1 and "[train]" in messages


@pytest.mark.parametrize("name", [*COMMANDS, "compare", "cross_validate"])
def test_a_public_function_documents_its_parameters_result_and_an_example(name):
    function = getattr(specks, name)
    documented = docstring_parser.parse(function.__doc__)
    assert {one.arg_name for one in documented.params} == set(inspect.signature(function).parameters)
    assert documented.returns and ">>>" in function.__doc__


def test_help_is_the_functions_own(run):
    assert "How long the whole command may take" in specks.train.__doc__
    assert "How long the whole command may take" in " ".join(run("train", "--help")[1].split())
