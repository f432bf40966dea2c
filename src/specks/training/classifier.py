"""Add a crop classifier to a trained detector, or make a model of one from class folders. No torch."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import MANIFEST
from specks.core.progress import SILENT, Progress
from specks.core.stored import read_stored, write_stored
from specks.core.version import __version__
from specks.images import ImageReader, View
from specks.inference.crop_classifier import (
    CLASSIFIER,
    CROP_CLASSIFIER,
    LEAST_PROBABILITY,
    CropClassifier,
    CropClassifierStage,
)
from specks.inference.crop_encoder import ENCODER_GRAPH, ORIENTATIONS, CropEncoder, encoder_file
from specks.inference.probe import LinearProbe, log_softmax
from specks.metrics.errors import measure_errors
from specks.metrics.matching import match_image
from specks.metrics.thresholds import LOWEST_SCORE, Threshold
from specks.model.card import Card
from specks.model.folder import Model, write_model
from specks.model.record import Record, fingerprints
from specks.training.crop_probe import as_objects, draw_rows, fit_naming
from specks.training.hard_negatives import rare_classes
from specks.training.settings import About

CROPS_A_SECOND = 400
"""Time is turned into a number of crops, so that the same run gives the same model on any machine."""
FOLDER_CROPS = 6000
SURE = (0.6, 0.7, 0.8, 0.9, 0.97, 0.99)
"""The detector's probabilities above which the probe may be skipped."""
PRICE = 0.05
"""A crop takes about a tenth of a field's time, so on average it must lower the log loss by this much."""
LEAST_GAIN, LEAST_NATS = 0.1, 2
"""The stage must lower validation's log loss by this share, and by this much in all."""
RARE_VIEWS, RARE_DETECTOR_WEIGHT = 4, 0.5
"""Validation holds too few rare objects to weigh the probe by, and they are few enough to be seen several ways."""
_WEIGHTS = np.arange(1, 13) / 10


def add_classifier(
    model: Model,
    train: Sequence[Sample],
    val: Sequence[Sample],
    found: Sequence[Objects],
    reader: ImageReader,
    seconds: float = 5,
    progress: Progress = SILENT,
    later: Sequence[Sample] = (),
) -> tuple[Card, list[Objects]] | None:
    """Fit a crop classifier, and add it to a detector if validation shows that the two name objects better.

    Args:
        model: The detector, with its calibrated card. The stage's files are written into its folder.
        train: The images that the probe is fitted to.
        val: The images that weigh the probe against the detector, and decide whether it stays.
        found: The detector's calibrated objects in each of `val`.
        reader: Reads the images.
        seconds: About how long this may take on one slow core.
        progress: Is told the outcome.
        later: Images that the stored probe learns from too, once it has been judged without them.

    Returns:
        The card with the stage first, and `found` as the stage renames them. None if the stage is not worth having.

    Example:
        >>> card, found = add_classifier(model, train, val, found, reader) or (model.card, found)
    """
    card, reader = model.card, reader.under(model.card.intensity)
    counts = Objects.join([sample.objects for sample in train]).counts(len(card.classes))
    truths = [_true_classes(sample, objects) for sample, objects in zip(val, found, strict=True)]
    truth = np.concatenate(truths)
    if np.count_nonzero(counts) < 2 or not (truth >= 0).any():
        return None
    detector = np.log(Objects.join(found).probabilities.clip(LEAST_PROBABILITY))
    matched = np.flatnonzero(truth >= 0)
    if -detector[matched, truth[matched]].sum() < 2 * LEAST_NATS:
        return None

    def scale_of(view: View) -> float:
        return card.factor(*view.size, view.pixel_size)

    encoder, budget = CropEncoder(), round(seconds * CROPS_A_SECOND)
    rows = draw_rows([*train, *later], len(card.classes), reader, encoder, max(budget, 200), scale_of, progress)
    early = rows.images < len(train)
    probe = fit_naming(rows.features[early], rows.classes[early], len(card.classes))

    def staged(objects: Objects) -> np.ndarray:
        return objects.scores >= LOWEST_SCORE

    def features_of(chooser: CropClassifier) -> list[np.ndarray]:
        """Return each image's features, which are zero for the objects that `chooser` would not see."""
        tables = [np.zeros((len(objects), encoder.width), np.float32) for objects in found]
        for sample, objects, table in zip(val, found, tables, strict=True):
            if (seen := staged(objects) & chooser.unsure(objects)).any():
                with reader.view_sample(sample) as view:
                    table[seen] = encoder(view, objects.boxes[seen], scale_of(view), chooser.views)
        return tables

    every, priors = Objects.join(found), np.log((counts + 0.5) / counts.sum())
    sureness = every.probabilities[staged(every)].max(1)
    limit = max((sure for sure in SURE if (sureness <= sure).sum() <= budget / 2), default=SURE[0])
    features = features_of(CropClassifier(probe=probe, detector_weight=1, sure=limit))
    mix = _choose_mix(probe, priors, every[matched], np.concatenate(features)[matched], truth[matched], limit)
    if mix is None and len(rare := tuple(np.flatnonzero(rare_classes(counts)).tolist())) > 1:
        # A detector learns well what is rare, but a few examples of each kind teach a frozen network more.
        mix = partial(_mixed, own=1, detector_weight=RARE_DETECTOR_WEIGHT, among=rare, views=RARE_VIEWS)
        features = features_of(mix(probe, priors))
    classifier = mix(probe, priors) if mix else None
    renamed = list(found)
    for at, (objects, own) in enumerate(zip(found, features, strict=True)):
        if classifier and (seen := staged(objects)).any():
            named = classifier.rename(objects[seen], own[seen][classifier.unsure(objects[seen])])
            renamed[at] = Objects.join([named, objects[~seen]])
    wrong = [(Objects.join(one).classes != truth)[matched].sum() for one in (found, renamed)]
    if mix is None or wrong[1] > wrong[0]:
        progress.say("A crop classifier named validation's objects no better than the detector, so none is added.")
        return None
    progress.say(
        f"Added a crop classifier: it misnames {wrong[1]} of {len(matched)} validation objects, "
        f"and the detector alone {wrong[0]}."
    )
    if later:
        counts += Objects.join([sample.objects for sample in later]).counts(len(counts))
        probe, priors = fit_naming(rows.features, rows.classes, len(counts)), np.log((counts + 0.5) / counts.sum())
    write_stage(model.folder, mix(probe, priors), encoder_file(None))
    return card.model_copy(update={"stages": (CROP_CLASSIFIER, *card.stages)}), renamed


def _true_classes(sample: Sample, found: Objects) -> np.ndarray:
    """Return the class of the label under each detection that the stage would see, or -1."""
    partners = match_image(replace(sample, objects=Objects.of(sample.objects.boxes)), Objects.of(found.boxes))[2]
    return np.where(found.scores >= LOWEST_SCORE, np.r_[sample.objects.classes, -1][partners], -1)


def _mixed(probe: LinearProbe, priors: np.ndarray, own: float, detector_weight: float, **rest: Any) -> CropClassifier:
    """Weigh a probe by `own`. The detector's probabilities hold the log `priors` already, so the rest is added."""
    weighted = LinearProbe(weights=own * probe.weights, bias=own * probe.bias + (1 - detector_weight) * priors)
    return CropClassifier(probe=weighted, detector_weight=detector_weight, **rest)


def _choose_mix(
    probe: LinearProbe, priors: np.ndarray, found: Objects, features: np.ndarray, truth: np.ndarray, limit: float
) -> partial[CropClassifier] | None:
    """Weigh the probe against the detector by validation's log loss. Return None where the detector will do."""
    detector, logits = np.log(found.probabilities.clip(LEAST_PROBABILITY)), probe(features)

    def outcome(own: float, other: float, sure: float) -> tuple[float, int]:
        mixed = log_softmax(own * logits + other * detector + (1 - other) * priors)
        logs = np.where(found.probabilities.max(1, keepdims=True) <= sure, mixed, detector)
        return -logs[np.arange(len(truth)), truth].sum(), (logs.argmax(1) != truth).sum()

    own, other = min(product(_WEIGHTS, repeat=2), key=lambda w: outcome(w[0], w[1], limit)[0])
    seen = {sure: (found.probabilities.max(1) <= sure).sum() for sure in SURE if sure <= limit}
    sure = min(seen, key=lambda sure: outcome(own, other, sure)[0] + PRICE * seen[sure])
    (before, wrong), (after, still_wrong) = outcome(own, other, 0), outcome(own, other, sure)
    if before - after < max(LEAST_GAIN * before, LEAST_NATS, PRICE * seen[sure]) or still_wrong > wrong:
        return None
    return partial(_mixed, own=own, detector_weight=other, sure=sure)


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
    encoder = CropEncoder(encoder_file(finder))
    later = val if dataset.borrowed_val else []
    rows = draw_rows([*train, *later], len(classes), reader, encoder, FOLDER_CROPS, progress=progress)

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
        if CROP_CLASSIFIER in finder.card.stages:  # what it has learnt of finding objects stays
            older = read_stored(finder.file(CLASSIFIER), CropClassifier)
            classifier = older.model_copy(update={"probe": probe, "detector_weight": 0, "sure": 1})
        stages = (CROP_CLASSIFIER, *(stage for stage in finder.card.stages if stage != CROP_CLASSIFIER))
        card = finder.card.with_classes(classes).model_copy(update={"stages": stages, "validation": None})
        record = record.after(finder.read_record()).model_copy(update={"plan": finder.read_record().plan})
    else:
        card = _card_of_crops(classes, reader, probe)
    final = classifier.model_copy(update={"probe": fitted([*train, *later])}) if later else classifier
    write_stage(folder, final, encoder_file(finder))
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
