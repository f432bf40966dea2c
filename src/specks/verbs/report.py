"""Turn counts into a result for each specimen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.assays.quantities import COUNTABLE, AssayName, Edges, Grouping, Quantities
from specks.core.errors import SpecksError
from specks.core.layouts import LayoutName
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels.options import LabelOptions

if TYPE_CHECKING:
    from specks.reports.specimen_report import Report
    from specks.results.folder import Results

_SETTINGS = ("sheet", "bands", "by", "edges", "min_score", "keep", "positive", "size_classes", "countable")
"""The options that the page names, beside the quantities and those for labels."""


def report(
    source: "str | Path | Results",
    assay: AssayName,
    out: str | Path,
    *,
    sheet: str | Path | None = None,
    by: Grouping | None = None,
    chamber: str | None = None,
    factor: float | None = None,
    coverage: float | None = None,
    faeces_g: float | None = None,
    suspension_ml: float | None = None,
    depth_mm: float | None = None,
    field_number: float | None = None,
    concentration: float | None = None,
    dilution: float | None = None,
    volume_ul: float | None = None,
    frame_rate: float | None = None,
    mass_g: float | None = None,
    upper_threshold: float = 99,
    lower_threshold: float = 95,
    pixel_size: float | None = None,
    bands: str | Path | None = None,
    measure: bool = False,
    keep: Sequence[str] = (),
    positive: str | None = None,
    size_classes: str | None = None,
    countable: str | None = None,
    edges: Edges | None = None,
    layout: LayoutName | None = None,
    keep_repeats: bool = False,
    min_score: float | None = None,
    edits: str | Path | None = None,
    images: str | Path | None = None,
    title: str | None = None,
    note: str | None = None,
    labels: LabelOptions = LabelOptions(),
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> "Report":
    """Turn counts into a result for each specimen.

    Writes specimens.csv, report.html, report.json and a table of the objects. The quantities hold for every specimen
    whose row in the sheet does not give its own. A specimen with an image that could not be counted is `incomplete`.

    Args:
        source: The folder that 'specks predict' wrote, or labelled images.
        assay: What to report.
        out: The folder for specimens.csv and the printable page.
        sheet: A CSV or xlsx table of the specimens, with their images and quantities.
        by: Make each folder a specimen, which is the default, or each image or scan. See also --group-pattern.
        chamber: Faecal: mcmaster, mcmaster-one-grid, modified-mcmaster, mini-flotac or kato-katz.
        factor: Faecal: eggs or oocysts per gram for each one counted.
        coverage: Faecal: state how much of the grid or smear the images cover: 1 for all of it, 2 for two of them.
        faeces_g: Faecal: the mass of faeces in grams.
        suspension_ml: Faecal, count and plate: the volume that it was made up to, in mL.
        depth_mm: Faecal, urine, count and motility: the depth of the chamber. Needs a pixel size.
        field_number: Urine: the eyepiece's field number, such as 20. Needs a pixel size.
        concentration: Urine: how many times it was concentrated; 1 if it was not spun.
        dilution: Count and plate: how many times the sample was diluted; 1 if it was not.
        volume_ul: Count: the microlitres that each image shows, in place of a depth. Plate: those on each plate.
        frame_rate: Motility: frames a second, in place of what the files say.
        mass_g: Count and plate: the mass of the sample in grams.
        upper_threshold: Egg count reduction: resistant if the interval ends under this percentage.
        lower_threshold: Egg count reduction: susceptible if it does not, and starts over this one.
        pixel_size: Micrometres per pixel, in place of what the files say.
        bands: A table of the lab's bands, with the columns class, unit, up_to and band.
        measure: Give every object's size, shape and intensities in counted.csv. Labelled masks, ROIs and boxes are
            measured with no model. The next three options imply it.
        keep: MEASURE=LOW,HIGH: count only such objects, as in area_um2=20,200 or circularity=0.8, with no high limit.
            It takes any column of size, shape or intensity in objects.csv, and may be repeated.
        positive: CHANNEL=THRESHOLD: give the share of objects whose mean intensity is higher. With CHANNEL alone, a
            threshold is proposed.
        size_classes: MEASURE=EDGE,EDGE: the lab's classes for the histograms, such as length_um=10,20,40.
        countable: Plate: the fewest and the most colonies on a plate that counts. The default is 25,250.
        edges: Count what the frame cuts on two edges or on all. The default is two where the imaged area is used.
        layout: How a specimen's images relate: separate fields, overlapping tiles, planes of focus, or time points.
            By default their files say, or else their pictures are compared.
        keep_repeats: Count every image in full. The same as --layout fields.
        min_score: Count at this in place of every stored threshold.
        edits: The file of a review's edits, if it is not the folder's own.
        images: Where the images are, if they have moved since they were counted.
        title: The page's title. The default is the name of the images' folder.
        note: A sentence to print under the title.
        labels: How to read labels, and which classes to merge or leave out.
        overwrite: Replace an earlier report in the output folder.
        progress: Receives messages and the share that is done.

    Returns:
        The report. Its `results` hold each specimen's status, notes, and a row for each class and unit.

    Example:
        >>> report = specks.report("results", "faecal", "report", chamber="mcmaster")
        >>> print(report.results[0].rows[0].text)
    """
    given = dict(locals())  # It must come first, to hold only the arguments.
    from specks.assays import analysis, methods, plate, reduction, selection, sizes, sources, summaries
    from specks.assays.positive import parse_positive, with_positives
    from specks.evaluation.data import say_notes
    from specks.inference.measuring import measured_fields
    from specks.inference.pipeline import PipelineOptions
    from specks.reports.specimen_page import write_specimen_page
    from specks.reports.specimen_report import PAGE, Report, facts
    from specks.reports.specimen_tables import write_tables
    from specks.results.folder import Results

    if keep_repeats and layout not in (None, "fields"):
        raise SpecksError(f"--keep-repeats is --layout fields, so it cannot go with --layout {layout}. Keep one.")
    sheet, bands, edits, images = (Path(path) if path else None for path in (sheet, bands, edits, images))
    given |= {"faeces_g": mass_g if faeces_g is None else faeces_g, "layout": "fields" if keep_repeats else layout}
    given |= {"sheet": sheet and sheet.name, "bands": bands and bands.name}
    given["keep"] = keep = (keep,) if isinstance(keep, str) else tuple(keep)
    quantities = Quantities(**{name: given[name] for name in vars(Quantities())})
    filters = tuple(map(selection.Filter.parse, keep))
    countable_range = COUNTABLE if countable is None else plate.parse_countable(countable)
    options = analysis.AssayOptions(assay, quantities, sheet, bands, by, edges, filters, countable_range)
    limits = reduction.VerdictLimits(upper_threshold, lower_threshold)
    stain = None if positive is None else parse_positive(str(positive))
    bins = selection.parse_measure("--size-classes", size_classes, "length_um=10,20,40") if size_classes else None
    labels = replace(labels, edits=edits or labels.edits)
    labels = labels if pixel_size is None else replace(labels, pixel_size=pixel_size)
    PipelineOptions(min_score=min_score)  # which checks its range
    place, out = source.folder if isinstance(source, Results) else Path(source), Path(out)
    inputs = [Path(path) for path in (place, sheet, bands, labels.edits, images) if path]
    check_destination(out, "report", overwrite=overwrite, inputs=inputs)

    counts = sources.read_counts(place, labels, min_score, images)
    say_notes(counts.notes, progress)
    if counts.run and counts.review:
        progress.say(counts.review)
    inputs += [field.sample.path for field in counts]
    with staged(out, "report", overwrite=overwrite, inputs=inputs) as folder:
        if (measure := bool(measure or keep or stain or bins)) and not counts.run:
            counts = replace(counts, fields=measured_fields(counts.fields, counts.reader, progress))
        assessed, warnings = analysis.assess_source(counts, options, progress)
        results, staining = [], None
        for one in assessed:
            one = sizes.with_sizes(one, counts.reader, not counts.run) if methods.ASSAYS[assay].measured else one
            results.append(sizes.with_histograms(methods.with_regions(assay, one), bins))
        if stain:
            results, staining = with_positives(results, *stain)
        faecal, agreements = results if assay == "faecal" else (), summaries.agreements(results, counts.classes)
        overall = summaries.flocks(faecal), reduction.reductions(faecal, limits), limits, agreements
        stated = facts(counts, results, quantities.given() | {name: given[name] for name in _SETTINGS})
        made = Report(assay, counts, tuple(results), *overall, warnings, out, stated, staining, measure)
        write_tables(folder, made)
        write_specimen_page(folder / PAGE, made, title or counts.root, note, progress)
    return made
