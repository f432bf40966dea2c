"""What is inside an outline, and what lies between the objects. Both add to `optics`' matter."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from recipes.optics import blur, log_uniform
from recipes.shapes import wavy_line
from specks.simulate.drawing import clouds, rotation

HAEMATOXYLIN, EOSIN = np.float32([[1.1, 1.35, 0.55, 0.8], [0.35, 1.7, 0.9, 0.8]])


def dye(rng: Generator) -> np.ndarray:
    """Return the matter of one unit of a random substance."""
    colour = np.exp(rng.normal(0, rng.uniform(0.1, 0.9), 3))
    return np.array([*(colour / colour.mean()), rng.uniform(0.4, 1.2)], np.float32)


def paint_object(
    matter: np.ndarray,
    ring: np.ndarray,
    angle: float,
    kind: Generator,
    own: Generator,
    least_density: float,
    stain: np.ndarray | None = None,
) -> None:
    """Add an object that points along `angle`. Its body, wall and contents are those of `kind`, varied by `own`.

    With a `stain`, it is a nucleus in tissue, and has that one colour.
    """
    low = np.maximum(ring.min(0) - 5, 0).astype(int)
    high = np.minimum(ring.max(0) + 6, matter.shape[1::-1]).astype(int)
    patch = matter[low[1] : high[1], low[0] : high[0]]
    height, width = patch.shape[:2]
    depth = _signed_distance(ring - low, height, width)
    radius, length = max(float(depth.max()), 1), float(np.ptp(ring, axis=0).max())
    inside = (depth / (1 + kind.choice([0, 0, 0.3]) * radius * kind.random()) + 0.5).clip(0, 1)
    level, forward = (depth / radius).clip(0, 1), rotation(angle)[0]
    x, y = np.arange(width) + low[0] - ring[:, 0].mean(), np.arange(height)[:, None] + low[1] - ring[:, 1].mean()
    along = (x * forward[0] + y * forward[1]) / length

    def noise(grain: float) -> np.ndarray:
        return clouds(own, height, width, max(1.3, grain * radius))

    def has(share: float) -> bool:
        return kind.random() < share and not is_plain

    colour, is_plain = dye(kind), kind.random() < 0.25
    walled = has(0.6)
    dome = (1 - (1 - level) ** 2 + 1e-6) ** kind.choice([0, kind.uniform(0, 0.8)])
    body = (least_density + log_uniform(kind, 0.1 if walled else 0.3, 1.1)) * dome
    body = body * np.exp(kind.uniform(0, 0.6) * kind.random() * noise(log_uniform(kind, 0.1, 0.6)))
    if has(0.22):  # a ring, or a disc with a pale centre
        body *= 1 - kind.uniform(0.5, 1) * ((level - kind.uniform(0.15, 0.5)) * kind.uniform(2, 8)).clip(0, 1)
    if has(0.2):  # one pale end
        body *= 1 - kind.uniform(0.4, 0.85) * ((along - kind.uniform(-0.2, 0.1)) * kind.uniform(2, 12)).clip(0, 1)
    if has(0.1):  # bands
        body *= 1 + kind.uniform(0.2, 0.8) * np.sin(along * kind.uniform(15, 45))
    layers = [(body * inside, colour)]
    if walled:  # the wall may be double
        thick = max(0.6, radius * kind.uniform(0.02, 0.13))
        wall = np.exp(-(((depth - thick) / thick) ** 2))
        wall += kind.choice([0, kind.uniform(-0.3, 0.8)]) * np.exp(-(((depth - 4 * thick) / thick) ** 2))
        wall *= log_uniform(kind, 0.22, 1.2) * (1 + kind.uniform(0, 0.4) * noise(0.8)).clip(0)
        layers.append((wall, (colour + dye(kind)) / 2))
    if has(0.5):  # a nucleus, or an embryo that nearly fills its shell
        core = (level + kind.uniform(0, 0.2) * noise(0.7) - kind.uniform(0.15, 0.7)) * radius
        grains = np.exp(kind.uniform(0, 0.4) * noise(0.15))
        layers.append((core.clip(0, 1) * inside * grains * log_uniform(kind, 0.2, 1.3), (colour + dye(kind)) / 2))
    if has(0.45):  # granules or vacuoles
        spots = (2 * (noise(log_uniform(kind, 0.1, 0.45)) - kind.uniform(0.3, 1.4))).clip(0, 1) * (depth - 1).clip(0, 1)
        layers.append((spots * kind.uniform(0.3, 1), dye(kind)) if kind.random() < 0.6 else (-spots * body, colour))
    if has(0.15):  # a capsule that keeps the stain away
        patch *= 1 - 0.9 * (depth / 2 + 2).clip(0, 1)[..., None]
    patch *= 1 - kind.uniform(0.3, 1.3, 1).clip(0, 1) * inside[..., None]  # it hides some of what lies under it
    maps, dyes = zip(*layers, strict=True)
    dyes = dyes if stain is None else (stain,) * len(dyes)
    painted = np.stack(maps, -1) @ (np.array(dyes) * np.exp(own.normal(0, 0.2) + own.normal(0, 0.06, 4)))
    patch += blur(painted, own.uniform(0.6, 1.6)) if own.random() < 0.1 else painted  # a few are out of focus
    if has(0.12) and stain is None and length < 5 * radius:  # a tail, which is no part of the outline
        path = wavy_line(own, own.normal(0, 1), 0.3) @ rotation(angle + math.pi) * length * kind.uniform(1, 3)
        _thread(matter, path + ring[(ring @ forward).argmin()], radius * kind.uniform(0.1, 0.5), 0.3 * colour)


def paint_debris(matter: np.ndarray, rng: Generator, size: float, dirt: float) -> None:
    """Add haze, ragged lumps in and out of focus, and dust. `dirt` is about 0 for clean glass and 1 for faeces."""
    height, width = matter.shape[:2]
    usual = dye(rng)

    def noise(low: float, high: float) -> np.ndarray:
        return clouds(rng, height, width, max(1.5, size * log_uniform(rng, low, high))).astype(np.float32)

    layers = [dirt * rng.uniform(0, 0.2) * (1.5 + noise(0.5, 4) + rng.random() * noise(0.04, 0.3)).clip(0)]
    for _ in range(rng.poisson(0.3 + 3.5 * dirt)):
        lumps = noise(0.2, 1.8) + rng.uniform(0.15, 0.6) * noise(0.08, 0.3) - rng.uniform(1.9 - 1.4 * dirt, 2.2 - dirt)
        texture = (1 + rng.uniform(0, 0.4) * noise(0.04, 0.2)) * np.exp(rng.uniform(0, 0.6) * noise(0.7, 2))
        layer = (lumps * log_uniform(rng, 1, 8)).clip(0, 1) * texture * log_uniform(rng, 0.12, 0.4 + 1.3 * dirt)
        layers.append(blur(layer, log_uniform(rng, 0.3, 2.5)))
    if rng.random() < 0.15:  # a dense lump that is far larger than the objects
        lump = noise(2.5, 5) + rng.uniform(0.05, 0.25) * noise(0.15, 0.6) - rng.uniform(0.5, 1.2)
        layers.append(
            (lump * log_uniform(rng, 3, 30)).clip(0, 1) * np.exp(0.4 * noise(0.08, 0.6)) * rng.uniform(0.4, 2)
        )
    layers.append((noise(0.04, 0.15) - rng.uniform(2.4 - 1.5 * dirt, 3 - dirt)).clip(0, 1))
    matter += np.stack(layers, -1) @ np.array([usual + rng.random() * (dye(rng) - usual) for _ in layers], np.float32)
    matter[:] = blur(matter, log_uniform(rng, 0.3, 1.2))


def paint_tissue(matter: np.ndarray, rng: Generator, size: float, stain: np.ndarray) -> np.ndarray:
    """Add a sheet of mottled tissue with clefts and holes. Return (H, W) bool: where it lies."""
    height, width = matter.shape[:2]

    def noise(low: float, high: float) -> np.ndarray:
        return clouds(rng, height, width, max(1.5, size * log_uniform(rng, low, high)))

    sheet = ((noise(1.2, 4) + rng.uniform(0.5, 2)) * rng.uniform(6, 20)).clip(0, 1)
    clefts = (np.abs(noise(0.3, 1) + 0.3 * noise(0.1, 0.3)) * rng.uniform(2, 8)).clip(rng.uniform(0, 0.8), 1)
    pores = ((noise(0.15, 0.5) + rng.uniform(0.7, 2)) * 2).clip(0, 1)
    mottle = np.exp(rng.uniform(0.05, 0.3) * noise(0.06, 0.2) + rng.uniform(0.1, 0.35) * noise(0.3, 1.2))
    density = sheet * clefts * pores * mottle * rng.uniform(0.15, 0.55)
    matter += density[..., None] * (stain + rng.uniform(0, 0.25) * noise(0.3, 1.5)[..., None] * (dye(rng) - stain))
    return sheet > 0.5


def paint_rulings(matter: np.ndarray, rng: Generator, size: float) -> None:
    """Add the grid of a counting chamber."""
    height, width = matter.shape[:2]
    pitch, thick, lines = size * log_uniform(rng, 0.7, 6), log_uniform(rng, 0.6, 3), np.zeros((height, width))
    repeats = rng.choice([1, 1, 2, 3])
    for across, down in rotation(rng.normal(0, 0.3)):
        offset = (np.arange(width) * across + np.arange(height)[:, None] * down + rng.uniform(0, pitch)) % pitch
        for line in range(repeats):
            lines = np.maximum(lines, np.exp(-(((offset - pitch / 2 + 4 * thick * line) / thick) ** 2)))
    matter += lines[..., None] * rng.uniform(-0.4, 0.9)


def paint_bubble(matter: np.ndarray, centre: np.ndarray, radius: float) -> None:
    """Add an air bubble: clear in the middle, with a broad dark rim."""
    left, top = np.maximum(centre - radius - 1, 0).astype(int)
    patch = matter[top : int(centre[1] + radius + 2), left : int(centre[0] + radius + 2)]
    rows, columns = np.ogrid[top : top + patch.shape[0], left : left + patch.shape[1]]
    distance = np.hypot(columns - centre[0], rows - centre[1])[..., None]
    patch += (radius - distance).clip(0, 1) * (np.array([2, 2, 2, 0.7]) * (distance / radius) ** 4 - patch)


def _signed_distance(ring: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return how far each pixel's centre lies inside a polygon, in pixels."""
    mask = np.zeros((2 * height, 2 * width), np.uint8)
    cv2.fillPoly(mask, [np.rint(ring * 32 - 8).astype(np.int32)], 1, shift=4)
    inner, outer = (cv2.distanceTransform(part, cv2.DIST_L2, 3) for part in (mask, 1 - mask))
    # OpenCV fills the pixels on the edge too, which adds about half a pixel all round.
    distance = (inner.clip(0, height + width) - outer.clip(0, height + width) - mask) / 2
    return cv2.resize(distance, (width, height), interpolation=cv2.INTER_AREA)


def _thread(matter: np.ndarray, path: np.ndarray, width: float, substance: np.ndarray) -> None:
    line = np.zeros(matter.shape[:2], np.uint8)
    cv2.polylines(line, [np.rint(path * 8).astype(np.int32)], False, 255, max(1, round(width)), cv2.LINE_AA, 3)
    x, y, across, down = cv2.boundingRect(line)
    matter[y : y + down, x : x + across] += line[y : y + down, x : x + across, None] * (substance / 255)
