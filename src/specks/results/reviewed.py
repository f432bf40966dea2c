"""What a person measured or drew in a review of the images' own folder, which `predict` takes when it runs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.output import REVIEW
from specks.results.regions import Polygon, parse_regions

if TYPE_CHECKING:
    from specks.labels.edits import Edits


@dataclass(frozen=True)
class ImageReview:
    """The edits that cover one image, if any do, and its name in them."""

    edits: "Edits | None" = None
    name: str = ""

    @property
    def pixel_size(self) -> float | None:
        return self.edits.settings_of(self.name).pixel_size if self.edits else None

    def regions(self, size: tuple[int, int]) -> tuple[Polygon, ...]:
        return parse_regions(self.edits.regions((self.name, 0), size)) if self.edits else ()


def reviews_of(paths: Iterable[Path]) -> dict[Path, ImageReview]:
    """Return what the nearest review holds for each image."""

    @cache
    def nearest(folder: Path) -> "tuple[Edits | None, Path]":
        if os.path.isdir(folder / REVIEW) and not (folder / "run.json").is_file():  # noqa: PTH112 (may be unreadable)
            from specks.labels.edits import find_edits  # A prediction starts sooner without the labels package.

            if edits := find_edits(folder, follow_renames=False):
                return edits, folder
        return (None, folder) if folder == folder.parent else nearest(folder.parent)

    found, resolved = {}, cache(Path.resolve)
    for path in paths:
        edits, root = nearest(folder := resolved(path.parent))
        found[path] = ImageReview(edits, (folder / path.name).relative_to(root).as_posix()) if edits else ImageReview()
    return found
