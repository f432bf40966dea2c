"""The side panel: one specimen's quantities, and its result by the same functions as `specks report`."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import cached_property
from threading import Lock
from typing import get_args

from specks.app.messages import plain_words
from specks.app.reporter import Reporter
from specks.app.workspace import Workspace
from specks.assays.quantities import AssayName, LayoutName, Quantities
from specks.core.errors import SpecksError
from specks.labels.edits.changes import Conflict
from specks.labels.edits.records import Key, Settings, printable
from specks.model.card import SPERM_HEAD
from specks.results.fields import Field
from specks.results.setup import Source


@dataclass(frozen=True)
class ResultLine:
    label: str
    count: float | None
    found: float | None
    """The model's own count, which a spot check corrects to `count`."""
    low: float | None
    high: float | None
    """The 95% interval of `count`."""
    text: str


@dataclass(frozen=True)
class SetupFact:
    name: str
    value: str
    source: Source


@dataclass(frozen=True)
class SpecimenResult:
    name: str
    images: int
    finished: int
    counts: dict[str, int]
    """The marks of each class, with the proposals among them. The result is in `lines`."""
    proposals: int
    quantities: dict[str, dict[str, float | str]]
    """Those that are stored for it, by assay."""
    others_without: dict[str, int]
    """For each assay that it has quantities for, how many other specimens have none."""
    uncounted: bool = False
    """Whether the model must count the folder, by making a report, before there is a result."""
    lines: tuple[ResultLine, ...] = ()
    status: str = ""
    working: str = ""
    cautions: tuple[str, ...] = ()
    """What casts doubt on the number."""
    notes: tuple[str, ...] = ()
    missing: str | None = None
    """What the assay needs before it can give a number."""
    setup: tuple[SetupFact, ...] = ()
    readings: tuple[LayoutName, ...] = ()
    """The layouts between which a person must choose before there is a value. Store one as the quantity `layout`."""


def usual_assay(workspace: Workspace) -> AssayName:
    """Return the assay that results call for: lesions in scans, the morphology of sperm heads, or else a count."""
    counted = [one.field for one in workspace.opened.originals.values() if one.field]
    if any(one.study or one.affine is not None for one in counted):
        return "lesion"
    results = workspace.opened.results
    return "semen" if results and results.run.model.arch == SPERM_HEAD else "count"


class SpecimenPanel:
    def __init__(self, workspace: Workspace, reporter: Reporter) -> None:
        self._workspace, self._reporter, self._lock = workspace, reporter, Lock()

    def result(self, key: Key, assay: AssayName | None, quantities: Quantities) -> SpecimenResult:
        """Count the marks of an image's specimen, and with `assay` assess it. Its own quantities come first."""
        workspace, name = self._workspace, self._name_of(key)
        with workspace.lock:
            pictures = [one for one in workspace.pictures.values() if self._names.get(one.image) == name]
            items = [item for picture in pictures for item in workspace.counted[picture.key]]
        stored = {assay: own[name] for assay, own in workspace.settings.quantities.items() if own.get(name)}
        marks = SpecimenResult(
            name,
            len(pictures),
            sum(picture.is_finished for picture in pictures),
            dict.fromkeys(workspace.classes, 0) | Counter(item.label for item in items),
            sum(not item.is_label for item in items),
            stored,
            {assay: len(self._without_quantities(assay)) for assay in stored},
        )
        if (source := self._reporter.source()) is None or assay is None:
            return replace(marks, uncounted=source is None)
        if source[0] == workspace.opened.folder and not (workspace.run or any(one.is_complete for one in pictures)):
            return marks  # Nothing has been counted yet.
        from specks.assays import analysis, sources  # The first view must not wait for the assays.
        from specks.assays.methods import ASSAYS
        from specks.assays.status import DOUBTS, UNCHECKED

        try:
            with self._lock:
                counts, options = sources.read_counts(*source, None, None), analysis.AssayOptions(assay, quantities)
                (result, *_), _ = analysis.assess_source(
                    counts, options, source[1], cache=self._reporter.layouts, image=key[0]
                )
        except SpecksError as error:
            return replace(marks, missing=plain_words(str(error).removeprefix(f"Specimen {name}: ")))
        notes, layout = (*result.notes, *result.class_notes), result.specimen.layout
        is_unsettled = "layout-unsettled" in result.flags
        return replace(
            marks,
            lines=tuple(
                ResultLine(row.name, row.count, row.found, row.count_low, row.count_high, row.text)
                for row in result.rows
            ),
            setup=tuple(SetupFact(*fact) for fact in result.specimen.facts(ASSAYS[assay].in_fields)),
            readings=((layout.kind, layout.other.kind) if layout.other else ("fields",)) if is_unsettled else (),
            status=result.status,
            working=result.working,
            cautions=tuple(plain_words(note.text) for note in notes if note.flag in DOUBTS | UNCHECKED),
            notes=tuple(plain_words(note.text) for note in notes if note.flag not in DOUBTS | UNCHECKED),
        )

    def set_quantity(
        self, key: Key, assay: AssayName, name: str, value: float | str | None, previous: float | str | None
    ) -> None:
        """Store one quantity of an image's specimen, unless someone else has changed it from `previous`."""
        specimen = self._name_of(key)
        if name not in (known.name for known in fields(Quantities)):
            raise SpecksError(f"There is no quantity called {name}.")
        value = getattr(Quantities(**{name: value}), name)  # type: ignore[arg-type]

        def entered(old: Settings) -> Settings:
            if old.quantities.get(assay, {}).get(specimen, {}).get(name) not in (previous, value):
                raise Conflict("This was changed in another tab or program, so your value was not saved.")
            new = dict(old.quantities)
            for one in get_args(AssayName) if name == "layout" else [assay]:  # The layout is a fact of the images.
                own = new.get(one, {}).get(specimen, {}) | {name: value}
                new[one] = new.get(one, {}) | {specimen: {n: given for n, given in own.items() if given is not None}}
            return replace(old, quantities=new)

        self._workspace.change_settings(entered)

    def copy_quantities(self, key: Key, assay: AssayName) -> None:
        """Give the quantities of an image's specimen to every specimen that has none for this assay."""

        def copied(old: Settings) -> Settings:
            entered = old.quantities.get(assay, {})
            copies = dict.fromkeys(self._without_quantities(assay), entered.get(self._name_of(key), {}))
            return replace(old, quantities=old.quantities | {assay: entered | copies})

        self._workspace.change_settings(copied)

    def _without_quantities(self, assay: str) -> set[str]:
        entered = self._workspace.settings.quantities.get(assay, {})
        return {name for name in self._names.values() if not entered.get(name)}

    def _name_of(self, key: Key) -> str:
        self._workspace.original(key)
        if key[0] not in self._names:
            raise SpecksError("This image is in no specimen.")
        return self._names[key[0]]

    @cached_property
    def _names(self) -> dict[str, str]:
        """The specimen of each image, as a report names it."""
        from specks.assays import grouping  # The first view must not wait for the assays.

        workspace, pattern = self._workspace, self._workspace.opened.options.group_pattern
        root = workspace.opened.folder.resolve().name
        if results := workspace.opened.results:
            root = results.run.root({image for image, _ in workspace.pictures})
        namer = grouping.by_pattern(pattern) if pattern else grouping.by_place("folder", printable(root))
        fields = {image: Field.failed(image, "") for image, _ in workspace.pictures}
        return {image: name for image, one in fields.items() if (name := namer(one))}
