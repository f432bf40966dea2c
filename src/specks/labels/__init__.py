"""Labels in the formats that labs have, read into one `Dataset`; its splits; and writers for exchange."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from specks.labels.options import LabelOptions

if TYPE_CHECKING:
    from specks.core.dataset import Dataset

__all__ = ["LabelOptions", "load"]


def load(
    data: Path | str | Sequence[Path | str],
    options: LabelOptions = LabelOptions(),
    *,
    mixed: bool = False,
    examples: bool = False,
) -> "Dataset":
    """Read a folder or its label file, or several, merged by class name.

    A file that cannot be used becomes a note of level `error`, and its image is left unlabelled. With `mixed`,
    class folders may stand beside sets of labelled objects. With `examples`, every image keeps its marks and rejected
    boxes, and is `labelled` only if a person finished it in a review.
    """
    # Every command imports the options to build its help, which must not wait for the readers.
    from specks.labels.loading import load_all

    return load_all(list(map(Path, [data] if isinstance(data, Path | str) else data)), [options], mixed, examples)[0]
