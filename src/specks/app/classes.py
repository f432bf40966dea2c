"""Add, rename and remove the classes of a review."""

from dataclasses import replace

from specks.app.workspace import NotFound, Workspace
from specks.core.errors import SpecksError
from specks.labels.edits.records import Settings
from specks.labels.placing import IGNORE_NAMES

LONGEST_NAME = 80


def add_class(workspace: Workspace, name: str) -> None:
    def added(old: Settings) -> Settings:
        _check_name(workspace, name)
        return replace(old, classes=(*old.classes, name))

    workspace.change_settings(added)


def remove_class(workspace: Workspace, name: str) -> None:
    def removed(old: Settings) -> Settings:
        if name in workspace.needed_classes():
            raise SpecksError(f"The class {name} is in use. Only an empty class that was added here can go.")
        slots = tuple("" if slot == name else slot for slot in old.slots)
        return replace(old, classes=tuple(known for known in old.classes if known != name), slots=slots)

    workspace.change_settings(removed)


def rename_class(workspace: Workspace, old: str, new: str) -> None:
    """Rename a class. Edits, label files and models keep its old name, which is read as the new."""

    def name(label: str) -> str:
        return new if label == old else label

    def renamed(was: Settings) -> Settings:
        _check_name(workspace, new, old)
        names = {first: name(last) for first, last in (was.renamed | {old: old}).items() if first != new}
        slots = tuple("" if slot == new != old else name(slot) for slot in workspace.slots)
        return replace(was, classes=tuple(map(name, was.classes)), slots=slots, renamed=names)

    if old not in workspace.classes:
        raise NotFound(f"There is no class {old}.")
    if workspace.run and old in workspace.opened.classes:
        raise SpecksError(f"{old} is a class of the model that made these counts, so it cannot be renamed here.")
    workspace.change_settings(renamed)


def _check_name(workspace: Workspace, name: str, old: str | None = None) -> None:
    if not name or len(name) > LONGEST_NAME or not name.isprintable() or name in IGNORE_NAMES:
        raise SpecksError(f"A class needs a name of 1 to {LONGEST_NAME} characters on one line.")
    if twin := next(
        (known for known in workspace.classes if known.casefold() == name.casefold() and known != old), None
    ):
        raise SpecksError(f"There is a class {twin} already.")
    if workspace.class_name(name) not in (name, old):
        raise SpecksError(f"{name} is the former name of {workspace.class_name(name)}. Choose another.")
