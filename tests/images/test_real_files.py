import numpy as np
import pytest

from specks.images import find_images, group_series, open_image

pytest.importorskip("pydicom")
NODULE = (56.20840547, 86.34341278, -115.8675792)


def test_every_sample_file_shows_something(shared_data, shown):
    files = find_images([shared_data / "formats"])
    assert len(files) == 42
    assert [file.name for file in files if np.ptp(shown(file.path, size=(64, 64))) < 10] == []


@pytest.mark.parametrize("pattern", ["emri_small*", "color-p*"])
def test_encodings_of_one_picture_agree(shared_data, shown, pattern):
    first, *others = map(shown, (shared_data / "formats/dicom").glob(pattern))
    assert others
    assert all(np.array_equal(first, other) for other in others)


def test_the_nodule_lies_at_its_world_position_in_both_forms(shared_data):
    ordered = group_series(find_images([shared_data / "ct-nodules/volume"]))
    file, crop = ordered[6], ordered[-1]
    assert (file.path.name, file.number) == ("-115.000000.dcm", 6)
    with open_image(file.path) as dicom, open_image(crop.path) as volume:
        assert np.allclose(dicom.affine() @ (316.5, 367.5, 1), NODULE, atol=(0.36, 0.36, 1.25))
        assert np.allclose(volume.affine(7) @ (64.5, 64.5, 1), NODULE, atol=(0.36, 0.36, 1.25))
        assert np.array_equal(dicom.read(region=(252, 303, 380, 431)), volume.read(7))
