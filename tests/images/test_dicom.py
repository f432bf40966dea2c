import imagecodecs
import numpy as np
import pytest

from specks.core.errors import SpecksError
from specks.images import find_images, group_series, open_image

pydicom = pytest.importorskip("pydicom")
AXIAL = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [0.5, 0.5], "SeriesInstanceUID": "1.2.3"}


@pytest.mark.parametrize("windowed", [False, True])
def test_both_monochromes_give_one_picture(write_dicom, grey, shown, rule, windowed):
    values = grey.astype(np.uint16) * 13
    values[48:51, 20:23] = 4000
    paths = []
    for kind, pixels, centre in (("MONOCHROME2", values, 3000), ("MONOCHROME1", 4095 - values, 4991)):
        tags = {"RescaleSlope": 2, "RescaleIntercept": -100, "WindowCenter": centre, "WindowWidth": 4000}
        paths.append(write_dicom(f"{kind}.dcm", pixels, kind, 12, Modality="CR", **(tags if windowed else {})))
    positive, negative = (shown(path, rule) for path in paths)
    assert np.array_equal(positive, negative)
    assert negative[49, 21, 0] > negative[49, 27, 0] + 100


def test_values_are_rescaled_and_then_windowed(write_dicom, shown):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [50.5, 9], "WindowWidth": [101, 9]}
    path = write_dicom("x.dcm", np.array([[0, 500, 510, 550, 900]], np.uint16), **tags)
    with open_image(path) as source:
        assert source.read().tolist() == [[-1000, 0, 20, 100, 800]]
    assert shown(path)[0, :, 0].tolist() == [0, 0, 51, 255, 255]


def test_ybr_shows_as_rgb(write_dicom, field, shown):
    path = write_dicom("x.dcm", pydicom.pixels.convert_color_space(field, "RGB", "YBR_FULL"), "YBR_FULL")
    assert np.abs(shown(path) - field).max() <= 2


def test_a_palette_shows_its_colours(write_dicom, grey, shown):
    palette = np.random.default_rng(0).integers(0, 256, (256, 3))
    dataset = pydicom.dcmread(path := write_dicom("x.dcm", grey, "PALETTE COLOR"))
    for colour, entries in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", (entries * 257).astype("<u2").tobytes())
    dataset.save_as(path)
    assert np.array_equal(shown(path), palette[grey])


@pytest.mark.parametrize(
    ("tags", "size"),
    [
        ({"PixelSpacing": [0.7, 0.7]}, 700),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": None}, None),
        ({"PixelSpacing": [0.5, 1]}, None),
        ({"ImagerPixelSpacing": [0.1, 0.1]}, None),
        ({}, None),
    ],
)
def test_unknown_spacing_stays_unknown(write_dicom, grey, tags, size):
    with open_image(write_dicom("x.dcm", grey, **tags)) as source:
        assert source.pixel_size == pytest.approx(size)
        assert source.affine() is None


def test_a_series_is_ordered_by_position_whatever_its_names(tmp_path, write_dicom, grey):
    for name, z in (("1.2.840.1", 5), ("IM1", 2.5), ("IM3.dcm", -10), ("IM4", 0)):
        write_dicom(name, grey, bare=name == "IM4", ImagePositionPatient=[0, 0, z], **AXIAL)
    scout = AXIAL | {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}
    write_dicom("IM2", grey, ImagePositionPatient=[0, 0, 0], **scout)
    for name in ("0.jpg", "broken.dcm", "README"):
        (tmp_path / name).touch()
    found = [(file.name, file.series, file.number) for file in group_series(find_images([tmp_path]))]
    slices = [(name, "IM3.dcm", number) for number, name in enumerate(["IM3.dcm", "IM4", "IM1", "1.2.840.1"])]
    assert found == [("0.jpg", None, None), *slices, ("broken.dcm", "IM3.dcm", None), ("IM2", None, None)]


def test_the_affine_starts_at_the_first_pixels_corner(write_dicom, grey):
    tags = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "PixelSpacing": [2, 0.5]}
    with open_image(write_dicom("x.dcm", grey, ImagePositionPatient=[10, 20, 30], **tags)) as source:
        assert np.allclose(source.affine() @ (4.5, 3.5, 1), (10, 22, 24))


def test_frames_and_a_file_with_no_preamble(write_dicom, grey, shown):
    path = write_dicom("x.dcm", np.stack([grey, 255 - grey]), bare=True, Modality="US")
    assert np.array_equal(shown(path, frame=1)[..., 0], 255 - grey)
    with open_image(path) as source:
        assert (source.frames, source.is_volume) == (2, False)


@pytest.mark.parametrize("kept", [140, 400, 3000])
def test_a_cut_file_fails_by_name(write_dicom, grey, shown, kept):
    path = write_dicom("cut.dcm", grey)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(SpecksError, match=r"cut\.dcm"):
        shown(path)


def test_a_missing_extra_is_named(write_dicom, grey, monkeypatch):
    monkeypatch.setattr("specks.core.errors.find_spec", lambda name: None)
    with pytest.raises(SpecksError, match=r"x\.dcm.*'medical' extra"):
        open_image(write_dicom("x.dcm", grey))


@pytest.mark.parametrize("picture", ["signed", "colour"])
def test_lossless_jpeg_is_exact_and_fails_cleanly(write_dicom, field, grey, picture):
    pixels = field if picture == "colour" else grey.astype(np.int16) * 8 - 1000
    kind, bits = ("RGB", 8) if picture == "colour" else ("MONOCHROME2", 12)
    dataset = pydicom.dcmread(path := write_dicom("x.dcm", pixels, kind, bits))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    samples = pixels.view(f"u{pixels.itemsize}") & (2**bits - 1)
    stream = imagecodecs.jpeg8_encode(samples, lossless=True, bitspersample=bits)
    dataset.PixelData = pydicom.encaps.encapsulate([stream])
    dataset.save_as(path)
    with open_image(path) as source:
        assert np.array_equal(source.read(), pixels)
    dataset.PixelData = pydicom.encaps.encapsulate([stream.replace(b"\xff\xc4", b"\xff\x07", 1)])
    dataset.save_as(path)
    with open_image(path) as source, pytest.raises(SpecksError, match=r"x\.dcm.*damaged"):
        source.read()


@pytest.mark.parametrize("picture", ["signed", "interleaved", "planar"])
def test_jpeg_ls_is_read_as_pydicom_writes_it(write_dicom, field, grey, picture):
    pytest.importorskip("jpeg_ls")
    pixels = grey.astype(np.int16) * 8 - 1000 if picture == "signed" else field
    dataset = pydicom.dcmread(path := write_dicom("x.dcm", pixels, "MONOCHROME2" if picture == "signed" else "RGB"))
    if picture == "planar":
        dataset.PlanarConfiguration, dataset.PixelData = 1, np.moveaxis(pixels, 2, 0).tobytes()
    dataset.compress(pydicom.uid.JPEGLSLossless, generate_instance_uid=False)
    dataset.save_as(path)
    with open_image(path) as source:
        assert np.array_equal(source.read(), pixels)


def test_a_dynamic_series_gives_each_file_its_depth_and_time(tmp_path, write_dicom, grey):
    for index, (z, time) in enumerate([(4, 2), (0, 2), (4, 1), (0, 1)]):
        write_dicom(f"{index}.dcm", grey, ImagePositionPatient=[0, 0, z], TemporalPositionIdentifier=time, **AXIAL)
    found = [(file.name, file.number, file.position) for file in group_series(find_images([tmp_path]))]
    assert found == [("3.dcm", 0, (0, 0, 0)), ("1.dcm", 1, (0, 0, 1)), ("2.dcm", 2, (0, 1, 0)), ("0.dcm", 3, (0, 1, 1))]


def test_slices_with_a_scanners_own_suffix_are_one_series(tmp_path, write_dicom, grey):
    for z in (0, 4):
        write_dicom(f"{z}.img", grey, ImagePositionPatient=[0, 0, z], **AXIAL)
    assert [(file.series, file.number) for file in group_series(find_images([tmp_path]))] == [
        ("0.img", 0),
        ("0.img", 1),
    ]


def test_enhanced_frames_are_placed_by_their_coordinates(write_dicom, grey):
    def item(**tags):
        (dataset := pydicom.Dataset()).update(tags)
        return dataset

    stored = [(8, 2), (0, 1), (8, 1), (4, 1), (0, 2), (4, 2)]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])],
            FrameContentSequence=[item(TemporalPositionIndex=time)],
        )
        for z, time in stored
    ]
    with open_image(
        write_dicom("x.dcm", np.stack([grey] * 6), PerFrameFunctionalGroupsSequence=groups, **AXIAL)
    ) as scan:
        assert scan.is_volume
        assert [scan.position(frame) for frame in range(6)] == [(0, z // 4, time - 1) for z, time in stored]
        assert [scan.affine(frame)[2, 2] for frame in range(6)] == [z for z, _ in stored]


def test_series_of_one_patient_share_a_frame_of_reference(write_dicom, grey):
    def reference(series, patient):
        tags = {"FrameOfReferenceUID": "1.9", "SeriesInstanceUID": series, "PatientID": patient}
        with open_image(write_dicom("x.dcm", grey, **tags)) as source:
            return source.frame_of_reference

    assert reference("1.1", "a") == reference("1.2", "a") != reference("1.1", "b")


def test_a_whole_slide_dicom_is_refused(write_dicom, field):
    tags = {"SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage}
    with pytest.raises(SpecksError, match=r"whole-slide.*OME-TIFF"):
        open_image(write_dicom("x.dcm", np.stack([field] * 4), "RGB", **tags))
