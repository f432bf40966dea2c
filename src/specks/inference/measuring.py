"""Measure objects in an image's own values, whether a model found them or a person marked them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.measure import mean_intensities
from specks.core.objects import Objects
from specks.core.parallel import core_count, in_order
from specks.core.progress import Progress
from specks.images import ImageReader, View
from specks.results.fields import Field


def with_intensities(objects: Objects, view: View, *, shared: bool = False) -> Objects:
    """Return objects with the mean inside each outline: in each channel, and in the chosen one or over all.

    Where found outlines overlap, one of them has strayed, so a pixel counts for one object. Drawn ones are `shared`.
    """
    if not any(objects.outlines):
        return objects
    # Outlines are measured as they are written, so that a table agrees with itself and with the exported masks.
    rounded = (tuple(piece.astype(float).round(1) for piece in outline) for outline in objects.outlines)
    objects, source = replace(objects, outlines=np.fromiter(rounded, object, len(objects))), view.source
    means = mean_intensities(objects, view.size, partial(source.read_channels, view.frame), shared=shared)
    chosen = means.mean(1) if source.channel is None else means[:, source.channel]
    return replace(objects, intensities=chosen, channel_means=means)


def measured_fields(fields: Sequence[Field], reader: ImageReader, progress: Progress) -> tuple[Field, ...]:
    """Return fields with every box outlined and every outline measured. One whose image cannot be read fails."""
    from specks.inference.outliner import OutlinerStage  # A prediction without outlines starts sooner without it.

    outliner = cache(OutlinerStage)

    def measured(field: Field) -> Field:
        if field.failure:
            return field
        objects, outlines, scores = field.objects, field.objects.outlines.copy(), field.objects.outline_scores.copy()
        try:
            with field.view(reader) as view:
                if (bare := ~outlines.astype(bool) & (geometry.areas(objects.boxes) > 0) & (not field.is_crop)).any():
                    found = outliner()(view, objects[bare])
                    outlines[bare], scores[bare] = found.outlines, found.outline_scores
                outlined = replace(objects, outlines=outlines, outline_scores=scores)
                objects = with_intensities(outlined, view, shared=bool((objects.scores == 1).all()))
                return replace(field.with_sample(objects=objects), setup=field.setup.with_channels(view.source))
        except SpecksError as error:
            return Field.failed(field.name, str(error), field.sample.path)

    done: list[Field] = []
    for one in in_order(measured, fields, core_count()):
        progress.update("Measuring", len(done) / len(fields))
        done.append(one)
    return tuple(done)
