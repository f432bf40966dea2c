"""What a specimen report is made from: a results folder or labelled images, after any review."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from specks.assays.results import Counting, Remark
from specks.assays.specimens import Field
from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.corrections import Row, find_corrections, row_box, row_key
from specks.inference.results import Results, RunRecord
from specks.labels import LabelOptions
from specks.labels.classes import ClassMap
from specks.labels.edits import Reviewed, find_edits
from specks.labels.edits.records import ImageState, printable
from specks.labels.names import listed


@dataclass(frozen=True, eq=False)
class ReportInput:
    root: str
    """The name of the folder that the images' names start from."""
    fields: tuple[Field, ...]
    classes: tuple[str, ...]
    reader: ImageReader
    facts: Mapping[str, str]
    run: RunRecord | None = None
    """None for labels."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    counting: Counting = Counting()
    """What is known of the model's errors."""
    class_folders: frozenset[str] = frozenset()
    review: str | None = None
    """Which edits are in use, and how much they cover."""
    pictures: Mapping[tuple[str, int], ImageState] = field(default_factory=dict)
    """What the review holds, by image and page."""
    warnings: tuple[str, ...] = ()

    def reviewed(self, fields: Sequence[Field]) -> Reviewed:
        keys = ((one.name, one.sample.frame) for one in fields)
        return Reviewed.of((self.pictures[key] for key in keys if key in self.pictures), len(fields))


def from_results(results: Results, options: LabelOptions, min_score: float | None = None) -> ReportInput:
    """Objects count at the model's stored thresholds or at `min_score`, and always if a person vouched for them."""
    run, card = results.run, results.run.model
    thresholds = {name: stored.score if min_score is None else min_score for name, stored in card.thresholds.items()}
    if run.min_score is not None and run.min_score > min(thresholds.values()):
        raise SpecksError(
            f"{results.folder} holds only objects that score {run.min_score:g} or more, so it cannot be counted at "
            f"{min(thresholds.values()):g}. Predict again, or pass --min-score {run.min_score:g}."
        )
    if run.min_score is None and (high := [n for n, stored in card.thresholds.items() if stored.score > thresholds[n]]):
        raise SpecksError(
            f"{results.folder} holds no {high[0]} that scores under {card.thresholds[high[0]].score:g}. "
            f"To count at {min_score:g}, predict again with that --min-score."
        )
    corrections = None if options.no_edits else find_corrections(results, options.edits)
    tables = corrections or results
    rows = list(tables.objects())
    known = list(dict.fromkeys([*card.classes, *(row["class"] for row in rows)]))
    fates = ClassMap(options, known, {})
    new_names = {name: fates.merged(name) for name in known if not (fates.dropped(name) or fates.ignored(name))}

    def counts(row: Row) -> bool:
        vouched = row.get("counted") == "1" or row["source"] == "person"
        return row["class"] in new_names and (vouched or float(row["score"]) >= thresholds.get(row["class"], 0))

    classes = tuple(dict.fromkeys(new_names.values()))
    kept = (row | {"class": new_names[row["class"]]} for row in rows if counts(row))
    fields = fields_of(results, tables.images(), kept, classes, options.pixel_size)
    warnings = []
    if lost := list(dict.fromkeys(one.name for one in fields if not one.failure and not one.sample.path.exists())):
        warnings.append(
            f"{len(lost)} images are no longer where they were counted ({listed(lost)}), so they are not shown, "
            "measured or checked for overlap. Say where they are with --images."
        )
    first, reader = Path(run.inputs[0]), run.reader
    pictures = corrections.edits.pictures if corrections else {}
    return ReportInput(
        root=first.parent.name if any(one.name == first.name for one in fields) else first.name,
        fields=tuple(fields),
        classes=classes,
        reader=reader,
        facts=_run_facts(run, thresholds, min_score),
        run=run,
        thresholds=thresholds,
        counting=_model_errors(run, thresholds, new_names),
        review=corrections.notice if corrections else None,
        pictures={
            (one.name, one.sample.frame): pictures[key]
            for one in fields
            if (key := (one.name, one.number or 0)) in pictures
        },
        warnings=tuple(warnings),
    )


def fields_of(
    results: Results,
    images: Iterable[Row],
    objects: Iterable[Row],
    classes: Sequence[str],
    pixel_size: float | None = None,
) -> list[Field]:
    """The rows of images.csv, each with its own rows of objects.csv."""
    paths = {printable(name): path for name, path in results.paths().items()}
    by_image, images = defaultdict(list), list(images)
    for row in objects:
        by_image[row_key(row)].append(row)
    pages = Counter(row["image"] for row in images)
    labels = {name: label for label, name in enumerate(classes)}
    fields = []
    for row in images:
        name = row["image"]
        path = paths.get(name) or Path(results.run.inputs[0], name)
        if row["status"] != "ok":
            fields.append(Field(Sample(name, path, 0, 0, labelled=False), row["reason"] or "It failed."))
            continue
        own, number = by_image.pop(row_key(row), []), int(row["frame"])
        found = Objects.of(
            [row_box(one) for one in own],
            [labels[one["class"]] for one in own],
            [1 if one.get("reviewed") == "1" else float(one["score"]) for one in own],
            [_outline(one.get("outline", "")) for one in own],
        )
        sample = Sample(
            name,
            path,
            int(row["width"]),
            int(row["height"]),
            found,
            frame=number if pages[name] > 1 else 0,
            pixel_size=pixel_size or float(row["pixel_size_um"] or 0) or None,
        )
        lengths = [[float(one.get(column) or "nan") for column in ("length_px", "width_px")] for one in own]
        fields.append(
            Field(
                sample,
                flags=tuple(filter(None, row["flags"].split(";"))),
                reviewed=row.get("reviewed") == "full",
                number=number if number or pages[name] > 1 else None,
                lengths=np.reshape(lengths, (-1, 2)),
            )
        )
    if by_image:
        raise ValueError(f"{next(iter(by_image))[0]} has objects, but is not among the images")
    return fields


def from_labels(data: Path, dataset: Dataset, options: LabelOptions) -> ReportInput:
    """An image that has no labels, or cannot be read, is a failed one and never an empty one."""
    root = data.resolve() if data.is_dir() else data.resolve().parent
    if dataset.samples:
        root = dataset.samples[0].path.parents[len(PurePosixPath(dataset.samples[0].name).parts) - 1]
    marked = (name for sample in dataset.samples for name in sample.point_classes if name not in options.ignore)
    classes = tuple(dict.fromkeys([*dataset.classes, *marked]))
    by_folders = dataset.formats == ("folders",)
    set_aside = {*options.drop, *options.ignore} if by_folders else set()
    review = next((note.message for note in dataset.notes if note.kind == "edits"), None)
    edits = find_edits(root, options.edits) if review else None
    faults = {note.file: note for note in dataset.notes if note.level != "info"}
    pictures = {
        (picture.image, picture.page if options.plane is None else 0): picture
        for picture in (edits.pictures.values() if edits else ())
        if options.plane in (None, picture.page)
        and not (picture.image in faults and faults[picture.image].kind == "changed-image")
    }
    pages = Counter(sample.name for sample in dataset.samples)
    fields = []
    for sample in dataset.samples:
        if set_aside.isdisjoint(PurePosixPath(sample.name).parent.parts):
            failure = faults[sample.name].message if not sample.labelled and sample.name in faults else None
            picture = pictures.get((sample.name, sample.frame))
            one = Field.of(sample, classes, failure=failure, reviewed=bool(picture and picture.done))
            fields.append(replace(one, number=sample.frame if pages[sample.name] > 1 else None))
    fields += [Field.failed(note.file, note.message) for note in dataset.notes if note.kind == "broken-image"]
    return ReportInput(
        root=root.name,
        fields=tuple(fields),
        classes=classes,
        reader=options.reader(dataset),
        facts={"Counts from": f"labels ({', '.join(dataset.formats)}), with no model"},
        class_folders=frozenset({*classes, *options.renames()} if by_folders else ()),
        review=review,
        pictures=pictures,
    )


def _model_errors(run: RunRecord, thresholds: Mapping[str, float], new_names: Mapping[str, str]) -> Counting:
    card, false_rates = run.model, defaultdict[str, float](float)
    staged = card.renames
    for name, stored in card.thresholds.items():
        # A second stage's classes each carry the whole of the detector's rate, which says nothing of any one of them.
        if name in new_names and thresholds[name] == stored.score and not staged:
            false_rates[new_names[name]] += stored.false_per_field
    trained = {new_names.get(name) for name in (card.classes if staged else card.object_sizes)}
    return Counting(
        false_rates=dict(false_rates),
        untrained=frozenset(name for name in new_names.values() if name not in trained),
        # The run's other warnings are about its own tables, or are said again for each specimen.
        doubts=(Remark("scale", run.scale_advice),) if run.scale_advice else (),
    )


def _outline(cell: str) -> list[np.ndarray]:
    return [np.array(cell.split(), float).reshape(-1, 2)] if cell else []


def _run_facts(run: RunRecord, thresholds: Mapping[str, float], min_score: float | None) -> dict[str, str]:
    card = run.model
    origin = "stored in the model" if min_score is None else "set by --min-score"
    scores = ", ".join(f"{name} {score:g}" for name, score in thresholds.items())
    return {
        "Model": f"{run.model_name} ({card.arch}, trained with specks {card.specks_version})",
        "Training data": card.credit,
        "Thresholds": "none: each image is one object" if run.centred else f"{scores}: {origin}",
        "Predicted": f"{run.created}, by specks {run.specks_version} on {run.runtime}",
        "Scale factor": f"{run.scale:g}" if run.scale != 1 else "",
    }
