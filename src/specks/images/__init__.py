"""Image files of every kind, and the one path by which their pixels reach a model or a page."""

from specks.images.files import ImageFile, find_images
from specks.images.formats import is_image, open_image
from specks.images.intensity import Intensity, choose_intensity, settle_depth
from specks.images.reader import ImageReader
from specks.images.series import group_series
from specks.images.source import Region, Source
from specks.images.view import View

__all__ = [
    "ImageFile",
    "ImageReader",
    "Intensity",
    "Region",
    "Source",
    "View",
    "choose_intensity",
    "find_images",
    "group_series",
    "is_image",
    "open_image",
    "settle_depth",
]
