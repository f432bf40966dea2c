import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from specks.simulate.scenes import scene


@given(st.integers(0, 10**6))
def test_a_scene_repeats_and_its_labels_lie_in_the_frame(seed):
    (pixels, objects), (again, _) = scene(seed, (96, 64)), scene(seed, (96, 64))
    assert pixels.shape == (64, 96, 3) and pixels.dtype == np.uint8 and (pixels == again).all()
    for box, (ring,) in zip(objects.boxes, objects.outlines, strict=True):
        shape = shapely.Polygon(ring)
        assert shape.area > 0 and shape.bounds == tuple(box) and shapely.box(-0.01, -0.01, 96.01, 64.01).covers(shape)
