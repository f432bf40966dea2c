"""JSON files that specks stores: frozen, validated, and marked with a format version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from specks.core.errors import SpecksError

FORMAT_VERSION = 3

Schema = TypeVar("Schema", bound=BaseModel)
Migration = Callable[[dict[str, Any]], dict[str, Any]]
"""Maps the content of a file to that of the next format version."""


class Stored(BaseModel):
    """The base of every stored schema. It is immutable, and refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def read_stored(file: Path, schema: type[Schema], *migrations: Migration) -> Schema:
    """Read and validate a JSON file. An older one passes through `migrations`, in memory only.

    The first migration starts from version 1. There need be none for the last versions, if they only added keys.
    """
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise SpecksError(f"{file} cannot be read: {error}") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SpecksError(f"{file} has format version {version}, from a later specks. Upgrade specks to open it.")
    try:
        if isinstance(version, int) and version > 0:
            for migrate in migrations[version - 1 :]:
                content = migrate(content)
            content |= {"format_version": FORMAT_VERSION}
        return schema.model_validate(content)
    except ValidationError as error:
        raise SpecksError(f"{file} is damaged: {first_fault(error)}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise SpecksError(f"{file} is damaged: {error!r}") from error


def write_stored(file: Path, content: BaseModel) -> None:
    """Write a schema's content as UTF-8 JSON."""
    file.write_text(content.model_dump_json(indent=1) + "\n", encoding="utf-8")


def first_fault(error: ValidationError) -> str:
    """Describe the first validation error as `path.to.key: message`."""
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
