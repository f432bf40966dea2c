import subprocess
import sys

import pytest

from specks.core.errors import SpecksError
from specks.core.output import staged
from specks.images import find_images


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def names(*inputs):
    return [file.name for file in find_images(inputs)]


def test_awkward_names_are_kept_apart_and_litter_is_passed_over(tmp_path):
    images = ["a/x.jpg", "b/x.jpg", "field 2.JPG", "field 10.PNG", "scan.nii.gz", "œuf é.tif", "虫卵.Jpeg"]
    litter = [".DS_Store", "._x.jpg", "Thumbs.db", "__MACOSX/x.jpg", ".cache/x.png", "scan.raw", "x.txt", "LICENSE"]
    make(tmp_path, *images, *litter)
    assert names(tmp_path) == images


def test_a_file_gives_its_own_name_and_comes_once(tmp_path):
    make(tmp_path, "a/x.jpg", "a/y.jpg")
    assert names(tmp_path / "a/x.jpg") == ["x.jpg"]
    assert names(tmp_path / "a/y.jpg", tmp_path / "a", tmp_path / "a") == ["y.jpg", "x.jpg"]


def test_several_inputs_never_share_a_name_or_a_folder(tmp_path):
    make(tmp_path, "p/day/x.jpg", "q/day/y.jpg", "q/day/x.jpg", "r/x.jpg")
    folders = [tmp_path / name for name in ("p/day", "q/day", "r")]
    assert names(*folders) == ["p/day/x.jpg", "q/day/x.jpg", "q/day/y.jpg", "r/x.jpg"]
    assert names(tmp_path / "p/day/x.jpg", tmp_path / "r/x.jpg") == ["day/x.jpg", "r/x.jpg"]


def test_results_are_skipped_but_converted_data_is_not(tmp_path):
    with staged(tmp_path / "results", "prediction") as folder:
        make(folder, "report.html", "masks/x.png")
    with staged(tmp_path / "converted", "data set") as folder:
        make(folder, "images/x.png")
    with staged(tmp_path / "demo", "demo") as folder:
        make(folder, "report.html", "fields/images/x.png")
    assert names(tmp_path) == ["converted/images/x.png", "demo/fields/images/x.png"]


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_links_are_followed_once(tmp_path):
    make(tmp_path, "in/real/x.jpg", "elsewhere/y.jpg", "beside.jpg")
    links = {"alias": "real", "loop": ".", "up": "..", "more": "../elsewhere", "self": "self", "gone.jpg": "nowhere"}
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    assert names(tmp_path / "in") == ["gone.jpg", "more/y.jpg", "real/x.jpg"]


def test_missing_and_too_deep_inputs_are_named(tmp_path):
    with pytest.raises(SpecksError, match="absent does not exist"):
        names(tmp_path / "absent")
    make(tmp_path, "d/" * 70 + "x.jpg")
    with pytest.raises(SpecksError, match="64 nested folders"):
        names(tmp_path)


def test_importing_loads_no_format_library():
    heavy = "{'tifffile', 'pydicom', 'SimpleITK', 'nibabel', 'imagecodecs'}"
    code = f"import sys, specks.images; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
