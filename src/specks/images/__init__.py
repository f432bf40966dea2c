"""Image files of every kind, and the one path by which their pixels reach a model or a page."""

from specks.images.files import ImageFile, find_images
from specks.images.formats import ImageLike, open_image
from specks.images.intensity import Intensity, choose_intensity
from specks.images.overlays import find_overlays
from specks.images.positions import Position
from specks.images.reader import ImageReader
from specks.images.series import group_series
from specks.images.source import Region, Source
from specks.images.surround import find_field_of_view
from specks.images.view import View

__all__ = [
    "ImageFile",
    "ImageLike",
    "ImageReader",
    "Intensity",
    "Position",
    "Region",
    "Source",
    "View",
    "choose_intensity",
    "find_field_of_view",
    "find_images",
    "find_overlays",
    "group_series",
    "open_image",
]
