import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from recipes.scenes import scene


@given(st.integers(0, 10**6))
def test_a_scene_repeats_and_its_labels_lie_in_the_frame(seed):
    (pixels, objects), (again, _) = scene(seed, (96, 64)), scene(seed, (96, 64))
    assert pixels.shape == (64, 96, 3) and pixels.dtype == np.uint8 and (pixels == again).all()
    for box, (ring,) in zip(objects.boxes, objects.outlines, strict=True):
        shape = shapely.Polygon(ring)
        assert shape.area > 0 and shape.bounds == tuple(box) and shapely.box(-0.01, -0.01, 96.01, 64.01).covers(shape)


def test_the_general_outliner_draws_each_source_by_its_share():
    from recipes.outliner import GeneralOutlinerTask
    from specks.training.outliner import OutlineSource
    from specks.training.outliner_batches import OutlinedObject

    pixels, ring = scene(1)[0], np.float32([[20, 20], [60, 20], [20, 60]])
    sources = [OutlineSource([[OutlinedObject(own, ring)]]) for own in (pixels, 0 * pixels)]
    task = GeneralOutlinerTask(sources, [3, 1], rate=1e-3, strays_from=0, seed=0)
    crops = np.concatenate([task.batch(number)[0] for number in range(6)])
    assert 0.17 < (np.ptp(crops[..., 0], axis=(1, 2)) == 0).mean() < 0.33
    assert task.loss(task.batch(0)).isfinite()
