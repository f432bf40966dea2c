"""One run from several sets of heads to a model's folder.

Until it ends, the run lives in a folder beside the model's: its settings, each phase's weights, and the detector.
"""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path

import torch

from specks.core.errors import SpecksError
from specks.core.output import MANIFEST, checkpoint_path, staged
from specks.core.progress import Progress
from specks.core.stored import FORMAT_VERSION, Stored, read_stored, write_stored
from specks.evaluation.sperm_examples import SpermExample
from specks.evaluation.sperm_sets import HeadSet
from specks.images import ImageReader, Intensity, choose_intensity
from specks.inference.card import MOST_ENLARGEMENT, SPERM_HEAD, Card, StageCard
from specks.inference.model import CARD, Model, open_model
from specks.inference.record import fingerprint, fingerprints
from specks.inference.sperm.card import HEADS, SpermCard, Windowing, read_sperm_card, work_folder
from specks.labels import sperm_names as names
from specks.nets.sperm.network import SpermNetwork
from specks.training.hardware import Hardware, choose_hardware, keep_freed_memory
from specks.training.settings import About, Overrides, Start
from specks.training.sperm import fields, material, phases
from specks.training.sperm.bank import Bank
from specks.training.sperm.export import stored_recipe, torch_analyser, write_network
from specks.training.sperm.loop import Length, fit, placed
from specks.training.sperm.readout import fit_readout
from specks.training.sperm.recipe import Recipe, choose_recipe
from specks.training.sperm.sam import fetch_sam, load_sam, with_drawn_outlines
from specks.training.sperm.weights import inherit, start_classifier, start_segmenter
from specks.training.trainer import Request, train_detector

RUN = "run.json"
USUAL_HEAD_UM = 5.0
"""Lets a detector from crops of unknown pixel size still use that of a field. No measurement depends on it."""
FINISH_SECONDS = 20
"""About what the fitting of shapes, the export and its check take."""


class HeadRun(Stored):
    """What is fixed when a run begins."""

    format_version: int = FORMAT_VERSION
    recipe: Recipe
    detector: Overrides
    classes: tuple[str, ...]
    data: str
    """A digest of the images and labels."""
    seed: int
    steps: int | None
    minutes: float | None
    start: Start
    parent: str | None
    about: About


def unfinished_run(request: Request) -> HeadRun | None:
    """The run to resume, if that is asked for. It refuses to lose one unasked, and a folder that is not one."""
    work = work_folder(request.out)
    if not work.exists():
        if request.resume:
            raise SpecksError(f"There is no unfinished run to resume: {work} does not exist. Leave out --resume.")
        return None
    if not (work / RUN).is_file():
        raise SpecksError(f"{work} is in the way: training works there. Move it, or choose another --out.")
    run = read_stored(work / RUN, HeadRun)
    if not (request.resume or request.overwrite):
        raise SpecksError(f"{work} holds an unfinished run. Go on with --resume, or drop it with --overwrite.")
    return run if request.resume else None


def train_heads(sets: Sequence[HeadSet], request: Request, began: float, progress: Progress) -> Model:
    """`began` is `time.monotonic()` at the start of the command, from which a time budget counts."""
    unfinished = unfinished_run(request)
    run = _resumed(unfinished, sets, request) if unfinished else _begun(sets, request)
    recipe, hardware = run.recipe, choose_hardware(request.device, "auto")
    parent = open_model(run.parent) if run.parent else None
    intensity = _intensity(sets, run, parent)
    examples = [_read(part, intensity, recipe, progress) for part in sets]
    if not any(material.is_head(example) for part in examples for example in part):
        raise SpecksError("Training needs labelled heads in train. 'specks inspect' shows what was read.")
    progress.say(_describe(run, examples, hardware))

    keep_freed_memory()
    torch.manual_seed(run.seed)
    network = SpermNetwork(recipe.settings, len(run.classes))
    if parent:
        inherit(network, run.classes, parent)
    else:
        start_segmenter(network.segmenter, run.start, progress)
        start_classifier(network.classifier, run.start, progress)
    work = work_folder(request.out)
    if not request.resume:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        write_stored(work / RUN, run)

    course = _Course(run, placed(network, hardware), hardware, work, began, progress)
    card, heads = course.teach(examples)
    detector, changes = course.detector(sets, heads, intensity, parent, request.device)
    trained_on = fingerprints(sample for part in sets for sample in part.dataset.labelled("train"))
    card = card.model_copy(update={"trained_on": trained_on, "seconds": round(time.monotonic() - began, 1)})
    with staged(request.out, "model", overwrite=request.overwrite) as folder:
        shutil.copytree(detector.folder, folder, ignore=shutil.ignore_patterns(MANIFEST), dirs_exist_ok=True)
        write_network(network, card, folder, [example.spot for example in heads[:2]])
        write_stored(folder / HEADS, card)
        write_stored(folder / CARD, _model_card(detector.card, network, card, changes))
    shutil.rmtree(work)
    return open_model(request.out)


def outline_bank(
    sets: Sequence[Sequence[SpermExample]],
    simulated: Sequence[SpermExample],
    recipe: Recipe,
    start: Start,
    hardware: Hardware,
    progress: Progress,
) -> Bank:
    bare = ([e for e in examples if e.outline is None and not e.cut and material.is_head(e)] for examples in sets)
    asked = [] if start.no_pretrained else [e for examples in bare for e in material.some(examples, recipe.drawn)]
    drawn = with_drawn_outlines(asked, lambda: load_sam(fetch_sam(start.offline, progress), hardware.device), progress)
    if asked:
        progress.say(f"SAM outlined {len(drawn)} of {len(asked)} heads. Those outlines are model-labelled.")
    if not (entries := material.outline_entries(sets, drawn, simulated)):
        raise SpecksError("No head has an outline to learn from. Leave --set simulated above 0.")
    return Bank(entries, recipe, hardware.device)


@dataclass
class _Course:
    run: HeadRun
    network: SpermNetwork
    hardware: Hardware
    work: Path
    began: float
    progress: Progress

    def teach(self, examples: list[list[SpermExample]]) -> tuple[SpermCard, list[SpermExample]]:
        """The three phases. Returns the card, and real heads as the finished network sees them."""
        run, recipe, network, hardware = self.run, self.run.recipe, self.network, self.hardware
        simulated = material.simulated_examples(recipe.simulated, run.seed, recipe.window)
        outlined = outline_bank(examples, simulated, recipe, run.start, hardware, self.progress)
        steps = self._fit(phases.outlines(network, outlined, recipe, hardware))

        analyser = torch_analyser(network, recipe)
        named = [material.posed(material.named(part), analyser) for part in examples]
        filling = material.posed(material.fillers(examples, simulated), analyser)
        classed = Bank(material.class_entries(named, filling, run.classes), recipe, hardware.device)
        steps |= self._fit(phases.classes(network, classed, recipe, hardware))
        steps |= self._fit(phases.together(network, outlined, classed, recipe, hardware))

        fit_readout(network, classed)
        card = SpermCard(
            **{field: getattr(recipe, field) for field in Windowing.model_fields},
            classes=run.classes,
            shapes=material.fit_shapes(named, filling, run.classes),
            recipe=recipe.model_dump(mode="json"),
            pretrained=not run.start.no_pretrained,
            seed=run.seed,
            steps=steps,
            device=hardware.name,
        )
        return card, [
            head for part in (*named, filling) for head in part if head.sample and material.is_head(head)
        ] or examples[0]

    def detector(
        self,
        sets: Sequence[HeadSet],
        heads: list[SpermExample],
        intensity: Intensity,
        parent: Model | None,
        device: str | None,
    ) -> tuple[Model, dict[str, object]]:
        """The trained detector, and what its card must say differently of real images."""
        run, out = self.run, self.work / "detector"
        overrides, changes = replace(run.detector, intensity=str(intensity)), dict[str, object]()
        if dataset := fields.real_fields(sets):
            reader = next(part.reader for part in sets if not part.crops)
        else:
            dataset = fields.simulated_fields(
                self.work / "fields", heads, run.recipe.detector_fields, run.seed, self.progress
            )
            length = material.usual_length(heads)
            known = sorted(head.sample.pixel_size for head in heads if head.sample and head.sample.pixel_size)
            changes = {
                "scale": overrides.scale or round(min(fields.USUAL / length, MOST_ENLARGEMENT), 3),
                "pixel_size": known[len(known) // 2] if known else round(USUAL_HEAD_UM / length, 4),
                "intensity": intensity,
            }
            reader, overrides = ImageReader(), replace(overrides, scale=1, intensity="as-is")
        if (out / CARD).is_file():
            return open_model(out), changes
        length_, resume = self._length("detector"), checkpoint_path(out).exists()
        minutes = None if resume or length_.seconds is None else length_.seconds / 60
        request = Request(
            out,
            arch="lite",
            minutes=minutes,
            steps=None if run.minutes else length_.steps,
            parent=parent and parent.detector,
            resume=resume,
            seed=run.seed,
            device=device,
            overrides=overrides,
            start=replace(run.start, trunk_file=None),
            about=run.about,
        )
        return train_detector(dataset, reader, request, time.monotonic(), self.progress), changes

    def _fit(self, phase: phases.Phase) -> dict[str, int]:
        length, file = self._length(phase.name), self.work / f"{phase.name}.safetensors"
        recipe = self.run.recipe
        if recipe.epochs and self.run.steps is None and self.run.minutes is None:
            length = Length(recipe.epochs * math.ceil(phase.heads / recipe.batch))
        return {phase.name: fit(self.network, phase, length, self.hardware, self.progress, file)}

    def _length(self, stage: str) -> Length:
        """Its share of --steps, or of what is left of --minutes."""
        usual = self.run.recipe.steps
        steps = math.ceil(usual[stage] * self.run.steps / sum(usual.values())) if self.run.steps else usual[stage]
        if self.run.minutes is None:
            return Length(steps)
        costs = [usual[name] * cost for name, cost in _STEP_COSTS.items()][list(_STEP_COSTS).index(stage) :]
        left = 60 * self.run.minutes - (time.monotonic() - self.began) - FINISH_SECONDS
        return Length(steps, max(left * costs[0] / sum(costs), 1))


_STEP_COSTS = {"outlines": 1, "classes": 0.7, "together": 2, "detector": 0.7}
"""The stages in order, and the time that a step of each takes on a CPU, beside the first."""


def _begun(sets: Sequence[HeadSet], request: Request) -> HeadRun:
    parent = request.parent
    if parent and parent.card.arch != SPERM_HEAD:
        raise SpecksError(f"--from names a {parent.card.arch} model, which cannot become {SPERM_HEAD}.")
    earlier = stored_recipe(parent.folder, read_sperm_card(parent)) if parent else None
    recipe, detector = choose_recipe(request.recipe, request.overrides, earlier)
    return HeadRun(
        recipe=recipe,
        detector=detector,
        classes=names.classes_of(part.names for part in sets),
        data=_digest(sets),
        seed=request.seed or 0,
        steps=request.steps,
        minutes=request.minutes,
        start=request.start,
        parent=str(parent.folder.resolve()) if parent else None,
        about=request.about,
    )


def _resumed(run: HeadRun, sets: Sequence[HeadSet], request: Request) -> HeadRun:
    if run.data != _digest(sets):
        raise SpecksError("The images, labels or splits differ from those of the run to resume. Give the same ones.")
    for option in ("steps", "minutes", "seed"):
        if getattr(request, option) not in (None, getattr(run, option)):
            raise SpecksError(
                f"--{option} differs from the run to resume. Leave it out, or start afresh with --overwrite."
            )
    return run


def _digest(sets: Sequence[HeadSet]) -> str:
    digest = blake2b(digest_size=16)
    for part in sets:
        for sample in part.dataset.labelled("train"):
            digest.update(ascii((fingerprint(sample), sample.tag, part.dataset.classes)).encode())
            digest.update(sample.objects.boxes.tobytes() + sample.objects.classes.tobytes())
    return digest.hexdigest()


def _intensity(sets: Sequence[HeadSet], run: HeadRun, parent: Model | None) -> Intensity:
    if run.detector.intensity:
        return Intensity.parse(run.detector.intensity)
    return parent.card.intensity if parent else choose_intensity(s.path for part in sets for s in part.dataset.samples)


def _read(part: HeadSet, intensity: Intensity, recipe: Recipe, progress: Progress) -> list[SpermExample]:
    examples, failed = part.read(part.dataset.labelled("train"), intensity, recipe.window, progress)
    for reason in failed.values():
        progress.say(f"Left out: {reason}")
    return examples


def _describe(run: HeadRun, sets: list[list[SpermExample]], hardware: Hardware) -> str:
    heads = [example for examples in sets for example in examples if material.is_head(example)]
    outlined, pointed, named = (sum(getattr(e, f) is not None for e in heads) for f in ("outline", "acrosome", "name"))
    network = ", ".join(f"{key} {value}" for key, value in run.recipe.network.items())
    return (
        f"Plan, on {hardware.name} in {hardware.precision}:\n"
        f"  heads      {len(heads)}: {outlined} with an outline, {pointed} with an acrosome, {named} with a class\n"
        f"  classes    {', '.join(run.classes)}\n"
        f"  network    {SPERM_HEAD}: {network}"
    )


def _model_card(detector: Card, network: SpermNetwork, heads: SpermCard, changes: dict[str, object]) -> Card:
    parameters = detector.parameters + sum(weight.numel() for weight in network.parameters())
    card = detector.with_classes([*heads.classes, names.UNCLASSIFIED])
    stages = tuple(StageCard(kind=kind) for kind in ("sperm-pose", "sperm-classifier", "sperm-overlaps"))
    return card.model_copy(update={"arch": SPERM_HEAD, "stages": stages, "parameters": parameters, **changes})
