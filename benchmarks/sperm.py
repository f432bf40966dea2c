"""The figures of sperm heads in docs/benchmarks.md, and the bundled model's classifier.

    python benchmarks/sperm.py DATA MODELS KEY...

DATA holds hushem, smids-all and sperm-seg, and MODELS is a folder for the models that are trained. Each KEY is an entry
of results/sperm.json, or the start of several, such as `folds/all/0`. Entries that are there are not measured again.
Every classifier is trained behind the bundled segmenter and pose network, which have seen no class label.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from ledger import Ledger
from PIL import Image

import specks
from specks.core import geometry
from specks.core.measure import measure, part_percents
from specks.core.objects import Objects
from specks.core.progress import SILENT
from specks.evaluation.data import prepare_data
from specks.evaluation.scoring import EvaluationOptions, score
from specks.evaluation.sperm_labels import head_boxes
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.inference.sperm.analyser import open_analyser
from specks.inference.sperm.card import read_sperm_card
from specks.inference.sperm.spots import Spot
from specks.labels import LabelOptions, load, splits
from specks.metrics.errors import measure_errors
from specks.metrics.matching import match_image
from specks.metrics.outlines import outline_shapes
from specks.model.folder import BUNDLED, open_model, write_model
from specks.training.crop_probe import as_objects

TWINS = (("02_Tapered", 32, 33), ("03_Pyriform", 31, 32), ("04_Amorphous", 42, 43))
BRIGHT_GREEN = 168
"""The median green that divides hushem's two kinds of background."""
PLAIN = LabelOptions(
    rename=("01_Normal=normal", "02_Tapered=tapered", "03_Pyriform=pyriform", "04_Amorphous=amorphous")
)
PHASES = {"classes": 400, "together": 20}
"""The steps of each fold: the default."""
BUNDLED_PHASES = {"classes": 1200, "together": 0}
"""With no third phase, the bundled segmenter stays free of class labels without a second copy of its weights."""
SEG_LENGTH = 91
"""The median length of sperm-seg's heads, in pixels."""


def _refit(dataset, out, seed=0, phases=PHASES):
    from specks.training.sperm.recipe import Recipe
    from specks.training.sperm.refit import refit_classifier

    if out.exists():
        return open_model(out)
    return refit_classifier(open_model("sperm-heads"), dataset, out, seed=seed, recipe=Recipe(), phases=phases)


def _restained(crops):
    """Move each crop to the mean and deviation, colour by colour, of the crops with the other kind of background."""
    bright = np.array([np.median(crop[..., 1]) > BRIGHT_GREEN for crop in crops])
    own = np.array([(crop.mean((0, 1)), crop.std((0, 1))) for crop in crops])
    for crop, (mean, deviation), kind in zip(crops, own, bright, strict=True):
        other_mean, other_deviation = own[bright != kind].mean(0)
        yield ((crop - mean) / deviation * other_deviation + other_mean).round().clip(0, 255).astype(np.uint8)


def fold(split, seed, number, data, models):
    """One of five folds of hushem, or of its training split, with twins together. The seed deals them too."""
    dataset = load(data / "hushem")
    samples = dataset.labelled(None if split == "all" else split)
    index = {sample.name: at for at, sample in enumerate(samples)}
    pairs = [[index.get(f"{folder}/image_{n:03}.BMP") for n in pair] for folder, *pair in TWINS]
    joined = splits.join_groups(replace(dataset, samples=tuple(samples)), [pair for pair in pairs if None not in pair])
    part = splits.folds(joined, 5, seed)[number]
    model = _refit(part, models / f"{split}-{seed}-{number}", 5 * seed + number)
    card, crops = read_sperm_card(model), [np.asarray(Image.open(sample.path).convert("RGB")) for sample in samples]
    analyser, tested = open_analyser(model.folder, card, 1), part.labelled("test")
    result = {"heads": len(tested)}
    for name, shown in (("wrong", crops), ("wrong restained", list(_restained(crops)))):
        heads = analyser.analyse([Spot.centred(shown[index[sample.name]]) for sample in tested])
        given = [card.classes[h.probabilities.argmax()] if h and not h.reason else None for h in heads]
        result[name] = [[sample.name, said] for sample, said in zip(tested, given, strict=True) if said != sample.tag]
    return result


def _sections(result):
    return [{k: v for k, v in one.items() if k not in ("intervals", "folds")} for one in result.section_figures()]


def paper_split(data, models):
    return _sections(specks.evaluate(_refit(load(data / "hushem"), models / "paper-split"), data / "hushem"))


def outlines(data, models):
    """Train on sperm-seg, with the default first phase and little of the rest, and score its validation heads."""
    short = specks.Overrides(set=("steps.classes=10", "steps.together=1", "steps.detector=200"))
    model = specks.train(data / "sperm-seg", models / "outlines", arch="sperm-head", overrides=short, overwrite=True)
    return _sections(specks.evaluate(model, data / "sperm-seg", split="val"))


def _bundled_data(data):
    return prepare_data([data / "hushem", data / "smids-all"], PLAIN, SILENT, seed=0, mixed=True)


def bundle(data, models):
    """Train the bundled model's classifier anew, score the held-out heads, and replace the bundled model."""
    dataset = _bundled_data(data)
    model = _refit(dataset, models / "sperm-heads", phases=BUNDLED_PHASES)
    scored = score([model], dataset, EvaluationOptions(split="test", classifier_only=True), SILENT)[0]
    # Only HuSHeM names heads as finely as the model does, so its test crops give the errors that the card stores.
    card, hushem = model.card, load(data / "hushem", PLAIN)
    crops = [as_objects(sample, card.classes) for sample in hushem.labelled("test")]
    predictions = Pipeline(model, PipelineOptions(centred=True)).run_samples(crops, ImageReader())
    named = [replace(one.objects, boxes=crop.objects.boxes) for crop, one in zip(crops, predictions, strict=True)]
    card = card.model_copy(update={"errors": measure_errors(crops, named, card.classes, card.cutoffs())})
    record = model.read_record().after(open_model("sperm-heads").read_record())
    shutil.copytree(model.folder, BUNDLED / "sperm-heads", ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    write_model(BUNDLED / "sperm-heads", card, record)
    turned = score([model], hushem, EvaluationOptions(split="test"), SILENT)[0]
    return _sections(scored) + [one for one in _sections(turned) if one["kind"] == "turned"]


def _labelled_heads(dataset):
    """Yield each field with its heads, which of them are whole, and their ratio, acrosome percent and vacuoles."""
    for sample, field in zip(dataset.samples, head_boxes(dataset).samples, strict=True):
        parts, heads = outline_shapes(sample.objects), outline_shapes(field.objects)
        names = np.array(dataset.classes)[sample.objects.classes]
        caps = shapely.area(shapely.intersection(heads, shapely.union_all(parts[names == "Acrosome"])))
        holes = shapely.intersects(heads[:, None], parts[names == "Vacuole"]).sum(1)
        whole = ~geometry.cut_sides(field.objects.boxes, (sample.width, sample.height)).any(1)
        yield field, whole, np.column_stack([measure(field.objects).ratio, 100 * caps / shapely.area(heads), holes])


def _against_labels(dataset, readings):
    """Score readings of each field: its heads, and a row of normal, acrosome percent and vacuoles for each."""
    rows = []
    for (field, whole, true), (heads, said) in zip(_labelled_heads(dataset), readings, strict=True):
        partners, paired = match_image(field, heads.with_columns(classes=None))[2], np.full((len(true), 3), np.nan)
        paired[partners[partners >= 0]] = said[partners >= 0]
        rows.append(np.hstack([true, paired])[whole])
    ratio, share, holes, normal, found_share, found_holes = np.concatenate(rows).T
    within, measured = (abs(ratio - 1.55) <= 0.3) & (abs(share - 55) <= 20), np.isfinite(found_share)
    return {
        "heads": len(ratio),
        "measured": int(measured.sum()),
        "acrosome error": np.median(abs(found_share - share)[measured]),
        "acrosome bias": np.median((found_share - share)[measured]),
        "vacuoles labelled and found": [holes[measured].sum(), found_holes[measured].sum()],
        "within limits": int(within.sum()),
        "called normal": int(np.nansum(normal)),
        "both": int(np.nansum(normal[within])),
    }


def morphometry(data, models):
    """The bundled model's measures and verdicts, against the outlines of sperm-seg's validation heads."""
    dataset, readings = load(data / "sperm-seg" / "Validation-2"), []
    for prediction in Pipeline(open_model("sperm-heads")).run_samples(dataset.samples, ImageReader()):
        heads = prediction.objects
        holes = [len(own.get("vacuole", ())) for own in heads.parts]
        readings.append((heads, np.column_stack([heads.classes == 0, part_percents(heads, "acrosome"), holes])))
    return _against_labels(dataset, readings)


def other_reader(name, data, models):
    """The same for another set of outlines, with the default limits of ratio and acrosome as the only test."""
    fields, readings = data / "sperm-seg" / "Validation-2", []
    other = load(fields, LabelOptions(labels_from=data / "sperm-seg" / "Annotations" / name))
    for field, _, said in _labelled_heads(other):
        normal = (abs(said[:, 0] - 1.55) <= 0.25) & (abs(said[:, 1] - 55) <= 15)
        readings.append((field.objects, np.column_stack([normal, said[:, 1:]])))
    return _against_labels(load(fields), readings)


def sizes(length, data, models):
    """`predict` with no option on eight validation fields, resized so that their median head has this length."""
    samples = head_boxes(load(data / "sperm-seg")).labelled("val")[::8]
    zoom, hits = length / SEG_LENGTH, 0
    with tempfile.TemporaryDirectory() as folder:
        (fields := Path(folder, "fields")).mkdir()
        for number, sample in enumerate(samples):
            size = round(zoom * sample.width), round(zoom * sample.height)
            Image.open(sample.path).resize(size, Image.Resampling.LANCZOS).save(fields / f"{number}.bmp")
        results = specks.predict("sperm-heads", fields, Path(folder, "results"))
        for sample, field in zip(samples, results.fields(), strict=True):
            hits += int((match_image(sample, Objects.of(field.objects.boxes / zoom))[2] >= 0).sum())
    labelled = sum(len(sample.objects) for sample in samples)
    return {"labelled": labelled, "hits": hits, "counts": results.counts, "warnings": results.run.warnings}


JOBS = {
    **{
        f"folds/{split}/{seed}/{number}": partial(fold, split, seed, number)
        for split in ("all", "train")
        for seed in range(3)
        for number in range(5)
    },
    "paper-split": paper_split,
    "outlines": outlines,
    "bundle": bundle,
    "morphometry": morphometry,
    **{f"reader/{number}": partial(other_reader, f"label-{number}-newgroup") for number in (2, 3)},
    **{f"sizes/{length:03}": partial(sizes, length) for length in (30, 91, 150, 200)},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("keys", nargs="+")
    arguments, ledger = parser.parse_args(), Ledger("sperm")
    arguments.models.mkdir(exist_ok=True)
    for key, job in JOBS.items():
        if key not in ledger and key.startswith(tuple(arguments.keys)):
            ledger.record(key, job(arguments.data, arguments.models))


if __name__ == "__main__":
    main()
