"""Rules that hold for the whole source, and stand-ins for what Windows and macOS do differently."""

import ast
import io
import ntpath
import os
import shutil
import subprocess
import sys
import tomllib
from collections import ChainMap, defaultdict
from pathlib import Path, PureWindowsPath

import pytest
from packaging.requirements import Requirement
from threadpoolctl import threadpool_info, threadpool_limits

import specks
from specks.cli import COMMANDS, main
from specks.core.parallel import one_blas_thread
from specks.images import files


@pytest.fixture(scope="module")
def modules():
    package = Path(specks.__file__).parent
    return {file.relative_to(package).as_posix(): ast.parse(file.read_bytes()) for file in package.rglob("*.py")}


def test_no_class_name_is_defined_twice(modules):
    homes = defaultdict(list)
    for name, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert len(homes) > 100 and {name: own for name, own in homes.items() if len(own) > 1} == {}


def test_no_module_imports_what_windows_lacks(modules):
    imported, by_name, lacking = set(), [], {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
    for node in (node for tree in modules.values() for node in ast.walk(tree)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported |= {getattr(node, "module", None) or alias.name for alias in node.names}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            by_name.append(getattr(node.args[0], "value", None))
    assert "pathlib" in imported and not imported & lacking
    # Only `allow_open_files` asks for one of these, and test_parallel.py runs it without.
    assert [name for name in by_name if name in lacking] == ["resource"]


def required(extra, **system):
    """The versions of each package that pip would accept for specks[extra] on a system."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    found = {}
    for one in map(Requirement, project["dependencies"] + project["optional-dependencies"][extra]):
        if not one.marker or one.marker.evaluate(system):
            own = [required(name, **system) for name in one.extras] if one.name == "specks" else []
            found |= dict(ChainMap(*own)) or {one.name: one.specifier}
    return found


def test_every_dependency_has_both_bounds():
    bounds = required("all", sys_platform="linux", python_version="3.11")
    assert "torch" in bounds
    assert [name for name, versions in bounds.items() if {one.operator for one in versions} != {">=", "<"}] == []


def test_the_bounds_admit_the_last_wheels_of_older_systems():
    intel = required("all", sys_platform="darwin", platform_machine="x86_64")
    assert "torch" not in intel and "1.23.2" in intel["onnxruntime"] and "4.11.0.86" in intel["opencv-python-headless"]
    assert "2.11.0" in required("all", sys_platform="darwin", platform_machine="arm64")["torch"]  # macOS 13
    assert not {"pyjpegls", "highdicom"} & required("all", python_version="3.14").keys()


def test_folders_on_windows_shares_and_drives_get_plain_names(monkeypatch):
    folders = [PureWindowsPath(path) for path in (r"\\north\lab\may", r"\\south\lab\may", r"C:\may", r"Z:\may")]
    with monkeypatch.context() as patch:
        patch.setattr(files, "Path", PureWindowsPath)
        patch.setattr(os.path, "abspath", ntpath.abspath)
        prefixes = files._prefixes([(folder, ["a.jpg"]) for folder in folders], [1] * 4)
    assert prefixes == ["north/lab/may/", "south/lab/may/", "C/may/", "Z/may/"]


@pytest.fixture
def foreign(fields, tmp_path):
    """Two labelled fields whose folder, files and class are named in letters that no one code page holds."""
    folder = tmp_path / "Łódź 検体 (1) [a]"
    for part, suffix in (("images", "jpg"), ("labels", "txt")):
        (folder / part).mkdir(parents=True)
        for number in (1, 2):
            shutil.copy(fields / part / f"field-00{number}.{suffix}", folder / part / f"ż한{number}.{suffix}")
    (folder / "classes.txt").write_text("jajo żółte 卵\n", encoding="utf-8")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("code_page", ["cp932", "cp936", "cp1252"])
def test_redirected_output_takes_any_name_under_any_code_page(code_page, foreign, square_model, monkeypatch):
    def redirected(*arguments):
        stdout = io.TextIOWrapper(io.BytesIO(), code_page, write_through=True)
        stderr = io.TextIOWrapper(io.BytesIO(), code_page, "backslashreplace")  # as Python opens it
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(sys, "stdout", stdout)
            patch.setattr(sys, "stderr", stderr)
            main([str(argument) for argument in arguments])
        assert not stop.value.code
        return stdout.buffer.getvalue().decode(code_page)

    assert all(command in redirected(command, "--help") for command in COMMANDS)
    assert "jajo" in redirected("inspect", foreign)
    assert "jajo" in redirected("inspect", foreign, "--json")
    assert "jajo" in redirected("report", foreign, "--assay", "faecal", "--factor", 50, "--out", f"{foreign} report")
    redirected("convert", foreign, "--to", "coco", "--out", f"{foreign} coco")
    redirected("predict", square_model, foreign, "--out", f"{foreign} results")
    redirected("models")


@pytest.mark.slow
def test_no_text_file_is_opened_in_the_systems_code_page(foreign, tmp_path):
    """Python warns wherever the encoding is left to the system, which on Windows is not UTF-8."""
    script = """if True:
        import sys, warnings, specks
        warnings.filterwarnings("error", category=EncodingWarning, module="specks")
        data, labels = sys.argv[1], specks.LabelOptions(rename=("jajo żółte 卵=oocyst",))
        specks.inspect(data, out="inspection")
        for kind in ("coco", "yolo"):
            specks.convert(data, kind, kind)
            specks.inspect(kind)
        specks.evaluate("simulated-oocysts", data, split="all", out="scores", labels=labels)
        results = specks.predict("simulated-oocysts", data, "results", export=("coco", "yolo", "geojson"))
        specks.report(results, "faecal", "report", factor=50)
    """
    environment = os.environ | {"PYTHONWARNDEFAULTENCODING": "1"}
    subprocess.run([sys.executable, "-c", script, foreign], cwd=tmp_path, env=environment, check=True)
    assert "ż한1.jpg" in (tmp_path / "results/images.csv").read_text(encoding="utf-8")


def test_blas_has_one_thread_until_the_last_fit_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if "scipy_openblas" in pool["filepath"]}

    with one_blas_thread:
        pass
    with threadpool_limits(2, "blas"):
        before = threads()
        with one_blas_thread:
            with one_blas_thread:
                pass
            assert threads() <= {1}
        assert threads() == before
