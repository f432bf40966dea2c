"""The printable page of a specimen report. Its numbers are all there; its pictures are a bounded, seeded sample."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from specks.assays.lesion import Lesion, lesions
from specks.assays.methods import ASSAYS
from specks.assays.motility import GRADES, Motility
from specks.assays.results import Result, figure, number
from specks.assays.semen import is_normal
from specks.assays.sizes import sample_objects, summarise_sizes
from specks.assays.status import UNCHECKED, causes
from specks.assays.summaries import ManualAgreement
from specks.assays.tally import COUNTED
from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.images import ImageReader
from specks.labels.edits import Reviewed
from specks.labels.names import listed
from specks.reports.page import write_page
from specks.reports.pictures import MOST_DRAWN, EmbeddedImage, Overlay, crop, overlay, thumbnail
from specks.reports.specimen_report import Report
from specks.results.fields import Field

CROPS = 1500
CROPS_OF_A_CLASS = 60
OVERLAYS = 90
OVERLAYS_OF_A_SPECIMEN = 3
LESION_ROWS = 200
PLOTS = 6
FRAMES_DRAWN = 150
"""More of a clip's tracks would be a tangle."""


@dataclass(frozen=True, eq=False)
class _Section:
    """What the page shows of one specimen. Objects are keyed by the index of their field, and their index in it."""

    result: Result
    reviewed: Reviewed
    lesions: list[tuple[int, Lesion]]
    tracks: list[tuple[str, Overlay]] = field(default_factory=list)
    overlays: dict[int, Overlay] = field(default_factory=dict)
    crops: dict[int, dict[tuple[int, int], Overlay]] = field(default_factory=lambda: defaultdict(dict))
    """By class, the best score first."""
    totals: Counter[int] = field(default_factory=Counter)
    """For each class, the objects that its crops were drawn from."""


def write_specimen_page(path: Path, report: Report, title: str, notice: str | None, progress: Progress) -> None:
    """Write a report's printable page."""
    source, count = report.source, len(report.results)
    sections, lost = [], []
    for done, result in enumerate(report.results):
        progress.update("Drawing the page", done / count)
        fields = result.specimen.fields
        found = [(at, one) for at, f in enumerate(fields) if report.assay == "lesion" for one in lesions(f)]
        found.sort(key=lambda entry: -entry[1].score)
        edits = [one.edits for one in fields if one.edits]
        section = _Section(result, Reviewed.of(edits, len(fields), of_results=bool(source.run)), found[:LESION_ROWS])
        crops, overlays = (max(total // count, done < total) for total in (CROPS, OVERLAYS))
        lost += _draw(section, source.reader, crops, min(overlays, OVERLAYS_OF_A_SPECIMEN))
        sections.append(section)
    names, warnings = source.classes, list(report.warnings)
    if lost:
        warnings.append(f"These images have changed or cannot be opened, and are not shown: {listed(lost)}.")
    if report.assay == "semen":
        names = tuple(f"{name} (normal heads)" if is_normal(name) else name for name in names)
    write_page(
        path,
        "specimens.html",
        title=title,
        notice=notice,
        report=report,
        assay=ASSAYS[report.assay],
        classes=source.classes,
        names=names,
        by_model=source.counting.by_model,
        sections=sections,
        warnings=warnings,
        plots=[(one, _plot(one)) for one in report.agreements if one.limits][:PLOTS],
        figure=figure,
        grades=GRADES,
        in_full=number,
        causes=causes,
        unchecked=UNCHECKED,
        summarise_sizes=summarise_sizes,
    )


def _draw(section: _Section, reader: ImageReader, crops: int, overlays: int) -> list[str]:
    """Fill in the section's pictures, and return the images that are there but would not open."""
    fields, counted = section.result.specimen.fields, section.result.tally
    totals = counted.counts.sum(1)
    whole = [at for at, one in enumerate(fields) if one.failure is None and not one.is_crop]
    if section.lesions:  # A finding is drawn on one slice, and its other slices would look like misses.
        whole = [at for at in whole if totals[at] or not fields[at].volume]
    # The fullest, after a flagged one: a reader should see what was taken for unusable.
    whole.sort(key=lambda at: -totals[at])
    whole = list(dict.fromkeys([*[at for at in whole if fields[at].flags][: overlays - 1], *whole]))[:overlays]
    shown = [fates == COUNTED for fates in counted.fates]
    for own, one in zip(shown, fields, strict=True):
        if section.result.check.answered_at:  # The model's other objects may be of classes that the check found absent.
            own &= one.objects.confirmed & (geometry.areas(one.objects.boxes) > 0)
        section.totals.update(one.objects.classes[own].tolist())
    share = min(CROPS_OF_A_CLASS, min(crops, 4 * CROPS_OF_A_CLASS) // max(len(section.totals), 1))
    chosen = sample_objects(section.result, shown, 0 if section.lesions else share)
    for at, lesion in section.lesions[:crops]:
        chosen[at].append(lesion.index)
    lost, lines = [], _track_lines(section.result.motility) if section.result.motility else {}
    clips = [at for at, one in enumerate(fields) if one.key in lines][:overlays]
    for at in sorted({*whole, *chosen, *clips}):
        one, objects, kept = fields[at], fields[at].objects, counted.fates[at] == COUNTED
        try:
            with one.view(reader) as view:
                if at in whole:
                    examined, others = None if one.is_wholly_examined else one.examined, objects.boxes[~kept]
                    picture = overlay(view, one.size, objects[kept], ignore=others, examined=examined, side=520)
                    section.overlays[at] = picture
                if at in clips:
                    section.tracks.append((one.name, _with_tracks(thumbnail(view, one.size, 760), one, lines[one.key])))
                for index in chosen[at]:
                    label = int(objects.classes[index])
                    section.crops[label][at, index] = (
                        Overlay(thumbnail(view, one.size, 96))
                        if one.is_crop
                        else crop(view, one.size, objects.boxes[index], label, outline=objects.outlines[index])
                    )
        except SpecksError:
            if one.sample.path.exists():
                lost.append(one.name)
    for label, own_crops in section.crops.items():
        order = sorted(own_crops, key=lambda place: -fields[place[0]].objects.scores[place[1]])
        section.crops[label] = {place: own_crops[place] for place in order}
    return lost


def _track_lines(motility: Motility) -> dict[tuple[str, int], list[tuple[int, np.ndarray]]]:
    """Return the grade, if it has one, and the points of each early stretch of a track, by its clip's first frame."""
    lines, parts = defaultdict(list), [(one.track, one.part, one.grade) for one in motility.stretches]
    for track, part, grade in parts or [(one, slice(None), len(GRADES)) for one in motility.tracks]:
        if shown := [point for frame, point, _ in track.path[part] if frame < FRAMES_DRAWN]:
            lines[track.clip.key].append((grade, np.array(shown)))
    return lines


def _with_tracks(picture: EmbeddedImage, frame: Field, lines: list[tuple[int, np.ndarray]]) -> Overlay:
    paths = defaultdict[int, str](str)
    for grade, points in lines[:MOST_DRAWN]:
        line = " ".join(f"{p.real:.0f} {p.imag:.0f}" for p in (points * picture.width / frame.size[0]).tolist())
        paths[grade] += f"M{line}" + "m-7 0a7 7 0 1 0 0-.1" * (grade >= len(GRADES) - 2)  # A ring marks what stays put.
    return Overlay(picture, tuple(paths.items()))


def _plot(agreement: ManualAgreement) -> EmbeddedImage:
    from specks.reports.plots import ACCENT, embed_plot, new_plot, page_style  # Loads Matplotlib.

    counted, manual = np.array(agreement.counted), np.array(agreement.manual)
    with page_style():
        axes = new_plot("Mean of the two counts", "Counted minus manual")
        axes.axhline(0, color="#c3cbd3", linewidth=0.8)
        axes.axhline(agreement.bias, color=ACCENT, linewidth=1)
        for limit in agreement.limits or ():
            axes.axhline(limit, color=ACCENT, linewidth=1, linestyle="--")
        axes.scatter((counted + manual) / 2, counted - manual, s=16, color="#e69f00", zorder=3)
        return embed_plot(axes)
