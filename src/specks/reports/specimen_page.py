"""The printable page of a specimen report. Its numbers are all there; its pictures are a bounded, seeded sample."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from specks.assays.lesion import Lesion, lesions
from specks.assays.methods import ASSAYS
from specks.assays.results import Result, ResultRow, figure
from specks.assays.semen import is_normal
from specks.assays.sizes import Place, Size, SizeSummary, spreads
from specks.assays.summaries import ManualAgreement
from specks.assays.tally import COUNTED
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.images import ImageReader
from specks.inference.fields import Field
from specks.labels.edits import Reviewed
from specks.labels.names import listed
from specks.reports.page import write_page
from specks.reports.pictures import EmbeddedImage, Overlay, crop, overlay, thumbnail
from specks.reports.specimen_report import Report

CROPS = 1500
CROPS_OF_A_CLASS = 60
ROW = 10
OVERLAYS = 90
OVERLAYS_OF_A_SPECIMEN = 3
LESION_ROWS = 200
PLOTS = 6


@dataclass(frozen=True, eq=False)
class _Crop:
    shown: Overlay
    field: Field
    score: float
    size: Size | None


@dataclass(frozen=True, eq=False)
class _Section:
    """One specimen."""

    result: Result
    rows: Mapping[str, list[ResultRow]]
    """By class, with one for each unit."""
    spreads: list[SizeSummary]
    reviewed: Reviewed | None
    lesions: list[tuple[Place, Lesion]]
    overlays: list[tuple[Field, int, Overlay]] = field(default_factory=list)
    """With the number counted in each."""
    crops: dict[int, dict[Place, _Crop]] = field(default_factory=lambda: defaultdict(dict))
    """By class."""


def write_specimen_page(path: Path, report: Report, title: str, notice: str | None, progress: Progress) -> None:
    """Write a report's printable page."""
    source, count = report.source, len(report.results)
    sections, lost = [], []
    for done, (result, sizes) in enumerate(zip(report.results, report.sizes, strict=True)):
        progress.update("Drawing the page", done / count)
        rows = defaultdict(list)
        for row in result.rows:
            rows[row.name].append(row)
        fields = result.specimen.fields
        found = [
            ((at, one.index), one) for at, f in enumerate(fields) if report.assay == "lesion" for one in lesions(f)
        ]
        found.sort(key=lambda entry: -entry[1].score)
        reviewed = Reviewed.of((f.edits for f in fields if f.edits), len(fields)) if source.review else None
        section = _Section(result, rows, spreads(result, sizes), reviewed, found[:LESION_ROWS])
        crops, overlays = (max(total // count, done < total) for total in (CROPS, OVERLAYS))
        lost += _draw(section, sizes, source.reader, crops, min(overlays, OVERLAYS_OF_A_SPECIMEN))
        sections.append(section)
    names, warnings = source.classes, list(report.warnings)
    if lost:
        warnings.append(f"These images could not be opened again to be shown: {listed(lost)}.")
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
        by_model=source.run is not None,
        sections=sections,
        warnings=warnings,
        plots=[(one, _plot(one)) for one in report.agreements if one.limits][:PLOTS],
        figure=figure,
    )


def _draw(section: _Section, sizes: Mapping[Place, Size], reader: ImageReader, crops: int, overlays: int) -> list[str]:
    """Fill in the section's pictures, and return the images that are there but would not open."""
    fields, counted = section.result.specimen.fields, section.result.tally
    totals = counted.counts.sum(1)
    whole = [at for at, one in enumerate(fields) if one.failure is None and not one.is_crop]
    if section.lesions:  # A finding is drawn on one slice, and its other slices would look like misses.
        whole = [at for at in whole if totals[at] or not fields[at].volume]
    # The fullest, after a flagged one: a reader should see what was taken for unusable.
    whole.sort(key=lambda at: -totals[at])
    whole = list(dict.fromkeys([*[at for at in whole if fields[at].flags][: overlays - 1], *whole]))[:overlays]
    chosen = defaultdict(list)
    for at, index in [place for place, _ in section.lesions[:crops]] or _sample(section.result, crops):
        chosen[at].append(index)
    lost = []
    for at in sorted({*whole, *chosen}):
        one, kept = fields[at], counted.fates[at] == COUNTED
        objects = one.objects
        try:
            with reader.view_sample(one.sample) as view:
                if at in whole:
                    shown = overlay(view, one.size, objects[kept], ignore=objects.boxes[~kept], side=520)
                    section.overlays.append((one, int(totals[at]), shown))
                for index in chosen[at]:
                    size, label = sizes.get((at, index)), int(objects.classes[index])
                    outline = objects.outlines[index] if size is None or size.fitted is None else [size.fitted]
                    if one.is_crop:
                        shown = Overlay(thumbnail(view, one.size, 96))
                    else:
                        shown = crop(view, one.size, objects.boxes[index], label, outline=outline)
                    section.crops[label][at, index] = _Crop(shown, one, float(objects.scores[index]), size)
        except SpecksError:
            if one.sample.path.exists():
                lost.append(one.name)
    return lost


def _sample(result: Result, most: int) -> list[Place]:
    by_class = defaultdict(list)
    for at, (one, fates) in enumerate(zip(result.specimen.fields, result.tally.fates, strict=True)):
        for index in np.flatnonzero(fates == COUNTED).tolist():
            by_class[one.objects.classes[index]].append((at, index))
    # Rare classes come first, so that what they leave goes to the common ones.
    most = min(most, 4 * CROPS_OF_A_CLASS)
    random = np.random.default_rng(0)
    chosen: list[Place] = []
    for done, places in enumerate(sorted(by_class.values(), key=len)):
        share = min(CROPS_OF_A_CLASS, (most - len(chosen)) // (len(by_class) - done))
        share -= share % ROW if ROW < share < len(places) else 0
        chosen += [places[at] for at in random.permutation(len(places))[:share]]
    return sorted(chosen)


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
