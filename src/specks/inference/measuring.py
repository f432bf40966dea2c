"""Measure objects in an image's own values, whether a model found them or a person marked them."""

from dataclasses import replace
from functools import partial

import numpy as np

from specks.core.measure import mean_intensities
from specks.core.objects import Objects
from specks.images import View


def with_intensities(objects: Objects, view: View) -> Objects:
    """Return objects with the mean inside each outline: in each channel, and in the chosen one or over all."""
    if not any(objects.outlines):
        return objects
    # Outlines are measured as they are written, so that a table agrees with itself and with the exported masks.
    rounded = (tuple(piece.astype(float).round(1) for piece in outline) for outline in objects.outlines)
    objects, source = replace(objects, outlines=np.fromiter(rounded, object, len(objects))), view.source
    means = mean_intensities(objects, view.size, partial(source.read_channels, view.frame))
    chosen = means.mean(1) if source.channel is None else means[:, source.channel]
    return replace(objects, intensities=chosen, channel_means=means)
