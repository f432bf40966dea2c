from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from fakes import squares
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.images import Position
from specks.results.fields import Field
from specks.results.findings import join_slices, with_findings


def volume(*slices):
    """Half-millimetre pixels, and slices 2 mm apart."""
    return [
        Field(
            Sample("scan.nii", Path("scan.nii"), 200, 200, Objects.of(boxes), frame=z, pixel_size=500),
            number=z,
            volume="scan.nii",
            affine=np.array([[0.5, 0, 10], [0, 0.5, 20], [0, 0, 2 * z]]),
        )
        for z, boxes in enumerate(slices)
    ]


SMALL, LARGE, ELSEWHERE = [45, 45, 55, 55], [40, 40, 60, 60], [100, 100, 110, 110]


def test_boxes_in_neighbouring_slices_are_one_finding_in_millimetres():
    (finding,) = join_slices(volume([], [SMALL], [LARGE], [SMALL]))
    assert (finding.first_frame, finding.last_frame, finding.diameter) == (1, 3, 10)
    assert finding.centre == pytest.approx((35, 45, 4))


def test_one_missed_slice_is_bridged_and_two_are_not():
    assert len(join_slices(volume([LARGE], [], [LARGE]))) == 1
    assert len(join_slices(volume([LARGE], [], [], [LARGE]))) == 2


def test_two_lesions_in_the_same_slices_stay_apart():
    findings = join_slices(volume([LARGE, ELSEWHERE], [ELSEWHERE, LARGE]))
    assert sorted(finding.members for finding in findings) == [((0, 0), (1, 1)), ((0, 1), (1, 0))]


def phases(*passes, **facts):
    """Each pass is a time point of one volume."""
    frames = [(time, frame) for time, slices in enumerate(passes) for frame in volume(*slices)]
    return [replace(f, number=n, position=Position(0, f.number, t), **facts) for n, (t, f) in enumerate(frames)]


@given(st.randoms())
def test_a_lesion_in_several_phases_is_one_finding_in_any_order_of_frames(random):
    frames = phases([[SMALL], [LARGE, ELSEWHERE], [], []], [[], [LARGE], [SMALL], []], [[], [], [SMALL], [ELSEWHERE]])
    random.shuffle(frames)
    assert sorted(len(finding.members) for finding in join_slices(frames)) == [2, 5]
    assert sum(len(frame.objects) for frame in with_findings(frames)) == 2


@pytest.mark.parametrize(("slices", "box", "count"), [(10, SMALL, 1), (20, SMALL, 2), (10, [30, 30, 70, 70], 2)])
def test_a_lesion_that_breathing_moves_is_one_finding(slices, box, count):
    assert len(join_slices(phases([[SMALL], *[[]] * slices], [*[[]] * slices, [box]]))) == count


@pytest.mark.parametrize(("study", "reference", "count"), [("a", "r", 1), ("b", "r", 2), ("a", "s", 2), ("a", None, 2)])
def test_series_are_joined_only_in_one_patients_coordinates(study, reference, count):
    first = phases([[LARGE]], study="a", frame_of_reference="r")
    assert (
        len(join_slices(first + phases([[SMALL]], volume="late", study=study, frame_of_reference=reference))) == count
    )


def test_a_diameter_comes_from_the_outline():
    (frame,) = volume([LARGE])
    sliver = np.array([(40, 42), (42, 40), (60, 58), (58, 60)], float)
    (finding,) = join_slices([frame.with_sample(objects=Objects.of([LARGE], outlines=[[sliver]]))])
    assert finding.diameter == pytest.approx((18 + 2) * 2**0.5 / 2 * 0.5)


def test_results_keep_each_frames_stage_position(tmp_path, square_model):
    places = [(0.0, 0.0), (80.5, -20.0)]
    with tifffile.TiffWriter(tmp_path / "scan.ome.tif") as writer:
        for x, y in places:
            writer.write(squares([(40, 40)]), metadata={"Plane": {"PositionX": [x], "PositionY": [y]}})
    results = specks.predict(square_model, tmp_path / "scan.ome.tif", tmp_path / "results")
    assert [field.stage for field in results.as_written()] == places
