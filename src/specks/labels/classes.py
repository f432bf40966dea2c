"""Renaming, merging, dropping and ignoring classes."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from specks.core.errors import SpecksError
from specks.labels.options import LabelOptions


class Fates:
    """What the options make of each class. They may call it by its own name or by its new one."""

    def __init__(self, options: LabelOptions, known: Collection[str]) -> None:
        self._options, self._renames = options, options.renames()
        _check("--rename", self._renames, known)
        either = list(dict.fromkeys([*known, *self._renames.values()]))
        _check("--ignore", options.ignore, either)
        _check("--drop", options.drop, either)
        if both := [name for name in known if self.dropped(name) and self.ignored(name)]:
            raise SpecksError(f"The class {both[0]} is given to both --drop and --ignore. Choose one.")

    def dropped(self, name: str) -> bool:
        return name in self._options.drop or self.renamed(name) in self._options.drop

    def ignored(self, name: str) -> bool:
        return name in self._options.ignore or self.renamed(name) in self._options.ignore

    def renamed(self, name: str) -> str:
        return self._renames.get(name, name)

    def merged(self, name: str) -> str:
        return self._options.one_class or self.renamed(name)


def _check(option: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, list(known), 1))
            classes = f"The classes are: {', '.join(known)}." if known else "No labels were found."
            raise SpecksError(f"{option} names {name}, which is not a class here. {classes}{guess}")
