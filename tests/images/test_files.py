import subprocess
import sys

import pytest
import tifffile

from specks.core.errors import SpecksError
from specks.core.output import staged
from specks.images import find_images, open_image


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def names(*inputs):
    return [file.name for file in find_images(inputs)]


def test_awkward_names_are_kept_apart_and_litter_is_passed_over(tmp_path):
    images = ["a/x.jpg", "b/x.jpg", "field 2.JPG", "field 10.PNG", "scan.nii.gz", "œuf é.tif", "虫卵.Jpeg"]
    litter = [".DS_Store", "._x.jpg", "Thumbs.db", "__MACOSX/x.jpg", ".cache/x.png", "x.txt", "LICENSE"]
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


@pytest.mark.parametrize("name", ["x.unheard", "x.mp4", "x.HEIC", "x.cr2", "x.raw", "x.npy", "x.tif.gz", "x.zarr/0.0"])
def test_a_file_that_cannot_be_read_fails_by_name(tmp_path, name):
    make(tmp_path, name)
    (tmp_path / name).write_text("placeholder")
    (file,) = find_images([tmp_path])
    with pytest.raises(SpecksError, match=rf"{file.name}: .*Export"):
        open_image(file.path)


@pytest.mark.parametrize("name", ["x.dng", "x.bif", "x.unheard"])
def test_a_format_built_on_tiff_is_not_taken_for_its_first_page(tmp_path, grey, name):
    tifffile.imwrite(tmp_path / name, grey)
    with pytest.raises(SpecksError, match="does not read"):
        open_image(find_images([tmp_path])[0].path)


def test_only_known_kinds_are_passed_over(tmp_path, grey):
    make(tmp_path, "a.mhd", "a.raw", "a.CSV", "a.csv.gz", "~$a.xlsx", "a_seg.npy", "RoiSet.zip", "review.sqlite-wal")
    (tmp_path / "NOTES").write_text("Œufs", encoding="utf-8")
    tifffile.imwrite(tmp_path / "field 0.5", grey)
    make(tmp_path, "voxels.raw", "results.checkpoint")
    (tmp_path / "b.mhd").write_text("ElementDataFile = voxels.raw")
    assert names(tmp_path) == ["a.mhd", "b.mhd", "field 0.5"]


@pytest.mark.parametrize("bare", [False, True])
def test_dicom_that_is_no_image_is_passed_over_by_its_class(tmp_path, write_dicom, grey, bare):
    classes = {"ct.dcm": "2", "dose.dcm": "88.67", "plan": "481.5", "portal": "481.1", "state.PR": "11.1", "pet": "128"}
    for name, ending in classes.items():
        write_dicom(name, grey, bare=bare, SOPClassUID=f"1.2.840.10008.5.1.4.1.1.{ending}")
    assert names(tmp_path) == ["ct.dcm", "pet", "portal"]
