"""One image's objects in memory, for scripts and notebooks."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from specks.core import geometry, raster
from specks.core.errors import require_extra
from specks.core.geometry import working_size
from specks.core.holes import split_holes
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.core.palette import class_colour
from specks.images import View
from specks.results.fields import Field
from specks.results.tables import object_columns

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes

PLOTTED_SIDE = 1600


class ObjectArrays:
    """The arrays that one image's objects and a whole run's have in common."""

    if TYPE_CHECKING:

        @property
        def class_names(self) -> tuple[str, ...]: ...

        @property
        def _objects(self) -> Objects: ...

    def __len__(self) -> int:
        return len(self._objects)

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) x_min, y_min, x_max, y_max in pixels."""
        return self._objects.boxes

    @property
    def classes(self) -> np.ndarray:
        """(N,) class names."""
        return np.array(self.class_names)[self._objects.classes]

    @property
    def scores(self) -> np.ndarray:
        """(N,) the chance that each object is real."""
        return self._objects.scores

    @property
    def outlines(self) -> list[np.ndarray]:
        """A (K, 2) polygon of x, y for each object: its largest piece, or no points if it has no outline."""
        return [
            max(own, key=lambda piece: Shape.of(piece).area, default=np.zeros((0, 2))) for own in self._objects.outlines
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Detections(ObjectArrays):
    """The objects in one image. `len()` is their number.

    Example:
        >>> found = specks.open_model("simulated-oocysts").predict("field.jpg")
        >>> print(len(found), found.counts, found.to_pandas()["area_px2"].mean())
    """

    field: Field
    class_names: tuple[str, ...]
    picture: Callable[[], np.ndarray]
    """Returns the image as uint8 RGB, reduced if it is large."""

    @property
    def _objects(self) -> Objects:
        return self.field.objects

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects of each class."""
        return dict(zip(self.class_names, self._objects.counts(len(self.class_names)).tolist(), strict=True))

    @property
    def flags(self) -> tuple[str, ...]:
        """Reasons to doubt the count, as in images.csv."""
        return self.field.flags

    @property
    def scale(self) -> float:
        """The factor on the model's own scale that was given or chosen."""
        return self.field.setup.scale

    def label_image(self) -> np.ndarray:
        """Return (H, W) integers: 0 for background, and i + 1 for object i. An object with no outline fills its box."""
        return raster.label_image(self._objects, self.field.size)

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each object, with the columns of objects.csv as numbers."""
        return data_frame([self.field], self.class_names)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the image and its objects on Matplotlib axes, by default those of a new figure, and return the axes."""
        from matplotlib.collections import PolyCollection

        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots()[1]
        width, height = self.field.size
        ax.imshow(self.picture(), extent=(0, width, height, 0))
        shown, corners = [], geometry.corners(self.boxes)
        for index in np.unique(self._objects.classes).tolist():
            members = np.flatnonzero(self._objects.classes == index)
            rings = [ring for at in members for ring in self._objects.outlines[at] or [corners[at]]]
            rings = [ring for piece in rings for ring in split_holes(piece)]
            marks = PolyCollection(rings, facecolors="none", edgecolors=class_colour(index), linewidths=1.2)
            shown.append((ax.add_collection(marks), f"{self.class_names[index]}: {len(members)}"))
        if shown:
            for text in ax.legend(*zip(*shown, strict=True), loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
                text.set_parse_math(False)
        ax.set_axis_off()
        return ax

    def __repr__(self) -> str:
        counts = "".join(f", {name}: {count}" for name, count in self.counts.items() if count)
        flags = f"; flagged {', '.join(self.flags)}" if self.flags else ""
        scale = f"; at scale {self.scale:.3g}" if self.scale != 1 else ""
        return f"<Objects in {self.field.label}: {len(self)}{counts}{flags}{scale}>"

    def _repr_html_(self) -> str:
        from matplotlib.figure import Figure

        figure, jpeg = Figure(figsize=(8, 6)), BytesIO()
        self.plot(figure.subplots())
        figure.savefig(jpeg, format="jpeg", bbox_inches="tight")
        return (
            f'<p>{escape(repr(self)[1:-1])}</p><img src="data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}">'
        )


def data_frame(fields: Sequence[Field], classes: Sequence[str]) -> "pandas.DataFrame":
    """Return the objects of some fields as one table."""
    require_extra("pandas", "to_pandas", "pandas")
    import pandas

    return pandas.DataFrame(object_columns(fields or [Field.failed("", "")], classes))


def plotted(view: View) -> np.ndarray:
    """Return an image as `plot` shows it."""
    return view.read(size=working_size(*view.size, min(1, PLOTTED_SIDE / max(view.size))))
