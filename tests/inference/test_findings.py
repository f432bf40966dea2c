from pathlib import Path

import numpy as np
import pytest

from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.inference.fields import Field
from specks.inference.findings import join_slices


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
