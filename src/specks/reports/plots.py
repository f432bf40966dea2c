"""What every plot shares. Importing this loads Matplotlib, so only pages that plot do.

Class names stay out of plots, where Matplotlib would read `$` as mathematics and lack most scripts' glyphs:
a page puts its own legend beside them.
"""

from base64 import b64encode
from contextlib import AbstractContextManager
from io import BytesIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from specks.reports.pictures import EmbeddedImage

ACCENT = "#0b5c8a"
DENSITY = LinearSegmentedColormap.from_list("density", ["#cfe5f4", "#56b4e9", ACCENT, "#062f47"])
_SOFT = "#5a6775"
_DPI = 100


def page_style() -> AbstractContextManager[None]:
    """Draw and embed plots inside this block."""
    return matplotlib.rc_context(
        {
            "font.size": 8.5,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.edgecolor": "#c3cbd3",
            "axes.labelcolor": _SOFT,
            "xtick.color": _SOFT,
            "ytick.color": _SOFT,
            "figure.constrained_layout.use": True,
        }
    )


def new_plot(x: str, y: str, size: tuple[float, float] = (3.5, 2.6)) -> Axes:
    """Start a plot. `x` and `y` label the axes, and `size` is in inches."""
    return Figure(size).add_subplot(xlabel=x, ylabel=y)


def embed_plot(axes: Axes) -> EmbeddedImage:
    """Encode the figure that holds `axes` at twice its shown size, so that it prints sharp."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    data = BytesIO()
    figure.savefig(data, format="png", dpi=2 * _DPI, metadata={"Software": None})
    width, height = (round(inches * _DPI) for inches in figure.get_size_inches())
    return EmbeddedImage(f"data:image/png;base64,{b64encode(data.getvalue()).decode()}", width, height)
