"""One look for each class, the same on every page and plot."""

COLOURS = (
    # Okabe and Ito's set without its black, then three of Paul Tol's. Both are made for colour-blind readers.
    "#e69f00",
    "#56b4e9",
    "#009e73",
    "#cc79a7",
    "#f0e442",
    "#0072b2",
    "#d55e00",
    "#332288",
    "#999933",
    "#882255",
)
DASHES = ("none", "6 3", "2 2", "8 2 2 2")


def class_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def class_dashes(index: int) -> str:
    """Return an SVG dash pattern, which tells classes apart once the colours have run out."""
    return DASHES[index // len(COLOURS) % len(DASHES)]
