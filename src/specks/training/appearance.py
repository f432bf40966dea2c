"""What a few training images look like, as far as the plan depends on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images import ImageReader, Intensity, View

IMAGES, OBJECTS = 16, 3
"""How many images are looked at, and how many objects in each."""
SIDE = 16
TISSUE_SPREAD = 35
"""In grey levels. The background of a microscope's field varies less, even through an eyepiece."""
FAINT_CONTRAST = 20
FLATTENED_SHARE = 1 / 50
"""Of an image's longer side. `flatten` would take a much larger object for background."""


@dataclass(frozen=True)
class Appearance:
    """The kind of picture that a data set holds."""

    upright: bool
    """Grey, and with a mean picture that a turn changes: there is a top and a bottom."""
    anatomy: bool
    """Upright, and with a background that varies as a scan of a body does."""
    faint: bool
    """Small objects that stand out less than the light varies across the picture, as in a photograph of the fundus."""
    sliced: bool = False
    """Whether most of the images are slices of a scan that has more on either side."""

    @property
    def lesions(self) -> bool:
        """Whether the objects look like lesions, and not like things on a slide."""
        return self.anatomy or self.faint

    @classmethod
    def of(cls, samples: Sequence[Sample], reader: ImageReader) -> Self:
        """Judge a few of the images that hold objects. Broken files are skipped."""
        holding = [sample for sample in samples if len(sample.objects)]
        thumbnails, contrasts, shares, sliced = [], [], [], 0
        for sample in holding[:: max(1, len(holding) // IMAGES)]:
            boxes = sample.objects.boxes[np.random.default_rng(0).permutation(len(sample.objects))[:OBJECTS]]
            with suppress(SpecksError), reader.under(Intensity()).view_sample(sample) as view:
                contrasts += [_contrast(view, box) for box in boxes]
                thumbnails.append(view.read(size=(SIDE, SIDE)).astype(float))
                shares += (geometry.sizes(boxes) / max(view.size)).tolist()
                sliced += view.between_neighbours is not None
        if not thumbnails:
            return cls(False, False, False)
        grey = np.mean(thumbnails, 3)
        mean, spread = grey.mean(0), np.median([one[one >= np.quantile(one, 0.9) / 4].std() for one in grey])
        turned = max(np.abs(mean - mean[::-1]).mean(), np.abs(mean - mean.T).mean())
        upright = bool(turned > 12 and np.std(thumbnails, 3).mean((1, 2)).max() <= 2)
        faint = np.median(contrasts) < min(FAINT_CONTRAST, spread) and np.median(shares) < FLATTENED_SHARE
        return cls(upright, upright and bool(spread > TISSUE_SPREAD), bool(faint), 2 * sliced > len(thumbnails))


def _contrast(view: View, box: np.ndarray) -> float:
    """Return the most that a box's content differs from its surroundings, in grey levels."""
    centre, extent = geometry.centres(box), geometry.extents(box)
    x0, y0, x1, y1 = np.r_[centre - extent - 1, centre + extent + 2].astype(int).tolist()
    pixels = view.read((x0, y0, x1, y1), (SIDE, SIDE)).astype(float)
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    inside = pixels[SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]
    return float(np.abs(inside - np.median(rim, 0)).mean(2).max())
