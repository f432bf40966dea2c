"""Add, rename and remove the classes of a review."""

from dataclasses import replace

from specks.app.workspace import NotFound, Workspace
from specks.core.errors import SpecksError
from specks.labels.edits.records import Item
from specks.labels.placing import IGNORE_NAMES

LONGEST_NAME = 80


def add_class(workspace: Workspace, name: str) -> None:
    with workspace.writing():
        _check_name(workspace, name)
        workspace.write_settings(replace(workspace.settings, classes=(*workspace.settings.classes, name)))


def remove_class(workspace: Workspace, name: str) -> None:
    workspace.wait()
    with workspace.writing():
        if name in workspace.needed_classes():
            raise SpecksError(f"The class {name} is in use. Only an empty class that was added here can go.")
        kept = tuple(known for known in workspace.settings.classes if known != name)
        workspace.write_settings(replace(workspace.settings, classes=kept))


def rename_class(workspace: Workspace, old: str, new: str) -> None:
    """Rename a class in every stored object. Label files and models keep its old name, which is read as the new."""

    def name(label: str) -> str:
        return new if label == old else label

    def renamed(item: Item) -> Item:
        return replace(item, label=name(item.label), first=item.first and (name(item.first[0]), item.first[1]))

    workspace.wait()
    if old not in workspace.classes:
        raise NotFound(f"There is no class {old}.")
    if workspace.run and old in workspace.originals.classes:
        raise SpecksError(f"{old} is a class of the counts. To rename it in a report, pass --rename '{old}={new}'.")
    if new == old:
        return
    with workspace.lock:
        with workspace.writing():
            _check_name(workspace, new, old)
            for state in workspace.store.pictures():
                if (items := tuple(map(renamed, state.items))) != state.items:
                    workspace.store.write(state, replace(state, items=items))
            was = workspace.settings
            names = {first: name(last) for first, last in (was.renamed | {old: old}).items() if first != new}
            slots = tuple(name(slot) for slot in workspace.slots if slot != new)
            workspace.write_settings(replace(was, classes=tuple(map(name, was.classes)), slots=slots, renamed=names))
        workspace.originals = workspace.originals.renamed({old: new})
        workspace.live.clear()
        workspace.answers += 1
        for key, picture in list(workspace.pictures.items()):
            if any(item.label == old for item in picture.items):
                workspace.fresh(key)


def _check_name(workspace: Workspace, name: str, old: str | None = None) -> None:
    if not name or len(name) > LONGEST_NAME or not name.isprintable() or name in IGNORE_NAMES:
        raise SpecksError(f"A class needs a name of 1 to {LONGEST_NAME} characters on one line.")
    if twin := next(
        (known for known in workspace.classes if known.casefold() == name.casefold() and known != old), None
    ):
        raise SpecksError(f"There is a class {twin} already.")
    if workspace.class_name(name) not in (name, old):
        raise SpecksError(f"{name} is the former name of {workspace.class_name(name)}. Choose another.")
