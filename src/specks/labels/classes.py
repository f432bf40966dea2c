"""Rename, merge, drop and ignore classes."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches

from specks.core.errors import SpecksError
from specks.labels.options import LabelOptions


def spellings(named: Sequence[str], marked: Sequence[str], lists: Iterable[Collection[str]]) -> dict[str, str]:
    """Map each rarer spelling of a class to its commonest, such as `Egg` or `egg.` to `egg`.

    Names that one of `lists` holds side by side, such as `AA` and `Aa`, are meant to differ.
    """
    alike = defaultdict(list)
    for name in dict.fromkeys([*named, *marked]):
        alike[_plain(name)].append(name)
    apart = {key for names in lists for key, count in Counter(map(_plain, set(names))).items() if count > 1}
    uses = Counter(marked)
    usual = {key: max(names, key=uses.__getitem__) for key, names in alike.items() if key not in apart}
    return {name: usual[key] for key in usual for name in alike[key] if name != usual[key]}


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


class ClassMap:
    """The effect of the class options on each class, which they may call by its old or its new name."""

    def __init__(self, options: LabelOptions, known: Collection[str], respelt: Mapping[str, str]) -> None:
        self._options, self._renames, self._respelt = options, options.renames(), respelt
        _check("--rename", self._renames, known)
        either = list(dict.fromkeys([*known, *self._renames.values()]))
        _check("--ignore", options.ignore, either)
        _check("--drop", options.drop, either)
        if both := [name for name in known if self.dropped(name) and self.ignored(name)]:
            raise SpecksError(f"The class {both[0]} is given to both --drop and --ignore. Choose one.")

    def dropped(self, name: str) -> bool:
        return not self._names(name).isdisjoint(self._options.drop)

    def ignored(self, name: str) -> bool:
        return not self._names(name).isdisjoint(self._options.ignore)

    def renamed(self, name: str) -> str:
        return self._renames.get(self._spelt(name), self._spelt(name))

    def merged(self, name: str) -> str:
        return self._options.one_class or self.renamed(name)

    def _spelt(self, name: str) -> str:
        return name if name in self._renames else self._respelt.get(name, name)

    def _names(self, name: str) -> set[str]:
        twins = (odd for odd in self._respelt if self._spelt(odd) == self._spelt(name))
        return {self._spelt(name), self.renamed(name), *twins}


def _check(option: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, list(known), 1))
            classes = f"The classes are: {', '.join(known)}." if known else "No labels were found."
            raise SpecksError(f"{option} names {name}, which is not a class here. {classes}{guess}")
