"""From trained weights to a model's files: export, check, calibrate and choose thresholds."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.progress import Progress
from specks.core.version import __version__
from specks.inference.card import Card, Framing
from specks.inference.familiarity import Familiar
from specks.inference.finder import SCORE_DECIMALS, Finder
from specks.inference.folder import GRAPH, WEIGHTS
from specks.inference.reading import Reading
from specks.inference.runtime import OnnxNetwork
from specks.inference.streams import share_cores
from specks.metrics.calibration import fit_calibration
from specks.metrics.matching import match
from specks.metrics.scores import score
from specks.metrics.thresholds import Threshold, choose_thresholds
from specks.nets.detector import Detector
from specks.training.checkpoint import Run, save_tensors
from specks.training.export import check_export, export

VALIDATION_FLOOR = 0.01
"""The lowest raw score that calibration sees."""
FEWEST_IMAGES = 10


def write_network(network: Detector, run: Run, objects: Objects, familiar: Familiar, folder: Path) -> Card:
    """Write the weights and the graph. The card has no thresholds yet. `objects` are the labels in working pixels."""
    save_tensors(network.state_dict(), folder / WEIGHTS)
    export(network, folder / GRAPH)
    sizes = geometry.sizes(objects.boxes)
    longest = np.quantile(geometry.extents(objects.boxes).max(1), 0.998)
    return Card(
        **{field: getattr(run.plan, field) for field in Framing.model_fields},
        **asdict(run.about),
        specks_version=__version__,
        arch=run.plan.arch,
        classes=run.classes,
        parameters=sum(weight.numel() for weight in network.parameters()),
        stride=network.stride,
        object_sizes={
            run.classes[label]: round(float(np.median(sizes[objects.classes == label])), 2)
            for label in np.unique(objects.classes)
        },
        longest_object=math.ceil(min(1.25 * longest, run.plan.crop)),
        nms_iou=run.plan.nms_iou,
        familiar=familiar,
        thresholds=dict.fromkeys(run.classes, Threshold(0, True, 0, 0, None)),
    )


def validate(
    network: Detector,
    card: Card,
    folder: Path,
    samples: Sequence[Sample],
    picture: np.ndarray,
    reading: Reading,
    deadline: float,
    progress: Progress,
) -> Card:
    """Run the exported graph on whole validation images, as `predict` will, for as long as `deadline` allows."""
    streams, threads = share_cores(len(samples))
    graph = OnnxNetwork(folder / GRAPH, len(card.classes), threads)
    check_export(network, graph, picture)
    samples = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    found = []
    for objects in Finder(card, graph).find_in_samples(samples, reading, streams, VALIDATION_FLOOR):
        if isinstance(objects, SpecksError):
            raise objects
        found.append(objects)
        progress.update("Choosing thresholds", len(found) / len(samples))
        if FEWEST_IMAGES <= len(found) < len(samples) and time.monotonic() > deadline:
            progress.say(f"Time allowed {len(found)} of the {len(samples)} validation images.")
            break
    matches = match(samples[: len(found)], found, len(card.classes))
    calibration = fit_calibration(matches)
    matches = replace(matches, scores=calibration(matches.scores).round(SCORE_DECIMALS))
    thresholds = choose_thresholds(matches)
    return card.model_copy(
        update={
            "calibration": calibration,
            "thresholds": dict(zip(card.classes, thresholds, strict=True)),
            "validation": score(matches, np.array([threshold.score for threshold in thresholds]))[0],
        }
    )
