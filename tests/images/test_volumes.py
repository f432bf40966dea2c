import itertools

import numpy as np
import pytest

from specks.core.errors import SpecksError
from specks.images import choose_intensity, find_images, open_image

sitk = pytest.importorskip("SimpleITK")
nibabel = pytest.importorskip("nibabel")
SUFFIXES = ["nii", "nii.gz", "mhd", "mha", "nrrd", "nhdr"]


def scan():
    """Air, with one voxel of bone at index (7, 2, 3)."""
    voxels = np.full((5, 12, 16), -1000, np.int16)
    voxels[3, 2, 7] = 400
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((0.7, 0.7, 2.5))
    image.SetOrigin((10, -20, 30))
    return image


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_axis_order_keeps_patient_coordinates(tmp_path, suffix):
    image = scan()
    for order, *signs in itertools.product(itertools.permutations(range(3)), (1, -1), (1, -1)):
        image.SetDirection((np.eye(3)[:, order] * (*signs, 1)).ravel())
        sitk.WriteImage(image, path := tmp_path / f"x.{suffix}")
        with open_image(path) as source:
            assert (source.frames, source.is_volume, source.orientation) == (5, True, 1)
            assert source.pixel_size == pytest.approx(700)
            ((y, x),) = np.argwhere(source.read(3) == 400) + 0.5
            affine = source.affine(3)
        assert np.allclose(affine @ (x, y, 1), image.TransformIndexToPhysicalPoint((7, 2, 3)), atol=1e-4)
        # Screen right is the patient's left or back; screen down is the back or the feet.
        assert affine[:2, 0].max() > 0.5
        assert max(affine[1, 1], -affine[2, 1]) > 0.5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_ct_is_known_by_its_values(tmp_path, shown, suffix):
    sitk.WriteImage(scan(), path := tmp_path / f"é 肺.{suffix}", useCompression=True)
    assert [file.path for file in find_images([tmp_path])] == [path]
    assert str(choose_intensity([path])) == "window:-1000,400"
    assert shown(path, "window:-1000,1800", frame=3)[2, 7, 0] == 128


def test_nifti2_with_time_and_a_rescale(tmp_path):
    voxels = np.arange(4 * 6 * 3 * 2, dtype=np.int16).reshape(4, 6, 3, 2)
    image = nibabel.Nifti2Image(voxels, np.diag([-2.0, -2, 3, 1]))
    image.header.set_slope_inter(0.5, 1)
    nibabel.save(image, path := tmp_path / "x.nii.gz")
    with open_image(path) as source:
        assert (source.frames, source.pixel_size) == (6, 2000)
        assert np.array_equal(source.read(4), voxels[:, :, 1, 1].T * 0.5 + 1)
        assert np.array_equal(source.affine(4), source.affine(1))


def test_no_spacing_is_not_a_millimetre(tmp_path):
    meta = b"NDims = 3\nDimSize = 4 4 2\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    (tmp_path / "x.mha").write_bytes(meta + bytes(32))
    (tmp_path / "x.nrrd").write_bytes(
        b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4 4 2\nencoding: raw\n\n" + bytes(32)
    )
    nibabel.save(nibabel.Nifti1Image(np.zeros((4, 4, 2), np.uint8), np.eye(4)), tmp_path / "x.nii")
    for path in tmp_path.iterdir():
        with open_image(path) as source:
            assert (source.pixel_size, source.affine(), source.read(1).shape) == (None, None, (4, 4))


@pytest.mark.parametrize("suffix", ["mhd", "nhdr"])
def test_a_missing_companion_is_named(tmp_path, suffix):
    sitk.WriteImage(scan(), path := tmp_path / f"x.{suffix}")
    (tmp_path / "x.raw").unlink()
    with pytest.raises(SpecksError, match=r"x\.raw, which is missing"):
        open_image(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_volume_fails_by_name(tmp_path, shown, suffix, compressed):
    noise = np.random.default_rng(0).integers(0, 999, (5, 32, 32), np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(noise), path := tmp_path / f"x.{suffix}", compressed)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    data.write_bytes(data.read_bytes()[:-100])
    with pytest.raises(SpecksError, match=rf"x\.{suffix}"):
        shown(path, frame=4)


def test_a_huge_volume_is_refused_from_its_header(tmp_path):
    header = "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (path := tmp_path / "x.mha").write_text(header)
    with pytest.raises(SpecksError, match="over the limit"):
        open_image(path)


def test_damaged_compressed_voxels_fail_by_name(tmp_path, shown):
    sitk.WriteImage(scan(), path := tmp_path / "x.mha", useCompression=True)
    data = path.read_bytes()
    path.write_bytes(data[:-12] + b"damage" + data[-6:])
    with pytest.raises(SpecksError, match=r"x\.mha.*damaged"):
        shown(path)


@pytest.mark.parametrize("spacing", ["0 0 1", "0,7 0,7 2,5"])
def test_unusable_spacing_is_explained(tmp_path, spacing):
    header = (
        f"NDims = 3\nDimSize = 2 2 2\nElementSpacing = {spacing}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    (path := tmp_path / "x.mha").write_bytes(header.encode() + bytes(8))
    with pytest.raises(SpecksError, match="spacing of 0"):
        open_image(path)


def test_a_4d_volume_repeats_its_slices_in_time(tmp_path):
    nibabel.Nifti1Image(np.zeros((8, 8, 3, 2), np.int16), np.diag([2, 2, 5, 1])).to_filename(tmp_path / "x.nii")
    with open_image(tmp_path / "x.nii") as source:
        assert [source.position(frame) for frame in range(6)] == [(0, z, time) for time in (0, 1) for z in (0, 1, 2)]
        assert [source.affine(frame)[2, 2] for frame in range(6)] == [0, 5, 10] * 2
