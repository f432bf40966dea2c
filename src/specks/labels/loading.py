"""Merge several folders into one data set, and apply the class options."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from specks.core.dataset import Dataset, Note, Sample
from specks.core.errors import SpecksError
from specks.labels.assembly import Draft, Part
from specks.labels.classes import ClassMap, spellings
from specks.labels.edits.parts import read_part
from specks.labels.groups import originals, specimen_folders, with_groups
from specks.labels.names import listed, natural, shared_start, split_named
from specks.labels.options import LabelOptions
from specks.labels.placing import fill


def load_all(data: Sequence[Path], each: Sequence[LabelOptions], mixed: bool, examples: bool = False) -> list[Dataset]:
    """Read `data` under `each` of some options. A class option may name a class that only one reading has."""
    if not data:
        raise SpecksError("No data was given. Give a folder of images and labels, or its label file.")
    readings = [[read_part(path, options, examples) for path in data] for options in each]
    known = dict.fromkeys(name for parts in readings for name in chain(*_class_names(parts)))
    return [_merged(parts, options, known, mixed) for parts, options in zip(readings, each, strict=True)]


def _class_names(parts: list[Part]) -> tuple[list[str], list[str]]:
    """Return the classes in order, and the name of every mark. Points name classes only where there is nothing else."""
    named = [name for part in parts for name in part.classes]
    marks = [mark for part in parts for draft in part.drafts for mark in draft.marks if mark.kind != "ignore"]
    if not any(part.has_objects for part in parts):
        named += sorted({mark.name for mark in marks if mark.kind != "unplaced"}, key=natural)
    return named, [mark.name for mark in marks]


def _merged(parts: list[Part], options: LabelOptions, known: Collection[str], mixed: bool) -> Dataset:
    """Merge what each DATA holds by class name, and apply the class options."""
    _check(parts, options, mixed)
    (named, marked), only_points = _class_names(parts), not any(part.has_objects for part in parts)
    respelt = spellings(named, marked, [names for part in parts for names in part.lists])
    class_map = ClassMap(options, known, respelt)
    kept = [name for name in named if not class_map.dropped(name) and not class_map.ignored(name)]
    classes = {name: index for index, name in enumerate(dict.fromkeys(map(class_map.merged, kept)))}

    def point_class(name: str) -> str:
        return class_map.merged(name) if only_points and name in kept else class_map.renamed(name)

    drafts: dict[tuple[Path, int], Draft] = {}
    notes = [
        Note("warning", "class-spelling", "", f"'{odd}' was read as '{usual}'. To keep it apart, --rename it.")
        for odd, usual in respelt.items()
        if odd not in options.renames()
    ]
    prefixes = _prefixes([part.folder.root for part in parts])
    for part, prefix in zip(parts, prefixes, strict=True):
        numbers = {name: classes[class_map.merged(name)] for name in part.classes if name in kept}
        # A folder called `test` is a split only beside others: alone, it is all the data there is.
        split = split_named(part.folder.root.name) if prefix and not options.resplit else None
        source = prefix.rstrip("/") or part.folder.root.name
        for draft in part.drafts:
            sample = _finished(draft, part, class_map, numbers)
            name, points = prefix + sample.name, tuple(map(point_class, sample.point_classes))
            sample = replace(sample, name=name, split=sample.split or split, source=source, point_classes=points)
            # One image may come through two DATA, such as two label files beside one folder of images.
            earlier = drafts.get(key := (sample.path, sample.frame))
            if earlier is None or (sample.labelled and not earlier.sample.labelled):
                drafts[key] = Draft(sample, ties=draft.ties)
            elif sample.labelled:
                part.folder.note("warning", "other-labels", sample.path, "An earlier DATA labels it too, and was used.")
        notes += [replace(note, file=Path(prefix, note.file).as_posix()) for note in part.folder.notes]
    formats = dict.fromkeys(name for part in parts for name in part.formats)
    samples = _grouped(list(drafts.values()), options, mixed)
    return Dataset(samples, tuple(classes), tuple(formats), tuple(dict.fromkeys(notes)))


def _check(parts: list[Part], options: LabelOptions, mixed: bool) -> None:
    split_column = None if options.resplit else options.split_column
    for role, column in (("split", split_column and split_column.partition("=")[0]), ("group", options.group_column)):
        if column and all(sheet.column([column]) is None for part in parts for sheet in part.folder.sheets):
            raise SpecksError(f"--{role}-column is {column}, and no sheet of images has that heading. Check its name.")
    tagged = [part.folder.root for part in parts if part.formats == ["folders"]]
    if tagged and not mixed and any(part.formats not in ([], ["folders"]) for part in parts):
        raise SpecksError(
            f"{tagged[0]} has no labels but its folders' names, which do not say where objects are, so it cannot be "
            "merged with labelled objects. Leave it out."
        )


def _prefixes(roots: list[Path]) -> list[str]:
    """Return for each folder as few of its last names as tell the folders apart."""
    if len(set(roots)) == 1:
        return [""] * len(roots)
    tails = [root.parts[max(shared_start(*(root.parts for root in roots)) - 1, 0) :] for root in roots]
    if len({root.name for root in roots}) == len(set(roots)):
        tails = [(root.name,) for root in roots]
    return ["".join(f"{name}/" for name in tail if name != Path(name).anchor) for tail in tails]


def _finished(draft: Draft, part: Part, class_map: ClassMap, numbers: dict[str, int]) -> Sample:
    sample, folder = draft.sample, part.folder
    if sample.tag is not None:
        if part.formats != ["folders"]:
            sample = replace(sample, tag=class_map.renamed(sample.tag))
        elif sample.tag in numbers:
            sample = replace(sample, tag=class_map.merged(sample.tag))
        else:
            sample = replace(sample, tag=None, labelled=False)
    marks = [mark for mark in draft.marks if mark.kind == "ignore" or not class_map.dropped(mark.name)]
    if unplaced := sorted({mark.name for mark in marks if mark.kind == "unplaced"}):
        message = f"Left out: it holds {listed(unplaced)} with no position, so it is neither complete nor a negative."
        folder.note("warning", "no-position", sample.path, message)
        return replace(sample, labelled=False)
    if not marks:
        return sample
    ignored = set(filter(class_map.ignored, part.classes))
    marks = [mark._replace(kind="ignore") if mark.kind == "object" and mark.name in ignored else mark for mark in marks]
    filled = fill(folder, sample, marks, numbers)
    if not (len(filled.objects) or len(filled.points) or len(filled.ignore)) and any(m.kind == "object" for m in marks):
        message = "Left out: none of its objects has a usable box, so it is not a negative."
        folder.note("warning", "no-position", sample.path, message)
        return replace(sample, labelled=False)
    return filled


def _grouped(drafts: list[Draft], options: LabelOptions, mixed: bool) -> tuple[Sample, ...]:
    """Group the samples. A folder names the specimen only where no sheet, option or tag in the file does."""
    samples = [draft.sample for draft in drafts]
    unnamed = [draft.sample for draft in drafts if set(draft.ties) <= {("file", draft.sample.path)}]
    specimens = {} if options.names_groups else specimen_folders(unnamed, merged=not mixed)
    found = specimens, originals(samples, specimens)
    return with_groups(samples, [[*d.ties, *(by[d.sample] for by in found if d.sample in by)] for d in drafts])
