"""Apply a review's edits to fields, and carry them over to a new run."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from specks.core import geometry
from specks.core.output import REVIEW
from specks.labels.edits import Edits, Reviewed
from specks.labels.edits.digests import digest, matches
from specks.labels.edits.patches import Proposals
from specks.labels.edits.records import ImageState
from specks.labels.edits.store import DEFAULT_PLACE, Store
from specks.results.fields import Field, FieldSet


def apply_edits(field: Field, state: ImageState, classes: Sequence[str]) -> Field:
    """Return the field with a review's patches on its objects."""
    points = [item for item in state.items if item.kind == "point" and item.is_label]
    objects = Proposals(field.objects, classes).patched(state)
    if field.examined_wkt:  # an object outside the run's region would add to the count and not to the area
        import shapely

        objects = objects[shapely.intersects_xy(shapely.from_wkt(field.examined_wkt), geometry.centres(objects.boxes))]
    sample = replace(
        field.sample,
        objects=objects,
        labelled=True,
        ignore=np.reshape(state.boxes("ignore"), (-1, 4)),
        points=geometry.centres(np.reshape([item.box for item in points], (-1, 4))),
        point_classes=tuple(item.label for item in points),
    )
    return replace(field, sample=Field.of(sample, classes).sample, reviewed=state.done, edits=state)


def apply_review(predicted: FieldSet, edits: Edits, stamp: str) -> FieldSet:
    """Return a run's fields as a review left them. Edits from another run than `stamp` hold only for the same file."""
    read = [field for field in predicted if field.failure is None]
    states, other_files = {}, set()
    for field in read:
        if (state := edits.pictures.get(field.key)) and (state.edited or state.labelled):
            if state.run == stamp or matches(state.digest, field.sample.path, field.sha256):
                states[field.key] = state
            else:
                other_files.add(field.name)
    added = (item.label for state in states.values() for item in state.items if item.is_counted)
    classes = tuple(dict.fromkeys([*predicted.classes, *added]))
    fields = []
    for field in predicted:
        edited = apply_edits(field, states[field.key], classes) if field.key in states else field
        regions = edits.settings.regions(field.size, states.get(field.key))
        fields.append(edited.within(geometry.corners(np.reshape(regions, (-1, 4)))))

    notice = [f"Using the edits in {edits.file}.", str(Reviewed.of(states.values(), len(read), of_results=True))]
    unused = f"The edits of {len(other_files)} images were made on other files, and not used."
    if pixel_size := edits.settings.pixel_size:
        fields = [field.with_sample(pixel_size=pixel_size) for field in fields]
        notice.append(f"A pixel was measured there as {pixel_size:.4g} um.")
    return FieldSet(
        tuple(fields), classes, " ".join(notice), edits.settings.quantities, (unused,) if other_files else ()
    )


def carry_review(old: Path, fields: Sequence[Field], inputs: tuple[str, ...], new: Path) -> str:
    """Copy the review of the results in `old` to those in `new`, and say how many images' corrections hold there."""
    shutil.copytree(old / REVIEW, new / REVIEW)
    with Store(new / DEFAULT_PLACE, create=True) as store, store.transaction():
        store.write_settings(replace(store.settings(), inputs=inputs), "model")
        edited, held = {state.key: state for state in store.pictures() if state.edited}, 0
        for field in fields:
            if (state := edited.get(field.key)) and matches(state.digest, field.sample.path, field.sha256):
                store.write(state, replace(state, digest=digest(field.sample.path)))
                held += 1
    rest = " The others have changed, or are not among these images under the same name." if held < len(edited) else ""
    return f"The corrections of {held} of {len(edited)} reviewed images carry over.{rest}"
