"""What an assay counts from: a results folder or labelled images, after any review."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from specks.assays.candidates import Candidates, HeldResults
from specks.assays.quantities import option_for
from specks.assays.specimens import Counting
from specks.core.dataset import Dataset, Note
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.labels import LabelOptions, load
from specks.labels.classes import ClassMap
from specks.labels.edits import find_edits
from specks.labels.edits.answers import Answers
from specks.labels.edits.store import DEFAULT_PLACE
from specks.labels.formats.export import has_scores
from specks.labels.names import listed
from specks.results.fields import Field, FieldSet
from specks.results.folder import RUN, Results, RunRecord, open_results
from specks.results.setup import Fact
from specks.results.tables import IMAGES, OBJECTS
from specks.sampling.estimate import held_out_margin

_FOR_RESULTS = ("ignore", "drop", "rename", "one_class", "pixel_size", "group_pattern", "edits", "no_edits")
"""The options for reading labels that mean something for predictions too."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AssayInput(FieldSet):
    """Fields, and where their objects came from."""

    root: str
    """The name of the folder that the images' names start from."""
    reader: ImageReader
    options: LabelOptions = LabelOptions()
    run: RunRecord | None = None
    """None for labels."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    counting: Counting = Counting()
    """What is known of the model's errors."""
    candidates: Candidates | None = None
    """What a spot check asks about. None for labels."""
    answers: Answers = field(default_factory=lambda: Answers(DEFAULT_PLACE))
    formats: tuple[str, ...] = ()
    class_folders: frozenset[str] = frozenset()
    notes: tuple[Note, ...] = ()
    """From reading the labels."""

    def drawn_images(self) -> set[str]:
        """Return the labels of the images from which a spot check has drawn questions."""
        return {label for draw in self.answers.draws.values() for label in draw.images.values()}

    def said_of(self, facts: Collection[Fact]) -> bool | None:
        """Return whether a person found some facts of a setup right, whatever their source. None if nobody has said."""
        stamp = self.candidates and self.candidates.results.stamp
        said = [one for one in self.answers.setups.values() if one.run == stamp]
        if any(not one.right and one.facts.issubset(facts) for one in said):
            return False
        confirmed = {fact[:2] for one in said if one.right for fact in one.facts}
        return True if confirmed and all(fact[:2] in confirmed for fact in facts) else None


def read_counts(
    place: Path, options: LabelOptions, min_score: float | None, images: Path | None, held: Results | None = None
) -> AssayInput:
    """Read a results folder, whose images may have moved to `images`, or else labels.

    Results that are `held` already are not read again, if they are of the same run.
    """
    folder = place.parent if place.name in (RUN, OBJECTS, IMAGES) else place
    if not (folder / RUN).is_file():
        if min_score is not None or images:
            raise SpecksError(f"--min-score and --images are for a results folder, and {place} has no {RUN}.")
        return _from_labels(place, load(place, options), options)
    if foreign := [name for name in given_options(options) if name not in _FOR_RESULTS]:
        raise SpecksError(f"{option_for(foreign[0])} is for reading labels, and {folder} holds predictions.")
    run = open_results(folder).run
    results = held if held and held.run == run else HeldResults(folder, run)
    return _from_results(results.with_images(images) if images else results, options, min_score)


def given_options(options: LabelOptions) -> dict[str, object]:
    """Return the options that differ from their defaults."""
    return {name: value for name, value in vars(options).items() if value != getattr(LabelOptions(), name)}


def _from_results(results: Results, options: LabelOptions, min_score: float | None) -> AssayInput:
    run = results.run
    thresholds, written = run.thresholds(min_score), run.thresholds(run.min_score)
    if short := [name for name in thresholds if written[name] > thresholds[name]]:
        name = short[0]
        raise SpecksError(
            f"{results.folder} holds only objects that score {written[name]:g} or more as {name}, so it cannot be "
            f"counted at {thresholds[name]:g}. Predict again with that --min-score, or pass --min-score "
            f"{max(written.values()):g}."
        )
    found = results.fields(min_score, False if options.no_edits else options.edits or True)
    class_map = ClassMap(options, list(found.classes), {})
    names = {n: class_map.merged(n) for n in found.classes if not (class_map.dropped(n) or class_map.ignored(n))}
    classes = tuple(dict.fromkeys(names.values()))
    labels = np.array([classes.index(names[name]) if name in names else -1 for name in found.classes])
    fields, is_relabelled = [], (labels != np.arange(len(labels))).any()
    for one in found:
        if is_relabelled:
            objects = replace(one.objects, classes=labels[one.objects.classes])
            one = one.with_sample(objects=objects[objects.classes >= 0])
        fields.append(one.with_sample(pixel_size=options.pixel_size) if options.pixel_size else one)
    warnings = list(found.warnings)
    if lost := list(dict.fromkeys(one.name for one in fields if not one.failure and not one.sample.path.exists())):
        warnings.append(
            f"{len(lost)} images are no longer where they were counted ({listed(lost)}), so they are not shown. "
            "Say where they are with --images."
        )
    file = Path(options.edits or results.folder / DEFAULT_PLACE)
    return AssayInput(
        tuple(fields),
        classes,
        found.review,
        found.quantities,
        root=run.root({one.name for one in fields}),
        reader=run.reader,
        options=options,
        run=run,
        thresholds=thresholds,
        counting=_model_errors(run, min_score, names),
        candidates=Candidates(results, found, min_score, dict(zip(found.classes, labels.tolist(), strict=True))),
        answers=Answers(file) if options.no_edits else Answers.read(file),
        warnings=tuple(warnings),
    )


def _from_labels(data: Path, dataset: Dataset, options: LabelOptions) -> AssayInput:
    """Build fields from labels. An image that has none, or cannot be read, is failed and never empty."""
    root = data.resolve() if data.is_dir() else data.resolve().parent
    if dataset.samples:
        root = dataset.samples[0].path.parents[len(PurePosixPath(dataset.samples[0].name).parts) - 1]
    marked = (name for sample in dataset.samples for name in sample.point_classes if name not in options.ignore)
    classes = tuple(dict.fromkeys([*dataset.classes, *marked]))
    by_folders = dataset.formats == ("folders",)
    set_aside = {*options.drop, *options.ignore} if by_folders else set()
    review = next((note.message for note in dataset.notes if note.kind == "edits"), None)
    edits = None if options.no_edits else find_edits(root, options.edits)
    faults = {note.file: note for note in dataset.notes if note.level != "info"}
    pictures = {
        (picture.image, picture.page if options.plane is None else 0): picture
        for picture in (edits.pictures.values() if edits and review and not by_folders else ())
        if options.plane in (None, picture.page)
        and not (picture.image in faults and faults[picture.image].kind == "changed-image")
    }
    pages = Counter(sample.name for sample in dataset.samples)
    fields = []
    for sample in dataset.samples:
        if set_aside.isdisjoint(PurePosixPath(sample.name).parent.parts):
            failure = faults[sample.name].message if not sample.labelled and sample.name in faults else None
            picture = pictures.get((sample.name, sample.frame))
            done, number = bool(picture and picture.done), sample.frame if pages[sample.name] > 1 else None
            own = replace(sample, pixel_size=None) if options.pixel_size else sample  # It is stated, not the file's.
            one = Field.of(own, classes, failure=failure, reviewed=done, edits=picture, number=number)
            fields.append(one.with_sample(pixel_size=sample.pixel_size))
    fields += [Field.failed(note.file, note.message) for note in dataset.notes if note.kind == "broken-image"]
    return AssayInput(
        root=root.name,
        fields=tuple(fields),
        classes=classes,
        reader=options.reader(dataset),
        options=options,
        formats=dataset.formats,
        class_folders=frozenset({*classes, *options.renames()} if by_folders else ()),
        counting=Counting(by_model=has_scores(dataset)),  # Only a model gives scores.
        review=review,
        quantities=edits.settings.quantities if edits else {},
        notes=dataset.notes,
    )


def _model_errors(run: RunRecord, min_score: float | None, names: Mapping[str, str]) -> Counting:
    """Return what is known of a model's errors. `names` maps the classes that are kept to their names in the result."""
    card, members = run.model, defaultdict[str, tuple[int, ...]](tuple)
    for label, name in enumerate(card.classes):
        if name in names:
            members[names[name]] += (label,)
    stored, errors = [card.thresholds[name] for name in card.classes], card.errors
    as_validated = not run.centred and all(min_score in (None, one.score) for one in stored)
    # Without errors, a classifier's classes each carry the detector's rate, which says nothing of any one of them.
    rated = members if as_validated and (errors or not card.renames) else {}
    trained = {
        names.get(name) for name in card.classes if name in card.object_sizes or name not in card.detector_classes
    }
    held_out = [list(map(one.of, members.values())) for one in errors.specimens] if errors and as_validated else []
    counts = [[(own.labelled, own.found, own.hits) for own in one] for one in held_out if one]
    return Counting(
        by_model=True,
        margin=held_out_margin(np.array(counts)),
        errors=errors if as_validated else None,
        members=dict(members),
        false_rates={
            name: (own.found - own.hits) / own.images
            if (own := errors and errors.of(labels))
            else sum(stored[label].false_per_field for label in labels)
            for name, labels in rated.items()
        },
        untrained=frozenset(name for name in names.values() if name not in trained),
    )
