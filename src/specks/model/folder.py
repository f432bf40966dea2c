"""A model's folder. It holds JSON, ONNX and safetensors only, so opening one runs no code."""

from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.output import checksum
from specks.core.stored import read_stored, write_stored
from specks.model import migration
from specks.model.card import Card
from specks.model.record import Record

CARD, GRAPH, WEIGHTS, RECORD = "model.json", "detector.onnx", "detector.safetensors", "training.json"
INT8_GRAPH = "detector.int8.onnx"
BUNDLED = Path(__file__).parents[1] / "bundled"


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model: its folder, and its model.json."""

    folder: Path
    card: Card

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def detector(self) -> "Model":
        """The model without its stages."""
        return Model(self.folder, self.card.without_stages())

    def file(self, name: str) -> Path:
        """Return the path of one of the model's files, once its checksum is seen to be right."""
        path, expected = self.folder / name, self.card.checksums.get(name)
        if expected and path.is_file() and checksum(path) != expected:
            raise SpecksError(f"{path} is damaged, or was changed after training. Restore a copy of the model.")
        return path

    def __repr__(self) -> str:
        return f"<Model {self.name} ({self.card.arch}): {', '.join(self.card.classes)}>"

    def check_detects(self) -> None:
        """Refuse a classifier of crops where objects must be found."""
        if not self.card.detects:
            raise SpecksError(
                f"{self.name} names crops, and cannot find objects. Give images of one object each with "
                "'specks predict --centred', or join it to a model that finds them: specks train CROPS --from MODEL."
            )

    def read_record(self) -> Record:
        """Read training.json."""
        return read_stored(self.folder / RECORD, Record, partial(migration.record, self.folder))


def bundled_names() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def open_model(model: str | Path | Model) -> Model:
    """Read the card of a model, given by its folder or by the name of a bundled model."""
    if isinstance(model, Model):
        return model
    folder = Path(model)
    if not (folder / CARD).is_file():
        if str(model) not in bundled_names():
            raise SpecksError(
                f"{model} is neither a model folder (one with a {CARD}) nor a bundled model "
                f"({', '.join(bundled_names())})."
            )
        folder = BUNDLED / model
    return Model(folder, read_stored(folder / CARD, Card, migration.card, migration.card_from_2))


def write_model(folder: Path, card: Card, record: Record) -> None:
    """Write training.json, and model.json with the checksum of each other file."""
    write_stored(folder / RECORD, record)
    files = sorted(file for file in folder.iterdir() if file.is_file() and file.name != CARD)
    write_stored(folder / CARD, card.model_copy(update={"checksums": {file.name: checksum(file) for file in files}}))


def model_digest(folder: Path) -> str:
    digest = blake2b(digest_size=16)
    for file in sorted([*folder.glob("*.json"), *folder.glob("*.onnx")]):
        digest.update(b"" if file.name.startswith(".") else file.read_bytes())
    return digest.hexdigest()
