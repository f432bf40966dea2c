"""From counted fields and a lab's quantities to each specimen's result."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from specks.assays import grouping, semen
from specks.assays.methods import ASSAYS, assess
from specks.assays.overlaps import with_overlaps
from specks.assays.quantities import Edges, Grouping, Quantities, option_for
from specks.assays.results import Counting, Result
from specks.assays.sheet import read_bands, read_sample_sheet
from specks.assays.sources import AssayInput
from specks.assays.specimens import Specimen
from specks.core.errors import SpecksError
from specks.core.parallel import core_count, in_order
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.labels import LabelOptions
from specks.labels.edits.records import printable
from specks.labels.names import listed
from specks.results.findings import with_findings, with_volumes


@dataclass(frozen=True)
class AssayOptions:
    """How fields are grouped and counted. `specks.report` describes each."""

    assay: str
    quantities: Quantities
    sheet: Path | None = None
    bands: Path | None = None
    by: Grouping | None = None
    edges: Edges | None = None
    keep_repeats: bool = False

    def __post_init__(self) -> None:
        if self.assay not in ASSAYS:
            raise SpecksError(f"There is no assay called {self.assay}. Choose from {', '.join(ASSAYS)}.")
        if self.by not in (None, "folder", "image") or self.edges not in (None, "two", "all"):
            raise SpecksError("--by is folder or image, and --edges is two or all.")

    @property
    def finds_repeats(self) -> bool:
        return ASSAYS[self.assay].in_fields and not self.keep_repeats


def assess_source(
    source: AssayInput, options: AssayOptions, labels: LabelOptions = LabelOptions(), progress: Progress = SILENT
) -> tuple[tuple[Result, ...], tuple[str, ...]]:
    """Group fields into specimens, and return each one's result and any warnings."""
    specimens, counting, warnings = _group(source, options, labels)
    specimens = _inspected(specimens, source.reader, options, progress)
    return tuple(assess(options.assay, one, source.classes, counting) for one in specimens), warnings


def assess_specimen(
    source: AssayInput,
    options: AssayOptions,
    labels: LabelOptions,
    image: str,
    cache: dict[str, tuple[object, Specimen]] | None = None,
) -> Result:
    """Assess one specimen as a report would. Only a picture that it shares with another specimen goes unnoticed.

    Args:
        source: What `read_counts` gave.
        options: The assay, and the quantities for a specimen that has none of its own.
        labels: The options that `source` was read with.
        image: The name of any one of the specimen's images.
        cache: Pass the same dictionary each time, and its pixels are searched only once.

    Returns:
        Its result. Raises `SpecksError` for a missing quantity, or an image that is in no specimen.

    Example:
        >>> assess_specimen(source, AssayOptions("count", Quantities()), LabelOptions(), "ewe1/a.jpg").status
    """
    specimens, counting, _ = _group(source, options, labels)
    if not (one := next((s for s in specimens if any(printable(f.name) == image for f in s.fields)), None)):
        raise SpecksError("This image is in no specimen.")
    cache = {} if cache is None else cache
    key = (
        options.finds_repeats,
        [(f.key, f.failure, f.examined_wkt, f.is_blank, f.sample.ignore.tolist()) for f in one.fields],
    )
    if cache.get(one.name, (None,))[0] != key:
        cache[one.name] = key, _inspected([one], source.reader, options, SILENT)[0]
    seen = cache[one.name][1]
    fields = (
        replace(new, lit_wkt=old.lit_wkt, examined_wkt=old.examined_wkt)
        for new, old in zip(one.fields, seen.fields, strict=True)
    )
    one = replace(one, fields=tuple(fields), overlaps=seen.overlaps, mosaics=seen.mosaics, unseen=seen.unseen)
    return assess(options.assay, one, source.classes, counting)


def _group(
    source: AssayInput, options: AssayOptions, labels: LabelOptions
) -> tuple[list[Specimen], Counting, tuple[str, ...]]:
    """Return the specimens, what holds for them all, and any warnings. A lesion's boxes are joined into findings."""
    method, classes = ASSAYS[options.assay], source.classes
    _check_fit(source, options.assay)
    sheet = read_sample_sheet(options.sheet, classes, bool(method.quantities)) if options.sheet else None
    bands = read_bands(options.bands, classes, method.units) if options.bands else ()
    fields = source.fields if method.in_fields or source.run else with_volumes(source.fields, source.reader)
    namer = specimen_namer(source, options, labels)
    specimens, warnings = grouping.group(
        fields, source.root, namer, sheet, options.quantities, source.quantities.get(options.assay)
    )
    if not method.in_fields:
        specimens = [replace(one, fields=tuple(with_findings(one.fields))) for one in grouping.by_study(specimens)]
    given = dict.fromkeys(name for one in specimens for name in one.quantities.given())
    warnings += [f"{option_for(name)} plays no part in this assay." for name in given if name not in method.quantities]
    return specimens, replace(source.counting, edges=options.edges, bands=bands), (*source.warnings, *warnings)


def _inspected(
    specimens: list[Specimen], reader: ImageReader, options: AssayOptions, progress: Progress
) -> list[Specimen]:
    """Find each field's lit area, where no result stored it, and then the overlaps."""
    if not ASSAYS[options.assay].in_fields:
        return specimens
    fields = in_order(lambda one: one.inspected(reader), (f for one in specimens for f in one.fields), core_count())
    seen = []
    for done, one in enumerate(specimens):
        progress.update("Reading images", done / len(specimens))
        own = tuple(islice(fields, len(one.fields)))
        lost = (f.name for f in own if not (f.failure or f.sha256 or f.thumbnail_jpeg or f.sample.path.exists()))
        seen.append(replace(one, fields=own, unseen=tuple(lost)))
    return with_overlaps(seen, reader, progress) if options.finds_repeats else seen


def _check_fit(source: AssayInput, assay: str) -> None:
    """Refuse what would give a number that means nothing."""
    predict_first = "To count unlabelled images, run 'specks predict' and report on its results."
    if (
        source.class_folders
        and assay != "count"
        and (assay != "semen" or not any(map(semen.is_normal, source.classes)))
    ):
        wanted = "a class of normal heads" if assay == "semen" else "marked objects"
        raise SpecksError(
            f"{source.root} has only folders ({listed(source.classes)}), and not {wanted}. {predict_first}"
        )
    if not source.classes:
        raise SpecksError(f"{source.root} has no class to count. {predict_first}")
    parts = (one.objects.groups[one.objects.groups >= 0] for one in source.fields)
    if assay == "semen" and any(len(set(groups)) < len(groups) for groups in parts):
        raise SpecksError(
            f"{source.root} marks the parts of each sperm ({listed(source.classes, 5)}), and not the class of its "
            "head. Run 'specks predict' with a sperm model, and report on its results."
        )
    # Version 1 results do not say which fields are a volume's slices.
    needs_files = assay == "lesion" and source.run and not source.run.checksums
    stacked = (one for one in source.fields if one.number is not None and not one.failure)
    if needs_files and (lost := [one.name for one in stacked if not one.sample.path.exists()]):
        raise SpecksError(
            f"Joining slices into findings needs {lost[0]}, which has moved. Give its folder as --images."
        )


def specimen_namer(source: AssayInput, options: AssayOptions, labels: LabelOptions) -> grouping.Namer | None:
    """Return what names each field's specimen, or None where the sheet alone does."""
    by, by_label = options.by, labels.group_column or labels.group_every
    if by and (by_label or labels.group_pattern):
        raise SpecksError("--by and the --group options each say what a specimen is. Keep one.")
    if by_label:
        return lambda field: field.sample.group
    if labels.group_pattern:
        return grouping.by_pattern(labels.group_pattern)
    return None if options.sheet and not by else grouping.by_place(by or "folder", source.root, source.class_folders)
