from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from specks import SpecksError
from specks.core.dataset import Dataset, Sample
from specks.core.objects import Objects
from specks.labels.splits import folds, join_groups, with_splits


def made(kinds, groups=None, splits=None):
    samples = [
        Sample(
            f"{index}.png",
            Path(f"{index}.png"),
            9,
            9,
            Objects.of([[0, 0, 5, 5]] * len(classes), list(classes)),
            group=groups and groups[index],
            split=splits and splits[index],
        )
        for index, classes in enumerate(kinds)
    ]
    return Dataset(tuple(samples), ("a", "b", "c"))


def splits_of(dataset):
    return {sample.name: sample.split for sample in dataset.samples}


def undivided(dataset):
    grouped = [sample for sample in dataset.samples if sample.group]
    return len({(s.group, s.split) for s in grouped}) == len({s.group for s in grouped})


@st.composite
def datasets(draw):
    kinds = draw(st.lists(st.sets(st.integers(0, 2)), min_size=4, max_size=40))
    groups = draw(st.lists(st.none() | st.sampled_from("pqrstu"), min_size=len(kinds), max_size=len(kinds)))
    assume(len(set(groups) - {None}) + groups.count(None) >= 4)
    return made(kinds, groups)


@given(datasets(), st.integers(0, 5))
def test_seeded_split(dataset, seed):
    split = with_splits(dataset, seed, test=True)
    assert {"train", "val"} <= set(splits_of(split).values())
    assert undivided(split)
    assert splits_of(with_splits(replace(dataset, samples=dataset.samples[::-1]), seed, test=True)) == splits_of(split)
    without = with_splits(dataset, seed, test=False)
    assert [s.name for s in without.labelled("val")] == [s.name for s in split.labelled("val")]
    classes = {int(c) for s in dataset.samples for c in s.objects.classes}
    assert {int(c) for s in without.labelled("train") for c in s.objects.classes} == classes


@given(datasets(), st.integers(2, 4))
def test_folds_test_every_sample_once(dataset, k):
    made_folds = folds(dataset, k)
    assert Counter(s.name for fold in made_folds for s in fold.labelled("test")) == Counter(list(splits_of(dataset)))
    assert all(undivided(fold) and set(splits_of(fold).values()) == {"train", "val", "test"} for fold in made_folds)


def test_shares_rare_classes_and_seeds():
    dataset = made([[0]] * 98 + [[1]] * 2)
    split = with_splits(dataset, test=True)
    assert all(14 <= len(split.labelled(name)) <= 17 for name in ("val", "test"))
    assert {sample.split for sample in split.samples[98:]} == {"train", "val"}
    assert splits_of(with_splits(dataset, 1, test=True)) != splits_of(split)


def test_fewest_images():
    assert sorted(splits_of(with_splits(made([[0], [1]]), test=True)).values()) == ["train", "val"]
    with pytest.raises(SpecksError, match="held out"):
        with_splits(made([[0], [0]], groups=["p", "p"]), test=False)


def test_given_splits_are_kept_and_val_comes_out_of_train():
    split = with_splits(made([[0]] * 30, splits=["test"] * 10 + ["train"] * 20), test=True)
    assert [sample.split == "test" for sample in split.samples] == [True] * 10 + [False] * 20
    assert len(split.labelled("val")) == 3


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_are_never_dealt_to_two_splits(seed):
    dataset = made([[0]] * 20, groups=["p", "p", "q", "q"] + [None] * 16)
    pairs = [(1, 2), *((index, index + 1) for index in range(4, 20, 2))]
    samples = with_splits(join_groups(dataset, pairs), seed, test=True).samples
    assert all(samples[a].split == samples[b].split for a, b in [*pairs, (0, 3)])


def labelled(lab, *names):
    lab.images(*(f"{name}.jpg" for name in names))
    for name in names:
        lab.text(f"{name}.txt", "0 0.5 0.5 0.2 0.2")


def given_splits(lab, **options):
    return [sample.split for sample in lab.load(**options).samples]


def test_splits_from_folders_and_a_copy_outside_them(lab):
    labelled(lab, "a. Training Set/1", "b. Testing Set/2", "extra/2", "extra/4", "Validation-2/3")
    assert given_splits(lab) == ["train", "test", None, None, "val"]
    assert [sample.name for sample in lab.dataset.samples if not sample.labelled] == ["extra/2.jpg"]
    assert given_splits(lab, resplit=True) == [None] * 5


def test_splits_from_lists(lab):
    labelled(lab, "x/1", "x/2", "x/3")
    for name, text in (("train", "1\n"), ("val", "/home/me/x/2.jpg\n1\n"), ("trainval", "1\n2"), ("test", "3 1\n")):
        lab.text(f"ImageSets/Main/{name}.txt", text)
    assert given_splits(lab) == ["train", "val", "test"]
    assert len(lab.notes("two-splits")) == 1


def test_splits_from_a_yolo_configuration(lab):
    labelled(lab, "first/1", "second/2")
    lab.text("data.yaml", "train: ../first\nval: [/elsewhere/second]\nnames: {0: egg}")
    assert given_splits(lab) == ["train", "val"]


def test_split_sheet(lab):
    labelled(lab, "train/1", "train/2")
    lab.text("splits.csv", "image,group,split,fold\n1.jpg,p,Test,A\ntrain/2.jpg,q,Validation,B")
    assert given_splits(lab) == ["test", "val"]
    assert [sample.group for sample in lab.dataset.samples] == ["p", "q"]
    assert given_splits(lab, split_column="fold=B") == ["train", "test"]
    for options, cause in (({"split_column": "fold"}, "line 2"), ({"group_column": "who"}, "no sheet")):
        with pytest.raises(SpecksError, match=cause):
            lab.load(**options)
    lab.text("splits.csv", "1.jpg,test")
    with pytest.raises(SpecksError, match="headings"):
        lab.load()


def test_groups_from_names(lab):
    labelled(lab, "x/S1_a", "x/S1_b", "y/S2_a")
    assert [sample.group for sample in lab.load(group_pattern="^[^_]+").samples] == ["S1", "S1", "S2"]
    assert [sample.group for sample in lab.load(group_pattern="^(.*)/").samples] == ["x", "x", "y"]


def test_dicom_patients_are_grouped_and_never_named(lab):
    lab.root.mkdir()
    for name, patient in (("a", "SECRET1"), ("b", "SECRET2"), ("c", "SECRET1")):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, pydicom.uid.generate_uid()
        file.PatientID = patient
        file.set_pixel_data(np.zeros((8, 8), np.uint8), "MONOCHROME2", 8)
        file.save_as(lab.root / f"{name}.dcm", enforce_file_format=True)
    assert [sample.group for sample in lab.load().samples] == ["group 1", "group 2", "group 1"]


def test_several_folders_named_after_splits_are_those_splits(lab):
    for split in ("train", "test"):
        lab.images(f"{split}/a.jpg")
        lab.text(f"{split}/a.txt", "")
    assert [sample.split for sample in lab.load("train", "test").samples] == ["train", "test"]
    assert [sample.split for sample in lab.load("train", "test", resplit=True).samples] == [None, None]
    assert [sample.split for sample in lab.load("test").samples] == [None]
