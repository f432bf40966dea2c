"""Make a model that names crops from class folders: a linear probe on a frozen network. No torch."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import MANIFEST
from specks.core.progress import Progress
from specks.core.stored import read_stored, write_stored
from specks.core.version import __version__
from specks.images import ImageReader
from specks.inference.crop_classifier import (
    CLASSIFIER,
    CROP_CLASSIFIER,
    CropClassifier,
    CropClassifierStage,
)
from specks.inference.crop_encoder import BUNDLED_ENCODER, ENCODER_GRAPH, ORIENTATIONS, CropEncoder
from specks.inference.probe import LinearProbe
from specks.metrics.errors import measure_errors
from specks.metrics.thresholds import Threshold
from specks.model.card import Card
from specks.model.folder import Model, write_model
from specks.model.record import Record, fingerprints
from specks.training.crop_probe import as_objects, augmented_features, draw_rows, fit_naming
from specks.training.settings import About

FOLDER_CROPS = 6000


def train_crop_classifier(
    dataset: Dataset, reader: ImageReader, folder: Path, parent: Model | None, about: About, progress: Progress
) -> None:
    """Write a model that names crops into `folder`. With a `parent` that finds objects, it names what that finds."""
    classes, finder = dataset.classes, parent if parent and parent.card.detects else None
    train, val = ([as_objects(s, classes) for s in dataset.labelled(split) if s.tag] for split in ("train", "val"))
    counts = Objects.join([sample.objects for sample in train]).counts(len(classes))
    if len(classes) < 2 or not counts.all():
        raise SpecksError(
            "A classifier of crops needs two classes or more, each with crops in train. Give a folder for each class."
        )
    reader = reader.under(finder.card.intensity) if finder else reader
    older = read_stored(finder.file(CLASSIFIER), CropClassifier) if finder and finder.card.stage_floor else None
    graph = finder.file(ENCODER_GRAPH) if finder and older else BUNDLED_ENCODER
    encoder = CropEncoder(graph)
    later, describe = val if dataset.borrowed_val else [], partial(augmented_features, encoder)
    rows = draw_rows([*train, *later], len(classes), reader, describe, FOLDER_CROPS, progress=progress)

    def fitted(samples: list[Sample]) -> LinearProbe:
        own, counts = rows.images < len(samples), Objects.join([one.objects for one in samples]).counts(len(classes))
        # A crop's size is that of its file, which says nothing of the box that a detector will draw.
        probe = fit_naming(rows.features[own], rows.classes[own], len(classes), sizes=finder is None)
        return LinearProbe(weights=probe.weights, bias=probe.bias + np.log(counts / counts.sum()))

    probe = fitted(train)
    images = {split: fingerprints(dataset.labelled(split)) for split in SPLITS}
    images["train"] += images["val"] if later else ()
    record = Record(plan={}, seed=0, steps=0, device="CPU", precision="float32", curve=(), images=images)
    classifier = CropClassifier(probe=probe, views=len(ORIENTATIONS) // (4 if finder else 1))
    if finder:
        ignored = shutil.ignore_patterns(MANIFEST)
        shutil.copytree(finder.folder, folder, ignore=ignored, copy_function=shutil.copyfile, dirs_exist_ok=True)
        if older:  # a model from examples cannot find its objects without this stage, so that part of it stays
            classifier = older.model_copy(update={"probe": probe})
        stages = (CROP_CLASSIFIER, *(stage for stage in finder.card.stages if stage != CROP_CLASSIFIER))
        card = finder.card.with_classes(classes).model_copy(update={"stages": stages, "validation": None})
        record = record.after(finder.read_record()).model_copy(update={"plan": finder.read_record().plan})
    else:
        card = _card_of_crops(classes, reader, probe)
    final = classifier.model_copy(update={"probe": fitted([*train, *later])}) if later else classifier
    write_stage(folder, final, graph)
    val, named = _name_crops(val, reader, CropClassifierStage(classifier, encoder), progress)
    right = sum(found.classes[0] == sample.objects.classes[0] for sample, found in zip(val, named, strict=True))
    progress.say(f"The classifier names {right} of {len(val)} validation crops rightly.")
    errors = measure_errors(val, named, classes, card.cutoffs()) if val and not finder else None
    write_model(folder, card.model_copy(update={"errors": errors} | asdict(about.built_on(card))), record)


def _card_of_crops(classes: tuple[str, ...], reader: ImageReader, probe: LinearProbe) -> Card:
    return Card(
        specks_version=__version__,
        arch=CROP_CLASSIFIER.kind,
        classes=classes,
        detector_classes=(),
        stages=(CROP_CLASSIFIER,),
        scale=1,
        intensity=reader.intensity,
        parameters=probe.weights.size + probe.bias.size,
        stride=1,
        object_sizes={},
        longest_object=1,
        nms_iou=0.5,
        thresholds=dict.fromkeys(classes, Threshold(0, True, 0, 0, None)),
    )


def _name_crops(
    samples: Sequence[Sample], reader: ImageReader, stage: CropClassifierStage, progress: Progress
) -> tuple[list[Sample], list[Objects]]:
    """Return the crops that can be read, and what the stage makes of each."""
    named = {}
    for sample in samples:
        try:
            with reader.view_sample(sample) as view:
                named[sample] = stage(view, Objects.of(sample.objects.boxes), 1)
        except SpecksError as error:
            progress.say(f"Left out: {error}")
    return list(named), list(named.values())


def write_stage(folder: Path, classifier: CropClassifier, encoder: Path) -> None:
    """Write a crop classifier's files into a model's folder."""
    write_stored(folder / CLASSIFIER, classifier)
    shutil.copyfile(encoder, folder / ENCODER_GRAPH)
