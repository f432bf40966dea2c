"""The page of `specks explain`."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from specks.core.dataset import Sample
from specks.images import View
from specks.reports.page import write_page
from specks.reports.pictures import EmbeddedImage, Overlay, embed, fitted, overlay
from specks.reports.plots import embed_plot, page_style
from specks.results.explanation import Explanation, Focus

WINDOW_SIDE = 176
SURFACE_SIDE = 150
"""Facets along the surface. Matplotlib draws them one by one."""


def write_explanation(path: Path, explanation: Explanation, view: View, labels: Sample | None) -> None:
    """Write the page of `specks explain`."""
    size, objects, attention = explanation.size, explanation.objects, explanation.attention
    found = overlay(view, size, objects)
    pixels = view.read(size=(found.picture.width, found.picture.height))
    write_page(
        path,
        "explain.html",
        title=explanation.image,
        explanation=explanation,
        classes=list(explanation.thresholds),
        thresholds=", ".join(f"{name} {score:.2f}" for name, score in explanation.thresholds.items()),
        found=found,
        heated=replace(found, picture=embed(_tinted(pixels, attention.heat)), names=()),
        labelled=labels and _unclassed(overlay(view, size, labels.objects, ignore=labels.ignore, points=labels.points)),
        surface=_surface(pixels, attention.heat, size) if len(objects) else None,
        windows=[_window(view, *row) for row in zip(attention.focuses, objects.boxes, objects.classes, strict=True)],
    )


def _unclassed(shown: Overlay) -> Overlay:
    """Drop the labels' classes, which need not be the model's, so that their colours do not mislead."""
    return replace(shown, paths=((0, "".join(path for _, path in shown.paths)),), names=())


def _tinted(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Draw a heat map over the picture in grey: blue for none, and red at the peak."""
    heat = cv2.resize(heat, pixels.shape[1::-1])
    colours = cv2.applyColorMap((25 + 215 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    opacity = 0.3 + 0.35 * np.sqrt(heat[..., None])
    return (opacity * colours + (1 - opacity) * pixels.mean(2, keepdims=True)).astype(np.uint8)


def _window(view: View, focus: Focus, box: np.ndarray, label: int) -> tuple[Overlay, EmbeddedImage]:
    left, top, right, bottom = focus.window
    pixels = view.read(focus.window, fitted((right - left, bottom - top), WINDOW_SIDE))
    x0, y0, x1, y1 = (box - [left, top, left, top]) * WINDOW_SIDE / max(right - left, bottom - top)
    outline = f"M{x0:.0f} {y0:.0f}H{x1:.0f}V{y1:.0f}H{x0:.0f}z"
    return Overlay(embed(pixels), ((int(label), outline),)), embed(_tinted(pixels, focus.heat))


def _surface(pixels: np.ndarray, heat: np.ndarray, size: tuple[int, int]) -> EmbeddedImage:
    """Draw the image as a surface, lifted and coloured by the attention on it, as YOLO-GA's figure does."""
    columns, rows = (max(2, count) for count in fitted(size, SURFACE_SIDE))
    pixels, heat = (cv2.resize(array, (columns, rows), interpolation=cv2.INTER_AREA) for array in (pixels, heat))
    x, y = np.meshgrid(np.linspace(0, size[0], columns), np.linspace(0, size[1], rows))
    with page_style():
        axes = Figure((5.4, 4.3)).add_subplot(projection="3d", xlabel="x, px", ylabel="y, px", zlabel="Attention")
        colours = _tinted(pixels, heat) / 255
        axes.plot_surface(x, y, heat, facecolors=colours, rstride=1, cstride=1, shade=False, linewidth=0.2)
        axes.set(xlim=(0, size[0]), ylim=(size[1], 0), zlim=(0, 1), zticks=(0, 0.5, 1))
        axes.set_box_aspect((columns, rows, 0.3 * SURFACE_SIDE))
        axes.view_init(elev=42, azim=-70)
        return embed_plot(axes)
