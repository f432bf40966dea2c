"""Compare and parse the names of files, folders and classes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePath

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_CONTAINERS = {"images", "image", "imgs", "img", "jpegimages", "data"}
_LABEL_WORD = re.compile(r"\w*masks?|\w*labels?|gt|(ground)?truths?|segs?|segmentations?|annotations?")


def folded(name: str) -> str:
    """Normalise a name for comparison: macOS decomposes accents, and Windows ignores case."""
    return unicodedata.normalize("NFC", name).casefold()


def tidy(name: str) -> str:
    """Replace each run of spaces, line breaks and control characters in a class name with one space."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\u200b\ufeff]+", " ", unicodedata.normalize("NFC", name)).strip()


def stem(path: PurePath) -> str:
    """Return a file name without its extension, which for `.nii.gz` and `.ome.tif` has two parts."""
    return re.sub(r"(?i)(\.ome|\.nii)?\.[a-z]\w*$", "", path.name)


def words(name: str) -> list[str]:
    """Return the runs of letters in a name, in lower case: `TrainSet_2017` has `train` and `set`."""
    return re.findall(r"[^\W\d_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def says_labels(name: str) -> bool:
    """Return whether a name has a word for labels or masks."""
    return any(map(_LABEL_WORD.fullmatch, words(name)))


def split_named(name: str) -> str | None:
    """Return the split that a name is a word for, apart from digits."""
    return _SPLITS.get("".join(words(name)))


def split_in(names: Sequence[str]) -> str | None:
    """Return the split that a path mentions last, as in `a. Training Set` or `instances_val2017`."""
    for name in reversed(names):
        found = {_SPLITS[word] for word in words(name) if word in _SPLITS}
        if len(found) == 1:
            return found.pop()
    return None


def telling_folders(parts: Iterable[str]) -> list[str]:
    """Return the folder names that are no split or mere container, and so name a class or a specimen."""
    return [part for part in parts if folded(part) not in _CONTAINERS and not split_in([part])]


def shared_start(*paths: Sequence[str]) -> int:
    """Count the leading names that all the paths have in common."""
    return next((at for at, names in enumerate(zip(*paths, strict=False)) if len(set(names)) > 1), min(map(len, paths)))


def natural(name: str) -> list[tuple[int, str]]:
    """Return a sort key that puts `2` before `10`."""
    return [(len(part), part) if index % 2 else (0, part) for index, part in enumerate(re.split(r"(\d+)", name))]


def listed(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")
