"""ImageJ's ROI sets, Cell Counter files and Results tables."""

from zipfile import ZipFile

import numpy as np
import pytest
import tifffile
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiread, roiwrite

import specks
from specks.labels.formats import label_images

TRIANGLE = [(10, 10), (30, 10), (10, 40)]


def drawn(points, kind=ROI_TYPE.POLYGON, **more):
    roi = ImagejRoi.frompoints(np.array(points), **more)
    roi.roitype = kind
    return roi


def boxed(kind, name, **more):
    return ImagejRoi(roitype=kind, name=name, left=50, top=20, right=70, bottom=30, **more)


def stack(lab, axes, shape, unit="um", **options):
    lab.root.mkdir(exist_ok=True)
    pixels = np.random.default_rng(0).integers(0, 255, (*shape, 80, 100), np.uint8)
    tifffile.imwrite(lab.root / "a.tif", pixels, imagej=True, metadata={"axes": f"{axes}YX", "unit": unit}, **options)


def counter(image, *markers):
    kinds = "".join(
        f"<Marker_Type><Type>{number}</Type>{f'<Name>{name}</Name>' if name else ''}<Marker><MarkerX>{x}</MarkerX>"
        f"<MarkerY>{y}</MarkerY><MarkerZ>{z}</MarkerZ></Marker></Marker_Type>"
        for number, (name, x, y, z) in enumerate(markers, 1)
    )
    return (
        f"<CellCounter_Marker_File><Image_Properties><Image_Filename>{image}</Image_Filename></Image_Properties>"
        f"<Marker_Data>{kinds}<Marker_Type><Type>8</Type></Marker_Type></Marker_Data></CellCounter_Marker_File>"
    )


@pytest.mark.parametrize("name", ["a.zip", "a_RoiSet.zip", "RoiSet_a.zip", "a_rois.zip", "RoiSet.zip"])
def test_a_roi_set_under_its_usual_names(lab, name):
    lab.images("a.jpg")
    rois = [
        drawn(TRIANGLE, name="0025-0020"),
        boxed(ROI_TYPE.RECT, "egg 2"),
        boxed(ROI_TYPE.OVAL, "0025-0060", group=3),
    ]
    roiwrite(lab.root / name, rois)
    assert lab.found() == {"a.jpg": [("Group 3", 50, 20, 70, 30), ("egg", 50, 20, 70, 30), ("object", 10, 10, 30, 40)]}
    assert [len(outline) for outline in lab.samples["a.jpg"].objects.outlines] == [1, 0, 1]


def test_a_fitted_spline_bulges_beyond_its_points(lab):
    lab.images("a.jpg")
    roi = drawn([(20, 20), (50, 20), (50, 50), (20, 50)])
    roi.options |= ROI_OPTIONS.SPLINE_FIT
    roi.tofile(lab.root / "a.roi")
    assert lab.load().samples[0].objects.boxes.round().tolist() == [[14, 14, 56, 56]]  # As ImageJ measures it.


def test_a_point_roi_is_at_the_centres_of_its_pixels(lab):
    lab.images("a.jpg")
    drawn(TRIANGLE[:2], ROI_TYPE.POINT).tofile(lab.root / "a.roi")
    assert lab.load().samples[0].points.tolist() == [[10.5, 10.5], [30.5, 10.5]]


def test_rulers_and_texts_are_no_objects_and_make_no_negative(lab):
    lab.images("a.jpg", "b.jpg")
    ruler = ImagejRoi(roitype=ROI_TYPE.LINE, name="ruler", x1=1, y1=1, x2=40, y2=30)
    roiwrite(lab.root / "a.zip", [ruler, drawn(TRIANGLE), boxed(ROI_TYPE.RECT, "note", subtype=ROI_SUBTYPE.IMAGE)])
    roiwrite(lab.root / "b.zip", [ruler])
    assert lab.found() == {"a.jpg": [("object", 10, 10, 30, 40)], "b.jpg": None}
    assert "2 rulers" in lab.notes("unread-shapes")[0]


def test_sets_that_cannot_be_used_are_named(lab):
    lab.images("a.jpg", "b.jpg")
    lab.text("a.zip", "no archive")
    with ZipFile(lab.root / "b.zip", "w") as archive:
        archive.writestr("1.roi", drawn(TRIANGLE).tobytes()[:70])
    with ZipFile(lab.root / "backup.zip", "w") as archive:
        archive.writestr("a.jpg", "")
    roiwrite(lab.root / "RoiSet.zip", [drawn(TRIANGLE)])
    assert lab.found() == {"a.jpg": None, "b.jpg": None}
    assert sorted(note.split(":")[0] for note in lab.notes("broken-labels")) == ["RoiSet.zip", "a.zip", "b.zip"]


@pytest.mark.parametrize("place", [{"z": 2, "t": 1}, {"position": 10}])
def test_a_roi_finds_its_frame_of_a_hyperstack(lab, place):
    stack(lab, "TZC", (2, 3, 2))
    roiwrite(lab.root / "a.zip", [drawn(TRIANGLE, **place)])
    assert [sample.frame for sample in lab.load().labelled()] == [5]


def test_cell_counter_types_are_the_classes(lab):
    lab.images("a.jpg", "b.jpg", "c.jpg")
    lab.text("CellCounter_a.xml", counter("a.tif", ("live", 5, 6, 1), ("", 7, 8, 1)))
    lab.text("counts 2.xml", counter("b.jpg"))
    first, second, third = lab.load().samples
    assert (first.points.tolist(), first.point_classes) == ([[5.5, 6.5], [7.5, 8.5]], ("live", "Type 2"))
    assert (lab.dataset.classes, second.labelled, third.labelled) == (("Type 2", "live"), True, False)


def test_cell_counter_numbers_channels_among_its_slices(lab):
    stack(lab, "ZC", (3, 2))
    lab.text("CellCounter_a.xml", counter("a.tif", ("", 5, 6, 4)))
    assert [sample.frame for sample in lab.load().labelled()] == [1]


RESULTS = " ,Label,Area,X,Y,BX,BY,Width,Height\n1,a.tif:0110-0110,78.5,15,15,10,10,10,10\n2,Mean,78.5,15,15,10,10,10,10"


@pytest.mark.parametrize("name", ["a.csv", "Results.csv"])
def test_results_of_a_calibrated_image_are_read_in_pixels(lab, name):
    stack(lab, "", (), resolution=(2, 2))
    lab.text(name, RESULTS)
    assert lab.found() == {"a.tif": [("object", 20, 20, 40, 40)]}


def test_results_are_read_with_their_headings_in_any_case(lab):
    stack(lab, "", (), resolution=(2, 2))
    lab.text("Results.csv", RESULTS.replace(heading := RESULTS.splitlines()[0], heading.lower()))
    assert lab.found() == {"a.tif": [("object", 20, 20, 40, 40)]}


def test_results_in_an_unknown_unit_are_refused(lab):
    lab.images("a.tif")
    lab.text("a.csv", RESULTS.replace("10,10,10,10", "3.3,3.3,6.6,6.6"))
    assert lab.found() == {"a.tif": None}
    assert "--pixel-size" in lab.notes("broken-labels")[0]
    assert lab.found(pixel_size=0.33) == {"a.tif": [("object", 10, 10, 30, 30)]}


POINTS = " ,Area,X,Y\n1,0,{}\n2,0,{}\n"


@pytest.mark.parametrize(
    ("rows", "pixel_size"),
    [(("10,5", "45,35"), 0.5), (("40,20", "180,140"), 2), (("20,10", "90,70"), 0.5), (("20,10", "90,70"), 2)],
)
def test_points_are_in_the_stated_micrometres_or_in_pixels_as_they_fit(lab, rows, pixel_size):
    lab.images("a.png")
    lab.text("a.csv", POINTS.format(*rows))
    assert lab.load(pixel_size=pixel_size).samples[0].points.tolist() == [[20, 10], [90, 70]]


@pytest.mark.parametrize("unit", ["nm", "mm", "cm", "inch"])
def test_points_are_in_the_unit_of_their_file(lab, unit):
    stack(lab, "", (), unit, resolution=(20, 20))
    lab.text("a.csv", POINTS.format("1,0.5", "1.5,1"))
    assert lab.load().samples[0].points.round(3).tolist() == [[20, 10], [30, 20]]


@pytest.mark.parametrize(
    ("label", "shape", "frame"),
    [
        ("a.tif:0003-0015:3", (4, 1), 2),
        ("a.tif:3", (4, 1), 2),
        ("a.tif:0003-0015-0015:day 7", (4, 1), 2),
        ("a.tif:cell:6", (4, 2), 2),
        ("a.tif:0015-0015:c:2/2 z:3/4 - a.czi #1", (4, 2), 2),
        ("a.tif:3", (1, 1), 0),
    ],
)
def test_results_may_name_their_slice_in_the_label(lab, label, shape, frame):
    stack(lab, "ZC", shape)
    lab.text("Results.csv", f" ,Label,BX,BY,Width,Height\n1,{label},10,10,10,10\n")
    assert [(sample.frame, len(sample.objects)) for sample in lab.load().labelled()] == [(frame, 1)]


@pytest.mark.parametrize(
    ("axes", "shape", "position"),
    [("ZC", (6, 2), (0, 3, 1)), ("TC", (6, 2), (0, 1, 3)), ("TZ", (3, 2), (0, 1, 2)), ("Z", (6,), (3, 0, 0))],
)
def test_a_written_roi_lies_on_its_plane_in_imagej(lab, tmp_path, axes, shape, position):
    stack(lab, axes, shape)
    lab.text("labels.csv", "image,frame,x_min,y_min,x_max,y_max\na.tif,2,10,10,20,20\n")
    specks.convert(lab.root, "imagej", tmp_path / "out")
    (roi,) = roiread(tmp_path / "out/rois/a.zip")
    assert (roi.position, roi.z_position, roi.t_position) == position
    assert [sample.frame for sample in lab.load(tmp_path / "out").labelled()] == [2]


def test_cell_counter_counts_depth_before_time_however_the_file_stores_them(lab):
    lab.root.mkdir()
    tifffile.imwrite(lab.root / "a.ome.tif", np.ones((3, 2, 2, 80, 100), np.uint8), metadata={"axes": "ZTCYX"})
    lab.text("CellCounter_a.xml", counter("a.ome.tif", ("", 5, 6, 4)))  # The second channel of z = 1, t = 0.
    assert [sample.frame for sample in lab.load().labelled()] == [2]


def test_written_sets_and_label_images_open_in_other_libraries(lab, tmp_path):
    lab.images("a.jpg")
    shapes = [
        {"label": "egg", "points": TRIANGLE},
        {"label": "ova", "points": [(50, 20), (70, 30)], "shape_type": "rectangle"},
    ]
    lab.json("a.json", {"shapes": shapes})
    specks.convert(lab.root, "imagej", tmp_path / "rois")
    first, second = roiread(tmp_path / "rois/rois/a.zip")
    assert (first.name, first.roitype, second.name, second.roitype) == (
        "egg-1",
        ROI_TYPE.POLYGON,
        "ova-2",
        ROI_TYPE.RECT,
    )
    assert np.array_equal(first.coordinates(), TRIANGLE)
    specks.convert(lab.root, "masks", tmp_path / "masks")
    pixels = tifffile.imread(tmp_path / "masks/masks/a.tif")
    assert (pixels.shape, np.bincount(pixels.ravel()).tolist()) == ((80, 100), [7500, 300, 200])
    for name in ("rois", "masks"):
        assert lab.found(tmp_path / name) == {
            "images/a.jpg": [("egg", 10, 10, 30, 40 - (name == "masks")), ("ova", 50, 20, 70, 30)]
        }


def test_a_tiled_label_image_equals_a_whole_one(lab, tmp_path, monkeypatch):
    lab.images("a.jpg")
    roiwrite(lab.root / "a.zip", [drawn(TRIANGLE), boxed(ROI_TYPE.OVAL, "egg")])
    specks.convert(lab.root, "masks", tmp_path / "whole")
    monkeypatch.setattr(label_images, "LARGEST_WHOLE", 0)
    monkeypatch.setattr(label_images, "_TILE", 16)
    specks.convert(lab.root, "masks", tmp_path / "tiled")
    whole, tiled = (tifffile.imread(tmp_path / name / "masks/a.tif") for name in ("whole", "tiled"))
    assert (whole.max(), np.array_equal(whole, tiled)) == (2, True)
