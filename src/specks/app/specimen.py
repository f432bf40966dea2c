"""The result of the specimen that an image belongs to, from its objects as they stand now."""

from dataclasses import dataclass
from pathlib import Path

from specks.app.workspace import Workspace
from specks.assays.quantities import AssayName, Quantities
from specks.assays.specimens import Field, Specimen
from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.labels.edits.records import ImageState, Key


@dataclass(frozen=True)
class Line:
    label: str
    count: int | None
    text: str


@dataclass(frozen=True)
class SpecimenResult:
    name: str
    images: int
    finished: int
    counts: dict[str, int]
    """Of boxes, with the proposals among them."""
    proposals: int
    lines: tuple[Line, ...] = ()
    status: str = ""
    """As in a report, or `provisional` where it counts what a report of labels would leave out."""
    working: str = ""
    cautions: tuple[str, ...] = ()
    """What casts doubt on the number."""
    notes: tuple[str, ...] = ()
    missing: str | None = None
    """What the assay needs before it can give a number."""


class Specimens:
    """Each folder that directly holds images is one, as in a report with no sheet."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._fields: dict[Key, tuple[object, Field]] = {}

    def result(self, key: Key, assay: AssayName | None, quantities: Quantities) -> SpecimenResult:
        workspace, folder = self._workspace, key[0].rpartition("/")[0]
        workspace.wait()
        workspace.original(key)
        with workspace.lock:
            pictures = [one for one in workspace.pictures.values() if one.image.rpartition("/")[0] == folder]
            tallies, classes = [workspace.tally.pictures[one.key] for one in pictures], workspace.classes
        counts, proposals = dict.fromkeys(classes, 0), 0
        for name, sums in (pair for tally in tallies for pair in tally.items()):
            counts[name] += sums.count
            proposals += sums.proposals
        name = folder or workspace.opened.folder.resolve().name
        facts = name, len(pictures), sum(picture.done for picture in pictures), counts, proposals
        if assay is None:
            return SpecimenResult(*facts)
        from specks.assays.methods import assess  # It loads SciPy, which the first view must not wait for.

        try:
            fields = tuple(self._field(picture, classes) for picture in pictures)
            result = assess(assay, Specimen(name, fields, quantities), classes)
        except SpecksError as error:
            return SpecimenResult(*facts, missing=str(error))
        cautions = [note.text for note in result.notes if note.flag]
        notes = tuple(note.text for note in result.notes if not note.flag)
        unfinished = proposals or any(picture.revision and not picture.is_complete for picture in pictures)
        status = "provisional" if result.status == "ok" and unfinished and not workspace.run else result.status
        if any(workspace.originals.by_key[picture.key].stacked for picture in pictures):
            cautions.insert(0, "Boxes are counted slice by slice here. A report of lesions joins those of one finding.")
        lines = tuple(Line(row.name, row.count, row.text) for row in result.rows)
        return SpecimenResult(*facts, lines, status, result.working, tuple(cautions), notes)

    def _field(self, picture: ImageState, classes: list[str]) -> Field:
        workspace = self._workspace
        original = workspace.originals.by_key[picture.key]
        pixel_size = workspace.pixel_size(original)
        state = picture.revision, pixel_size, classes
        if (known := self._fields.get(picture.key)) and known[0] == state:
            return known[1]
        counted = [item for item in picture.items if item.is_counted]
        points = [item for item in picture.items if item.kind == "point" and item.is_label]
        sample = Sample(
            picture.image,
            original.path or Path(picture.image),
            picture.width,
            picture.height,
            Objects.of([item.box for item in counted], [classes.index(item.label) for item in counted]),
            points=geometry.centres(Objects.of([item.box for item in points]).boxes),
            point_classes=tuple(item.label for item in points),
            pixel_size=pixel_size,
        )
        is_counted = picture.is_complete or picture.revision or workspace.run
        failure = original.failure or (None if is_counted else "Nothing has been marked in it yet.")
        field = Field.of(sample, classes, failure=failure, flags=original.flags, reviewed=picture.done)
        self._fields[picture.key] = state, field
        return field
