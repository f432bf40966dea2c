import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from fakes import dice, fake_card, save

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.images import ImageReader
from specks.inference.outliner import OUTLINER_GRAPH, OutlinerStage
from specks.model.folder import Model
from specks.training.distributed import Distributed
from specks.training.fit import Length
from specks.training.hardware import choose_hardware
from specks.training.outliner import fit_outliner, has_outlines
from specks.training.outliner_batches import draw_crops, read_outlined
from specks.training.run import Request, Training

CENTRES = [np.array([x, y]) for x in range(30, 200, 45) for y in range(30, 150, 45)]
DIAMOND = 14 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1.0]])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Discs that are labelled with the diamonds inside them, as no general outliner would draw them."""
    pixels = np.full((150, 200, 3), 30, np.uint8)
    for centre in CENTRES:
        cv2.circle(pixels, (8 * centre - 4).tolist(), 8 * 14, (200, 200, 200), -1, cv2.LINE_AA, 3)
    rings = [centre + DIAMOND for centre in CENTRES]
    objects = Objects.of([geometry.bounds(ring) for ring in rings], outlines=[[ring] for ring in rings])
    return Sample("a", save(tmp_path_factory.mktemp("discs") / "a.png", pixels), 200, 150, objects)


def fitted(folder, samples, parent=None):
    folder.mkdir()
    training = Training(
        Request(), parent, folder, folder, None, time.monotonic(), SILENT, Distributed(), lambda _: None
    )
    return fit_outliner(training, samples, [], ImageReader(), choose_hardware("cpu", "float32"), Length(25))


@pytest.mark.slow
def test_the_outliner_learns_a_labs_own_outlines_and_a_later_model_keeps_it(sample, tmp_path):
    scores, model = fitted(tmp_path / "a", [sample]), Model(tmp_path / "a", fake_card())
    assert scores.kept
    with ImageReader().view_sample(sample) as view:
        general, own = (OutlinerStage(one)(view, sample.objects).outlines[0][0] for one in (None, model))
    assert dice(own, CENTRES[0] + DIAMOND) > dice(general, CENTRES[0] + DIAMOND) + 0.05
    assert fitted(tmp_path / "b", [replace(sample, objects=Objects.of(sample.objects.boxes))], model) is None
    assert (tmp_path / "b" / OUTLINER_GRAPH).read_bytes() == (tmp_path / "a" / OUTLINER_GRAPH).read_bytes()


def test_boxes_that_were_saved_as_polygons_teach_nothing(sample):
    corners = [[box[[[0, 1], [2, 1], [2, 3], [0, 3]]]] for box in sample.objects.boxes]
    assert has_outlines([sample])
    assert not has_outlines([replace(sample, objects=sample.objects.with_columns(outlines=corners))])


def test_masks_lie_on_their_objects_under_any_turn_or_click(sample):
    (objects,) = read_outlined([sample], ImageReader())
    crops, masks = draw_crops(4 * objects, np.random.default_rng(0), clicks=0.5, turned=1)
    assert masks.max((1, 2)).min() == 1 and (crops[..., 0][masks == 1] > 150).all()
