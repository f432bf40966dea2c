"""The stored spot check of a results folder: what was drawn, answered and signed. It lives in the review's file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.stored import Stored, first_fault
from specks.labels.edits.applied import Edits
from specks.labels.edits.patches import Proposals
from specks.labels.edits.records import Box, ImageState, Item
from specks.labels.edits.store import Store


class Draw(Stored):
    """The questions that were drawn for one specimen. Images and units are named by digests of their content."""

    number: int
    """How many draws came before it."""
    most: int
    """The number of questions that was asked for."""
    images: dict[str, str]
    """The label of each image, by its digest."""
    asked: tuple[str, ...]
    chosen: tuple[str, ...]
    """The units that are shown by choice, and not by lot."""
    known: tuple[str, ...]
    """The units and objects that a person had already settled, and that no sample need stand for."""


class Answer(Stored):
    """What a person saw in a crop or an area. It names the place too, so that it serves as a label by itself."""

    time: str
    kind: Literal["crop", "area"]
    image: str
    frame: int
    page: int
    size: tuple[int, int]
    digest: str
    """Of the image's file."""
    box: Box
    objects: tuple[tuple[float, float, str], ...]
    """The x, y and class of a crop's object, if it has one, or of each object that an area's marks lack."""


class SetupAnswer(Stored):
    """Whether a person found some facts right."""

    run: str
    facts: frozenset[tuple[str, str, str]]
    right: bool


class Signature(Stored):
    name: str
    time: str
    state: str
    """A digest of the answers, edits and quantities that were signed."""


Record = Draw | Answer | SetupAnswer | Signature


@dataclass(frozen=True, eq=False)
class Answers:
    """Every record of a file, by its key."""

    file: Path
    draws: dict[str, Draw] = field(default_factory=dict)
    units: dict[str, Answer] = field(default_factory=dict)
    setups: dict[str, SetupAnswer] = field(default_factory=dict)
    signatures: dict[str, Signature] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path) -> Self:
        """Read the records of a review's file, which need not exist."""
        answers = cls(file)
        if file.is_file():
            with Store(file) as store:
                stored = store.checks()
            for schema, own in answers._by_schema.items():
                prefix = f"{schema.__name__}/"
                try:
                    found = (item for item in stored.items() if item[0].startswith(prefix))
                    own |= {key.removeprefix(prefix): schema.model_validate_json(text) for key, text in found}
                except ValidationError as error:
                    raise SpecksError(f"{file} is damaged: {first_fault(error)} Restore a copy of it.") from error
        return answers

    def put(self, records: Mapping[str, Record], inputs: tuple[str, ...]) -> None:
        """Save some records, all or none. `inputs` say where the images are, for training on the answers."""
        with Store(self.file, create=True) as store, store.transaction():
            if (settings := store.settings()).inputs != inputs:
                store.write_settings(replace(settings, inputs=inputs), "model")
            for key, record in records.items():
                store.put_check(f"{type(record).__name__}/{key}", record.model_dump_json())
        for key, record in records.items():
            self._by_schema[type(record)][key] = record

    @property
    def _by_schema(self) -> dict[type[Stored], dict[str, Any]]:
        return {Draw: self.draws, Answer: self.units, SetupAnswer: self.setups, Signature: self.signatures}


def with_answers(edits: Edits | None, file: Path) -> Edits | None:
    """Add the spot check's answers to a review's edits, as examples in the images that are not finished.

    A crop gives a box or a rejected box, and a missed object gives a dot. A person's edit in the same place wins.
    """
    if not (answers := Answers.read(file).units):
        return edits
    if not edits:
        with Store(file) as store:
            edits = Edits(file, {}, store.settings())
    pictures = dict(edits.pictures)
    for key, one in answers.items():
        blank = ImageState(one.image, one.frame, one.page, *one.size, digest=one.digest)
        old = pictures.get(blank.key, blank)
        if one.kind == "area":
            items = [
                Item(f"{key}.{x}.{y}", name, (x, y, x, y), "accepted", "person", "point") for x, y, name in one.objects
            ]
        else:
            items = [Item(key, name, one.box, "accepted", "model") for *_, name in one.objects]
            items = items or [Item(key, "", one.box, "rejected", "model")]
        if items and not old.is_finished and old.digest == one.digest:
            free = Proposals(Objects.of([item.box for item in items])).unsettled(edits.pictures.get(blank.key, blank))
            pictures[blank.key] = replace(old, items=(*old.items, *compress(items, free)), edited=True)
    return replace(edits, pictures=pictures)
