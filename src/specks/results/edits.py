"""Apply a review's edits to fields."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.labels.edits import Edits, Reviewed
from specks.labels.edits.items import to_objects
from specks.labels.edits.records import ImageState, digest
from specks.results.fields import Field, FieldSet

SAME_OBJECT = 0.3
"""A faint detection with this IoU on something that a review holds is that thing, and is not added to it."""


def apply_edits(field: Field, state: ImageState, classes: Sequence[str]) -> Field:
    """Return the field with the objects that a review holds for it. Those that a person confirmed score 1."""
    items = [item for item in state.items if item.is_counted]
    points = [item for item in state.items if item.kind == "point" and item.is_label]
    confirmed = [state.done or item.state == "accepted" for item in items]
    objects = to_objects(items, classes)
    objects = objects.with_columns(scores=np.where(confirmed, 1, objects.scores), confirmed=confirmed)
    if field.examined_wkt:  # an object outside the run's region would add to the count and not to the area
        import shapely

        objects = objects[shapely.intersects_xy(shapely.from_wkt(field.examined_wkt), geometry.centres(objects.boxes))]
    sample = replace(
        field.sample,
        objects=objects,
        labelled=True,
        ignore=np.reshape([i.box for i in state.items if i.kind == "ignore" and i.state != "rejected"], (-1, 4)),
        points=geometry.centres(np.reshape([item.box for item in points], (-1, 4))),
        point_classes=tuple(item.label for item in points),
    )
    return replace(field, sample=Field.of(sample, classes).sample, reviewed=state.done, edits=state)


def apply_review(
    predicted: FieldSet, edits: Edits, stamp: str, thresholds: Mapping[str, float], min_score: float | None
) -> FieldSet:
    """Return a run's fields as a review left them.

    Edits made in another run than `stamp` hold only for the same file. `thresholds` are the model's own, at which the
    review showed its objects, and `min_score` is what `predicted` was read at in their place.
    """
    read = [field for field in predicted if field.failure is None]
    states, other_files = {}, set()
    for field in read:
        if state := edits.pictures.get(field.key):
            if state.run == stamp or (field.sample.path.exists() and digest(field.sample.path) == state.digest):
                states[field.key] = state
            else:
                other_files.add(field.name)
    added = (item.label for state in states.values() for item in state.items if item.is_counted)
    classes = tuple(dict.fromkeys([*predicted.classes, *added]))
    fields = []
    for field in predicted:
        edited = apply_edits(field, states[field.key], classes) if field.key in states else field
        if min_score is not None and edited.edits and not edited.reviewed:
            unseen = field.objects.scores < np.round(list(thresholds.values()), 5)[field.objects.classes]
            faint, marked = field.objects[unseen], np.reshape([item.box for item in edited.edits.items], (-1, 4))
            faint = faint[geometry.ious(faint.boxes, marked).max(1, initial=0) < SAME_OBJECT]
            edited = edited.with_sample(
                objects=Objects.join([edited.objects[edited.objects.scores >= min_score], faint])
            )
        fields.append(edited.within(geometry.corners(np.reshape(edits.regions(field.key, field.size), (-1, 4)))))

    notice = [f"Using the edits in {edits.file}.", str(Reviewed.of(states.values(), len(read)))]
    later = Counter(state.model for state in states.values() if state.model and not state.done)
    notice += [f"In {count} unfinished images the objects are those of {model}." for model, count in later.items()]
    if other_files:
        notice.append(f"The edits of {len(other_files)} images were made on other files, and not used.")
    if pixel_size := edits.settings.pixel_size:
        fields = [field.with_sample(pixel_size=pixel_size) for field in fields]
        notice.append(f"A pixel was measured there as {pixel_size:.4g} um.")
    return FieldSet(tuple(fields), classes, " ".join(notice), edits.settings.quantities)
