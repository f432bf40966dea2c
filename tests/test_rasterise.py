import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.core.raster import coverage, label_image, outline_mask


@given(st.integers(0, 2**32))
def test_a_pixel_is_inside_if_its_centre_is(seed):
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    ring = random.uniform(5, 20, 2) + random.uniform(2, 14, (9, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)
    rows, columns = np.mgrid[2:22, 3:28] + 0.5
    expected = shapely.contains_xy(shapely.Polygon(ring), columns, rows)
    assert np.array_equal(outline_mask([ring], (3, 2, 28, 22)), expected)


def test_the_higher_score_wins_and_a_region_is_part_of_the_whole():
    triangle = [[(4, 2), (12, 2), (4, 10)]]
    objects = Objects.of([(4, 2, 12, 10), (0, 0, 6, 6), (30, 0, 40, 5)], None, [0.9, 0.5, 1], [triangle, [], []])
    whole = label_image(objects, (16, 12))
    assert (whole.shape, whole[3, 5], whole[1, 1], whole[9, 11], whole.max()) == ((12, 16), 1, 2, 0, 2)
    assert np.array_equal(label_image(objects, (16, 12), (5, 3, 14, 9)), whole[3:9, 5:14])


def test_an_outline_is_not_cut_to_its_box():
    square = [(2, 2), (9, 2), (9, 9), (2, 9)]
    assert label_image(Objects.of([(4, 4, 7, 7)], outlines=[[square]]), (12, 12)).sum() == 49


@given(st.integers(0, 2**32))
def test_a_polygons_sizes_and_coverage_agree_with_shapely(seed):
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    ring = random.uniform(0.2, 1, (9, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)
    polygon, shape = shapely.Polygon(ring), Shape.of(ring)
    assert np.allclose([shape.area, shape.perimeter], [polygon.area, polygon.length])
    assert np.allclose(shape.centroid, polygon.centroid.coords[0])
    assert abs(4 * coverage(ring, 40).mean() - polygon.area) < 0.01
