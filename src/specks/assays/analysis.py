"""From counted fields and a lab's quantities to each specimen's result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specks.assays import grouping, semen
from specks.assays.methods import ASSAYS, assess
from specks.assays.overlaps import with_overlaps
from specks.assays.quantities import Edges, Grouping, Quantities, option_for
from specks.assays.results import Result
from specks.assays.sheet import read_bands, read_sample_sheet
from specks.assays.sources import AssayInput
from specks.assays.specimens import Specimen
from specks.core.errors import SpecksError
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.inference.findings import with_findings, with_volumes
from specks.labels import LabelOptions
from specks.labels.names import listed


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
    source: AssayInput,
    options: AssayOptions,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
    search: Callable[[Sequence[Specimen], ImageReader, Progress], Sequence[Specimen]] = with_overlaps,
) -> tuple[tuple[Result, ...], tuple[str, ...]]:
    """Group fields into specimens, and return each one's result and any warnings, for a report and the app alike.

    A lesion's boxes in neighbouring slices count once, and so does what `search` finds two fields to share.
    """
    assay, method, classes, fields = options.assay, ASSAYS[options.assay], source.classes, source.fields
    _check_fit(source, assay)
    sheet = read_sample_sheet(options.sheet, classes, bool(method.quantities)) if options.sheet else None
    bands = read_bands(options.bands, classes, method.units) if options.bands else ()
    if not method.in_fields:
        fields = tuple(with_findings(fields if source.run else with_volumes(fields, source.reader)))
    namer = specimen_namer(source, options, labels)
    specimens, warnings = grouping.group(fields, source.root, namer, sheet, options.quantities, source.quantities)
    if not method.in_fields:
        specimens = grouping.by_study(specimens)
    counting = replace(source.counting, edges=options.edges, bands=bands)
    if options.finds_repeats:
        specimens = list(search(specimens, source.reader, progress))
    unused = [
        option_for(name)
        for name in dict.fromkeys(n for one in specimens for n in one.quantities.given())
        if name not in method.quantities
    ]
    warnings += [f"{name} plays no part in this assay." for name in unused]
    return tuple(assess(assay, specimen, classes, counting) for specimen in specimens), (*source.warnings, *warnings)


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
