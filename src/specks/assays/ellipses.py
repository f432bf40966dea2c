"""Length and width from an ellipse. A box will not do: that of a 30 x 20 um oocyst at 45 degrees is 25 x 25."""

from dataclasses import dataclass

import cv2
import numpy as np

from specks.core import geometry
from specks.images import View

RAYS = 64
FITTING_SIZE = 64
"""In pixels: objects are brought to this size to be fitted."""
ON_EDGE = 0.05
"""An edge this close to the ellipse, as a share of its radius, bears it out."""
LEAST_SUPPORT = 0.75
"""The share of the ellipse that edges must bear out."""
LEAST_BOX_IOU = 0.6

_TURN = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], 1)


@dataclass(frozen=True, eq=False)
class Ellipse:
    """An ellipse, as an affine image of the unit circle."""

    centre: np.ndarray
    shape: np.ndarray
    """(2, 2): takes the unit circle to the ellipse."""

    @property
    def box(self) -> np.ndarray:
        reach = np.linalg.norm(self.shape, axis=1)
        return np.concatenate([self.centre - reach, self.centre + reach])

    def ring(self, radii: np.ndarray | float = 1.0) -> np.ndarray:
        """Return (..., RAYS, 2) points on the ellipse, scaled by `radii`."""
        return self.centre + np.multiply.outer(radii, _CIRCLE @ self.shape.T)


def outline_in_box(view: View, box: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Return the fitted ellipse as the outline of the object in `box`, or no outline."""
    region = (
        geometry.clip(box + 0.3 * geometry.extents(box).max() * np.array([-1, -1, 1, 1]), *size).round().astype(int)
    )
    shown = np.maximum(geometry.extents(region) * FITTING_SIZE / geometry.sizes(box), 1).round().astype(int)
    corner, scale = region[:2], shown / geometry.extents(region)
    pixels = view.read(tuple(region.tolist()), tuple(shown.tolist()))
    ellipse = fit_in_box(pixels, (box - np.tile(corner, 2)) * np.tile(scale, 2))
    return (ellipse.ring() / scale + corner,) if ellipse else ()


def fit_in_box(pixels: np.ndarray, box: np.ndarray) -> Ellipse | None:
    """Fit an ellipse to the edge of the object in `box` of RGB `pixels`. Return None where there is no clear one.

    The box fixes all of an ellipse but its slant. The slant with most contrast across its edge is a start, from which
    the edge is then sought ray by ray.
    """
    image = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 0.015 * float(geometry.sizes(box)))
    centre, (a, b) = geometry.centres(box), geometry.extents(box) / 2
    starts = [
        Ellipse(centre, size * np.array([[a, 0], [b * slant, b * np.sqrt(1 - slant**2)]]))
        for slant in np.linspace(-0.8, 0.8, 17)
        for size in (0.9, 0.95, 1, 1.05)
    ]
    inner, outer = (_at(image, np.array([start.ring(radius) for start in starts])) for radius in (0.95, 1.07))
    steps = np.median(outer - inner, axis=1)
    best = int(np.linalg.norm(steps, axis=1).argmax())
    ellipse, step = starts[best], steps[best]
    if np.linalg.norm(step) < 2:
        return None
    for reach in (0.2, 0.12, 0.08):
        radii = np.linspace(1 - 1.5 * reach, 1 + 1.5 * reach, 41)
        rings = ellipse.ring(radii)
        rises = np.gradient(_at(image, rings) @ step, axis=0)
        edges = rings[(rises * np.exp(-(((radii - 1) / reach) ** 2) / 2)[:, None]).argmax(0), np.arange(RAYS)]
        near = np.ones(RAYS, bool)
        for _ in range(3):
            (x, y), sides, degrees = cv2.fitEllipseDirect(edges[near].astype(np.float32))
            if not min(sides) > 0:
                return None
            turn = cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2]
            ellipse = Ellipse(np.array([x, y]), turn * np.array(sides) / 2)
            errors = np.abs(np.linalg.norm(np.linalg.solve(ellipse.shape, (edges - ellipse.centre).T), axis=0) - 1)
            near = errors <= max(ON_EDGE / 2, np.quantile(errors, 0.7))
    inner, outer = _at(image, ellipse.ring(np.array([0.95, 1.07]))) @ step
    on_edge = (errors <= ON_EDGE) & (outer > inner)
    fits_box = geometry.ious(ellipse.box[None], box[None])[0, 0] >= LEAST_BOX_IOU
    return ellipse if fits_box and on_edge.mean() >= LEAST_SUPPORT else None


def _at(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    places = (points - 0.5).astype(np.float32)
    return cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
