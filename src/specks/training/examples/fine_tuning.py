"""Fine-tune the whole detector on finished patches, and judge it on those that were held out. This needs torch.

The tuned network only takes the generalist's place under the quick fit, so every later answer still teaches at once.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError, require_training
from specks.core.objects import Objects
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.inference.tiling import pyramid
from specks.labels.edits.areas import outside
from specks.metrics.matching import match
from specks.metrics.scores import score
from specks.model.folder import Model, open_model
from specks.training.examples.features import FeatureStore
from specks.training.examples.layers import finished_parts, is_marked
from specks.training.examples.learner import GENERALIST, THRESHOLD, Learner
from specks.training.request import Request
from specks.training.settings import Overrides

STEPS, FEWEST_PATCHES = 250, 3


def missing_extra() -> str | None:
    """Return why nothing can be fine-tuned on this machine, if that is so."""
    try:
        require_training("Fine-tuning")
    except SpecksError as error:
        return str(error)
    return None


@dataclass(frozen=True)
class HeldOutScores:
    """The mean of AP50 and F1 on the held-out patches, under the new network and under the one in use."""

    new: float
    in_use: float

    def __str__(self) -> str:
        verdict = "is in use" if self.new > self.in_use else "is not used"
        return f"The fine-tuned network {verdict}: it scored {self.new:.2f} against {self.in_use:.2f}."


def fine_tune(
    reader: ImageReader,
    samples: Sequence[Sample],
    patches: Sequence[tuple[Sample, np.ndarray]],
    in_use: Path | None,
    out: Path,
    *,
    progress: Progress = SILENT,
) -> HeldOutScores:
    """Train a network on all that is finished in `samples`, but for every third of their `patches`, which judge it."""
    from specks.training.run import train_model

    held = [np.reshape([box for own, box in patches[1::3] if own is one], (-1, 4)) for one in samples]
    samples = [replace(one, objects=Objects.of(one.objects.boxes)) for one in samples]  # It finds, and does not name.
    rest = [_without(one, parts) for one, parts in zip(samples, held, strict=True)]
    marked = list(filter(is_marked, rest))
    if not any(geometry.contains(finished_parts(one), geometry.centres(one.objects.boxes)).any() for one in marked):
        raise SpecksError("The patches that it would learn from hold no object.")
    tests = [_only(one, parts) for one, parts in zip(samples, held, strict=True) if len(parts)]

    def fitted(network: Model | None) -> Learner:
        (learner := Learner(reader, network)).fit(["object"], marked, rest)
        return learner

    def merit(learner: Learner) -> float:
        found = [learner.propose(one, outlines=False).ranked for one in tests]
        scores = score(match(tests, found, 1), np.array([THRESHOLD]))[0]
        return ((scores.ap50 or 0) + (scores.f1 or 0)) / 2

    rival = fitted(open_model(in_use) if in_use else None)
    with TemporaryDirectory() as scratch:
        dataset = Dataset(tuple(_cut_out(rival.features, marked, Path(scratch))), ("object",))
        network = train_model(
            Request(arch="lite", steps=STEPS, seed=0, overrides=Overrides(scale=1)),
            dataset,
            ImageReader(),
            out,
            parent=open_model(GENERALIST),
            device=None,
            overwrite=False,
            began=time.monotonic(),
            progress=progress,
        )
    return HeldOutScores(merit(fitted(network)), merit(rival))


def _without(sample: Sample, parts: np.ndarray) -> Sample:
    """Return an image with nothing to learn from in some of its parts."""
    objects, finished = sample.objects, sample.finished
    objects = objects[geometry.contains(parts, geometry.centres(objects.boxes)).sum(0) == 0]
    finished = finished[~geometry.contains(parts, geometry.centres(finished)).any(0)]
    return replace(sample, objects=objects, finished=finished, ignore=np.r_[sample.ignore, parts])


def _only(sample: Sample, parts: np.ndarray) -> Sample:
    """Return an image as labelled within some of its parts, and ignored outside them."""
    rest = np.reshape(outside([*map(tuple, parts)], sample.width, sample.height), (-1, 4))
    objects = sample.objects[geometry.contains(parts, geometry.centres(sample.objects.boxes)).sum(0) > 0]
    return replace(sample, objects=objects, labelled=True, ignore=np.r_[sample.ignore, rest])


def _cut_out(store: FeatureStore, marked: Sequence[Sample], folder: Path) -> Iterator[Sample]:
    """Write each finished part as the detector sees it, with a file for each level of the pyramid."""
    parts = [(_only(sample, part[None]), part) for sample in marked for part in finished_parts(sample)]
    for number, (sample, part) in enumerate(parts):
        window, levels = store.window(sample, part), store.levels(sample, sample.objects.boxes)
        region = np.array(window.tile.region)
        for level, (pixels, _) in enumerate(pyramid(window.pixels, store.card.coarser)):
            height, width = pixels.shape[:2]
            corner, zoom = np.tile(region[:2], 2), np.tile([width, height] / geometry.extents(region), 2)
            boxes, ignore = (
                geometry.clip((own - corner) * zoom, width, height)
                for own in (sample.objects.boxes[levels == level], sample.ignore)
            )
            Image.fromarray(pixels).save(file := folder / f"{number}-{level}.png", compress_level=1)
            objects, ignore = Objects.of(boxes[geometry.areas(boxes) > 0]), ignore[geometry.areas(ignore) > 0]
            yield Sample(file.name, file, width, height, objects, ignore=ignore, split="train")
