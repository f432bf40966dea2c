"""The printable page of a specimen report. Its numbers are all there; its pictures are a bounded, seeded sample."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from specks.assays.lesion import Lesion, lesions
from specks.assays.methods import ASSAYS
from specks.assays.motility import GRADES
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
from specks.reports.motility_pictures import track_pictures
from specks.reports.page import write_page
from specks.reports.pictures import EmbeddedImage, Overlay, crop, overlay, thumbnail
from specks.reports.specimen_report import Report

CROPS = 1500
CROPS_OF_A_CLASS = 60
OVERLAYS = 90
OVERLAYS_OF_A_SPECIMEN = 3
LESION_ROWS = 200
PLOTS = 6


@dataclass(frozen=True, eq=False)
class _Section:
    """What the page shows of one specimen. Objects are keyed by the index of their field, and their index in it."""

    result: Result
    reviewed: Reviewed | None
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
        edits = [one.edits for one in fields if one.edits and one.edits.edited]
        section = _Section(result, Reviewed.of(edits, len(fields)) if edits else None, found[:LESION_ROWS])
        crops, overlays = (max(total // count, done < total) for total in (CROPS, OVERLAYS))
        lost += _draw(section, source.reader, crops, min(overlays, OVERLAYS_OF_A_SPECIMEN))
        section.tracks.extend(track_pictures(result, source.reader, min(overlays, OVERLAYS_OF_A_SPECIMEN)))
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
    if section.result.check.answered_at:  # The model's other objects may be of classes that the check found absent.
        shown = [
            own & f.objects.confirmed & (geometry.areas(f.objects.boxes) > 0)
            for own, f in zip(shown, fields, strict=True)
        ]
    section.totals.update(
        label for own, one in zip(shown, fields, strict=True) for label in one.objects.classes[own].tolist()
    )
    share = min(CROPS_OF_A_CLASS, min(crops, 4 * CROPS_OF_A_CLASS) // max(len(section.totals), 1))
    chosen = sample_objects(section.result, shown, 0 if section.lesions else share)
    for at, lesion in section.lesions[:crops]:
        chosen[at].append(lesion.index)
    lost = []
    for at in sorted({*whole, *chosen}):
        one, kept = fields[at], counted.fates[at] == COUNTED
        objects = one.objects
        try:
            with one.view(reader) as view:
                if at in whole:
                    section.overlays[at] = overlay(
                        view,
                        one.size,
                        objects[kept],
                        ignore=objects.boxes[~kept],
                        examined=None if one.is_wholly_examined else one.examined,
                        side=520,
                    )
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
    for label, own in section.crops.items():
        section.crops[label] = dict(
            sorted(own.items(), key=lambda item: -fields[item[0][0]].objects.scores[item[0][1]])
        )
    return lost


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
