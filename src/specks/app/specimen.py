"""The side panel: one specimen's quantities, and its result by the same functions as `specks report`."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from specks.app.messages import plain_words
from specks.app.reporter import Reporter
from specks.app.workspace import Workspace
from specks.assays.quantities import AssayName, Quantities
from specks.core.errors import SpecksError
from specks.labels import LabelOptions
from specks.labels.edits.areas import counted_items
from specks.labels.edits.records import Key, printable
from specks.results.fields import Field

if TYPE_CHECKING:
    from specks.assays.results import Result
    from specks.assays.specimens import Specimen


@dataclass(frozen=True)
class ResultLine:
    label: str
    count: int | None
    text: str


@dataclass(frozen=True)
class SpecimenResult:
    name: str
    images: int
    finished: int
    counts: dict[str, int]
    """The marks of each class, with the proposals among them. The result is in `lines`."""
    proposals: int
    quantities: dict[str, float | str] = field(default_factory=dict)
    """Those that are stored for it."""
    others_without: int = 0
    """How many other specimens have no quantities."""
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


class SpecimenPanel:
    def __init__(self, workspace: Workspace, reporter: Reporter) -> None:
        self._workspace, self._reporter, self._lock = workspace, reporter, Lock()
        self._searched: dict[str, tuple[object, Specimen]] = {}

    def result(self, key: Key, assay: AssayName | None, quantities: Quantities) -> SpecimenResult:
        """Count the marks of an image's specimen, and with `assay` assess it. Its own quantities come first."""
        workspace, name = self._workspace, self._name_of(key)
        with workspace.lock:
            pictures = [one for one in workspace.pictures.values() if self._names.get(one.image) == name]
        items = [item for picture in pictures for item in counted_items(picture, workspace.settings)]
        marks = SpecimenResult(
            name,
            len(pictures),
            sum(picture.is_finished for picture in pictures),
            dict.fromkeys(workspace.classes, 0) | Counter(item.label for item in items),
            sum(not item.is_label for item in items),
            workspace.settings.quantities.get(name, {}),
            len(self._without_quantities() - {name}),
        )
        if (source := self._reporter.source()) is None or assay is None:
            return replace(marks, uncounted=source is None)
        if not workspace.run and not any(picture.is_complete or picture.model for picture in pictures):
            return marks  # Nothing has been counted yet.
        try:
            with self._lock:
                result = self._assess(key, assay, quantities, *source)
        except SpecksError as error:
            return replace(marks, missing=plain_words(str(error).removeprefix(f"Specimen {name}: ")))
        from specks.assays.status import DOUBTS

        notes = (*result.notes, *result.class_notes)
        return replace(
            marks,
            lines=tuple(ResultLine(row.name, row.count, row.text) for row in result.rows),
            status=result.status,
            working=result.working,
            cautions=tuple(plain_words(note.text) for note in notes if note.flag in DOUBTS),
            notes=tuple(plain_words(note.text) for note in notes if note.flag not in DOUBTS),
        )

    def set_quantities(self, key: Key, quantities: Quantities) -> None:
        """Store the quantities of an image's specimen."""
        own = {self._name_of(key): quantities.given()}
        self._workspace.change_settings(
            lambda old: replace(old, quantities={n: given for n, given in (old.quantities | own).items() if given})
        )

    def copy_quantities(self, key: Key) -> None:
        """Give the quantities of an image's specimen to every specimen that has none."""
        if own := self._workspace.settings.quantities.get(self._name_of(key)):
            copies = dict.fromkeys(self._without_quantities(), own)
            self._workspace.change_settings(lambda old: replace(old, quantities=copies | old.quantities))

    def _without_quantities(self) -> set[str]:
        return set(self._names.values()) - self._workspace.settings.quantities.keys()

    def _name_of(self, key: Key) -> str:
        self._workspace.wait()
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

    def _assess(
        self, key: Key, assay: AssayName, quantities: Quantities, folder: Path, labels: LabelOptions
    ) -> "Result":
        from specks.assays import analysis, sources

        source = sources.read_counts(folder, labels, None, None)
        return analysis.assess_specimen(
            source, analysis.AssayOptions(assay, quantities), labels, key[0], self._searched
        )
