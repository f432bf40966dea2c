"""How much specks will read. Each limit is checked from a header, before memory is taken."""

from specks.core.errors import SpecksError

MAX_PIXELS = 400_000_000
"""In anything that is decoded in one piece: a frame, or one tile of a slide."""
MAX_SLIDE_SIDE = 1_000_000
MAX_FRAMES = 100_000
MAX_CHANNELS = 128
MAX_BYTES = 4 * 2**30
"""Of a file that is read in one piece, and of a decoded frame or volume."""
MAX_NESTING = 64
LARGEST_WHOLE = 2**26
"""Pixels up to which a TIFF is an ordinary image. A larger one is read and written in pieces."""
PIXELS_AT_ONCE = 2**24
"""The most of a slide that is kept decoded, or held on the way to a smaller picture."""


class Unreadable(SpecksError):
    """A cause and a remedy, to which `source.naming` adds the file."""


def check_pixels(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise Unreadable(f"its header gives a size of {width} x {height} pixels. Export it again.")
    if width * height > MAX_PIXELS:
        raise Unreadable(
            f"{width} x {height} pixels is over the limit of {MAX_PIXELS:,} for an image decoded in one piece. "
            "Save it as a tiled TIFF, which is read region by region."
        )


def check_count(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise Unreadable(f"{count:,} {unit} is over the limit of {limit:,}. Split it into smaller files.")
