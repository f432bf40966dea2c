"""From counted fields and a lab's quantities to each specimen's result."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specks.assays import grouping, motility, semen
from specks.assays.checked import Check
from specks.assays.layout import find_layout
from specks.assays.methods import ASSAYS, assess
from specks.assays.overlaps import shared_pictures
from specks.assays.quantities import COUNTABLE, Edges, Grouping, Quantities, option_for
from specks.assays.results import Result
from specks.assays.selection import Filter, Selection
from specks.assays.sheet import read_bands, read_sample_sheet
from specks.assays.sources import AssayInput
from specks.assays.specimens import Counting, Specimen
from specks.core.errors import SpecksError
from specks.core.parallel import core_count, in_order, one_blas_thread, opencv_threads, share_cores
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.labels.edits.records import printable
from specks.labels.names import listed
from specks.results.fields import Field
from specks.results.findings import with_findings, with_volumes


@dataclass(frozen=True)
class AssayOptions:
    """How fields are grouped and counted. `specks.report` describes each."""

    assay: str
    quantities: Quantities = Quantities()
    sheet: Path | None = None
    bands: Path | None = None
    by: Grouping | None = None
    edges: Edges | None = None
    filters: tuple[Filter, ...] = ()
    countable: tuple[float, float] = COUNTABLE

    def __post_init__(self) -> None:
        if self.assay not in ASSAYS:
            raise SpecksError(f"There is no assay called {self.assay}. Choose from {', '.join(ASSAYS)}.")
        if self.by not in (None, "folder", "image") or self.edges not in (None, "two", "all"):
            raise SpecksError("--by is folder or image, and --edges is two or all.")
        if self.filters and not ASSAYS[self.assay].in_fields:
            raise SpecksError(f"--keep does not go with --assay {self.assay}, which lists every finding with its size.")


def assess_source(
    source: AssayInput,
    options: AssayOptions,
    progress: Progress = SILENT,
    cache: dict[Hashable, Any] | None = None,
    image: str | None = None,
) -> tuple[tuple[Result, ...], tuple[str, ...]]:
    """Group fields into specimens, and return each one's result and any warnings.

    Pass the same dictionary as `cache` each time, and only the specimens that have changed are registered again.
    With the name of an `image`, only its specimen has a result, so the others may still lack their quantities.
    """
    specimens, counting, warnings = specimens_of(source, options)
    if ASSAYS[options.assay].in_fields:
        specimens = with_layouts(specimens, source.reader, progress, cache)
    if image is not None:
        specimens = [one for one in specimens if any(printable(field.name) == image for field in one.fields)]
        if not specimens:
            raise SpecksError("This image is in no specimen.")
    drawn = source.drawn_images()
    for at, one in enumerate(specimens if source.candidates else ()):
        if any(field.edits or printable(field.label) in drawn for field in one.read):
            specimens[at] = Check(one, source, ASSAYS[options.assay].in_fields).applied()
    if options.filters:
        specimens = [replace(one, selection=Selection.of(options.filters, one.fields)) for one in specimens]
    return tuple(assess(options.assay, one, source.classes, counting) for one in specimens), warnings


def specimens_of(source: AssayInput, options: AssayOptions) -> tuple[list[Specimen], Counting, tuple[str, ...]]:
    """Return the specimens, what holds for them all, and any warnings. A lesion's boxes are joined into findings."""
    method, classes = ASSAYS[options.assay], source.classes
    _check_fit(source, options.assay)
    sheet = read_sample_sheet(options.sheet, classes, bool(method.quantities)) if options.sheet else None
    bands = read_bands(options.bands, classes, method.units) if options.bands else ()
    fields = source.fields if method.in_fields or source.run else with_volumes(source.fields, source.reader)
    namer = grouping.chosen_namer(source.options, options.by, bool(sheet), source.root, source.class_folders)
    quantities = options.quantities.over(Quantities(layout=method.layout))
    entered = source.quantities.get(options.assay)
    specimens, warnings = grouping.group(fields, source.root, namer, sheet, quantities, entered)
    if options.assay == "motility":
        specimens = list(map(motility.as_clips, specimens))
    if not method.in_fields:
        specimens = [replace(one, fields=tuple(with_findings(one.fields))) for one in grouping.by_study(specimens)]
    given = dict.fromkeys(name for one in specimens for name in one.quantities.given())
    used = (*method.quantities, *["layout"] * method.in_fields)
    warnings += [f"{option_for(name)} plays no part in this assay." for name in given if name not in used]
    counting = replace(source.counting, edges=options.edges, bands=bands, countable=options.countable)
    return specimens, counting, (*source.warnings, *warnings)


def with_layouts(
    specimens: list[Specimen],
    reader: ImageReader,
    progress: Progress = SILENT,
    cache: dict[Hashable, Any] | None = None,
) -> list[Specimen]:
    """Return the specimens with their `layout` and `twins`, and with each field's lit area where none was stored."""
    held = {} if cache is None else cache

    def inspected(one: Field) -> Field:
        if one.sha256 or one.thumbnail_jpeg or one.failure or not one.sample.path.is_file():
            return one
        file = one.sample.path.stat()
        if (key := (one.sample.path, one.sample.frame, file.st_mtime_ns, file.st_size, one.examined_wkt)) not in held:
            held[key] = one.with_sample(tag=None).inspected(reader)
        seen = held[key]
        if one.is_crop:  # It has no surround, whatever it looks like.
            return one if seen.lit_wkt else replace(one, thumbnail_jpeg=seen.thumbnail_jpeg)
        setup = one.setup.model_copy(update={"field_of_view": seen.setup.field_of_view})
        return replace(
            seen, sample=one.sample, setup=setup, reviewed=one.reviewed, edits=one.edits, replicate=one.replicate
        )

    def arranged(one: Specimen) -> Specimen:
        state = (
            one.stated_layout,
            [
                (f.key, f.sha256 or f.thumbnail_jpeg, f.failure, f.examined_px2, f.objects.boxes.tobytes())
                for f in one.fields
            ],
        )
        if held.get(one.name, (None,))[0] != state:
            held[one.name] = state, *find_layout(one, reader)
        return replace(one, layout=held[one.name][1])

    fields = in_order(inspected, (field for one in specimens for field in one.fields), core_count())
    whole = (replace(bare, fields=tuple(next(fields) for _ in bare.fields)) for bare in specimens)
    settled, described = [], []
    with one_blas_thread, opencv_threads(1):  # Specimens share the cores, which the libraries' own threads would take.
        for one in in_order(arranged, whole, share_cores(len(specimens))[0]):
            settled.append(one)
            described.append([(one.fields[at], features) for at, features in held[one.name][2].items()])
            progress.update("Comparing each specimen's images", len(settled) / len(specimens))
    for number, names in shared_pictures(described, reader):
        settled[number] = replace(settled[number], twins=(*settled[number].twins, names))
    return settled


def _check_fit(source: AssayInput, assay: str) -> None:
    """Refuse what would give a number that means nothing."""
    predict_first = "To count unlabelled images, run 'specks predict' and report on its results."
    is_by_class = assay == "count" or (assay == "semen" and any(map(semen.is_normal, source.classes)))
    if source.class_folders and not is_by_class:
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
