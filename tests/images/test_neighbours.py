from dataclasses import replace

import numpy as np
import pytest
from fakes import SIDE, fake_model

import specks
from specks import Overrides
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.training.camera import Cameras
from specks.training.plan import PLAIN
from specks.training.planner import make_plan


@pytest.fixture
def write_volume(tmp_path):
    itk = pytest.importorskip("SimpleITK")

    def write(name, slices, gap=2.0):
        volume = itk.GetImageFromArray(np.asarray(slices, np.uint8))
        volume.SetSpacing((0.7, 0.7, gap))
        itk.WriteImage(volume, tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def write_slice(write_dicom):
    def write(name, value, depth, series="1.2.3"):
        place = {"ImagePositionPatient": [0, 0, depth], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        return write_dicom(name, flat(value), SeriesInstanceUID=series, PixelSpacing=[0.7, 0.7], **place)

    return write


def flat(value):
    return np.full((40, 48), value, np.uint8)


def channels(path, frame=0):
    with ImageReader().view(path, frame) as view:
        return view.between_neighbours and view.between_neighbours.read()[5, 5].tolist()


@pytest.mark.parametrize("name", ["scan.nii.gz", "scan.mha"])
def test_a_volumes_slice_lies_between_its_neighbours_and_stands_in_for_a_missing_one(write_volume, name):
    path = write_volume(name, [flat(50), flat(100), flat(150)])
    assert [channels(path, frame) for frame in range(3)] == [[50, 50, 100], [50, 100, 150], [100, 150, 150]]
    assert channels(write_volume(name, [flat(50), flat(100)], gap=10)) is None


def test_a_dicom_slices_neighbours_are_the_near_ones_of_its_own_series(write_slice):
    middle, far = write_slice("a.dcm", 100, 2), write_slice("b.dcm", 250, 60)
    assert channels(middle) is None
    last = write_slice("c.dcm", 150, 4)
    first = write_slice("d.dcm", 50, 0)
    write_slice("e.dcm", 200, 3, series="1.2.4")
    assert [channels(path) for path in (middle, last, far)] == [[50, 100, 150], [100, 150, 150], None]
    first.write_bytes(first.read_bytes()[:-100])
    assert channels(middle) == [100, 100, 150]


def test_only_a_model_that_learnt_from_neighbours_sees_them_and_it_flags_a_lone_slice(write_volume, tmp_path):
    square = flat(0)
    square[10 : 10 + SIDE, 10 : 10 + SIDE] = 255
    scan, lone = write_volume("scan.nii", [flat(0), square, flat(0)]), write_volume("lone.nii", [square])

    def predicted(name, path, **fields):
        return specks.predict(fake_model(tmp_path / name, **fields), path, tmp_path / f"{name}-out").fields().fields

    assert [len(one.objects) for one in predicted("plain", scan)] == [0, 0, 0]
    middle = predicted("stacked", scan, neighbours=True)[1]
    assert (middle.objects.classes.tolist(), middle.flags) == ([1], ())  # The fake finds what is green.
    assert predicted("alone", lone, neighbours=True)[0].flags == ("unlike-training",)


def test_the_planner_takes_neighbours_where_most_labelled_slices_have_them(write_volume):
    def planned(path, **options):
        sample = Sample(path.name, path, 48, 40, Objects.of([10, 10, 30, 30]))
        options = {"arch": "yolov5s", "recipe": "planner", "overrides": Overrides(), "parent": None} | options
        plan = make_plan([replace(sample) for _ in range(20)], 1, ImageReader(), **options)
        return plan.neighbours, plan.augment.alone > 0

    scan = write_volume("scan.nii", [flat(50), flat(100)])
    assert planned(scan) == (True, True)
    assert planned(write_volume("lone.nii", [flat(50)])) == planned(scan, recipe="paper") == (False, False)


def test_training_shows_a_slice_alone_and_with_its_neighbours_in_either_order():
    changes = dict.fromkeys(("blur", "brightness", "cast", "contrast", "saturation", "hue", "noise"), 0)
    cameras = Cameras.draw(
        PLAIN.model_copy(update=changes | {"camera": 1, "alone": 0.25}), 40, np.random.default_rng(0)
    )
    seen = cameras.show(np.tile(np.uint8([50, 100, 150]), (40, 16, 16, 1)))
    assert set(map(tuple, seen[:, 0, 0].tolist())) == {(100, 100, 100), (50, 100, 150), (150, 100, 50)}
