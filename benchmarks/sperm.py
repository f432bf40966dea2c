"""The figures of docs/sperm.md.

    python benchmarks/sperm.py DATA MODELS [--workers N] [KEY...]

DATA holds hushem, smids and sperm-seg, and MODELS is a folder for the models that are trained. Each KEY is an entry of
results/sperm.json, or the start of several, such as `folds/`. Entries that are there already are not measured again.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from ledger import Ledger, processor
from PIL import Image
from specks.evaluation.sperm_sets import sperm_sets
from specks.inference.sperm.runtime import open_analyser

import specks
from specks.core.measure import Shape
from specks.core.progress import SILENT
from specks.images import ImageReader, Intensity
from specks.inference.model import BUNDLED, open_model
from specks.inference.sperm.card import Windowing, read_sperm_card
from specks.inference.sperm.shape import shape_features
from specks.inference.sperm.spots import Spot
from specks.labels import LabelOptions, load, splits
from specks.metrics.classification import score_classes
from specks.metrics.outlines import dice, hausdorff

TWINS = (("02_Tapered", 32, 33), ("03_Pyriform", 31, 32), ("04_Amorphous", 42, 43))
BRIGHT_GREEN = 168
"""The median green that divides hushem's two kinds of background."""
SEEDS = (0,)
STUDY = specks.Overrides(set=("steps.outlines=1000", "steps.detector=350"))
SHIPPED = specks.Overrides(set=("steps.outlines=600", "steps.detector=600", "drawn=128"))
"""Both are shorter than the default."""
ABLATIONS = {"no-fusion": ("network.fusion=false",), "no-pose": (), "resnet18": ()}
PLAIN_NAMES = ("01_Normal=normal", "02_Tapered=tapered", "03_Pyriform=pyriform", "04_Amorphous=amorphous")
ABOUT = specks.About(
    description="Sperm heads in stained smears: outline, direction, size, and normal, tapered, pyriform or amorphous",
    credit="HuSHeM (Shaker and Monadjemi, doi:10.17632/tt3yj2pf38.3) and SMIDS (Ilhan et al., "
    "doi:10.17632/6xvdhc9fyb.1), "
    "both CC BY 4.0, with outlines model-labelled by SAM; simulated smears. Holds parts of SAM (Meta, Apache-2.0) and "
    "of timm's ImageNet ResNet-18 (BSD-3-Clause) and MobileNetV4 (Apache-2.0)",
    licence="CC-BY-4.0",
)


def train_study(data, models):
    """The paper's experiment. sperm-seg is for non-commercial use, so this model does not ship."""
    sets = [data / "hushem", data / "sperm-seg"]
    return _trained(specks.train(sets, models / "study", arch="sperm-head", overrides=STUDY))


def train_bundled(data, models):
    labels, sets = LabelOptions(rename=PLAIN_NAMES), [data / "hushem", data / "smids"]
    out = models / "sperm-heads"
    return _trained(specks.train(sets, out, arch="sperm-head", labels=labels, about=ABOUT, overrides=SHIPPED))


def _trained(model):
    card = read_sperm_card(model)
    size = sum(file.stat().st_size for file in model.folder.iterdir())
    facts = card.model_dump(include={"seed", "steps"}) | {"device": model.read_record().device}
    return facts | {"parameters": model.card.parameters, "megabytes": size / 1e6}


def _model(models, name):
    return open_model(models / name if (models / name).is_dir() else BUNDLED / name)


def score(name, folder, split, data, models):
    result = specks.evaluate(_model(models, name), data / folder, split=split)
    return {"boxes": result.boxes and asdict(result.overall), "sections": result.section_figures()}


@cache
def _heads(folder, split=None):
    (part,) = sperm_sets(load(folder), ImageReader())
    return part, part.read(part.dataset.labelled(split), Intensity(), Windowing().window)[0]


def _folds(dataset, seed):
    index = {sample.name: number for number, sample in enumerate(dataset.samples)}
    pairs = [[index.get(f"{folder}/image_{number:03}.BMP") for number in pair] for folder, *pair in TWINS]
    return splits.folds(splits.join_groups(dataset, [pair for pair in pairs if None not in pair]), 5, seed)


def _restained(examples):
    """Each crop moved to the mean and deviation, colour by colour, of the crops with the other kind of background."""
    crops = [example.spot.pixels for example in examples]
    bright = np.array([np.median(crop[..., 1]) > BRIGHT_GREEN for crop in crops])
    own = np.array([(crop.mean((0, 1)), crop.std((0, 1))) for crop in crops])
    spots = []
    for crop, (mean, deviation), kind in zip(crops, own, bright, strict=True):
        other_mean, other_deviation = own[bright != kind].mean(0)
        moved = (crop - mean) / deviation * other_deviation + other_mean
        spots.append(Spot.centred(moved.round().clip(0, 255).astype(np.uint8)))
    return spots


def folds(variant, changes, seed, data, models):
    """Five folds of hushem. The seed deals the folds and starts the classifiers."""
    from sperm_ablation import unaligned

    from specks.training.plan import assign
    from specks.training.sperm.export import stored_recipe
    from specks.training.sperm.refit import refit_classifier

    study, (part, examples) = _model(models, "study"), _heads(data / "hushem")
    recipe, dealt = assign(stored_recipe(study), changes), _folds(part.dataset, seed)
    numbers = {sample.name: number for number, fold in enumerate(dealt) for sample in fold.labelled("test")}
    fold_of, classes = np.array([numbers[example.sample.name] for example in examples]), part.names
    true = np.array([classes.index(example.name) for example in examples])
    spots = {"as they lie": [example.spot for example in examples], "restained": _restained(examples)}
    answers, opinions = {name: np.zeros_like(true) for name in spots}, np.zeros((2, len(true), len(classes)))
    for fold in range(5):
        train, test = [examples[index] for index in np.flatnonzero(fold_of != fold)], np.flatnonzero(fold_of == fold)
        if variant in ("no-pose", "resnet18"):
            classify = unaligned(study, train, classes, 5 * seed + fold, plain=variant == "resnet18")
            for name, shown in spots.items():
                answers[name][test] = classify([shown[index] for index in test])
            continue
        with tempfile.TemporaryDirectory() as folder:
            refit_classifier(study, dealt[fold], Path(folder, "fold"), seed=5 * seed + fold, recipe=recipe)
            analyser = _analyser(Path(folder), "fold")
        for name, shown in reversed(spots.items()):
            heads = analyser.analyse([shown[index] for index in test])
            answers[name][test] = [h.probabilities.argmax() if h and not h.reason else len(classes) for h in heads]
        for index, head in zip(test, heads, strict=True):
            if head:
                opinions[:, index] = head.logs[:-1], analyser.shapes.logs(shape_features(head.outline, head.measures))
    result = {name: asdict(score_classes(true, given, len(classes))) for name, given in answers.items()}
    result["by fold"] = [float((answers["as they lie"] == true)[fold_of == fold].mean()) for fold in range(5)]
    if opinions.any():
        result["network alone"], result["outline alone"] = (opinions.argmax(2) == true).sum(1).tolist()
    return result | {"changes": changes}


def plain_on_split(data, models):
    """The plain ResNet-18 on the paper's split."""
    from sperm_ablation import unaligned

    study, (part, examples) = _model(models, "study"), _heads(data / "hushem")
    classes = part.names
    train, test = ([example for example in examples if example.sample.split == split] for split in ("train", "test"))
    answers = unaligned(study, train, classes, 0, plain=True)([example.spot for example in test])
    return asdict(score_classes([classes.index(example.name) for example in test], answers, len(classes)))


def _analyser(models, name):
    model = _model(models, name)
    return open_analyser(model.folder, read_sperm_card(model), 1)


def hushem_polarity(data, models):
    """Against the quarter turns that come with hushem, which no training reads."""
    turns = json.loads((data / "hushem" / "head_orientation_annotations.json").read_text())
    _, examples = _heads(data / "hushem")
    heads = _analyser(models, "study").analyse([example.spot for example in examples])
    angles = np.radians([180 + turns[example.sample.name] for example in examples])
    right = np.array(
        [bool(h) and h.measures.axis @ (np.cos(a), np.sin(a)) > 0 for h, a in zip(heads, angles, strict=True)]
    )
    tested = np.array([example.sample.split == "test" for example in examples])
    return {"test": right[tested].mean(), "all": right.mean()}


def sam_outlines(data, models):
    """SAM as it comes, and both models, on the same 128 of sperm-seg's validation heads."""
    import torch

    from specks.training.sperm import sam, training_sets

    examples = training_sets.some([e for e in _heads(data / "sperm-seg", "val")[1] if not e.cut], 128)
    saved = models / "sam-answers.npz"
    if not saved.exists():
        teacher, tiles = (
            sam.load_sam(sam.fetch_sam(False, SILENT), torch.device("cpu")),
            [sam.tile(e.spot) for e in examples],
        )
        answers = [answer for start in (0, 64) for answer in sam.ask(teacher, tiles[start : start + 64])]
        np.savez_compressed(saved, masks=[masks for masks, _ in answers], scores=[scores for _, scores in answers])
    answers = list(zip(*np.load(saved).values(), strict=True))
    rings = {
        "SAM": [sam.outline_near(masks[scores.argmax()], np.full(2, sam.TILE / 2)) for masks, scores in answers],
        "SAM, opened": [ring if len(ring := sam.head_among(*answer)) else None for answer in answers],
    }
    found = {
        name: [None if ring is None else sam.from_tile(e.spot, ring) for e, ring in zip(examples, own, strict=True)]
        for name, own in rings.items()
    }
    for name in ("study", "sperm-heads"):
        found[name] = [head and head.outline for head in _analyser(models, name).analyse([e.spot for e in examples])]
    result = {}
    for name, outlines in found.items():
        pairs = [
            (e.spot.to_image(ring), e.spot.to_image(e.outline))
            for e, ring in zip(examples, outlines, strict=True)
            if ring is not None
        ]
        dices, distances = [dice(*pair) for pair in pairs], [hausdorff(*pair) for pair in pairs]
        ours, true = (np.array([(m.length, m.width) for m in map(Shape.of, side)]) for side in zip(*pairs, strict=True))
        result[name] = {"outlined": len(pairs), "dice": np.mean(dices), "hausdorff_px": np.mean(distances)}
        result[name]["length and width bias"] = (ours / true - 1).mean(0).tolist()
    return result


def _predicted(model, images):
    with tempfile.TemporaryDirectory() as folder:
        return list(specks.predict(model, images, Path(folder) / "results").objects())


def _centre(row):
    return np.array(row["outline"].split(), float).reshape(-1, 2).mean(0)


def turning(data, models):
    """Each validation field turned whole by a seeded angle, through `predict`. Heads are paired by place."""
    model, files = _model(models, "sperm-heads"), sorted((data / "sperm-seg" / "Validation-2").rglob("*.jpg"))
    maps = {}
    with tempfile.TemporaryDirectory() as folder:
        for file, angle in zip(files, np.random.default_rng(0).uniform(0, 360, len(files)), strict=True):
            image = Image.open(file)
            fill = tuple(np.median(np.asarray(image)[::8, ::8], (0, 1)).astype(int).tolist())
            turned = image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=fill)
            turned.save(Path(folder) / f"{file.stem}.bmp")
            maps[file.stem] = np.radians(angle), np.array(image.size) / 2, np.array(turned.size) / 2
        before, after = _predicted(model, files), _predicted(model, folder)
    outcomes = []
    for row in (row for row in before if row["at_edge"] == "0" and row["outline"]):
        angle, middle, new_middle = maps[stem := Path(row["image"]).stem]
        place = new_middle + (_centre(row) - middle) @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        others = (other for other in after if Path(other["image"]).stem == stem and other["outline"])
        twin = next((o for o in others if np.hypot(*(_centre(o) - place)) < float(row["width_px"]) / 2), None)
        outcomes.append((row["class"], twin and twin["class"]))
    paired = [first == second for first, second in outcomes if second]
    counts = {name: sum(first == name for first, _ in outcomes) for name in sorted({first for first, _ in outcomes})}
    return {"heads": len(outcomes), "found again": len(paired), "kept": np.mean(paired), "classes": counts}


def speed(data, models):
    """`predict` from files to the page on fields that hold 200 heads, and the second stage alone in both sizes."""
    from specks.nets.sperm.network import SpermNetwork
    from specks.training.sperm.export import write_network
    from specks.training.sperm.recipe import PAPER

    model, (_, examples) = _model(models, "sperm-heads"), _heads(data / "sperm-seg", "val")
    files, seconds = sorted({example.sample.path for example in examples[:180]}), []
    for _ in range(3):
        began, used = time.perf_counter(), time.process_time()
        rows = _predicted(model, files)
        seconds.append({"wall": time.perf_counter() - began, "cpu": time.process_time() - used})
    compact, spots, each = read_sperm_card(model), [example.spot for example in examples], {}
    paper = compact.model_copy(update={"window": PAPER.window, "padding": PAPER.padding})
    with tempfile.TemporaryDirectory() as folder:
        network = SpermNetwork(PAPER.settings, len(paper.classes))
        write_network(network, paper, Path(folder), spots[:1])
        for name, place, card, count in (("compact", model.folder, compact, 64), ("paper", Path(folder), paper, 1)):
            analyser = open_analyser(place, card, 1)
            analyser.analyse(spots[:1])
            began = time.process_time()
            analyser.analyse(spots[:count])
            each[name] = (time.process_time() - began) / count
    return {
        "fields": len(files),
        "heads": len(rows),
        "predict seconds": seconds,
        "cpu seconds a head": each,
        "ratio": each["paper"] / each["compact"],
        "paper parameters": sum(weight.numel() for weight in network.parameters()),
        "processor": processor(),
    }


def training_time(data, models):
    """A short run of the default recipe on the CPU. Each stage's steps are timed, and multiplied up to its default."""
    from specks.training.sperm.recipe import Recipe

    marks = {}

    class Stopwatch(specks.Progress):
        def update(self, task, fraction, detail=""):
            if task.startswith("Training"):
                marks.setdefault(task, []).append((int(detail.split()[1].rstrip(",")), time.perf_counter()))

    began, usual = time.perf_counter(), Recipe().steps
    with tempfile.TemporaryDirectory() as folder:
        counts = {"outlines": 12, "classes": 8, "together": 4, "detector": 20}
        overrides = specks.Overrides(set=tuple(f"steps.{stage}={count}" for stage, count in counts.items()))
        sets, out = [data / "hushem", data / "sperm-seg"], Path(folder) / "model"
        specks.train(sets, out, arch="sperm-head", device="cpu", overrides=overrides, progress=Stopwatch())
    whole, step = time.perf_counter() - began, {}
    for task, ((first, start), *_, (last, end)) in marks.items():
        step[task.partition(" ")[2] or "detector"] = (end - start) / (last - first)
    minutes = (whole + sum(step[stage] * (usual[stage] - counts[stage]) for stage in usual)) / 60
    return {"short run seconds": whole, "seconds a step": step, "minutes": minutes, "processor": processor()}


WAVES = (
    {"train/study": train_study, "train/bundled": train_bundled},
    {
        **{f"folds/whole/{seed}": partial(folds, "whole", (), seed) for seed in SEEDS},
        **{f"folds/{name}/0": partial(folds, name, changes, 0) for name, changes in ABLATIONS.items()},
        "resnet18/hushem": plain_on_split,
        "study/hushem": partial(score, "study", "hushem", "test"),
        "study/sperm-seg": partial(score, "study", "sperm-seg", "val"),
        "study/hushem polarity": hushem_polarity,
        "bundled/hushem": partial(score, "sperm-heads", "hushem", "test"),
        "bundled/smids": partial(score, "sperm-heads", "smids", "test"),
        "bundled/sperm-seg": partial(score, "sperm-heads", "sperm-seg", "val"),
        "bundled/turning": turning,
        "outlines": sam_outlines,
    },
    {"speed": speed},
    {"training time": training_time},
)
"""Each wave waits for the one before. The timed ones run alone."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("keys", nargs="*", default=[""])
    parser.add_argument("--workers", type=int, default=1)
    arguments, ledger = parser.parse_intermixed_args(), Ledger("sperm")
    arguments.models.mkdir(exist_ok=True)
    for wave in WAVES:
        wanted = {key: job for key, job in wave.items() if key not in ledger and key.startswith(tuple(arguments.keys))}
        with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as pool:
            running = {pool.submit(job, arguments.data, arguments.models): key for key, job in wanted.items()}
            for finished in as_completed(running):
                ledger.record(running[finished], finished.result())


if __name__ == "__main__":
    main()
