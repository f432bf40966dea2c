import cv2
import numpy as np
import pytest
from fakes import save

from recipes.scenes import scene
from specks.core import geometry
from specks.core.dataset import Sample
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.matching import match
from specks.metrics.scores import score
from specks.model.folder import open_model
from specks.simulate import field


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(open_model("generalist"), threads=1)


def test_it_finds_and_outlines_objects_of_kinds_that_it_never_saw(pipeline, tmp_path):
    samples = []
    for number in range(120):
        pixels, objects = scene([9, number], (160, 160), object_size=28)
        path = save(tmp_path / f"{number}.png", pixels)
        samples.append(Sample(path.name, path, 160, 160, objects.with_columns(classes=None)))
    found = list(
        Pipeline(pipeline.model, PipelineOptions(scale=1), threads=1).run_samples(samples, ImageReader(), floor=0.1)
    )
    assert score(match(samples, [one.ranked for one in found], 1), pipeline.cutoffs)[0].ap50 > 0.75
    assert all(outline for one in found for outline in one.objects.outlines)
    assert sum(file.stat().st_size for file in pipeline.model.folder.iterdir()) < 15e6


@pytest.mark.parametrize("zoom", [0.35, 1, 3])
def test_the_objects_size_is_estimated_at_any_magnification(pipeline, tmp_path, zoom):
    pixels, objects = field(5, (320, 256), 8)
    with ImageReader().view(save(tmp_path / "a.png", cv2.resize(pixels, None, fx=zoom, fy=zoom))) as view:
        size = pipeline.run(view).setup.object_size
    assert size == pytest.approx(zoom * np.median(geometry.sizes(objects.boxes)), rel=0.25)


@pytest.mark.parametrize("side", [3, 64])
def test_a_blank_or_tiny_image_gives_no_size(pipeline, side):
    with ImageReader().view(np.full((side, side, 3), 200, np.uint8)) as view:
        assert pipeline.run(view).setup.object_size is None


def test_a_training_batch_mixes_its_sources_by_their_shares():
    from recipes.distillation import Teacher
    from recipes.generalist_task import PLAN, GeneralistTask, ImageSource
    from specks.training.hardware import choose_hardware
    from specks.training.images import TrainingImage

    pixels, objects = scene(1, (160, 160))
    full = TrainingImage(pixels, objects.boxes, 0 * objects.classes, np.zeros((0, 4)))
    empty = TrainingImage(pixels, np.zeros((0, 4)), np.zeros(0, int), np.zeros((0, 4)))
    sources = [ImageSource([full], 3, 1), ImageSource([empty], 1)]
    task = GeneralistTask(sources, Teacher(PLAN.network["trunk"]), choose_hardware("cpu", "float32"))
    batches = [task.batch(number) for number in range(12)]
    assert np.mean([(targets.classes >= 0).any(1).numpy() for _, targets in batches]) == pytest.approx(0.75, abs=0.15)
    assert task.batch(0)[0].equal(batches[0][0]) and task.loss(batches[0]).isfinite()
