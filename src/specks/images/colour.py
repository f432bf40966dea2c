"""Convert the ways that files store colour to grey or RGB."""

import cv2
import numpy as np

_CHANNEL_COLOURS = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 1, 1), (1, 0, 1), (1, 1, 0)], bool)


def on_white(pixels: np.ndarray, *, premultiplied: bool = False) -> np.ndarray:
    """Composite grey or RGB with a last channel of alpha on white."""
    white = _white(pixels.dtype)
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() < white:
        opacity = alpha / np.float32(white)
        colour = _cast_like((colour if premultiplied else colour * opacity) + white * (1 - opacity), pixels)
    return colour[..., 0] if colour.shape[-1] == 1 else colour


def from_cmyk(pixels: np.ndarray) -> np.ndarray:
    white = np.float32(_white(pixels.dtype))
    return _cast_like((white - pixels[..., :3]) * (1 - pixels[..., 3:4] / white), pixels)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) from 8-bit grey, RGB, or any number of channels, each shown in a colour of its own."""
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if pixels.shape[2] == 3:
        return pixels
    colours = np.resize(_CHANNEL_COLOURS, (pixels.shape[2], 3))
    return np.stack([pixels[..., lit].max(-1, initial=0) for lit in colours.T], -1)


def _white(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "f" else np.iinfo(dtype).max


def _cast_like(values: np.ndarray, original: np.ndarray) -> np.ndarray:
    if original.dtype.kind != "f":
        values = np.rint(values).clip(0, _white(original.dtype))
    return values.astype(original.dtype)
