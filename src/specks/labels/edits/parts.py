"""One DATA with the edits of its review in place of its label files."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from specks.images import find_images
from specks.labels.assembly import Draft, Part, assemble
from specks.labels.discovery import discover
from specks.labels.edits.answers import with_answers
from specks.labels.edits.applied import Edits, Reviewed
from specks.labels.edits.areas import outside, unignored
from specks.labels.edits.digests import matches
from specks.labels.edits.finding import RUN_RECORD, find_edits
from specks.labels.edits.patches import polygons
from specks.labels.edits.records import Box, ImageState, Settings, printable
from specks.labels.edits.store import DEFAULT_PLACE
from specks.labels.folder import Folder
from specks.labels.marks import Mark
from specks.labels.names import listed
from specks.labels.options import LabelOptions


def read_part(data: Path, options: LabelOptions, examples: bool = False) -> Part:
    """Read one DATA and apply its edits. The labels of a results folder are the images finished in its review.

    With `examples`, unfinished images keep their marks too, and only those finished in a review are `labelled`.
    """
    is_results = (data / RUN_RECORD).is_file() and not options.no_edits
    edits = find_edits(data, options.edits) if is_results else None
    if is_results and examples:
        edits = with_answers(edits, Path(options.edits or data / DEFAULT_PLACE))
    if edits and edits.settings.inputs:
        part = _behind_results(edits, options)
    else:
        part = assemble(discover(data, options))
        edits = None if options.no_edits else find_edits(part.folder.root, options.edits)
    for draft in part.drafts if examples and part.formats != ["folders"] else ():
        draft.sample = replace(draft.sample, labelled=False)
    return _edited(part, edits, examples) if edits else part


def _behind_results(edits: Edits, options: LabelOptions) -> Part:
    names = {file.path: file.name for file in find_images(edits.settings.inputs)}
    places = [path.parent for path in names] or list(map(Path, edits.settings.inputs))
    root = Path(os.path.commonpath([place for place in places if place.anchor == places[0].anchor]))  # on one drive
    part = assemble(Folder(root, list(names), [], options))
    for draft in part.drafts:
        draft.sample = replace(draft.sample, name=names[draft.sample.path])
    return _bare(part)


def _guessed_folders(part: Part) -> bool:
    return part.formats == ["folders"] and not part.folder.options.format


def _bare(part: Part) -> Part:
    """Make specimens of the subfolders that were taken for classes, unless that format was stated."""
    if not _guessed_folders(part):
        return part
    part.folder.withdraw("class-folders", [part.folder.root])
    drafts = [Draft(replace(draft.sample, labelled=False, tag=None), ties=draft.ties) for draft in part.drafts]
    return replace(part, drafts=drafts, classes=[], formats=[], lists=[])


def _edited(part: Part, edits: Edits, examples: bool) -> Part:
    def is_usable(picture: ImageState) -> bool:
        return examples or picture.is_complete

    folder, options, settings = part.folder, part.folder.options, edits.settings
    waiting = {(picture.image, picture.page): picture for picture in edits.pictures.values() if picture.edited}
    is_marked = any(examples or p.is_finished or p.boxes("patch") or p.boxes("object") for p in waiting.values())
    if is_marked and _guessed_folders(part):
        message = (
            "The folders were taken for specimens, not classes, because their images were marked in a review. "
            "To read them as classes, pass --format folders or --no-edits."
        )
        folder.note("warning", "specimen-folders", folder.root, message)
        part = _bare(part)
    if part.formats == ["folders"]:  # A crop is one object of its folder's class, whatever was marked in it.
        waiting, settings = {}, Settings(pixel_size=settings.pixel_size)
        edits = replace(edits, settings=settings)
    part = _renamed(part, settings.renamed)
    used: list[ImageState] = []
    for draft in part.drafts:
        sample = draft.sample
        place = printable(sample.name), sample.frame if options.plane is None else options.plane
        own, size = edits.settings_of(place[0]), (sample.width, sample.height)
        parts: tuple[Box, ...] = ()
        regions = own.regions(size)
        if (picture := waiting.pop(place, None)) and not matches(picture.digest, sample.path):
            message = "The file has changed since it was reviewed, so its edits were not used. Review it again."
            folder.note("warning", "changed-image", sample.path, message)
        elif picture:
            used.append(picture)
            parts, regions = () if examples else picture.boxes("part"), own.regions(size, picture)
            if is_usable(picture):
                sample, draft.marks = replace(sample, labelled=picture.done or not examples), _marks(picture)
            if examples:
                rejected = [item.box for item in picture.items if item.kind == "object" and item.state == "rejected"]
                finished = np.reshape(picture.finished_parts, (-1, 4))
                sample = replace(sample, rejected=np.reshape(rejected, (-1, 4)), finished=finished)
        if (sample.labelled or examples) and not sample.tag and (parts or regions):
            draft.marks += [Mark("", box, "ignore") for area in (parts, regions) for box in outside(area, *size)]
        pixel_size = options.pixel_size or own.pixel_size or sample.pixel_size
        draft.sample = replace(sample, pixel_size=pixel_size)
    if lost := sorted({image for image, page in waiting if options.plane in (None, page)}):
        message = f"Edits of {len(lost)} images that are not here were passed over: {listed(lost)}."
        folder.note("warning", "missing-image", edits.file, message)
    if used or edits.others or settings.pixel_size or settings.renamed or settings.region:
        folder.note("info", "edits", edits.file, _notice(edits, used, len(part.drafts), examples))
    if not any(map(is_usable, used)):
        return part
    folder.withdraw("no-labels", [folder.root])
    marked = dict.fromkeys(i.label for p in filter(is_usable, used) for i in p.items if i.is_label and i.is_counted)
    ordered = [*part.classes, *settings.classes, *marked]
    return replace(part, classes=list(dict.fromkeys(ordered)), formats=[*part.formats, "review"])


def _renamed(part: Part, names: dict[str, str]) -> Part:
    def new(old: Iterable[str]) -> tuple[str, ...]:
        return tuple(names.get(name, name) for name in old)

    for draft in part.drafts if names else ():
        draft.marks = [mark._replace(name=names.get(mark.name, mark.name)) for mark in draft.marks]
    return replace(part, classes=list(new(part.classes)), lists=list(map(new, part.lists)))


def _marks(picture: ImageState) -> list[Mark]:
    return [
        Mark(item.label, item.box, item.kind, polygons(item.current_outline), group=item.group)
        for item in unignored(picture)
        if item.is_label and item.kind in ("object", "point", "ignore")
    ]


def _notice(edits: Edits, used: list[ImageState], images: int, examples: bool) -> str:
    sentences = [f"Using the edits in {edits.file}.", str(Reviewed.of(used, images))]
    if not examples and (unfinished := sum(not picture.is_complete for picture in used)):
        sentences.append(f"{unfinished} edited images stay unlabelled until they are marked as done.")
    if not examples and any(picture.boxes("patch") and not picture.is_complete for picture in used):
        sentences.append("Only 'specks train --examples' learns from the patches of unfinished images.")
    if edits.settings.pixel_size:
        sentences.append(f"A pixel was measured there as {edits.settings.pixel_size:.4g} um.")
    sentences += [f"The class {old} is now {new}." for old, new in edits.settings.renamed.items()]
    if edits.settings.region:
        sentences.append("What lies outside the region that was drawn there is ignored.")
    return " ".join(sentences)
