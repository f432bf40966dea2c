"""Turn counts into a result for each specimen."""

import csv
from dataclasses import fields, replace
from pathlib import Path

from specks.assays import grouping, semen
from specks.assays.methods import assay_named, assess
from specks.assays.overlaps import with_overlaps
from specks.assays.quantities import AssayName, Edges, Grouping, Quantities, option_for
from specks.assays.sheet import read_bands, read_sample_sheet
from specks.assays.sizes import measure
from specks.assays.summaries import agreements, flocks
from specks.core.errors import SpecksError
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.inference.results import RUN, Results, open_results
from specks.inference.tables import IMAGES, OBJECTS
from specks.labels import LabelOptions, load
from specks.labels.names import listed
from specks.reports.specimen_page import write_specimen_page
from specks.reports.specimen_report import PAGE, Report, facts
from specks.reports.specimen_sources import ReportInput, from_labels, from_results
from specks.reports.specimen_tables import write_tables
from specks.reports.specimen_volumes import with_findings
from specks.verbs.inputs import check_score, say_notes

_FOR_RESULTS = ("ignore", "drop", "rename", "one_class", "pixel_size", "group_pattern", "edits", "no_edits")
"""The options for reading labels that mean something for predictions too."""


def report(
    source: str | Path | Results,
    assay: AssayName,
    out: str | Path,
    *,
    sheet: str | Path | None = None,
    by: Grouping | None = None,
    chamber: str | None = None,
    factor: float | None = None,
    faeces_g: float | None = None,
    suspension_ml: float | None = None,
    depth_mm: float | None = None,
    field_number: float | None = None,
    concentration: float | None = None,
    pixel_size: float | None = None,
    bands: str | Path | None = None,
    edges: Edges | None = None,
    keep_repeats: bool = False,
    min_score: float | None = None,
    edits: str | Path | None = None,
    images: str | Path | None = None,
    title: str | None = None,
    note: str | None = None,
    labels: LabelOptions = LabelOptions(),
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Report:
    """Write specimens.csv, report.html, report.json and a table of the objects to `out`.

    `source` is a results folder, or labelled images. The quantities hold for every specimen whose row in `sheet`
    does not give its own. A specimen with an image that could not be counted does not stop the report: its status
    is `incomplete`.
    """
    method, out = assay_named(assay), Path(out)
    quantities = Quantities(
        chamber=chamber,
        factor=factor,
        faeces_g=faeces_g,
        suspension_ml=suspension_ml,
        depth_mm=depth_mm,
        field_number=field_number,
        concentration=concentration,
    )
    labels = replace(labels, edits=Path(edits) if edits else labels.edits)
    labels = labels if pixel_size is None else replace(labels, pixel_size=pixel_size)
    check_score(min_score)
    if bands and assay != "urine":
        raise SpecksError("--bands is for --assay urine.")
    if by not in (None, "folder", "image") or edges not in (None, "two", "all"):
        raise SpecksError("--by is folder or image, and --edges is two or all.")
    place = source.folder if isinstance(source, Results) else Path(source)
    inputs = [Path(path) for path in (place, sheet, bands, labels.edits, images) if path]
    check_destination(out, "report", overwrite=overwrite, inputs=inputs)

    given = _read(place, labels, min_score, images, progress)
    inputs += [one.sample.path for one in given.fields]
    check_destination(out, "report", overwrite=overwrite, inputs=inputs)
    _check_fit(given, assay, place)
    classes = given.classes
    sample_sheet = read_sample_sheet(Path(sheet), classes) if sheet else None
    counting = replace(given.counting, edges=edges, bands=read_bands(Path(bands), classes) if bands else ())
    namer = _namer(given, by, labels, has_sheet=bool(sheet))
    counted = given.fields if method.in_fields else with_findings(given.fields, given.reader)
    grouped = grouping.group(counted, given.root, namer, sample_sheet, quantities)
    specimens = list(grouped.specimens)
    if searched := method.in_fields and not keep_repeats:
        for specimen in specimens:  # The search is slow, so a missing quantity is asked for before it.
            assess(assay, specimen, classes, replace(counting, check_area=False))
        specimens = with_overlaps(specimens, given.reader, progress)
    results = tuple(assess(assay, specimen, classes, counting) for specimen in specimens)
    sizes = []
    for done, result in enumerate(results):
        progress.update("Measuring", done / len(results))
        sizes.append(measure(result, given.reader) if method.measured else {})

    settings = {
        **{option_for(name): value for name, value in quantities.given().items()},
        **{"--sheet": sheet and Path(sheet).name, "--bands": bands and Path(bands).name, "--by": by, "--edges": edges},
        **{"--keep-repeats": keep_repeats, "--min-score": min_score},
        **{option_for(name): getattr(labels, name) for name in _changed(labels)},
    }
    unused = [option_for(name) for name in quantities.given() if name not in method.quantities]
    made = Report(
        folder=out,
        assay=assay,
        source=given,
        results=results,
        sizes=tuple(sizes),
        flocks=tuple(flocks(results)),
        agreements=tuple(agreements(results, classes)),
        facts=facts(given, specimens, settings, searched),
        warnings=(*given.warnings, *grouped.warnings, *(f"{name} plays no part in this assay." for name in unused)),
    )
    with staged(out, "report", overwrite=overwrite, inputs=inputs) as folder:
        write_tables(folder, made)
        write_specimen_page(folder / PAGE, made, title or given.root, note, progress)
    return made


def _read(
    place: Path, labels: LabelOptions, min_score: float | None, images: str | Path | None, progress: Progress
) -> ReportInput:
    folder = place.parent if place.name in (RUN, OBJECTS, IMAGES) else place
    if not (folder / RUN).is_file():
        if min_score is not None or images:
            raise SpecksError(f"--min-score and --images are for a results folder, and {place} has no {RUN}.")
        dataset = load(place, labels)
        say_notes(dataset.notes, progress)
        return from_labels(place, dataset, labels)
    if foreign := [name for name in _changed(labels) if name not in _FOR_RESULTS]:
        raise SpecksError(f"{option_for(foreign[0])} is for reading labels, and {folder} holds predictions.")
    results = open_results(folder)
    if images:
        if not Path(images).exists():
            raise SpecksError(f"--images {images} does not exist. Give the folder that was counted.")
        results = replace(results, run=results.run.model_copy(update={"inputs": (str(Path(images).resolve()),)}))
    try:
        given = from_results(results, labels, min_score)
    except (KeyError, ValueError, TypeError, AttributeError, csv.Error) as error:
        raise SpecksError(
            f"The tables in {folder} are not as specks wrote them ({error}). Predict again, and make corrections "
            "with 'specks review'."
        ) from error
    if given.review:
        progress.say(given.review)
    return given


def _check_fit(given: ReportInput, assay: str, place: Path) -> None:
    """Refuse what would give a number that means nothing."""
    predict_first = "To count unlabelled images, run 'specks predict' and report on its results."
    if given.class_folders and (assay != "semen" or not any(map(semen.is_normal, given.classes))):
        wanted = "a class of normal heads" if assay == "semen" else "marked objects"
        raise SpecksError(f"{place} has only folders ({listed(given.classes)}), and not {wanted}. {predict_first}")
    if not given.classes:
        raise SpecksError(f"{place} has no class to count. {predict_first}")
    parts = (one.objects.groups[one.objects.groups >= 0] for one in given.fields)
    if assay == "semen" and any(len(set(groups)) < len(groups) for groups in parts):
        raise SpecksError(
            f"{place} marks the parts of each sperm ({listed(given.classes, 5)}), and not the class of its head. "
            "Run 'specks predict' with a sperm model, and report on its results."
        )
    stacked = [one for one in given.fields if one.number is not None and not one.failure]
    if assay == "lesion" and (lost := [one.name for one in stacked if not one.sample.path.exists()]):
        raise SpecksError(
            f"Joining slices into findings needs {lost[0]}, which has moved. Give its folder as --images."
        )


def _namer(given: ReportInput, by: Grouping | None, labels: LabelOptions, has_sheet: bool) -> grouping.Namer | None:
    """None leaves it all to the sheet."""
    by_label = labels.group_column or labels.group_every
    if by and (by_label or labels.group_pattern):
        raise SpecksError("--by and the --group options each say what a specimen is. Keep one.")
    if by_label:
        return lambda field: field.sample.group
    if labels.group_pattern:
        return grouping.by_pattern(labels.group_pattern)
    return None if has_sheet and not by else grouping.by_place(by or "folder", given.root, given.class_folders)


def _changed(labels: LabelOptions) -> list[str]:
    return [one.name for one in fields(labels) if getattr(labels, one.name) != one.default]
