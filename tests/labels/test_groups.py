"""Specimens and augmented copies stay together."""

from collections import defaultdict

import pytest

import specks
from specks.labels.splits import folds, with_splits
from specks.labels.writing import WRITERS


def fields(lab, *folders, classes=None):
    for number, folder in enumerate(folders):
        for name in (f"{folder}/1", f"{folder}/2"):
            lab.images(f"{name}.jpg", size=(20, 16))
            lab.text(f"{name}.txt", f"{classes[number] if classes else 0} 0.5 0.5 0.4 0.4")


def groups(dataset):
    return sorted({sample.group for sample in dataset.samples} - {None})


@pytest.mark.parametrize(
    "layout",
    ["{ewe}", "fields/{ewe}/images", "{ewe}/{when}", "{when}/{ewe}", "train/{ewe}/{slide}"],
)
@pytest.mark.parametrize("ewes", [2, 4])
def test_a_specimen_folder_lies_in_one_split(lab, layout, ewes):
    visits = [("before", "slide1"), ("day 14", "slide2")]
    fields(lab, *{layout.format(ewe=f"ewe{n}", when=when, slide=slide) for n in range(ewes) for when, slide in visits})
    dataset = lab.load()
    assert [group.split("/")[-1] for group in groups(dataset)] == [f"ewe{n}" for n in range(ewes)]
    for dealt in [with_splits(dataset, test=True), *(folds(dataset, 2) if ewes > 2 else ())]:
        assert len({(sample.group, sample.split) for sample in dealt.samples}) == ewes


def test_folders_that_cannot_be_held_out_are_no_specimens(lab):
    fields(lab, "a/ascaris", "a/hookworm", "b/only", classes=[0, 1, 0])
    lab.images("b/unlabelled/1.jpg")
    assert groups(lab.load("a")) == groups(lab.load("b")) == []


def test_three_data_are_specimens_and_two_are_data_sets(lab):
    fields(lab, "a", "b", "c")
    assert (groups(lab.load("a", "b", "c")), groups(lab.load("a", "b"))) == (["a", "b", "c"], [])


def test_a_sheet_or_an_option_overrules_the_folders(lab):
    fields(lab, "a", "b")
    assert groups(lab.load(group_pattern=".+")) == ["1", "2"]
    lab.text("patients.csv", "image,patient\na/1.jpg,p\na/2.jpg,q\nb/1.jpg,p\nb/2.jpg,q")
    assert groups(lab.load()) == ["p", "q"]


@pytest.mark.parametrize(
    "copies",
    [("f{}_jpg.rf.6a82", "f{}_jpg.rf.acc0", "f{}"), ("original/f{}", "augmented/f{}_aug1", "augmented/f{}_flip")],
)
def test_augmented_copies_are_one_group(lab, copies):
    for name in (copy.format(number) for number in (1, 2, 11) for copy in copies):
        lab.images(f"{name}.jpg", size=(20, 16))
        lab.text(f"{name}.txt", "0 0.5 0.5 0.4 0.4")
    sources = defaultdict(list)
    for sample in lab.load().samples:
        sources[sample.group].append(sample.path.stem.split("_")[0])
    assert sorted(sources.values()) == [["f1"] * 3, ["f11"] * 3, ["f2"] * 3]


@pytest.mark.parametrize("target", WRITERS)
def test_convert_keeps_specimens_and_time_points_apart(lab, target, tmp_path):
    folders = ["after/ewe1", "before/ewe1", "before/ewe2"]
    fields(lab, *folders)
    specks.convert(lab.root, target, tmp_path / "out")
    converted = lab.load(tmp_path / "out")
    assert [sample.name.split("/")[1:3] for sample in converted.labelled()[::2]] == [f.split("/") for f in folders]
    assert groups(converted) == ["ewe1", "ewe2"]


@pytest.mark.parametrize("finer", ["specimen", "Slide ID", "case_id"])
@pytest.mark.parametrize("numbers", [(1, 2, 1, 2), (1, 2, 3, 4), (2, 3, 4, 1)])
def test_the_numbers_of_their_specimens_do_not_join_patients(lab, finer, numbers):
    fields(lab, "a", "b")
    rows = zip(("a/1", "a/2", "b/1", "b/2"), numbers, (1, 1, 2, 2), strict=True)
    lab.text("patients.csv", f"image,{finer},patient\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    assert [sample.group for sample in lab.load().samples] == ["1", "1", "2", "2"]


def test_a_specimen_ties_the_rows_that_name_no_patient(lab):
    fields(lab, "a", "b")
    lab.text("patients.csv", "image,patient,specimen\na/1,p,s1\na/2,,s1\nb/1,q,s2\nb/2,,s2")
    assert [sample.group for sample in lab.load().samples] == ["p", "p", "q", "q"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("Photographed in May,,", [None, None]),
        ("c/1,,1\nc/2,NA,1", ["slide id 1", "slide id 1"]),
        ("c/1,,2\nc/2,,7", ["slide id 2", "7"]),
        ("c/1,3,9\nc/2,,9", ["3", "3"]),
    ],
)
def test_a_row_with_no_patient_does_not_join_the_patients_of_other_rows(lab, more, expected):
    fields(lab, "a", "b", "c")
    lab.text("patients.csv", f"image,patient,slide id\na/1,1,1\na/2,1,2\nb/1,2,1\nb/2,2,2\n{more}")
    assert [sample.group for sample in lab.load().samples] == ["1", "1", "2", "2", *expected]
