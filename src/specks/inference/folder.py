"""A model's folder. It holds JSON, ONNX and safetensors only, so opening one runs no code."""

import json
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from specks.core.errors import SpecksError
from specks.inference.card import FORMAT_VERSION, Card

CARD, GRAPH, WEIGHTS, RECORD = "model.json", "detector.onnx", "detector.safetensors", "training.json"
INT8_GRAPH = "detector.int8.onnx"
BUNDLED = Path(__file__).parents[1] / "bundled"

Schema = TypeVar("Schema", bound=BaseModel)


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def detector(self) -> "Model":
        """The model itself or, where it has a second stage, the detector that feeds it."""
        return Model(self.folder, self.card.without_stage())


def bundled_names() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def open_model(model: str | Path | Model) -> Model:
    """A folder, or else the name of a bundled model."""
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
    return Model(folder, read_stored(folder / CARD, Card))


def model_digest(folder: Path) -> str:
    digest = blake2b(digest_size=16)
    for file in sorted([*folder.glob("*.json"), *folder.glob("*.onnx")]):
        digest.update(b"" if file.name.startswith(".") else file.read_bytes())
    return digest.hexdigest()


def read_stored(file: Path, schema: type[Schema]) -> Schema:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise SpecksError(f"{file} cannot be read: {error}") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SpecksError(f"{file} has format version {version}, from a later specks. Upgrade specks to open it.")
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        raise SpecksError(f"{file} is damaged: {first_fault(error)}") from error


def write_stored(file: Path, content: BaseModel) -> None:
    file.write_text(content.model_dump_json(indent=1) + "\n", encoding="utf-8")


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
