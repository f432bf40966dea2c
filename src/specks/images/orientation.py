"""The eight EXIF orientations, for pixels and for coordinates."""

import numpy as np

STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
"""From stored to shown: whether to swap the axes, then to mirror x, then to mirror y."""


def viewer_size(orientation: int, stored_width: int, stored_height: int) -> tuple[int, int]:
    return (stored_height, stored_width) if STEPS[orientation][0] else (stored_width, stored_height)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    swap, mirror_x, mirror_y = STEPS[orientation]
    if swap:
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1])


def viewer_matrix(orientation: int, stored_width: int, stored_height: int) -> np.ndarray:
    """Return the 3x3 matrix from stored (x, y, 1) to the frame that a viewer shows."""
    swap, *mirrors = STEPS[orientation]
    matrix = np.eye(3)[[1, 0, 2] if swap else [0, 1, 2]]
    for axis, side in enumerate(viewer_size(orientation, stored_width, stored_height)):
        if mirrors[axis]:
            matrix[axis] = [0, 0, side] - matrix[axis]
    return matrix
