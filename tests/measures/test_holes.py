import numpy as np
import pytest
import roifile
from hypothesis import given
from hypothesis.extra.numpy import arrays
from measures.cells import cells
from PIL import Image

import specks
from specks.core.measure import measure
from specks.core.objects import Objects
from specks.core.raster import outline_mask
from specks.labels import load
from specks.labels.outlines import trace


@given(arrays(bool, (9, 11)))
def test_a_traced_mask_keeps_its_pixels_and_its_area(mask):
    outline = trace(mask, holes=True)
    assert np.array_equal(outline_mask(outline, (0, 0, 11, 9)), mask)
    if mask.any():
        sizes = measure(Objects.of([0, 0, 11, 9], outlines=[outline]))
        edges = sum(np.diff(np.pad(mask, 1), axis=axis).sum() for axis in (0, 1))
        assert sizes.area[0] == pytest.approx(mask.sum())
        assert edges * 0.7 <= sizes.perimeter[0] <= edges + 1e-9


def test_the_perimeter_of_a_mask_is_that_of_its_curves_and_not_of_its_pixels_or_seams():
    distance = np.hypot(*np.indices((90, 90)) - 44.5)
    outline = trace((distance < 40) & (distance > 20), holes=True)
    assert measure(Objects.of([0, 0, 90, 90], outlines=[outline])).perimeter == pytest.approx(2 * np.pi * 60, rel=0.06)


@pytest.mark.parametrize(
    ("level", "ground", "radius", "hole"), [(180, 10, 18, 11), (30, 220, 18, 11), (120, 30, 20, 5), (200, 10, 10, 5)]
)
def test_a_luminous_or_opaque_ring_is_measured_without_its_hole(level, ground, radius, hole):
    image = cells([level] * 8, radius, ground=ground, hole=hole)
    table = specks.open_model("generalist").predict(image, size=2 * radius).to_pandas()
    drawn = (np.abs(image - float(level)) < np.abs(image - float(ground))).sum() / 8
    assert table.area_px2.to_numpy() == pytest.approx([drawn] * 8, rel=0.03)
    assert table.mean_intensity.to_numpy() == pytest.approx(level, abs=0.1 * abs(level - ground))


def test_the_clear_middle_of_a_cell_in_transmitted_light_is_no_hole():
    table = specks.open_model("generalist").predict(cells([90] * 8, 16, ground=180, hole=12), size=32).to_pandas()
    assert table.area_px2.to_numpy() == pytest.approx([np.pi * 16**2] * 8, rel=0.15)


@pytest.mark.parametrize("target", ["geojson", "imagej", "coco", "yolo", "masks"])
def test_holes_outlast_every_format_that_holds_outlines(tmp_path, target):
    (data := tmp_path / "data").mkdir()
    mask = np.zeros((60, 60), np.uint8)
    mask[10:50, 10:50], mask[15:25, 15:25], mask[30:45, 30:40] = 255, 0, 0
    Image.fromarray(cells([99])[:60, :60]).save(data / "a.png")
    Image.fromarray(mask).save(data / "a_mask.png")
    specks.convert(data, to=target, out=tmp_path / "out")
    (sample,) = load(tmp_path / "out").samples
    assert np.array_equal(outline_mask(sample.objects.outlines[0], (0, 0, 60, 60)), mask > 0)
    assert measure(sample.objects).perimeter == pytest.approx([160 + 40 + 50], rel=0.02)


def test_a_composite_roi_keeps_its_hole_and_the_island_in_it(tmp_path):
    Image.fromarray(cells([99])).save(tmp_path / "a.png")
    path = [n for a, b in ((10, 50), (20, 40), (25, 35)) for n in (0, a, a, 1, b, a, 1, b, b, 1, a, b, 4)]
    roi = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, left=10, top=10, right=50, bottom=50)
    roi.multi_coordinates, roi.shape_roi_size = np.array(path, np.float32), len(path)
    roi.tofile(tmp_path / "a.roi")
    assert measure(load(tmp_path).samples[0].objects).area == [1600 - 400 + 100]
