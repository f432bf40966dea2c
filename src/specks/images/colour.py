"""Convert the ways that files store colour to grey or RGB."""

import cv2
import numpy as np

_CHANNEL_COLOURS = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 1, 1), (1, 0, 1), (1, 1, 0)], bool)


def on_white(pixels: np.ndarray, *, premultiplied: bool = False) -> np.ndarray:
    """Composite grey or RGB with a last channel of alpha on white."""
    white = _opaque(pixels)
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() < white:
        opacity = alpha / np.float32(white)
        blend = (colour if premultiplied else colour * opacity) + white * (1 - opacity)
        colour = (blend if pixels.dtype.kind == "f" else np.rint(blend).clip(0, white)).astype(pixels.dtype)
    return colour[..., 0] if colour.shape[-1] == 1 else colour


def ends_in_alpha(pixels: np.ndarray) -> bool:
    """Return whether the last of four channels is opacity, and not a fourth stain, where no format says which.

    Opacity is full wherever it is not zero, but for edges. In the types that pictures have, it may also be partial,
    as long as it leaves something to see.
    """
    last, white = pixels[..., -1], _opaque(pixels)
    if 2 * np.count_nonzero(last == white) > np.count_nonzero(last):
        return True
    return (pixels.dtype == np.uint8 or white == 1) and bool(last.mean() > white / 4)


def _opaque(pixels: np.ndarray) -> int:
    """Return the alpha that means opaque. A 12-bit picture is held in 16 bits, so the values tell and not the type."""
    if pixels.dtype.kind == "f" and not pixels[..., -1].max() > 1:
        return 1
    if pixels.dtype == np.uint8 or (pixels.dtype == np.uint16 and not pixels[..., -1].any()):
        return np.iinfo(pixels.dtype).max
    return 2 ** max(8, int(np.nan_to_num(pixels).max()).bit_length()) - 1


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) from 8-bit grey, RGB, or any number of channels, each shown in a colour of its own."""
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if pixels.shape[2] == 3:
        return pixels
    colours = np.resize(_CHANNEL_COLOURS, (pixels.shape[2], 3))
    return np.stack([pixels[..., lit].max(-1, initial=0) for lit in colours.T], -1)
